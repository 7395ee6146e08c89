from simnet.agent.agent import Agent
from simnet.rules.robust import Robust, mean_of_kept
from simnet.schema.base import Array


class Trimmed(Robust):
    """W-MSR (LeBlanc, Zhang, Koutsoukos and Sundaram, 2013).

    In each coordinate, drop up to f values above one's own and f below, and average the rest.
    """

    kind = "trimmed"
    for_sums = False  # Coordinates of different neighbours need not make a definite β.

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        gaps, kept = heard - agent.on_links(own), arrived
        for beyond in (gaps, -gaps):
            others = beyond <= 0  # NaN is on both sides.
            for _ in self.turns(agent):
                kept = kept & others | agent.incoming.without_farthest(beyond, kept & ~others)
        return mean_of_kept(agent, own, heard, arrived, kept)
