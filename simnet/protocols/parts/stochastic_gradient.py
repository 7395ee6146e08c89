"""The step that diffusion_lms and innovations share."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.protocol import Scheduled, Situation
from simnet.agent.transport import Process, Wait
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation import lms
from simnet.models.estimator import Estimator, Recursive
from simnet.models.model import Model
from simnet.protocols.parts.combining import Combining
from simnet.protocols.parts.memory import Blocks
from simnet.schema.base import AS_SETTINGS, Array, Count, Positive, also_accepts
from simnet.schema.errors import InputError
from simnet.schema.ranges import Values, between

#: Keeps a normalized step finite where x is 0.
_TINY = 1e-12


def _one_or_each(given: Any, each: ValidatorFunctionWrapHandler) -> Any:
    return each(given) if isinstance(given, list | tuple) else each([given])[0]


StepSizes = Annotated[
    list[Positive], WrapValidator(_one_or_each), AS_SETTINGS, also_accepts("number")
]


class StochasticGradient(Scheduled, Combining):
    """Each sample moves Θ by μ_t (y − Θx) xᵀ.

    By default μ_t = gain / (Σ_s ‖x_s‖²/n + gain ‖x_t‖²), which decays as gain / (t σx²), needs no
    knowledge of the scale, and never overshoots. For isotropic features the squared error then
    tends to gain² / (2 gain − 1) times the pooled one. The default costs 4% there, and forgets
    the start much sooner than a gain of 1.
    `step_size` sets a constant μ instead, for all or for each agent, and `normalized` divides it by
    ‖x_t‖².

    Only combined estimates are published: between phases, an agent's own steps add more noise than
    they remove.
    """

    reads_sums = mixes_sums = False

    gain: Positive = 1.25
    step_size: StepSizes | None = None
    normalized: bool = False
    rounds: Count = 1
    codec: Codec = FLOAT64

    @classmethod
    def tunable_for(cls, model: Model) -> dict[str, Values]:
        """Only a constant step follows a drift. It is stable below 2 / ((n + 2) σx²)."""
        own: dict[str, Values] = {"gain": between(0.6, 6.0), "step_size": [None]}
        if model.source.drifts:
            spread = (model.known.sigma_x or (1, 1))[1] ** 2 + (model.known.mean_norm or 0) ** 2
            most = float(f"{2 / ((model.features + 2) * (spread or 1)):.2g}")
            own = {"step_size": between(most / 1000, most)}
        return super().tunable_for(model) | own

    def check(self, situation: Situation) -> None:
        super().check(situation)
        agents = situation.network.topology.agents
        if isinstance(self.step_size, list) and len(self.step_size) != agents:
            raise InputError(
                f"needs one number, or one for each of the {agents} agents.", "step_size"
            )
        if self.normalized and self.step_size is None:
            raise InputError("needs a step_size, between 0 and 2.", "normalized")

    def stop_is_prefix(self) -> bool:
        return True

    @abstractmethod
    def combine(self, agent: Agent, learner: "Learner", phase: int) -> Wait[Array]:
        """The new Θ in the phase with this number, from 1."""

    def run(self, agent: Agent) -> Process:
        learner, blocks = Learner(self, agent.model.shape, agent.ids, agent.batch[1]), Blocks(agent)
        for phase, step in enumerate(self.phases(agent.steps), 1):
            while agent.step < step:
                learner.learn((yield from blocks.towards(step)))
            learner.theta = yield from self.combine(agent, learner, phase)
            agent.publish(learner.theta)

    def alone(self, model: Model, stream: Stream) -> Estimator:
        return _Alone(stream, self)


class Learner:
    """`theta` is Θ after the latest sample. It is changed in place."""

    def __init__(
        self, protocol: StochasticGradient, shape: tuple[int, int], ids: Array, replicates: int
    ) -> None:
        sizes, batch = protocol.step_size, (len(ids), replicates)
        self._gain, self._normalized = protocol.gain, protocol.normalized
        self._step_sizes = None if sizes is None else np.take(sizes, ids, mode="clip")
        self.theta: Array = np.zeros((*shape, *batch))
        self._energy = np.zeros(batch)

    def learn(self, samples: Samples, keeps: bool = False) -> Array | None:
        """If it `keeps` them, returns Θ after each sample."""
        theta, self._samples = np.ascontiguousarray(samples.narrowed(self.theta)), samples
        course = np.empty((len(samples.held), *theta.shape)) if keeps else None
        if theta.size:
            self._errors = lms.learn(theta, samples.held, self._rates(samples), course)
        self.theta = samples.widened(theta, self.theta)
        return None if course is None else samples.widened(course, self.theta)

    def innovation(self) -> Array | float:
        """What the latest sample added to Θ."""
        samples, x = self._samples, self._samples.held[-1, : self._samples.features]
        return samples.widened(self._errors[:, None] * x) if x.size else 0.0

    def _rates(self, samples: Samples) -> Array:
        if self._step_sizes is not None:
            rates, x = samples.narrowed(self._step_sizes), samples.held[:, : samples.features]
            if self._normalized:
                return rates / (_TINY + np.einsum("tn...,tn...->t...", x, x))
            return np.broadcast_to(rates, samples.held[:, 0].shape)
        energy = samples.narrowed(self._energy)
        rates = lms.decaying_rates(samples.held, samples.features, self._gain, energy)
        self._energy = samples.widened(energy, self._energy)
        return rates


class _Alone(Recursive):
    def __init__(self, stream: Stream, protocol: StochasticGradient) -> None:
        super().__init__(stream)
        ids = np.arange(stream.batch[0])[:, None]
        self._learner = Learner(protocol, (stream.outputs, stream.features), ids, stream.batch[1])
        self.settles = protocol.step_size is None
        self.shared_as = "lms", str(protocol.step_size), protocol.gain, protocol.normalized

    def learn(self, samples: Samples, each: bool) -> list[Array]:
        course = self._learner.learn(samples, each)
        return [self._learner.theta.copy()] if course is None else list(course)
