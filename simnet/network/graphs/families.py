"""Graphs made by a rule."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from simnet.network.graphs.graph import Graph
from simnet.network.topology import Topology, check_size
from simnet.schema.base import MAX_AGENTS, Count, Positive
from simnet.schema.errors import InputError
from simnet.schema.randomness import Purpose, generator
from simnet.schema.units import Share


class Generated(Graph):
    """Nodes 0 to agents − 1. A table's agents take them in order of first appearance."""

    agents: Annotated[Count, Field(le=MAX_AGENTS)] | None = None

    random: ClassVar[bool] = False
    _MOST_DRAWS: ClassVar[int] = 200

    @abstractmethod
    def draw(self, agents: int, rng: np.random.Generator) -> Topology: ...

    def size(self) -> int | None:
        return self.agents

    def build(self, named_by_data: Sequence[str] | None, seed: int) -> Topology:
        agents = self.size() or len(named_by_data or ())
        if not agents:
            raise InputError("is missing. Say how many agents there are.", "agents")
        if named_by_data and len(named_by_data) != agents:
            raise InputError(
                f"is {agents:,}, but the table has {len(named_by_data):,} agents. Leave it out.",
                "agents",
            )
        rng = generator(seed, Purpose.GRAPH)
        draws = max(3, min(self._MOST_DRAWS, 200_000 // agents))
        for _ in range(draws):
            topology = self.draw(agents, rng)
            if not self.random or topology.search(0)[0].min() >= 0:
                return replace(topology, names=named_by_data or topology.names)
        raise InputError(f"was disconnected in {draws} draws. Make it denser.")


class Ring(Generated):
    kind = "ring"
    directed: bool = False

    def draw(self, agents: int, rng: np.random.Generator) -> Topology:
        node = np.arange(agents)
        angle = 2 * np.pi * node / agents
        return Topology.of_edges(
            agents,
            np.column_stack([node, (node + 1) % agents]),
            directed=self.directed,
            positions=np.column_stack([np.sin(angle), np.cos(angle)]),
        )


class Path(Generated):
    kind = "path"

    def draw(self, agents: int, rng: np.random.Generator) -> Topology:
        return Topology.of_edges(agents, np.arange(agents - 1)[:, None] + np.array([0, 1]))


class Star(Generated):
    """Agent 0 is the hub."""

    kind = "star"

    def draw(self, agents: int, rng: np.random.Generator) -> Topology:
        return Topology.of_edges(agents, np.arange(1, agents)[:, None] * np.array([0, 1]))


class Complete(Generated):
    kind = "complete"

    def draw(self, agents: int, rng: np.random.Generator) -> Topology:
        check_size(agents, agents * (agents - 1))
        return Topology.of_edges(agents, np.column_stack(np.triu_indices(agents, 1)))


class Grid(Generated):
    """A lattice, numbered row by row. Without `rows` or `columns` it is as square as can be."""

    kind = "grid"
    rows: Count | None = None
    columns: Count | None = None

    wraps: ClassVar[bool] = False

    def size(self) -> int | None:
        return self.agents or (self.rows and self.columns and self.rows * self.columns)

    def draw(self, agents: int, rng: np.random.Generator) -> Topology:
        check_size(agents, 4 * agents)
        squarest = max(d for d in range(1, math.isqrt(agents) + 1) if agents % d == 0)
        rows = self.rows or (max(1, agents // self.columns) if self.columns else squarest)
        columns = self.columns or agents // rows
        if rows * columns != agents:
            raise InputError(f"{agents} agents do not fill {rows} rows of {columns}.", "agents")
        node = np.arange(agents).reshape(rows, columns)
        edges = []
        for lattice in (node, node.T):
            pairs = np.stack([lattice, np.roll(lattice, -1, axis=0)], axis=-1)
            edges.append((pairs if self.wraps else pairs[:-1]).reshape(-1, 2))
        row, column = np.divmod(node.ravel(), columns)
        positions = np.column_stack([column, -row])
        return Topology.of_edges(agents, np.concatenate(edges), positions=positions)


class Torus(Grid):
    kind = "torus"
    wraps = True


class Geometric(Generated):
    """Points uniform in the unit square, linked within `radius`."""

    kind = "geometric"
    random = True
    radius: Positive | None = None

    def draw(self, agents: int, rng: np.random.Generator) -> Topology:
        from scipy.spatial import KDTree

        # Twice the area at which such graphs become connected.
        radius = self.radius or math.sqrt(2 * math.log(agents + 1) / (math.pi * agents))
        check_size(agents, agents**2 * min(1, math.pi * radius**2))
        points = rng.random((agents, 2))
        pairs = KDTree(points).query_pairs(radius, output_type="ndarray")
        return Topology.of_edges(agents, pairs, positions=points)


class FromNetworkx(Generated):
    random = True

    @abstractmethod
    def generate(self, nx: Any, agents: int, rng: Random) -> Any: ...

    def draw(self, agents: int, rng: np.random.Generator) -> Topology:
        import networkx

        graph = self.generate(networkx, agents, Random(int(rng.integers(2**63))))
        return Topology.of_edges(agents, list(graph.edges))


def _check_degree(degree: int, agents: int, key: str) -> None:
    if degree >= agents:
        raise InputError(f"is {degree}. Make it less than the {agents} agents.", key)
    check_size(agents, agents * degree)


class RandomRegular(FromNetworkx):
    kind = "random_regular"
    degree: Count

    def generate(self, nx: Any, agents: int, rng: Random) -> Any:
        _check_degree(self.degree, agents, "degree")
        if agents * self.degree % 2:
            raise InputError(f"degree × agents must be even, and {agents} is odd.", "degree")
        if 2 * self.degree > agents:  # Pairing stubs hardly ever succeeds on a dense graph.
            return nx.complement(nx.random_regular_graph(agents - 1 - self.degree, agents, rng))
        return nx.random_regular_graph(self.degree, agents, rng)


class ErdosRenyi(FromNetworkx):
    """Each pair is linked with `probability`; by default, twice the threshold of connectivity."""

    kind = "erdos_renyi"
    mistaken_keys: ClassVar = {**Graph.mistaken_keys, "p": "probability"}
    probability: Share | None = None

    def generate(self, nx: Any, agents: int, rng: Random) -> Any:
        default = min(1, 2 * math.log(agents) / agents)
        probability = default if self.probability is None else self.probability
        check_size(agents, agents**2 * probability)
        return nx.fast_gnp_random_graph(agents, probability, rng)


class SmallWorld(FromNetworkx):
    """Watts and Strogatz: a ring of even `degree`, each edge moved with probability `rewire`."""

    kind = "small_world"
    mistaken_keys: ClassVar = {**Graph.mistaken_keys, "p": "rewire", "k": "degree"}
    degree: Annotated[Count, Field(multiple_of=2)] = 4
    rewire: Share = 0.1

    def generate(self, nx: Any, agents: int, rng: Random) -> Any:
        _check_degree(self.degree, agents, "degree")
        return nx.watts_strogatz_graph(agents, self.degree, self.rewire, rng)


class ScaleFree(FromNetworkx):
    """Barabási and Albert: each new agent links to `attach` others, chosen by their degree."""

    kind = "scale_free"
    attach: Count = 2

    def generate(self, nx: Any, agents: int, rng: Random) -> Any:
        _check_degree(self.attach, agents, "attach")
        check_size(agents, 2 * self.attach * (agents - self.attach))
        return nx.barabasi_albert_graph(agents, self.attach, rng)
