"""From a validated scenario to the parts that the engine takes. Cells share what they can."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar

from simnet.agent.experiment import replicates_differ
from simnet.agent.protocol import Protocol, Scheduled
from simnet.agent.world import World
from simnet.data.source import Source
from simnet.estimation.families import GAUSSIAN
from simnet.models.glm import Glm
from simnet.models.least_squares import LeastSquares
from simnet.models.model import Model
from simnet.models.random_walk import RandomWalk
from simnet.models.site_effects import SiteEffects
from simnet.network.faults import FaultPlan
from simnet.network.framing import LinkTable
from simnet.network.misconduct import Misconduct
from simnet.network.network import Network
from simnet.network.reach import within_range
from simnet.network.topology import Topology
from simnet.network.weights import build_weights
from simnet.scenario.compatibility import (
    check_changes,
    check_medium,
    check_misconduct,
    check_protocol_fits,
)
from simnet.scenario.keys import Keys, digest
from simnet.scenario.limits import check_limits
from simnet.scenario.model import Scenario
from simnet.schema.errors import InputError, under
from simnet.schema.units import nanoseconds

T = TypeVar("T")

_DEFAULT_REPLICATES = 100
_DEFAULT_RECORDS = 200


def default_record_every(steps: int, protocol: Protocol) -> int:
    """For about 200 records. A prime that does not divide the period meets every age of a phase."""
    if steps <= 1.5 * _DEFAULT_RECORDS:
        return 1
    period = protocol.period if isinstance(protocol, Scheduled) else 1
    return next(every for every in _primes_from(steps // _DEFAULT_RECORDS) if period % every)


def _primes_from(least: int) -> Iterator[int]:
    """From 7 at least, as the smaller ones divide most periods."""
    for number in itertools.count(max(least, 7)):
        if all(number % divisor for divisor in range(2, math.isqrt(number) + 1)):
            yield number


def _model_of(source: Source) -> Model:
    linear = SiteEffects if source.intercepts > 1 else LeastSquares
    linear = RandomWalk if source.wander else linear
    return (source.model or (linear if source.family == GAUSSIAN else Glm))(source)


class Builder:
    """Each part has a key, made of the keys of all that decides it, and is built once for each."""

    def __init__(self, sketch: bool = False) -> None:
        self.keys, self._sketch = Keys(), sketch
        self._parts: dict[Hashable, Any] = {}

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._parts:
            self._parts[key] = make()
        return self._parts[key]

    def build(
        self, scenario: Scenario, keys: Mapping[str, str]
    ) -> tuple[Scenario, World, Network, str]:
        """The scenario with every default settled, its parts, and the key of its run.

        `keys` are those of its sections.
        """
        data, seed, protocol = scenario.data, scenario.seed, scenario.protocol
        topology, topology_key = self._topology(scenario, keys)
        with under("data"):
            names_key = self._once(("names", topology_key), lambda: self.keys.of(topology.names))
            clock = nanoseconds(scenario.step_time)
            source_key = "source", keys["data"], names_key, seed, data.follows_clock() and clock
            model = self._once(
                source_key, lambda: _model_of(data.build_on_clock(topology.names, seed, clock))
            )
            source, needs = model.source, protocol.needs()
        with under("faults"):
            given, faults_key = scenario.faults, ("faults", keys["faults"], topology_key)
            misbehaves = [fault.misbehaves for fault in given]
            # With an outage or a change, agents cannot count on a message.
            cut = not all(misbehaves) or scenario.graph.changes
            faults = self._once(faults_key, lambda: FaultPlan(given, topology) if cut else None)
            misconduct = self._once(
                ("misconduct", faults_key),
                lambda: Misconduct(given, topology) if any(misbehaves) else None,
            )
            if misconduct:
                check_misconduct(misconduct, model, protocol)
        last_steps = source.runs_out_at
        steps = scenario.steps or (None if last_steps is None else int(last_steps.max()))
        if steps is None:
            raise InputError("is missing. Say how many samples each agent draws.", "steps")
        with under("steps"):
            source.check(steps)
        network, network_key = self._network(
            scenario, keys, topology, topology_key, faults, misconduct, steps
        )
        with under("protocol"):
            check_protocol_fits(protocol, model, network)
        assume = scenario.assume or model.known
        every = scenario.record_every or default_record_every(steps, protocol)
        settled: dict[str, Any] = {"steps": steps, "record_every": every}
        if "error_in_se" in source.measures and "y" not in scenario.plot.model_fields_set:
            settled["plot"] = scenario.plot.model_copy(update={"y": "error_in_se"})
        if needs.last_round is not None:
            every = steps
        missed = faults if faults and faults.stops_agents else None
        from_step = min(scenario.plot.from_step or math.ceil(steps / 10), steps)
        timing = steps, clock, every, from_step
        world_key = (
            "world",
            source_key,
            timing,
            faults_key if missed or misconduct else None,
            keys["assume"],
        )
        world = self._once(
            world_key,
            lambda: World(
                model, topology.agents, seed, *timing, missed, assume, self._sketch, misconduct
            ),
        )
        check_limits(scenario, world, network)
        random = replicates_differ(world, network, needs)
        settled["replicates"] = scenario.replicates or (_DEFAULT_REPLICATES if random else 1)
        run_key = digest(world_key, network_key, keys["protocol"], keys["target"])
        return scenario.model_copy(update=settled), world, network, run_key

    def _topology(self, scenario: Scenario, keys: Mapping[str, str]) -> tuple[Topology, Hashable]:
        graph, one_way = scenario.graph, scenario.protocol.one_way
        with under("data"):
            names = self._once(("agents", keys["data"]), scenario.data.agents)
        names_key = self._once(("names", keys["data"]), lambda: self.keys.of(names))

        def make() -> Topology:
            topology = graph.build(names, scenario.seed)
            return (topology if one_way else topology.two_way()).connected(graph.keeps_largest())

        key = "topology", keys["graph"], names_key, scenario.seed, one_way
        with under("graph"):
            topology = self._once(key, make)
        if topology.places is None or not (reach := scenario.link.range):
            return topology, key
        radio = scenario.link.preset or "the radio"
        with under("link", "range" if "range" in scenario.link.model_fields_set else "preset"):
            near = self._once((key, reach, radio), lambda: within_range(topology, reach, radio))
        return near, key if near is topology else (key, reach, radio)

    def _network(
        self,
        scenario: Scenario,
        keys: Mapping[str, str],
        topology: Topology,
        topology_key: Hashable,
        faults: FaultPlan | None,
        misconduct: Misconduct | None,
        steps: int,
    ) -> tuple[Network, Hashable]:
        rule, link, root_name = scenario.weights, scenario.link, scenario.protocol.root_name()
        weights, weights_key = None, ("weights", keys["weights"], topology_key)
        if not scenario.protocol.one_way:
            with under("weights"):
                weights = self._once(weights_key, lambda: build_weights(rule, topology))
        with under("protocol", "root"):
            root = None if root_name is None else int(topology.agent_named(root_name))

        in_step = scenario.protocol.in_step or not (link.medium.windowed or link.spends_energy)

        changes, opener, seconds = scenario.graph.changes, None, steps * scenario.step_time
        if changes:
            with under("graph", "changes"):
                check_changes(scenario)
                opener = self._once(
                    ("changes", topology_key, seconds), lambda: changes.build(topology, seconds)
                )

        def make() -> Network:
            check_medium(link, topology, scenario.protocol)
            table = LinkTable(link, topology, faults, in_step)
            return Network(table, weights, faults, root, misconduct, changes, opener)

        key = "network", weights_key, keys["link"], keys["faults"], root, in_step
        return self._once(key, make), key
