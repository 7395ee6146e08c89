"""The sets of links over which an operation sends, one message on each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from simnet.network.topology import Topology, places_of_each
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
    def single(cls, topology: Topology, link: int) -> "Route":
        return cls(topology, np.array([link]), np.array([1]))

    @classmethod
    def of_all(cls, topology: Topology, shared: bool = False) -> "Route":
        links = np.arange(topology.links)
        return cls(topology, links, np.ones_like(links), shared=shared)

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
    def in_degree(self) -> list[int]:
        return np.bincount(self.receiver, None, self.topology.agents).tolist()

    @cached_property
    def charged(self) -> Array:
        """A column that is true for one link of each transmission."""
        charged = np.full((len(self.links), 1), not self.shared)
        if self.shared:
            charged[np.unique(self.sender, return_index=True)[1]] = True
        return charged

    def level_of(self, part: Array | slice) -> Array | int:
        return 1 if self.depth == 1 else self.level[part, None]

    @cached_property
    def hops(self) -> list["Hop"]:
        """For all agents at once: one for each level."""
        bounds, hops = np.searchsorted(self.level, np.arange(1, self.depth + 2)).tolist(), []
        for part in map(slice, bounds, bounds[1:]):
            starts = np.flatnonzero(np.diff(self.receiver[part], prepend=-1))
            hops.append(Hop(part, self.sender[part], part, self.receiver[part][starts], starts))
        return hops

    @cached_property
    def hops_of(self) -> list[list["Hop"]]:
        """For each agent by itself. On a tree, it listens and then sends."""
        agents, oneself, nobody = self.topology.agents, np.zeros(1, int), np.zeros(0, int)

        def own(outgoing: Array, incoming: Array) -> list[Hop]:
            heard = slice(int(incoming[0]), int(incoming[-1]) + 1) if len(incoming) else slice(0)
            if self.direction == "peer":
                return [Hop(outgoing, oneself, heard, oneself, oneself)] * bool(len(outgoing))
            listens = [Hop(nobody, nobody, heard, oneself, oneself)] * bool(len(incoming))
            sends = [Hop(outgoing, oneself, slice(0), nobody, nobody)] * bool(len(outgoing))
            return listens + sends

        by_agent = (places_of_each(ends, agents) for ends in (self.sender, self.receiver))
        return list(map(own, *by_agent))


class Hop(NamedTuple):
    """One level of a route, as some agents take part in it. They count from the first of them.

    `senders` talk on the route's `outgoing` links. `listeners` hear its `incoming` ones, each
    those from its entry of `starts` on.
    """

    outgoing: Array | slice
    senders: Array
    incoming: slice
    listeners: Array
    starts: Array

    def of_senders(self, own: Array) -> Array:
        """From an axis over agents to one over outgoing links."""
        return own if own.shape[-2] == 1 else own.take(self.senders, axis=-2)

    def by_listener(self, join: np.ufunc, incoming: Array) -> Array:
        """From an axis over incoming links to one over listeners. `reduceat` is the slow way."""
        if len(self.starts) == incoming.shape[-2]:
            return incoming
        if len(self.starts) == 1:
            return join.reduce(incoming, axis=-2, keepdims=True)
        return join.reduceat(incoming, self.starts, axis=-2)
