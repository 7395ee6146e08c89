"""The question that is put to a study, and whether its cells can answer it."""

from collections.abc import Sequence
from dataclasses import replace

from simnet.engine.metrics import AVERAGE, METRICS, OF_RADIOS, measured, metric_of
from simnet.report.choose import View
from simnet.scenario.cells import Cell
from simnet.scenario.document import Document
from simnet.schema.errors import InputError
from simnet.schema.units import BYTES, DAYS, JOULES, SECONDS, quantity


def asked(
    cells: Sequence[Cell], metric: str, cost: str, target: float | None, budget: float | str | None
) -> View:
    """A budget in battery_days is the least life, and becomes the drain that allows it."""
    budget = _amount(budget, cost) if isinstance(budget, str) else budget
    view = View(metric, cost, target, budget)
    if cost != "battery_days":
        return view
    battery, *others = {cell.scenario.link.battery for cell in cells}
    if others or not battery:
        problem = "battery_days needs one link.battery for all cells."
        raise InputError(f"{problem} Set it, or use joules_per_day.", place="--minimize")
    if budget is None:
        return view
    if not budget:
        raise InputError("got 0; give the days that batteries must last.", place="--budget")
    return replace(view, budget=battery / budget, days=budget)


def _amount(text: str, cost: str) -> float:
    by_word = {"days": DAYS, "joules": JOULES, "bytes": BYTES, "time": SECONDS}
    units = next((by_word[word] for word in by_word if word in cost.split("_")[:2]), None)
    try:
        return float(quantity(text, units) if units else text)
    except ValueError as error:
        expected = error if units else f"expected a bare number of {cost}"
        raise InputError(f"got {text!r}; {expected}.", place="--budget") from None


def check_view(cells: Sequence[Cell], document: Document, view: View) -> None:
    first = cells[0]
    try:
        view.check([c.dotted for c in first.choices if type(first.setting(c.key)) in (int, float)])
        name, sources = metric_of(view.metric), {cell.world.source for cell in cells}
        if name in METRICS and any(name not in measured(source) for source in sources):
            needs = "a table with a `holdout`" if METRICS[name].by_own_rows else "a table"
            raise InputError(f"{view.metric} needs {needs}. Choose another.", "plot", "y")
        if view.cost in OF_RADIOS and not any(cell.network.table.metered for cell in cells):
            raise InputError(f"{view.cost} needs a radio. Set link.preset.", "plot", "x")
        by_round = all(cell.scenario.protocol.last_round() is not None for cell in cells)
        if by_round and view.metric.startswith(AVERAGE):
            raise InputError(
                f"{first.scenario.protocol.kind} talks only after the last sample, so it has no "
                f"{view.metric} over the steps. Use {view.metric.removeprefix(AVERAGE)}.",
                "plot",
                "y",
            )
    except InputError as error:
        axis = error.key[1]
        if getattr(first.scenario.plot, str(axis)) not in (view.metric, view.cost):
            error.place, error.key = "--minimize" if axis == "x" else "--metric", ()
        else:
            error.place = document.place(error.key)
        raise
