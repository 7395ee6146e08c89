import numpy as np

from simnet.agent.agent import Agent
from simnet.rules.robust import Robust, mean_of_kept
from simnet.schema.base import Array


class Ios(Robust):
    """The iterative outlier scissor (Wu, Chen and Ling, 2023).

    f times, drop the neighbour that is farthest from the weighted mean of those kept.
    """

    kind = "ios"

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        links = agent.incoming
        kept, finite = arrived, np.isfinite(links.squared_gaps(own, heard))
        for _ in self.turns(agent):
            mean = mean_of_kept(agent, own, heard, arrived, kept & finite)
            kept = links.without_farthest(links.squared_gaps(mean, heard), kept)
        return mean_of_kept(agent, own, heard, arrived, kept)
