import numpy as np

from simnet.agent.agent import Agent
from simnet.rules.robust import Robust, farthest, mean_of_kept
from simnet.schema.base import Array


class Ios(Robust):
    """The iterative outlier scissor (Wu, Chen and Ling, 2023).

    f times, drop the neighbour that is farthest from the weighted mean of those kept.
    """

    kind = "ios"

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        gaps, kept = heard - agent.on_links(own), arrived
        for _ in self.turns(agent):
            kept = kept & ~farthest(agent, self.distances(agent, own, heard, arrived, kept), kept)
        return mean_of_kept(agent, own, gaps, arrived, kept)

    def distances(
        self, agent: Agent, own: Array, heard: Array, arrived: Array, kept: Array
    ) -> Array:
        gaps = heard - agent.on_links(own)
        sizes = (gaps * gaps).sum(axis=0)
        mean = mean_of_kept(agent, 0 * own, gaps, arrived, kept & np.isfinite(sizes))
        return np.asarray(((gaps - agent.on_links(mean)) ** 2).sum(axis=0))
