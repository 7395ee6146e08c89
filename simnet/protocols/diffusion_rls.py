from typing import ClassVar

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.protocol import Situation
from simnet.agent.rules import MEAN
from simnet.agent.transport import Process, Wait
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.matrices import product
from simnet.estimation.packing import pack, sum_products
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimator
from simnet.models.least_squares import Faded
from simnet.models.model import Model
from simnet.protocols.parts.combining import Combining
from simnet.protocols.parts.memory import Forgetful, Memory
from simnet.schema.base import Count, NonNegative
from simnet.schema.errors import InputError

_SETTLING = 4


class DiffusionRls(Forgetful, Combining):
    """Diffusion RLS (Cattivelli, Lopes and Sayed, 2008). By default only estimates travel.

        ψ_i = Θ_i + (y − Θ_i x) xᵀ (β_i + ridge I)⁺    at every step,
        Θ_i = Σ_j W_ij ψ_j                             in a phase, and Θ_i = ψ_i otherwise.

    Between phases the first line adds up to ψ = Θ + (Δα − Θ Δβ)(β + ridge I)⁺, as computed here.
    For like agents the squared error tends to the pooled one.

    An agent starts afresh from its own samples while it has under 4n, whose fits are wild, and
    whenever Θ_i has twice the residual squares of its own fit. Without that, agents that each see
    only some directions can diverge.

    `share_measurements` is the published form, which never starts afresh. Each phase first passes
    on what was measured since the last, and Δα and Δβ are the neighbourhood's mean of that under W.
    There `ridge` is the initial β, and fades like a sample.
    """

    kind = "diffusion_rls"
    mixes_sums = False

    rounds: Count = 1
    ridge: NonNegative = 0.0
    share_measurements: bool = False
    codec: Codec = FLOAT64

    tunable: ClassVar = {"ridge": [0, 0.01, 0.1, 1, 10]}

    def run(self, agent: Agent) -> Process:
        return self._as_published(agent) if self.share_measurements else self._with_restarts(agent)

    def _as_published(self, agent: Agent) -> Process:
        memory = Memory(agent, self.forgetting)
        counted = Sums.zeros(agent.outputs, agent.features, agent.batch)
        theta, beta = counted.alpha, self.ridge * np.eye(agent.features)[..., None, None]
        is_stepwise = self.period == self.growth == (self.start or 1) == 1
        for step in self.phases(agent.steps):
            if is_stepwise and not agent.model.source.crowded:  # A sample is shorter than its sums.
                new, fading = (yield from self._shared_sample(agent, step)), self.forgetting
            else:
                own, fading = (yield from memory.until(step)), memory.fading
                new, counted = (yield from agent.mix(own - fading * counted, 1, self.codec)), own
            beta = fading * beta + new.beta
            move = Sums.of(new.alpha - product(theta, new.beta), beta).solve()
            theta = yield from agent.mix(theta + move, self.rounds, self.codec, rule=self.rule)
            agent.publish(theta)

    def _shared_sample(self, agent: Agent, step: int) -> Wait[Sums]:
        (sample,) = (yield from agent.samples_until(step)).values
        inbox = yield from agent.exchange(sample, self.codec)
        own, heard = (sum_products(each[None], agent.features) for each in (sample, inbox.value))
        return Sums(MEAN.combine(agent, own, heard, inbox.arrived), agent.outputs, agent.features)

    def _with_restarts(self, agent: Agent) -> Process:
        memory = Memory(agent, self.forgetting, with_squares=True)
        ridge = self.ridge * np.eye(agent.features)[..., None, None]
        counted = Sums.zeros(agent.outputs, agent.features, agent.batch)
        theta = counted.alpha
        for step in self.phases(agent.steps):
            own = yield from memory.until(step)
            new = own - memory.fading * counted
            move = own.like(pack(new.alpha - product(theta, new.beta), own.beta + ridge)).solve()
            combined = yield from agent.mix(theta + move, self.rounds, self.codec, rule=self.rule)
            agent.publish(combined)
            fits = memory.residual_squares(combined) <= 2 * memory.residual_squares(own.solve())
            builds_on = fits & (agent.sample_count() >= _SETTLING * agent.features)
            theta, counted = np.where(builds_on, combined, 0), builds_on * own

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if self.share_measurements and self.rule != MEAN:
            raise InputError(
                "takes in measurements that no rule judges. Remove it.", "share_measurements"
            )

    def alone(self, model: Model, stream: Stream) -> Estimator:
        if not self.ridge:
            return super().alone(model, stream)
        return _Ridged(stream, self.forgetting, self.ridge, self.share_measurements)


class _Ridged(Faded):
    """α (β + ridge I)⁺, where the ridge either stays or `fades`."""

    def __init__(self, stream: Stream, forgetting: float, ridge: float, fades: bool) -> None:
        super().__init__(stream, forgetting)
        self.settles, self.shared_as = forgetting == 1, ("ridged", forgetting, ridge, fades)
        alpha = np.zeros((stream.outputs, stream.features, 1, 1))
        self._ridge = Sums.of(alpha, ridge * np.eye(stream.features)[..., None, None])
        if fades:
            self._sums.packed, self._ridge = self._sums.packed + self._ridge.packed, 0 * self._ridge

    def learn(self, samples: Samples, each: bool) -> list[Sums]:
        return [sums + self._ridge for sums in super().learn(samples, each)]
