"""The built parts that one simulation needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from simnet.agent.protocol import Protocol, Situation
from simnet.data.source import Source
from simnet.network.faults import FaultPlan
from simnet.network.framing import Framing, LinkTable
from simnet.network.powers import WeightPowers
from simnet.network.routes import Route
from simnet.network.spanning_tree import SpanningTree
from simnet.network.topology import Topology
from simnet.network.weights import Weights
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array

Engine = Literal["agents", "batched"]


@dataclass(frozen=True, eq=False)
class World:
    """What decides the samples and the records. Cells in one world share both baselines."""

    source: Source
    agents: int
    seed: int
    steps: int
    step_time: int
    record_every: int
    #: Only if agents go down, and so miss samples.
    faults: FaultPlan | None
    assume: Assume

    @cached_property
    def rows(self) -> int:
        """How many samples all agents draw in one replicate, if none is down."""
        own = self.source.rows
        return self.agents * self.steps if own is None else int(own.clip(0, self.steps).sum())

    @cached_property
    def records(self) -> Array:
        """The recorded steps."""
        return np.append(np.arange(self.record_every, self.steps, self.record_every), self.steps)

    @cached_property
    def boundaries(self) -> list[int]:
        """Record j covers the times before boundaries[j]; one more bin holds all later times."""
        return [self.end_of(step) for step in self.records.tolist()]

    def end_of(self, step: int) -> int:
        return (step + 1) * self.step_time


class Network:
    """A graph with its links, weights and faults, and the routes over it."""

    def __init__(
        self, table: LinkTable, weights: Weights | None, faults: FaultPlan | None, root: int | None
    ) -> None:
        self.table, self.faults, self._weights, self._root = table, faults, weights, root
        self.topology: Topology = table.topology
        #: Deadlines apply throughout a run that has any loss or fault, and otherwise never.
        self.reliable = not table.lossy and faults is None
        self.random = table.random or bool(faults and faults.churns)
        self._framings: dict[tuple[Route, int], Framing] = {}

    @property
    def weights(self) -> Weights:
        if self._weights is None:
            raise TypeError("a protocol that sets one_way cannot use W, which needs two-way links")
        return self._weights

    @cached_property
    def powers(self) -> WeightPowers:
        return WeightPowers(self.weights)

    @cached_property
    def tree(self) -> SpanningTree:
        return SpanningTree.of(self.topology, self._root)

    @cached_property
    def everywhere(self) -> Route:
        return Route.everywhere(self.topology, self.table.link.broadcast)

    @cached_property
    def up(self) -> Route:
        return Route.up(self.topology, self.tree)

    @cached_property
    def down(self) -> Route:
        return Route.down(self.topology, self.tree, self.table.link.broadcast)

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


def situation_of(source: Source, network: Network) -> Situation:
    return Situation(
        source.family, len(source.theta), network.reliable, source.drifts, lambda: network.powers
    )


@dataclass(frozen=True, eq=False)
class Experiment:
    """One simulation. It yields a cell for each of `stops`: the phases up to that step."""

    world: World
    network: Network
    protocol: Protocol
    stops: tuple[int, ...]
    engine: Engine
    trace: bool = False
    #: The error that `within_target` counts agents against.
    target: float | None = None

    @property
    def shares_events(self) -> bool:
        """Whether all replicates have the same sequence of events."""
        return not (self.network.random or self.protocol.uses_masks() or self.protocol.branches)

    @property
    def checkpoints(self) -> int:
        """Results are kept apart by checkpoint: for each stop, or for each round."""
        last_round = self.protocol.last_round()
        return len(self.stops) if last_round is None else last_round + 1
