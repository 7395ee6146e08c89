"""What the robust rules share."""

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.masks import where
from simnet.agent.rules import Rule
from simnet.schema.base import Array, Count


class Robust(Rule):
    """It expects at most `tolerate` (f) liars among any agent's neighbours."""

    tolerate: Count = 1

    def turns(self, agent: Agent) -> range:
        """One for each neighbour that may be left out."""
        return range(min(self.tolerate, int(agent.out_degree.max())))

    def largest_credible(self, agent: Agent, sizes: Array, among: Array) -> Array:
        """The (f + 1)th largest on each agent's links. Some honest neighbour's is as large."""
        for _ in self.turns(agent):
            among = agent.incoming.without_farthest(sizes, among)
        return agent.max_over_links(where(among, sizes))


def mean_of_kept(agent: Agent, own: Array, heard: Array, arrived: Array, kept: Array) -> Array:
    """Under W, scaled to make up for those who were heard but left out, wholly or in part."""
    left_out = agent.sum_over_links(agent.link_weights * np.subtract(arrived, kept, dtype=float))
    pull = agent.incoming.pull(own, heard, agent.link_weights * kept)
    return own + pull / np.maximum(1 - left_out, 1e-12)
