"""What is refused of a study as a whole, once each of its cells is valid."""

from collections.abc import Sequence

from simnet.report.choose import View
from simnet.scenario.cells import Cell
from simnet.scenario.document import Document
from simnet.schema.errors import InputError
from simnet.study.overruns import check_overruns

MAX_TABLE_ROWS = 50_000_000


def check_study(
    cells: Sequence[Cell], document: Document | None = None, view: View | None = None
) -> None:
    """The `view` is by default that of the `plot` section. The `document` lets errors cite it."""
    plot = cells[0].scenario.plot
    _check_view(cells[0], document, view or View(plot.y, plot.x))
    rows = sum(
        len(cell.world.records)
        + cell.replicates
        + cell.world.agents * (1 + cell.world.model.size // 4)
        for cell in cells
    )
    if rows > MAX_TABLE_ROWS:
        raise InputError(
            f"The tables would have about {rows:,} rows; the limit is {MAX_TABLE_ROWS:,}. "
            "Use fewer cells or replicates, or a larger record_every."
        )
    check_overruns(cells)


def _check_view(first: Cell, document: Document | None, view: View) -> None:
    try:
        view.check([c.dotted for c in first.choices if type(first.setting(c.key)) in (int, float)])
    except InputError as error:
        axis = error.key[1]
        if getattr(first.scenario.plot, str(axis)) not in (view.metric, view.cost):
            error.place, error.key = "--minimize" if axis == "x" else "--metric", ()
        elif document:
            error.place = document.place(error.key)
        raise
