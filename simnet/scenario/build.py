"""From a validated scenario to the parts that the engine takes. Cells share what they can."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from simnet.data.source import Source
from simnet.engine.setup import Network, World, setting_of
from simnet.estimation.assumptions import Assume
from simnet.network.faults import FaultPlan
from simnet.network.framing import LinkTable
from simnet.network.topology import Topology
from simnet.network.weights import build_weights
from simnet.scenario.limits import check_limits
from simnet.scenario.model import Scenario
from simnet.schema.errors import InputError, under
from simnet.schema.units import nanoseconds

T = TypeVar("T")

_DEFAULT_REPLICATES = 100
_DEFAULT_RECORDS = 200
_NOTHING_KNOWN = Assume()


def default_record_every(steps: int) -> int:
    """A round number that gives about 200 records."""
    rounds: Iterator[int] = (digit * 10**power for power in range(10) for digit in (1, 2, 5))
    return next(every for every in rounds if steps <= 1.5 * _DEFAULT_RECORDS * every)


class Builder:
    def __init__(self) -> None:
        self._parts: dict[Hashable, Any] = {}
        self._texts: dict[int, tuple[object, str]] = {}

    def _once(self, make: Callable[[], T], *settings: object) -> T:
        """`make()`, remembered under all that decides it."""
        key = (make.__code__, *map(self._identity, settings))
        if key not in self._parts:
            self._parts[key] = make()
        part: T = self._parts[key]
        return part

    def _identity(self, setting: object) -> Hashable:
        if isinstance(setting, Topology | Source | FaultPlan | int | float | str | None):
            return setting
        if id(setting) not in self._texts:
            self._texts[id(setting)] = setting, repr(setting)
        return self._texts[id(setting)][1]

    def build(self, scenario: Scenario) -> tuple[Scenario, World, Network]:
        """The scenario with every default settled, and its parts."""
        topology, data, seed = self._topology(scenario), scenario.data, scenario.seed
        with under("data"):
            names = self._once(lambda: "\0".join(topology.names), topology)
            source = self._once(lambda: data.build(topology.names, seed), data, names, seed)
        with under("faults"):
            given = scenario.faults
            faults = self._once(
                lambda: FaultPlan(given, topology) if given else None, given, topology
            )
        network = self._network(scenario, topology, faults)
        steps = scenario.steps or (None if source.rows is None else int(source.rows.max()))
        if steps is None:
            raise InputError("is missing. Say how many samples each agent draws.", "steps")
        with under("protocol"):
            scenario.protocol.check(setting_of(source, network))
        assume = scenario.assume or source.model or _NOTHING_KNOWN
        every = scenario.record_every or default_record_every(steps)
        settled = {"steps": steps, "record_every": every}
        if scenario.protocol.last_round() is not None:
            every = steps
        missed = faults if faults and faults.stops_agents else None
        world = self._once(
            lambda: World(
                source,
                topology.agents,
                seed,
                steps,
                nanoseconds(scenario.step_time),
                every,
                missed,
                assume,
            ),
            *(source, seed, steps, scenario.step_time, every, missed, assume),
        )
        check_limits(scenario, world, network)
        random = source.random or network.random or scenario.protocol.random
        replicates = scenario.replicates or (_DEFAULT_REPLICATES if random else 1)
        settled["replicates"] = replicates
        return scenario.model_copy(update=settled), world, network

    def _topology(self, scenario: Scenario) -> Topology:
        graph, one_way = scenario.graph, scenario.protocol.one_way
        with under("data"):
            names = scenario.data.agents()

        def make() -> Topology:
            topology = graph.build(names, scenario.seed)
            return (topology if one_way else topology.two_way()).connected(graph.keeps_largest())

        with under("graph"):
            return self._once(make, graph, names, scenario.seed, one_way)

    def _network(self, scenario: Scenario, topology: Topology, faults: FaultPlan | None) -> Network:
        rule, link, root_name = scenario.weights, scenario.link, scenario.protocol.root_name()
        weights = None
        if not scenario.protocol.one_way:
            with under("weights"):
                weights = self._once(lambda: build_weights(rule, topology), rule, topology)
        with under("protocol", "root"):
            root = None if root_name is None else topology.agent_named(root_name)
        return self._once(
            lambda: Network(
                LinkTable(link, topology, faults.slowness if faults else None),
                weights,
                faults,
                root,
            ),
            *(link, topology, rule, faults, root),
        )
