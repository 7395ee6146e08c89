from simnet.network.codecs import FLOAT64, AnyCodec
from simnet.protocols.agent import Agent, Process
from simnet.protocols.base import Scheduled
from simnet.schema.base import Count


class Consensus(Scheduled):
    """Algorithm 1 of Xin, Chiu and Sundaram (arXiv:2209.06678).

    In each phase an agent copies its sums z = (α, β), sets z_i ← Σ_j W_ij z_j `rounds` (T) times,
    and publishes α β⁺ of the result. Its own sums are never overwritten.
    """

    kind = "consensus"
    stop_is_prefix = True

    rounds: Count
    codec: AnyCodec = FLOAT64

    def run(self, agent: Agent) -> Process:
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            mixed = yield from agent.mix(own, self.rounds, self.codec)
            agent.publish(mixed)
