from simnet.estimation.matrices import product
from simnet.estimation.packing import pack
from simnet.estimation.sums import Sums
from simnet.network.codecs import FLOAT64, AnyCodec
from simnet.protocols.agent import Agent, Process
from simnet.protocols.memory import Forgetful, Memory
from simnet.schema.base import Count

_SETTLING = 4


class DiffusionRls(Forgetful):
    """Diffusion RLS (Cattivelli, Lopes and Sayed, 2008), in the form where only estimates travel.

        ψ_i = Θ_i + (y − Θ_i x) xᵀ β_i⁺    at every step,
        Θ_i = Σ_j W_ij ψ_j                 in a phase, and Θ_i = ψ_i otherwise.

    The first line keeps Θ_i β_i − α_i constant, so it is computed as (α_i + offset) β_i⁺, where
    each phase resets the offset. For like agents the squared error tends to the pooled one.
    Fits to under 4n samples are wild, and would never be forgotten, so those are not fed back.
    """

    kind = "diffusion_rls"

    rounds: Count = 1
    codec: AnyCodec = FLOAT64

    def stop_is_prefix(self) -> bool:
        return True

    def run(self, agent: Agent) -> Process:
        memory = Memory(agent, self.forgetting)
        offset = Sums.zeros(agent.outputs, agent.features, agent.batch)
        for step in self.phases(agent.steps):
            own = yield from memory.until(step)
            adapted = (own + memory.fading * offset).solve()
            theta = yield from agent.mix(adapted, self.rounds, self.codec)
            settled = agent.sample_count() >= _SETTLING * agent.features
            offset = settled * (own.like(pack(product(theta, own.beta), own.beta)) - own)
            agent.publish(theta)
