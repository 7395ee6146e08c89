"""What is read from single replicates, a chunk at a time, so that they need not all be held."""

from collections.abc import Iterator, Sequence

import numpy as np

from simnet.engine.metrics import SUMMARIES, judges_own_rows, with_averages
from simnet.engine.outcome import Columns, stack
from simnet.scenario.cells import Cell
from simnet.schema.base import Array
from simnet.study.tables import Outcomes

_BLOCK_ROWS, _BLOCK_CHUNKS = 30_000, 300


def share_meeting(cells: Sequence[Cell], outcomes: Outcomes, metric: str, target: float) -> Array:
    """Of single agents in single replicates. NaN for a metric that they do not have."""

    def share(cell: Cell) -> float:
        tails = (outcome.tail.get(metric) for outcome in outcomes(cell))
        met = judged = 0
        for tail in tails:
            if tail is None:
                return np.nan
            met += int(np.sum(tail <= target))
            judged += int(np.sum(~np.isnan(tail))) if judges_own_rows(metric) else len(tail)
        return met / judged

    return np.array([share(cell) for cell in cells])


def replicate_blocks(
    cells: Sequence[Cell], outcomes: Outcomes, summary: Columns
) -> Iterator[Columns]:
    """The table of replicates in pieces, so that it can be written without being held."""
    ends = [name + end for name in with_averages() for end in ("_low", "_high")]
    never = {*ends, *SUMMARIES, "pareto", "meets_target", "replicates", "standard_error"}
    never |= {
        "from_step",
        "last_phase",
        "no_rows",
        "unlike_agents",
        "theory_mse",
        "theory_average_mse",
    }
    never |= {"local_joules", "local_joules_worst", "local_joules_per_day", "local_battery_days"}
    measured = list(summary)[list(summary).index("error") :]
    # Each piece has every column, also those that only some protocols report.
    pieces = [
        {"cell": np.empty(0, int), "replicate": np.empty(0, int)}
        | {name: np.empty(0) for name in measured if name not in never}
    ]
    rows = 0
    for cell in cells:
        first = 0
        for outcome in outcomes(cell):
            numbers = np.arange(first, first := first + outcome.replicates)
            pieces.append(
                {
                    "cell": np.full_like(numbers, cell.number),
                    "replicate": numbers,
                    # Views would hold each chunk whole, with the errors of all its agents.
                    **{name: column.copy() for name, column in outcome.by_replicate.items()},
                }
            )
            rows += len(numbers)
            if rows >= _BLOCK_ROWS or len(pieces) > _BLOCK_CHUNKS:
                yield stack(pieces)
                pieces, rows = pieces[:1], 0
    yield stack(pieces)


def replicate_excerpt(
    cells: Sequence[Cell], outcomes: Outcomes, numbers: Sequence[int], names: Sequence[str]
) -> Columns:
    """Of the table of replicates, only the columns of these names in the cells of these numbers."""
    pieces = [
        {"cell": np.full(outcome.replicates, cell.number)}
        | {name: column.copy() for name, column in outcome.by_replicate.items() if name in names}
        for cell in cells
        if cell.number in numbers
        for outcome in outcomes(cell)
    ]
    return stack(pieces)
