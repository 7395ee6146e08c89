"""Who hears whom, and so can disturb them."""

from functools import cached_property

import numpy as np

from simnet.network.framing import LinkTable
from simnet.network.routes import Route
from simnet.network.topology import MAX_LINKS, Topology
from simnet.schema.base import Array
from simnet.schema.errors import InputError


def earshot(table: LinkTable) -> Topology | None:
    """A link from each agent to each that hears it, its neighbours always. None if all hear all."""
    topology, hears = table.topology, table.link.hears
    if isinstance(hears, str):
        return None if hears == "all" else topology

    def make() -> Topology:
        assert topology.places
        near = topology.places.pairs_within(hears)
        pairs = [np.column_stack([topology.sender, topology.receiver]), near, near[:, ::-1]]
        return Topology.of_edges(topology.names, np.vstack(pairs), directed=True)

    return table.once("earshot", make)


class Arena:
    """The links of one round, or of one level of a tree, among the `agents` at their ends.

    Nobody else transmits then. `sender` and `receiver` count within those agents. Agent i sends on
    the links queue[first_queued[i] : first_queued[i + 1]], in the order of its neighbours.
    """

    def __init__(self, table: LinkTable, route: Route, part: slice) -> None:
        self._table, self.part, self.shared = table, part, route.shared
        ends = np.array([route.sender[part], route.receiver[part]])
        self.agents, places = np.unique(ends, return_inverse=True)
        self.sender, self.receiver = places.reshape(2, -1)
        self.queue = np.lexsort((self.receiver, self.sender))
        self.first_queued = self.sender[self.queue].searchsorted(np.arange(len(self.agents) + 1))
        #: How many messages each agent sends, and how many it is sent.
        self.sends = np.minimum(np.diff(self.first_queued), 1 if route.shared else MAX_LINKS)
        self.is_sent = np.bincount(self.receiver, minlength=len(self.agents))

    @classmethod
    def all_of(cls, table: LinkTable, route: Route) -> list["Arena"]:
        return table.once((cls, route), lambda: [cls(table, route, h.incoming) for h in route.hops])

    @cached_property
    def hearers(self) -> tuple[Array, Array]:
        """`first` and `who`: agent i is heard by who[first[i] : first[i + 1]]."""
        count, within = len(self.agents), earshot(self._table)
        if within is None:
            if count**2 > MAX_LINKS:
                problem = (
                    f"has {count:,} agents all hear each other; the limit is {MAX_LINKS**0.5:,.0f}."
                )
                raise InputError(f"{problem} Give a distance, or neighbours.", "link", "hears")
            speaker, hearer = np.nonzero(~np.eye(count, dtype=bool))
        else:
            links = np.concatenate([within.links_out[agent] for agent in self.agents.tolist()])
            links = links[np.isin(within.receiver[links], self.agents)]
            speaker, hearer = self.agents.searchsorted(
                [within.sender[links], within.receiver[links]]
            )
        return speaker.searchsorted(np.arange(count + 1)), np.ascontiguousarray(hearer)

    @cached_property
    def load(self) -> int:
        """The most messages that an agent and those it hears have to send."""
        first, who = self.hearers
        heard = np.bincount(who, self.sends.repeat(np.diff(first)), len(self.agents))
        return int((self.sends + heard).max())

    @cached_property
    def rank(self) -> Array:
        """For each link: how many messages its sender sends before."""
        rank = np.empty_like(self.queue)
        rank[self.queue] = np.arange(len(rank)) - self.first_queued[self.sender[self.queue]]
        return rank * (not self.shared)
