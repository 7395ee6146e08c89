"""`simnet check`: validate every cell, and say what a run would do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simnet.engine.forecast import forecast
from simnet.network.spectrum import Interval
from simnet.protocols.parts.coordinated import Coordinated
from simnet.scenario.build import Builder
from simnet.scenario.cells import Cell, expand
from simnet.scenario.document import ScenarioLike
from simnet.schema.errors import InputError
from simnet.study.limits import check_study
from simnet.study.opening import open_document
from simnet.study.plugin_check import check_plugins
from simnet.study.remarks import notes_before, shortest_gap


@dataclass(frozen=True, repr=False)
class Checked:
    """Facts about the scenario as `run` would take it, and how many cells `sweep` would run.

    `traffic` holds the expected traffic columns, if the agents talk in step. `rho` is None for
    a protocol that does without W.
    """

    agents: int
    links: int
    rho: Interval | None
    cells: int
    traffic: dict[str, float] | None
    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines)

    __repr__ = __str__


def check(
    scenario: ScenarioLike,
    *,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> Checked:
    """Validate a scenario and all the cells of its sweep."""
    document = open_document(scenario, set, plugins)
    builder = Builder()
    cells = expand(document, sweep=True, builder=builder)
    check_study(cells, document)
    check_plugins(cells)
    try:
        cell = expand(document, sweep=False, builder=builder)[0] if cells[0].choices else cells[0]
    except InputError:
        cell = cells[0]  # The sweep supplies a key that the scenario lacks.
    topology, protocol = cell.network.topology, cell.scenario.protocol
    rho = None if protocol.one_way or cell.network.changes else cell.network.weights.rho
    lines = [*_describe(cell, rho), f"cells     {len(cells):,} × {cell.replicates:,} replicates"]
    traffic = None
    if not protocol.in_step or cell.network.changes:
        lines.append("traffic   depends on the run")
    else:
        expected = forecast(cell.world, cell.network, protocol)
        traffic = expected.traffic
        phases = f"{expected.phases:,} phase{'s' * (expected.phases != 1)}"
        rough = "about " if protocol.uses_masks() or cell.network.has_deadlines else ""
        lines.append(
            f"traffic   {phases}: {rough}{traffic['messages']:,.0f} messages, "
            f"{traffic['bytes']:,.0f} bytes, cost {traffic['cost']:,.10g}"
            + (f", {traffic['joules']:.4g} J" if traffic["joules"] else "")
        )
        if expected.proviso:
            lines[-1] += f", {expected.proviso}"
        if expected.phase_seconds > shortest_gap(cell):
            span = "a phase takes" if not cell.network.has_deadlines else "rounds × timeout is"
            lines.append(
                f"warning   {span} {expected.phase_seconds:.4g} s, which exceeds the "
                f"{shortest_gap(cell):.4g} s between phases: the network cannot keep up"
            )
    if isinstance(protocol, Coordinated):
        lines += protocol.theory(cell.world.model.size, topology.agents, cell.world.rows)
    lines += [
        f"note      {note}" for note in notes_before([replace(cell, set_aside=cells[0].set_aside)])
    ]
    return Checked(topology.agents, topology.links, rho, len(cells), traffic, lines)


def _describe(cell: Cell, rho: Interval | None) -> Iterator[str]:
    scenario, topology = cell.scenario, cell.network.topology
    one_way = int((topology.reverse < 0).sum())
    yield (
        f"graph     {scenario.graph.kind}: {topology.agents:,} agents, "
        f"{(topology.links - one_way) // 2:,} edges"
        + (f" and {one_way:,} one-way links" if one_way else "")
        + f", degree {topology.out_degree.min()} to {topology.out_degree.max()}"
        + ", as candidates that come and go" * bool(cell.network.changes)
    )
    if rho:
        rule = scenario.weights if isinstance(scenario.weights, str) else "given"
        exact = rho.high - rho.low < 1e-12
        value = f"= {rho.high:.6g}" if exact else f"is between {rho.low:.12g} and {rho.high:.12g}"
        yield f"weights   {rule}: ρ(W) {value}"
    outputs, features = cell.world.model.shape
    yield f"data      {scenario.data.kind}: Θ is {outputs} × {features}, {cell.world.steps:,} steps"
    yield f"protocol  {scenario.protocol.label or scenario.protocol.kind}"
