"""The sets of links over which an operation sends, one message on each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from simnet.network.spanning_tree import SpanningTree
from simnet.network.topology import Topology
from simnet.schema.base import Array

Direction = Literal["uplink", "downlink", "peer"]


@dataclass(frozen=True, eq=False)
class Route:
    """`links`, sorted by `level`: the round, from 1, in which each is used.

    With `shared`, one transmission serves all the links of a sender.
    """

    topology: Topology
    links: Array
    level: Array
    direction: Direction = "peer"
    shared: bool = False

    @classmethod
    def everywhere(cls, topology: Topology, broadcast: bool) -> "Route":
        links = np.arange(topology.links)
        return cls(topology, links, np.ones_like(links), shared=broadcast)

    @classmethod
    def single(cls, topology: Topology, link: int) -> "Route":
        return cls(topology, np.array([link]), np.array([1]))

    @classmethod
    def up(cls, topology: Topology, tree: SpanningTree) -> "Route":
        """The deepest agents first. Within a level, links to one parent are adjacent."""
        child = np.lexsort((tree.parent, -tree.depth))[:-1]
        links = topology.find(child, tree.parent[child])
        return cls(topology, links, tree.height + 1 - tree.depth[child], "uplink")

    @classmethod
    def down(cls, topology: Topology, tree: SpanningTree, broadcast: bool) -> "Route":
        child = np.argsort(tree.depth, kind="stable")[1:]
        links = topology.find(tree.parent[child], child)
        return cls(topology, links, tree.depth[child], "downlink", broadcast)

    @cached_property
    def index(self) -> Array | slice:
        """`links`, as a slice where they are all the links, since that needs no copy."""
        return slice(None) if len(self.links) == self.topology.links else self.links

    @cached_property
    def sender(self) -> Array:
        return self.topology.sender[self.links]

    @cached_property
    def receiver(self) -> Array:
        return self.topology.receiver[self.links]

    @cached_property
    def depth(self) -> int:
        return int(self.level.max(initial=0))

    @cached_property
    def charged(self) -> Array:
        """A column that is true for one link of each transmission."""
        charged = np.full((len(self.links), 1), not self.shared)
        if self.shared:
            charged[np.unique(self.sender, return_index=True)[1]] = True
        return charged

    @cached_property
    def hops(self) -> list["Hop"]:
        bounds = np.searchsorted(self.level, np.arange(1, self.depth + 2)).tolist()
        return [Hop(self, slice(bounds[i], bounds[i + 1])) for i in range(self.depth)]


class Hop:
    """One level of a route. `listeners` are its receivers, whose links begin at `starts`."""

    def __init__(self, route: Route, part: slice) -> None:
        self.part = part
        self.links, self.sender = route.links[part], route.sender[part]
        receiver = route.receiver[part]
        self.starts = np.flatnonzero(np.diff(receiver, prepend=-1))
        self.listeners = receiver[self.starts]
