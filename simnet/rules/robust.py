"""What the robust rules share."""

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.rules import Rule
from simnet.schema.base import Array, Count


class Robust(Rule):
    """It expects at most `tolerate` (f) liars among any agent's neighbours."""

    tolerate: Count = 1

    def turns(self, agent: Agent) -> range:
        """One for each neighbour that may be left out."""
        return range(min(self.tolerate, int(agent.out_degree.max())))


def farthest(agent: Agent, distances: Array, among: Array) -> Array:
    """True on one link of each agent that has any `among` these. NaN is farthest of all."""
    distances = np.where(among, np.where(np.isnan(distances), np.inf, distances), -np.inf)
    leads = among & (distances == agent.on_links(agent.max_over_links(distances)))
    places = np.where(leads, np.arange(distances.shape[-2])[:, None], -1)
    return np.asarray(leads & (places == agent.on_links(agent.max_over_links(places))))


def mean_of_kept(agent: Agent, own: Array, gaps: Array, arrived: Array, kept: Array) -> Array:
    """Under W, scaled to make up for those who were heard but left out."""
    left_out = agent.sum_over_links(agent.link_weights * (arrived & ~kept))
    pull = agent.sum_over_links(np.where(kept, agent.link_weights * gaps, 0))
    return own + pull / np.maximum(1 - left_out, 1e-12)
