"""Who can talk to whom."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from simnet.schema.base import MAX_AGENTS, Array
from simnet.schema.errors import InputError, listed, suggest
from simnet.schema.kernels import In3, Indices, Out3, compiles, kernel, lanes

if TYPE_CHECKING:
    from simnet.network.geography import Places

MAX_LINKS = 20_000_000


def check_size(agents: int, links: float) -> None:
    if agents > MAX_AGENTS or links > MAX_LINKS:
        raise InputError(
            f"has {agents:,} agents and about {links:,.0f} one-way links. "
            f"The limits are {MAX_AGENTS:,} and {MAX_LINKS:,}."
        )


def places_of_each(labels: Array, count: int) -> list[Array]:
    """For each of the labels 0 to count − 1, where it stands, in rising order."""
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])


@kernel
def _add_by_receiver(receiver: Indices, per_link: In3, sums: Out3) -> None:
    """Only ever compiled."""
    for i in range(len(sums)):
        for link in lanes(0, len(receiver)):
            agent = np.uint64(receiver[link])
            for b in lanes(0, sums.shape[2]):
                sums[i, agent, b] += per_link[i, link, b]


@dataclass(frozen=True, eq=False)
class Topology:
    """Agents and one-way links, sorted by receiver and then by sender. An edge is two links.

    `link_values` holds a link's own latency, bandwidth or loss, with NaN where it has none.
    `positions` (agents, 2) serve for drawing, and `notes` say what was done to tidy a file.
    """

    names: Sequence[str]
    sender: Array
    receiver: Array
    link_values: Mapping[str, Array] = field(default_factory=dict)
    positions: Array | None = None
    notes: tuple[str, ...] = ()
    lost_one_way_links: bool = False
    #: Where the agents really are, if that is known.
    places: "Places | None" = None
    #: The graph as it was given, if links or agents have been left out since.
    whole: "Topology | None" = None

    @classmethod
    def of_edges(
        cls,
        nodes: int | Sequence[str],
        edges: Array | Sequence[tuple[int, int]],
        *,
        directed: bool = False,
        link_values: Mapping[str, Array] | None = None,
        positions: Array | None = None,
    ) -> "Topology":
        """From pairs of node numbers. Self-loops go; of parallel edges the first stands."""
        names = [str(i) for i in range(nodes)] if isinstance(nodes, int) else nodes
        pairs = np.asarray(edges, np.intp).reshape(-1, 2)
        check_size(len(names), len(pairs) * (1 if directed else 2))
        row = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
        if not directed:
            # Both directions as given come first, so that each keeps values of its own.
            pairs, row = np.concatenate([pairs[row], pairs[row, ::-1]]), np.tile(row, 2)
        else:
            pairs = pairs[row]
        _, kept = np.unique(pairs[:, 1] * len(names) + pairs[:, 0], return_index=True)
        values = {key: np.asarray(v)[row[kept]] for key, v in (link_values or {}).items()}
        return cls(names, pairs[kept, 0], pairs[kept, 1], values, positions)

    @property
    def agents(self) -> int:
        return len(self.names)

    @property
    def links(self) -> int:
        return len(self.sender)

    @cached_property
    def out_degree(self) -> Array:
        return np.bincount(self.sender, minlength=self.agents)

    @cached_property
    def first_in(self) -> Array:
        """Agent i's incoming links are first_in[i] to first_in[i + 1]."""
        return np.searchsorted(self.receiver, np.arange(self.agents + 1))

    @cached_property
    def links_out(self) -> list[Array]:
        return places_of_each(self.sender, self.agents)

    @cached_property
    def reverse(self) -> Array:
        """The link that runs the other way, or -1."""
        return self.find(self.receiver, self.sender)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def summer(self) -> Any:
        """The matrix that adds up each agent's incoming links."""
        from scipy.sparse import csr_array

        return csr_array((np.ones(self.links), np.arange(self.links), self.first_in))

    def sum_incoming(self, per_link: Array) -> Array:
        """From (..., links, replicates) to (..., agents, replicates)."""
        *leading, links, replicates = per_link.shape
        if compiles() and links == self.links and per_link.size:
            sums = np.zeros((math.prod(leading), self.agents, replicates))
            given = np.ascontiguousarray(per_link, float).reshape(-1, links, replicates)
            _add_by_receiver(np.ascontiguousarray(self.receiver), given, sums)
            return sums.reshape(*leading, self.agents, replicates)
        if self.agents * self.links <= 10_000 and np.isfinite(per_link.sum()):  # 0 × ∞ is NaN.
            return (1.0 * (self.receiver == np.arange(self.agents)[:, None])) @ per_link
        first = np.moveaxis(per_link, -2, 0)
        sums = self.summer @ first.reshape(self.links, -1)
        return np.moveaxis(sums.reshape(-1, *first.shape[1:]), 0, -2)

    def agent_named(self, name: str) -> int:
        if name not in self.index and self.whole and name in self.whole.index:
            raise InputError(f"{name!r} is not in the largest part, which is all that is kept.")
        if name not in self.index:
            raise InputError(f"the graph has no agent {name!r}. {suggest(name, self.names[:999])}")
        return self.index[name]

    @cached_property
    def _codes(self) -> Array:
        """A rising number for each link, and then one that no link has."""
        return np.append(self.receiver * self.agents + self.sender, -1)

    def find(self, sender: Array, receiver: Array) -> Array:
        """The links between these agents, or -1."""
        wanted = receiver * self.agents + sender
        found = np.searchsorted(self._codes[:-1], wanted)
        return np.where(self._codes[found] == wanted, found, -1)

    @cached_property
    def _heard_from(self) -> list[list[int]]:
        senders, bounds = self.sender.tolist(), self.first_in.tolist()
        return [senders[bounds[i] : bounds[i + 1]] for i in range(self.agents)]

    def search(self, root: int) -> tuple[Array, Array]:
        """Each agent's hops to `root`, and its next agent on the way; -1 where there is none."""
        hops, parent = [-1] * self.agents, [-1] * self.agents
        hops[root] = 0
        queue, heard_from = [root], self._heard_from
        for agent in queue:
            for other in heard_from[agent]:
                if hops[other] < 0:
                    hops[other], parent[other] = hops[agent] + 1, agent
                    queue.append(other)
        return np.array(hops), np.array(parent)

    def parts(self) -> list[Array]:
        """The groups of agents that can all reach each other, the largest first."""
        if (self.reverse >= 0).all() and self.search(0)[0].min() >= 0:
            return [np.arange(self.agents)]
        from scipy.sparse import coo_array, csgraph

        links = coo_array((np.ones(self.links), (self.sender, self.receiver)), (self.agents,) * 2)
        count, part = csgraph.connected_components(links, connection="strong")
        groups = places_of_each(part, count)
        return sorted(groups, key=lambda group: (-len(group), group[0]))

    def noting(self, *notes: str) -> "Topology":
        return replace(self, notes=(*self.notes, *notes))

    def with_links(self, kept: Array) -> "Topology":
        values = {key: value[kept] for key, value in self.link_values.items()}
        return replace(
            self,
            sender=self.sender[kept],
            receiver=self.receiver[kept],
            link_values=values,
            whole=self.whole or self,
        )

    def two_way(self) -> "Topology":
        """Without the links that have no reverse."""
        one_way = int(np.sum(self.reverse < 0))
        if not one_way:
            return self
        return replace(self.with_links(self.reverse >= 0), lost_one_way_links=True).noting(
            f"Left out {one_way:,} one-way links, which only push_sum can use."
        )

    def connected(self, largest: bool) -> "Topology":
        """This graph if it is in one piece, or else its largest part if that is wanted."""
        parts = self.parts()
        if len(parts) == 1:
            return self
        if not largest or len(parts[0]) == 1:
            remedy = "Link the parts" + ", or keep the biggest with largest: true" * (
                len(parts[0]) > 1
            )
            if self.lost_one_way_links or (self.reverse < 0).any():
                remedy = f"If all links work both ways, set directed: false. Or {remedy.lower()}"
            named = (f"{{{listed((self.names[i] for i in part), 6)}}}" for part in parts)
            raise InputError(
                f"is disconnected; its {len(parts):,} parts are {listed(named, 6)}. "
                + "".join(f"{note} " for note in self.notes)
                + f"{remedy}."
            )
        number = np.full(self.agents, -1)
        number[parts[0]] = np.arange(len(parts[0]))
        inside = self.with_links((number[self.sender] >= 0) & (number[self.receiver] >= 0))
        left_out = (self.names[i] for i in np.flatnonzero(number < 0).tolist())
        return replace(
            inside,
            names=[self.names[i] for i in parts[0]],
            sender=number[inside.sender],
            receiver=number[inside.receiver],
            positions=None if self.positions is None else self.positions[parts[0]],
            places=self.places and self.places.only(parts[0]),
        ).noting(f"Kept the largest of {len(parts):,} parts, without {listed(left_out)}.")
