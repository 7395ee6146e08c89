from typing import Any, Literal, cast

import numpy as np
from pydantic import model_validator

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.protocol import Scheduled, Situation
from simnet.agent.rules import MEAN
from simnet.agent.transport import Process, Wait
from simnet.data.stream import Stream
from simnet.estimation.kalman import Belief, Information, moved, times
from simnet.estimation.matrices import cholesky, invert
from simnet.estimation.solve import inverse
from simnet.models.estimator import Estimator
from simnet.models.model import Model
from simnet.models.moving import Filtered, Moving
from simnet.protocols.parts.combining import Combining
from simnet.schema.base import Array, Count, Positive
from simnet.schema.errors import InputError
from simnet.schema.ranges import Values

#: A larger diagonal keeps β definite where rounding would not. Any L serves, if both ends use it.
_DEFINITE = 1e-6


class Kalman(Scheduled, Combining):
    """Consensus Kalman filters (Battistelli, Chisci, Mugnai, Farina and Graziano, 2015).

    With β = P⁻¹ and α = x̂ᵀβ, and from β = P0⁻¹/ω, each step does

        x̂ ← A x̂,    β ← (A β⁻¹ Aᵀ + ωQ)⁻¹,    (α, β) ← (α, β) + (yᵀR⁻¹H, HᵀR⁻¹H),

    and in a phase then mixes (α, β) `rounds` times. `worth` is ω, the number of agents for which
    one's sums stand. With 1 this is consensus on information, which is never overconfident. With m,
    the default, it is the hybrid filter, which tends to the central one as the rounds grow. After
    `stop` an agent scales its sums by ω, and goes on alone.

    Where the model fixes every β, less need be sent: see `_Foreseen`.
    """

    kind = "kalman"
    reads_sums = False

    rounds: Count = 1
    worth: Positive | None = None
    send: Literal["sums", "estimates", "differences"] = "sums"
    codec: Codec = FLOAT64

    @model_validator(mode="before")
    @classmethod
    def _differences_are_short(cls, given: Any) -> Any:
        is_bare = isinstance(given, dict) and given.get("send") == "differences"
        return {"codec": {"kind": "shared_exponent", "bits": 4}} | given if is_bare else given

    def run(self, agent: Agent) -> Process:
        model, worth = cast(Moving, agent.model), self.worth or agent.network_size
        belief, phases = model.prior(agent.batch, worth), iter(self.phases(agent.steps))
        foreseen = None if self.send == "sums" else _Foreseen(self, agent, model, worth)
        is_plain = agent.reliable and agent.trusting and self.codec.exact and self.rule == MEAN
        same_beta = is_plain and model.known_information is not None
        phase = next(phases, None)
        for step in range(1, agent.steps + 1):
            if step == self.last_step(agent.steps) + 1:
                belief, worth = belief._replace(covariance=belief.covariance / worth), 1
                foreseen = None
            samples = yield from agent.samples_until(step)
            belief = belief.predicted(model.dynamics, worth)
            measured = model.measured(samples, step, agent.ids)
            if foreseen:
                belief = yield from foreseen.step(belief.estimate, measured, talks=step == phase)
            elif step == phase:
                mixed = yield from agent.mix(
                    belief.sums(measured), self.rounds, self.codec, rule=self.rule
                )
                belief = Belief.of(mixed, same_beta)
            else:
                belief = belief.updated(measured)
            agent.publish(belief.estimate)
            phase = next(phases, None) if step == phase else phase

    def alone(self, model: Model, stream: Stream) -> Estimator:
        return Filtered(cast(Moving, model), stream, central=False)

    @classmethod
    def tunable_for(cls, model: Model) -> dict[str, Values]:
        is_known = isinstance(model, Moving) and model.known_information is not None
        sends = ["sums", "estimates", "differences"] if is_known else ["sums"]
        return super().tunable_for(model) | {"send": sends, "worth": [1, 2, 4, None]}

    def check(self, situation: Situation) -> None:
        model, network = situation.model, situation.network
        if not isinstance(model, Moving):
            problem = "kalman follows a state that moves."
            raise InputError(f"{problem} Use data of kind state_space, or a drift.", "kind")
        if self.send != "sums" and model.known_information is None:
            raise InputError(
                "needs a state_space, in which β is known in advance. Use sums.", "send"
            )
        if self.send == "differences" and not situation.reliable:
            raise InputError(f"differences need {network.reliable_links}. Use estimates.", "send")
        super().check(situation)
        if self.send != "sums" and self.rule != MEAN:
            raise InputError(f"must be sums for the rule {self.rule.kind}.", "send")
        if self.send != "sums" and network.degree_bytes:
            raise InputError("must be sums where the weights are not known in advance.", "send")
        if network.weights.has_negative:
            problem = (
                "kalman cannot use negative weights, under which a variance can turn negative."
            )
            raise InputError(f"{problem} Use weights: metropolis.", "kind")
        if self.worth != 1 and not network.weights.symmetric:
            problem = "other than 1 needs the network's total, which only a symmetric W keeps."
            raise InputError(f"{problem} Set it to 1, or use weights: metropolis.", "worth")


class _Foreseen:
    """Each agent works out all agents' β, as if nothing were lost, so only estimates ψ travel:

        x̂_i = ψ_i + Σ_heard W_ij (Σ_k W_ik β_k)⁻¹ β_j (ψ_j − ψ_i).

    With `differences`, an agent's neighbours keep a copy c of its estimate, which they predict
    forward. It sends only Lᵀ(ψ − c), where L Lᵀ is its β. That has about the same size in every
    direction, so a few bits will do.
    """

    def __init__(self, protocol: Kalman, agent: Agent, model: Moving, worth: float) -> None:
        assert model.known_information is not None
        self._protocol, self._agent, self._dynamics, self._worth = (
            protocol,
            agent,
            model.dynamics,
            worth,
        )
        self._own, self._senders = agent.ids[:, 0], agent.link_senders
        self._measured = Information(np.zeros((*model.shape, 1, 1)), model.known_information)
        self._everyone = model.prior((agent.network_size, 1), worth)
        self._told = np.zeros((*model.shape, *agent.batch))
        self._heard = np.zeros((*model.shape, len(self._senders), agent.batch[1]))

    def step(self, predicted: Array, measured: Information, talks: bool) -> Wait[Belief]:
        agent, own, weights = self._agent, self._own, self._agent.weights
        self._everyone = self._everyone.predicted(self._dynamics, self._worth).updated(
            self._measured
        )
        covariance = self._everyone.covariance
        surprise = measured.alpha - times(predicted, measured.beta)
        estimate = predicted + times(surprise, covariance[:, :, own])
        if self._protocol.send == "differences":
            self._told, self._heard = (
                moved(self._dynamics.A, c) for c in (self._told, self._heard)
            )
        for _ in range(self._protocol.rounds * talks):
            beta = inverse(covariance)
            heard = weights.on_links[:, None] * beta[:, :, weights.topology.sender]
            covariance = inverse(weights.own[:, None] * beta + weights.topology.sum_incoming(heard))
            gaps = yield from self._gaps(estimate, beta)
            pulls = times(gaps, agent.link_weights * beta[:, :, self._senders])
            estimate = estimate + times(agent.sum_over_links(pulls), covariance[:, :, own])
        self._everyone = self._everyone._replace(covariance=covariance)
        return Belief(estimate, covariance[:, :, own])

    def _gaps(self, estimate: Array, beta: Array) -> Wait[Array]:
        """ψ_j − ψ_i on each incoming link, or 0 where nothing came."""
        agent, codec = self._agent, self._protocol.codec
        if self._protocol.send == "estimates":
            inbox = yield from agent.exchange(estimate, codec)
            return np.where(inbox.arrived, inbox.value - agent.on_links(estimate), 0)
        whitening = cholesky(beta * (1 + _DEFINITE * np.eye(len(beta))[..., None, None]))
        back = invert(whitening)
        inbox = yield from agent.exchange(
            times(estimate - self._told, whitening[:, :, self._own]), codec
        )
        self._told = self._told + times(inbox.sent, back[:, :, self._own])
        self._heard = self._heard + times(inbox.value, back[:, :, self._senders])
        return self._heard - agent.on_links(estimate)
