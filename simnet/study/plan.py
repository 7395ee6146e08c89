"""`simnet plan`: when to stop talking, what that costs, and a check by simulation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simnet.agent.protocol import Scheduled
from simnet.engine.forecast import forecast
from simnet.protocols.consensus import NEGATIVE_WEIGHTS
from simnet.report.choose import View
from simnet.report.labels import aligned, number
from simnet.report.results import Results
from simnet.scenario.build import Builder
from simnet.scenario.cells import Cell, expand
from simnet.scenario.document import Document, ScenarioLike
from simnet.scenario.written import scenario_text
from simnet.schema.base import MAX_STEPS
from simnet.schema.errors import InputError
from simnet.study.execute import Options, execute, write_without_running
from simnet.study.guarantees import obstacles, rounding_of
from simnet.study.opening import open_document
from simnet.study.planner import Planner
from simnet.study.remarks import notes_before

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass
class Plan:
    """`stop` is 0 if no communication is needed, and None if the target is out of reach.

    `steps_needed` is then how long the run would have to be. `scenario` is the text of
    planned.yaml, and `results` those of the check, in which `coverage` is the lowest share of
    replicates in which an agent met the target.
    """

    finding: str
    period: int | None = None
    rounds: int | None = None
    stop: int | None = None
    steps_needed: int | None = None
    bound: float | None = None
    traffic: dict[str, float] = field(default_factory=dict)
    trade_rows: list[dict[str, float]] = field(default_factory=list)
    scenario: str | None = None
    results: Results | None = None
    coverage: float | None = None
    #: Whether that share is within Monte Carlo error of the confidence.
    holds: bool | None = None
    folder: Path | None = None

    @property
    def trade(self) -> "DataFrame":
        """For each T, the S that it needs and what that costs."""
        import pandas as pd

        return pd.DataFrame(self.trade_rows)

    @property
    def figures(self) -> "dict[str, Figure]":
        return self.results.figures if self.results else {}

    def __str__(self) -> str:
        lines = []
        if self.trade_rows:
            header = list(self.trade_rows[0])
            rows = [header, *([*map(number, row.values())] for row in self.trade_rows)]
            lines += [*aligned(rows), ""]
        lines.append(self.finding)
        if self.results and self.coverage is not None:
            summary = self.results.tables["summary"]
            lines.append(
                f"Check {'passed' if self.holds else 'FAILED'}: in {summary['replicates'][0]:,} "
                "replicates, every agent met the target at "
                f"least {self.coverage:.1%} of the time (mean error {summary['error'][0]:.3g})."
            )
        if self.folder:
            lines.append(f"Wrote {self.folder / 'planned.yaml'}")
        return "\n".join(lines)


def plan(
    scenario: ScenarioLike,
    *,
    target: float,
    confidence: float = 0.95,
    by: int | None = None,
    check: bool = True,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
    **options: Any,
) -> Plan:
    """The earliest S at which each agent's error is at most `target`, with this `confidence`.

    It keeps the scenario's ζ and T. With `by`, it chooses all three for the least cost that meets
    the target by that step. `check` simulates the plan; the rest is as for `run`.
    """
    for option, value, limit in [
        ("--target", target, math.inf),
        ("--confidence", confidence, 1),
        ("--by", 1 if by is None else by, MAX_STEPS + 1),
    ]:
        if not 0 < value < limit:
            raise InputError(
                f"got {value}; make it more than 0 and less than {limit}.", place=option
            )
    document = open_document(scenario, set, plugins)
    document.data.pop("sweep", None)
    builder = Builder()
    cell = _cell_to_plan(document, by, builder)
    if rounding_of(cell) >= target:
        raise InputError(
            f"cannot plan: the signal is so large that rounding in float64 may add "
            f"{rounding_of(cell):.2g} to the error. Centre the features, or raise the target.",
            place=str(document.path or ""),
        )
    planner, protocol = Planner(cell, target, confidence), cell.scenario.protocol
    assert isinstance(protocol, Scheduled)
    result = _by_deadline(planner, protocol, by) if by else _on_schedule(planner, protocol)
    if protocol.needs().rounds > 0:
        result.trade_rows = _trade(planner, protocol, result.rounds, once=bool(by))
    for note in notes_before([cell]):
        result.finding += f"\n{note}"
    if result.stop is None:
        return result
    settings = {
        "protocol.stop": result.stop,
        "protocol.period": result.period,
        "protocol.rounds": result.rounds,
        "target": target,
    }
    for key, setting in settings.items():
        if setting is not None:
            document.set(key, setting, "the plan")
    cells = expand(document, sweep=False, builder=builder)
    result.scenario = scenario_text(document, cells)
    if result.stop:
        result.traffic = forecast(cells[0].world, cell.network, cells[0].scenario.protocol).traffic
        spent = [f"{number(result.traffic[name])} {name}" for name in ("messages", "bytes")]
        result.finding += (
            f"\nIt takes {' and '.join(spent)}, at a cost of {number(result.traffic['cost'])}."
        )
    files = {"planned.yaml": result.scenario}
    if check:
        result.results = execute(document, cells, Options(**options), View(), lambda results: files)
        result.coverage = float(result.results.tables["agents"]["within_target"].min())
        result.holds = _plausible(result.coverage, confidence, cells[0])
        result.folder = result.results.folder
    else:
        result.folder = write_without_running(document, cells, Options(**options), files)
    return result


def _plausible(lowest_share: float, confidence: float, cell: Cell) -> bool:
    """False if a true guarantee would give some agent so few hits once in a thousand checks."""
    from scipy.special import bdtr

    hits = round(lowest_share * cell.replicates)
    return bool(cell.world.agents * bdtr(hits, cell.replicates, confidence) > 1e-3)


def _cell_to_plan(document: Document, by: int | None, builder: Builder) -> Cell:
    given = document.data.get("protocol")
    kind = given.get("kind") if isinstance(given, dict) else getattr(given, "kind", given)
    if kind in ("consensus", "tree"):
        document.set("protocol.stop", None, "the plan")
        once = {"steps": by, "protocol.start": None, "protocol.growth": 1} if by else {}
        if by and kind == "consensus":
            once["protocol.rounds"] = 1
        for key, value in once.items():
            document.set(key, value, "--by")
    (cell,) = expand(document, sweep=False, builder=builder)
    for obstacle in obstacles(cell):
        if not (by and obstacle == NEGATIVE_WEIGHTS):  # More rounds may cure that.
            raise InputError(f"cannot plan: {obstacle}.", place=str(document.path or ""))
    return cell


def _goal(planner: Planner) -> str:
    return f"error ≤ {planner.target:g} with {100 * planner.confidence:g}% confidence"


def _silence(planner: Planner) -> Plan:
    alone = f"alone, each agent has {_goal(planner)} from step {planner.alone:,}"
    finding = f"No communication is needed: {alone}."
    return Plan(finding, stop=0, steps_needed=planner.alone)


def _out_of_reach(planner: Planner, needed: int | None) -> Plan:
    would = f"{needed:,} steps" if needed else f"over {MAX_STEPS:,} steps"
    pooled = f", and {planner.pooled:,} with all samples in one place" if planner.pooled else ""
    steps = planner.cell.world.steps
    finding = f"Out of reach in {steps:,} steps: {_goal(planner)} would take {would}{pooled}."
    return Plan(finding, steps_needed=needed)


def _planned(planner: Planner, period: int, rounds: int | None, stop: int, lands: int) -> Plan:
    bound = planner.bound(stop, rounds)
    settings = f"ζ = {period:,}, " + (f"T = {rounds:,}, " if rounds else "") + f"S = {stop:,}"
    when = "Each agent then" if lands == stop else f"By step {lands:,}, when it lands, each agent"
    alone = f" Alone, that takes until step {planner.alone:,}." if planner.alone else ""
    finding = f"Plan: {settings}. {when} has {_goal(planner)} (the bound is {bound:.3g}).{alone}"
    return Plan(finding, period, rounds, stop, stop, bound)


def _first_phase(protocol: Scheduled, step: int | None) -> int | None:
    if step is None:
        return None
    if protocol.growth == 1:
        return -(-max(step, protocol.start or 1) // protocol.period) * protocol.period
    return next((phase for phase in protocol.phases(MAX_STEPS) if phase >= step), None)


def _on_schedule(planner: Planner, protocol: Scheduled) -> Plan:
    rounds, steps = protocol.needs().rounds or None, planner.cell.world.steps
    stop = _first_phase(protocol, planner.steps_with(rounds))
    lands = planner.landing(protocol.phases(min(stop or steps, steps)), rounds) if stop else steps
    if planner.alone and planner.alone <= (min(lands, steps) if stop and stop <= steps else steps):
        return _silence(planner)
    if stop is None or stop > steps:
        return _out_of_reach(planner, stop)
    return _planned(planner, protocol.period, rounds, stop, lands)


def _by_deadline(planner: Planner, protocol: Scheduled, by: int) -> Plan:
    if planner.alone and planner.alone <= by:
        return _silence(planner)
    mixes = protocol.needs().rounds > 0
    rounds = planner.fewest_rounds(by) if mixes else None
    stop = planner.steps_with(rounds)
    if stop and (rounds if mixes else planner.meets_by(by, None)):
        return _planned(planner, stop, rounds, stop, planner.landing([stop], rounds))
    options: Mapping[Any, int | None] = planner.trade(None) if mixes else {None: stop}
    ends = (steps + planner.steps_in_flight(each) for each, steps in options.items() if steps)
    return _out_of_reach(planner, min(ends, default=None))


def _trade(
    planner: Planner, protocol: Scheduled, chosen: int | None, once: bool
) -> list[dict[str, float]]:
    smallest = protocol.model_copy(update={"rounds": 1, "period": 1, "start": None, "stop": 1})
    one_round = forecast(planner.cell.world, planner.cell.network, smallest).traffic
    rows = []
    for rounds, steps in planner.trade(chosen).items():
        if stop := steps if once else _first_phase(protocol, steps):
            count = rounds * (1 if once else protocol.phase_count(stop))
            rows.append(
                {"T": rounds, "S": stop}
                | {k: count * one_round[k] for k in ("messages", "bytes", "cost")}
            )
    return rows
