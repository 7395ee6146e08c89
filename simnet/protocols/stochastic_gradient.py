"""The step that diffusion_lms and innovations share."""

from abc import abstractmethod

import numpy as np

from simnet.estimation.matrices import apply
from simnet.network.codecs import FLOAT64, AnyCodec
from simnet.protocols.agent import Agent, Process, Wait
from simnet.protocols.base import Scheduled
from simnet.protocols.memory import BLOCK_STEPS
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
    codec: AnyCodec = FLOAT64

    def stop_is_prefix(self) -> bool:
        return True

    @abstractmethod
    def combine(self, agent: Agent, theta: Array, innovation: Array, phase: int) -> Wait[Array]:
        """The new Θ in the phase with this number, from 1, given its sample's innovation."""

    def run(self, agent: Agent) -> Process:
        theta: Array = np.zeros((agent.outputs, agent.features, *agent.batch))
        innovation, energy = np.zeros_like(theta), np.zeros(agent.batch)
        for phase, step in enumerate(self.phases(agent.steps), 1):
            while agent.step < step:
                samples = yield from agent.samples_until(min(step, agent.step + BLOCK_STEPS))
                power = np.einsum("tn...,tn...->t...", samples.x, samples.x)
                energies = energy + np.cumsum(power, axis=0) / agent.features
                rates = (
                    self.step_size or (self.gain / (energies + self.gain * power + 1e-300))[:, None]
                )
                energy = energies[-1]
                for x, y, move in zip(samples.x, samples.y, rates * samples.x, strict=True):
                    theta = theta + innovation
                    innovation = (y - apply(theta, x))[:, None] * move
            theta = yield from self.combine(agent, theta, innovation, phase)
            innovation = np.zeros_like(theta)
            agent.publish(theta)
