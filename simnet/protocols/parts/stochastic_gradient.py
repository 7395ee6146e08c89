"""The step that diffusion_lms and innovations share."""

from abc import abstractmethod

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.protocol import Scheduled
from simnet.agent.transport import Process, Wait
from simnet.data.samples import Samples
from simnet.estimation.matrices import apply
from simnet.protocols.parts.memory import Blocks
from simnet.schema.base import Array, Count, Positive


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

    def stop_is_prefix(self) -> bool:
        return True

    @abstractmethod
    def combine(self, agent: Agent, theta: Array, innovation: Array, phase: int) -> Wait[Array]:
        """The new Θ in the phase with this number, from 1, given its sample's innovation."""

    def run(self, agent: Agent) -> Process:
        theta: Array = np.zeros((agent.outputs, agent.features, *agent.batch))
        energy, blocks = np.zeros(agent.batch), Blocks(agent)
        for phase, step in enumerate(self.phases(agent.steps), 1):
            innovation = np.zeros_like(theta)
            while agent.step < step:
                samples = yield from blocks.towards(step)
                theta, innovation, energy = self._learn(samples, theta + innovation, energy)
            theta = yield from self.combine(agent, theta, innovation, phase)
            agent.publish(theta)

    def _learn(self, samples: Samples, theta: Array, energy: Array) -> tuple[Array, Array, Array]:
        """Θ before the last sample, that sample's innovation, and Σ ‖x‖²/n so far."""
        if not samples.held.size:
            return theta, np.zeros_like(theta), energy
        xs, ys = samples.held[:, : samples.features], samples.held[:, samples.features :]
        power = np.einsum("tn...,tn...->t...", xs, xs)
        energies = samples.narrowed(energy) + np.cumsum(power, axis=0) / samples.features
        rates = self.step_size or (self.gain / (energies + self.gain * power + 1e-300))[:, None]
        moved = samples.narrowed(theta)
        for x, y, move in zip(xs, ys, rates * xs, strict=True):
            before, innovation = moved, (y - apply(moved, x))[:, None] * move
            moved = before + innovation
        return (
            samples.widened(before, theta),
            samples.widened(innovation),
            samples.widened(energies[-1], energy),
        )
