"""A graph with its links, weights and faults, and the routes over it."""

from functools import cached_property

import numpy as np

from simnet.network.changes.changes import Changes, Opener
from simnet.network.faults import FaultPlan
from simnet.network.framing import Framing, LinkTable
from simnet.network.misconduct import Misconduct
from simnet.network.powers import WeightPowers
from simnet.network.routes import Route
from simnet.network.spanning_tree import SpanningTree, spanning_tree
from simnet.network.topology import Topology
from simnet.network.weights import Weights
from simnet.schema.errors import InputError, ProtocolError


class Network:
    def __init__(
        self,
        table: LinkTable,
        weights: Weights | None,
        faults: FaultPlan | None,
        root: int | None,
        misconduct: Misconduct | None = None,
        changes: Changes | None = None,
        open_changes: Opener | None = None,
    ) -> None:
        self.misconduct, self.changes, self.open_changes = misconduct, changes, open_changes
        self.has_liars = bool(misconduct and misconduct.lies)
        self.table, self.faults, self._weights, self._root = table, faults, weights, root
        self.topology: Topology = table.topology
        link = table.link
        self.has_deadlines = table.can_lose
        if self.has_deadlines and link.medium.waits and link.timeout is None:
            problem = f"is missing. The default does not allow for the waits of {link.medium.kind}."
            raise InputError(problem, "link", "timeout")
        self.random = (
            table.random or link.medium.contended or bool(changes or (faults and faults.churns))
        )
        self._framings: dict[tuple[Route, int], Framing] = {}

    @property
    def reliable_links(self) -> str:
        """In words, for what needs them."""
        medium = self.table.link.medium
        remedy = f" ({medium.kind} loses frames, and link.medium: scheduled does not)"
        return (
            "a graph that does not change, with " * bool(self.changes)
            + "links without loss or faults"
            + remedy * medium.contended
        )

    @cached_property
    def degree_bytes(self) -> int:
        """What a message spends to announce its sender's degree; 0 if W is fixed, or unused."""
        announces = self.changes and self.changes.announces_degrees and self._weights
        return (int(self.topology.out_degree.max()).bit_length() + 7) // 8 if announces else 0

    @property
    def weights(self) -> Weights:
        if self._weights is None:
            raise ProtocolError(
                "A protocol that sets one_way cannot use W, which needs two-way links."
            )
        return self._weights

    @cached_property
    def powers(self) -> WeightPowers:
        return WeightPowers(self.weights)

    @cached_property
    def tree(self) -> SpanningTree:
        if np.any(self.topology.reverse < 0):
            raise ProtocolError("A tree needs two-way links, and this graph has one-way ones.")
        return spanning_tree(self.topology, self.table.loss[:, 0], self._root)

    @cached_property
    def everywhere(self) -> Route:
        return Route.of_all(self.topology, self.table.link.broadcast)

    @cached_property
    def up(self) -> Route:
        """The deepest agents first. Within a level, links to one parent are adjacent."""
        tree = self.tree
        child = np.lexsort((tree.parent, -tree.depth))[:-1]
        links = self.topology.find(child, tree.parent[child])
        return Route(self.topology, links, tree.height + 1 - tree.depth[child], "uplink")

    @cached_property
    def down(self) -> Route:
        tree = self.tree
        child = np.argsort(tree.depth, kind="stable")[1:]
        links = self.topology.find(tree.parent[child], child)
        return Route(self.topology, links, tree.depth[child], "downlink", self.table.link.broadcast)

    @cached_property
    def quickest_link(self) -> Route:
        """The link of most bandwidth, and among those of least latency and duty-cycle sharing."""
        table, topology = self.table, self.topology
        order = topology.out_degree[topology.sender], table.latency[:, 0], -table.bandwidth[:, 0]
        return Route.single(topology, int(np.lexsort(order)[0]))

    def framing(self, route: Route, size: int) -> Framing:
        if (route, size) not in self._framings:
            self._framings[route, size] = Framing(self.table, route, size)
        return self._framings[route, size]
