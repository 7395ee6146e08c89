from typing import ClassVar

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.transport import Process
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.matrices import product
from simnet.estimation.packing import pack
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimator
from simnet.models.least_squares import Faded
from simnet.models.model import Model
from simnet.protocols.parts.memory import Forgetful, Memory
from simnet.schema.base import Count, NonNegative

_SETTLING = 4


class DiffusionRls(Forgetful):
    """Diffusion RLS (Cattivelli, Lopes and Sayed, 2008), in the form where only estimates travel.

        ψ_i = Θ_i + (y − Θ_i x) xᵀ (β_i + ridge I)⁺    at every step,
        Θ_i = Σ_j W_ij ψ_j                             in a phase, and Θ_i = ψ_i otherwise.

    Between phases the first line adds up to ψ = Θ + (Δα − Θ Δβ)(β + ridge I)⁺, as computed here.
    For like agents the squared error tends to the pooled one.

    An agent starts afresh from its own samples while it has under 4n, whose fits are wild, and
    whenever Θ_i has twice the residual squares of its own fit. Without that, agents that each see
    only some directions can diverge.
    """

    kind = "diffusion_rls"

    rounds: Count = 1
    ridge: NonNegative = 0.0
    codec: Codec = FLOAT64

    tunable: ClassVar = {"ridge": [0, 0.01, 0.1, 1, 10]}

    def run(self, agent: Agent) -> Process:
        memory = Memory(agent, self.forgetting, with_squares=True)
        ridge = self.ridge * np.eye(agent.features)[..., None, None]
        counted = Sums.zeros(agent.outputs, agent.features, agent.batch)
        theta = counted.alpha
        for step in self.phases(agent.steps):
            own = yield from memory.until(step)
            new = own - memory.fading * counted
            move = own.like(pack(new.alpha - product(theta, new.beta), own.beta + ridge)).solve()
            combined = yield from agent.mix(theta + move, self.rounds, self.codec)
            agent.publish(combined)
            fits = memory.residual_squares(combined) <= 2 * memory.residual_squares(own.solve())
            builds_on = fits & (agent.sample_count() >= _SETTLING * agent.features)
            theta, counted = np.where(builds_on, combined, 0), builds_on * own

    def alone(self, model: Model, stream: Stream) -> Estimator:
        if not self.ridge:
            return super().alone(model, stream)
        return _Ridged(stream, self.forgetting, self.ridge)


class _Ridged(Faded):
    """α (β + ridge I)⁺."""

    def __init__(self, stream: Stream, forgetting: float, ridge: float) -> None:
        super().__init__(stream, forgetting)
        self.settles, self.shared_as = forgetting == 1, ("ridged", forgetting, ridge)
        alpha = np.zeros((stream.outputs, stream.features, 1, 1))
        self._ridge = Sums.of(alpha, ridge * np.eye(stream.features)[..., None, None])

    def learn(self, samples: Samples, each: bool) -> list[Sums]:
        return [sums + self._ridge for sums in super().learn(samples, each)]
