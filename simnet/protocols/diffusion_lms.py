from simnet.agent.agent import Agent
from simnet.agent.transport import Wait
from simnet.protocols.parts.stochastic_gradient import Learner, StochasticGradient
from simnet.schema.base import Array


class DiffusionLms(StochasticGradient):
    """Adapt-then-combine diffusion LMS (Cattivelli and Sayed, 2010). Only estimates travel.

        ψ_i = Θ_i + μ_t (y − Θ_i x) xᵀ    at every step,
        Θ_i = Σ_j W_ij ψ_j                in a phase, and Θ_i = ψ_i otherwise.

    With a small constant μ and a phase at every step, the squared error settles at μ ση² ln / 2m.
    """

    kind = "diffusion_lms"

    def combine(self, agent: Agent, learner: Learner, phase: int) -> Wait[Array]:
        return (yield from agent.mix(learner.theta, self.rounds, self.codec))
