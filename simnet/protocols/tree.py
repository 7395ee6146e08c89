import numpy as np

from simnet.network.codecs import FLOAT64, AnyCodec
from simnet.protocols.agent import Agent, Process
from simnet.protocols.base import Rooted, Scheduled


class Tree(Scheduled, Rooted):
    """Add (α, β) up a spanning tree, and send α β⁺ down: the pooled estimate in 2(m − 1) messages.

    Where messages can be lost, a count of samples travels up too, and gives `coverage`.
    """

    kind = "tree"
    stop_is_prefix = True

    codec: AnyCodec = FLOAT64

    def run(self, agent: Agent) -> Process:
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            count = np.empty((0, *agent.batch)) if agent.reliable else agent.sample_count()
            up = yield from agent.reduce((own, count), (self.codec, FLOAT64))
            estimate = None
            if up.total is not None:
                pooled, covered = up.total
                estimate = pooled.solve()
                if not agent.reliable:
                    agent.report_coverage(covered)
            down = yield from agent.broadcast(estimate, self.codec)
            agent.publish(down.value, where=down.arrived)
