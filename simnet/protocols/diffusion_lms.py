from typing import Literal

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.protocol import Situation
from simnet.agent.rules import MEAN
from simnet.agent.transport import Process, Wait
from simnet.data.linear import LinearSource
from simnet.estimation.diffusion_theory import Diffusion
from simnet.protocols.parts.memory import Blocks
from simnet.protocols.parts.stochastic_gradient import Learner, StochasticGradient
from simnet.schema.base import Array

#: Of agents × features. The theory follows a square matrix of that size.
_LARGEST_THEORY = 256


class DiffusionLms(StochasticGradient):
    """Diffusion LMS (Cattivelli and Sayed, 2010). Only estimates travel.

        adapt      ψ_i = Θ_i + μ_t (y − Θ_i x) xᵀ    at every step,
        combine    Θ_i = Σ_j W_ij ψ_j                in a phase, and Θ_i = ψ_i otherwise.

    In a phase, `atc` adapts and then combines, and `cta` combines first. With a small constant μ
    and a phase at every step, the squared error of like agents settles at about μ ση² ln / 2m.
    """

    kind = "diffusion_lms"

    order: Literal["atc", "cta"] = "atc"

    def combine(self, agent: Agent, learner: Learner, phase: int) -> Wait[Array]:
        return (yield from agent.mix(learner.theta, self.rounds, self.codec, rule=self.rule))

    def run(self, agent: Agent) -> Process:
        if self.order == "atc":
            yield from super().run(agent)
            return
        learner, blocks = Learner(self, agent.model.shape, agent.ids, agent.batch[1]), Blocks(agent)
        for phase, step in enumerate(self.phases(agent.steps), 1):
            while agent.step < step - 1:
                learner.learn((yield from blocks.towards(step - 1)))
            latest = yield from agent.samples_until(step)
            learner.theta = yield from self.combine(agent, learner, phase)
            learner.learn(latest)
            agent.publish(learner.theta)

    def expected_mse(self, situation: Situation, steps: int) -> Array | None:
        source, network = situation.model.source, situation.network
        agents, features = network.topology.agents, situation.model.features
        if not isinstance(source, LinearSource) or agents * features > _LARGEST_THEORY:
            return None
        data, first = source.data, range(1, 2)
        moves = source.drifts or source.sigma_x.moves or source.sigma_noise.moves
        odd_data = moves or source.mean.largest_norm or data.delay_line or data.theta_spread
        is_plain = self.step_size is not None and not self.normalized and self.codec.exact
        is_plain = is_plain and self.rule == MEAN and not network.misconduct
        if odd_data or source.rows is not None or not (is_plain and situation.reliable):
            return None
        scales = np.broadcast_to(source.sigma_x.at(first), (1, features, agents, 1))[0, ..., 0].T
        correlation = np.eye(features) if source.correlation is None else source.correlation
        theory = Diffusion(
            step_sizes=np.zeros(agents) + np.array(self.step_size),
            covariances=scales[:, :, None] * correlation * scales[:, None],
            noise=np.zeros(agents) + source.sigma_noise.at(first).ravel(),
            mixing=np.linalg.matrix_power(network.weights.matrix(dense=True), self.rounds),
            combines_first=self.order == "cta",
        )
        return theory.published_mse(source.theta, self.phases(steps), steps)
