from typing import Annotated, ClassVar

from pydantic import Field

from simnet.agent.agent import Agent
from simnet.agent.transport import Wait
from simnet.protocols.parts.stochastic_gradient import Learner, StochasticGradient
from simnet.schema.base import Array, NonNegative


class Innovations(StochasticGradient):
    """Consensus + innovations (Kar and Moura, 2011). Only estimates travel.

        Θ_i ← Θ_i + b_k Σ_j W_ij (Θ_j − Θ_i) + μ_t (y − Θ_i x) xᵀ,

    with the middle term only in phases, and b_k = k^−decay in the k-th. It decays more slowly than
    μ_t, so agreement wins, and the squared error tends to that of diffusion_lms.
    """

    kind = "innovations"

    decay: Annotated[NonNegative, Field(lt=1)] = 0.05

    tunable: ClassVar = {"decay": [0, 0.05, 0.1, 0.2, 0.4]}

    def combine(self, agent: Agent, learner: Learner, phase: int) -> Wait[Array]:
        theta = learner.theta - learner.innovation()
        mixed = yield from agent.mix(theta, self.rounds, self.codec, rule=self.rule)
        combined: Array = learner.theta + phase**-self.decay * (mixed - theta)
        return combined
