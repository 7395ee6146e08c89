"""The step that diffusion_lms and innovations share."""

from abc import abstractmethod

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.protocol import Scheduled
from simnet.agent.transport import Process, Wait
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.matrices import apply
from simnet.models.estimator import Estimator, Recursive
from simnet.models.model import Model
from simnet.protocols.parts.memory import Blocks
from simnet.schema.base import Array, Count, Positive
from simnet.schema.ranges import Values, between


class StochasticGradient(Scheduled):
    """Each sample moves Θ by μ_t (y − Θx) xᵀ.

    By default μ_t = gain / (Σ_s ‖x_s‖²/n + gain ‖x_t‖²), which decays as gain / (t σx²), needs no
    knowledge of the scale, and never overshoots. For isotropic features the squared error then
    tends to gain² / (2 gain − 1) times the pooled one. The default costs 4% there, and forgets
    the start much sooner than a gain of 1.
    `step_size` sets a constant μ instead.

    Only combined estimates are published: between phases, an agent's own steps add more noise than
    they remove.
    """

    gain: Positive = 1.25
    step_size: Positive | None = None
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

    def stop_is_prefix(self) -> bool:
        return True

    @abstractmethod
    def combine(self, agent: Agent, theta: Array, innovation: Array, phase: int) -> Wait[Array]:
        """The new Θ in the phase with this number, from 1, given its sample's innovation."""

    def run(self, agent: Agent) -> Process:
        learner, blocks = _Learner(self, agent.model.shape, agent.batch), Blocks(agent)
        for phase, step in enumerate(self.phases(agent.steps), 1):
            while agent.step < step:
                learner.learn((yield from blocks.towards(step)))
            theta = yield from self.combine(agent, learner.theta, learner.innovation, phase)
            learner.theta, learner.innovation = theta, np.zeros_like(theta)
            agent.publish(theta)

    def alone(self, model: Model, stream: Stream) -> Estimator:
        return _Alone(stream, self)


class _Learner:
    """`theta` is Θ before the last sample, and `innovation` what that sample adds."""

    def __init__(
        self, protocol: StochasticGradient, shape: tuple[int, int], batch: tuple[int, int]
    ) -> None:
        self._gain, self._step_size = protocol.gain, protocol.step_size
        self.theta: Array = np.zeros((*shape, *batch))
        self.innovation, self._energy = np.zeros_like(self.theta), np.zeros(batch)

    def learn(self, samples: Samples, keeps: bool = False) -> list[Array]:
        """If it `keeps` them, returns Θ after each sample."""
        self.theta = self.theta + self.innovation
        if not samples.held.size:
            self.innovation = np.zeros_like(self.theta)
            return [self.theta] * (len(samples.held) * keeps)
        xs, ys = samples.held[:, : samples.features], samples.held[:, samples.features :]
        moved, kept = samples.narrowed(self.theta), []
        for x, y, move in zip(xs, ys, self._rates(samples, xs) * xs, strict=True):
            before, innovation = moved, (y - apply(moved, x))[:, None] * move
            moved = before + innovation
            if keeps:
                kept.append(samples.widened(moved, self.theta))
        self.theta = samples.widened(before, self.theta)
        self.innovation = samples.widened(innovation)
        return kept

    def _rates(self, samples: Samples, xs: Array) -> Array | float:
        if self._step_size:
            return self._step_size
        power = np.einsum("tn...,tn...->t...", xs, xs)
        energies = samples.narrowed(self._energy) + np.cumsum(power, axis=0) / samples.features
        self._energy = samples.widened(energies[-1], self._energy)
        return np.asarray(self._gain / (energies + self._gain * power + 1e-300))[:, None]


class _Alone(Recursive):
    def __init__(self, stream: Stream, protocol: StochasticGradient) -> None:
        super().__init__(stream)
        self._learner = _Learner(protocol, (stream.outputs, stream.features), stream.batch)
        self.settles = protocol.step_size is None
        self.shared_as = "lms", protocol.step_size, protocol.gain

    def learn(self, samples: Samples, each: bool) -> list[Array]:
        learner = self._learner
        return learner.learn(samples, each) or [learner.theta + learner.innovation]
