"""A shallow spanning tree, for protocols that have a root."""

from collections.abc import Callable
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


#: Each agent's distance from this one, and its next agent on the way there.
Search = Callable[[int], tuple[Array, Array]]


def spanning_tree(topology: Topology, loss: Array, root: int | None) -> SpanningTree:
    """Where links differ in loss, their length is the expected number of transmissions.

    That is 1 / (delivery there × delivery back), as in De Couto et al.'s ETX.
    """
    lengths = 1 / np.maximum((1 - loss) * (1 - loss[topology.reverse]), 1e-12)
    if not len(lengths) or lengths.min() == lengths.max():
        root = _centre(topology, topology.search) if root is None else root
        return SpanningTree(root, *topology.search(root))
    from scipy.sparse import csgraph, csr_array

    matrix = csr_array(
        (lengths, topology.sender.astype(np.int32), topology.first_in.astype(np.int32))
    )

    def search(start: int) -> tuple[Array, Array]:
        distance, parent = csgraph.dijkstra(matrix, indices=start, return_predecessors=True)
        return distance, np.maximum(parent, -1).astype(int)

    root = _centre(topology, search) if root is None else root
    parent = search(root)[1]
    return SpanningTree(
        root, *topology.with_links(parent[topology.sender] == topology.receiver).search(root)
    )


def _centre(topology: Topology, search: Search) -> int:
    """An agent whose farthest agent is nearest; on a large graph, the best of a few searches.

    A search from v bounds every eccentricity below by max(d(v, w), ecc(v) − d(v, w)). Searches
    alternate between the best remaining candidate and the agent farthest from it.
    """
    at_least = np.zeros(topology.agents)
    best, radius = 0, np.inf
    for _ in range(max(3, _SEARCH_BUDGET // (2 * topology.links + 1))):
        start = int(at_least.argmin())
        if at_least[start] >= radius:
            break
        for _ in range(2):
            distance, _parent = search(start)
            eccentricity = distance.max()
            if eccentricity < radius:
                best, radius = start, eccentricity
            at_least = np.maximum(at_least, np.maximum(distance, eccentricity - distance))
            start = int(distance.argmax())
    return best
