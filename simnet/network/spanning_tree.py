"""A shallow spanning tree, for protocols that have a root."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simnet.network.topology import Topology
from simnet.schema.base import Array

_SEARCH_BUDGET = 2_000_000


@dataclass(frozen=True, eq=False)
class SpanningTree:
    """Shortest paths to `root`. `depth` and `parent` have an entry for each agent."""

    root: int
    depth: Array
    parent: Array

    @cached_property
    def height(self) -> int:
        return int(self.depth.max())


def centre(topology: Topology) -> int:
    """An agent whose farthest agent is nearest; on a large graph, the best of a few searches.

    A search from v bounds every eccentricity below by max(d(v, w), ecc(v) − d(v, w)). Searches
    alternate between the best remaining candidate and the agent farthest from it.
    """
    at_least = np.zeros(topology.agents, int)
    best, radius = 0, topology.agents
    for _ in range(max(3, _SEARCH_BUDGET // (2 * topology.links + 1))):
        start = int(at_least.argmin())
        if at_least[start] >= radius:
            break
        for _ in range(2):
            hops, _parent = topology.search(start)
            eccentricity = int(hops.max())
            if eccentricity < radius:
                best, radius = start, eccentricity
            at_least = np.maximum(at_least, np.maximum(hops, eccentricity - hops))
            start = int(hops.argmax())
    return best
