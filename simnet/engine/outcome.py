"""What a chunk of replicates yields for one cell, and how chunks add up."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from simnet.schema.base import Array

Columns = dict[str, Array]

#: Beside a figure that may be missing, this prefix holds how often it was there.
REPORTS = "reports of "
#: Beside a metric with an interval, these hold the sums of its squared and cubed deviations.
SQUARES, CUBES = "squared deviations of ", "cubed deviations of "


def moments(name: str, values: Array) -> Columns:
    """The sum of values (..., replicates), and what its interval needs."""
    total = values.sum(axis=-1)
    deviations = values - total[..., None] / values.shape[-1]
    squares = deviations * deviations
    return {
        name: total,
        SQUARES + name: squares.sum(-1),
        CUBES + name: (squares * deviations).sum(-1),
    }


@dataclass
class Outcome:
    """Sums over replicates, so that outcomes can be merged.

    `curves` has an entry for each record and a last one for the end of the run. `overall` has the
    averages, and the errors of the cell and of pooling at the steps that are `watched`. `tail`
    holds single agents' figures, for quantiles. `first` is what is kept of the first replicate
    only: estimates, and perhaps a trace.
    """

    curves: Columns
    overall: Columns
    by_replicate: Columns
    by_agent: Columns
    by_link: Columns
    tail: Columns
    first: Columns

    @property
    def replicates(self) -> int:
        return len(self.by_replicate["error"])


def merge(outcomes: Iterable[Outcome], keeps_tail: bool) -> Outcome:
    """In memory that does not grow: each column of `by_replicate` becomes its [sum, count].

    Only `keeps_tail` takes more.
    """
    count, tails = 0, [np.empty(0)]
    for outcome in outcomes:
        added = outcome.replicates
        values = np.array(list(outcome.by_replicate.values()))
        known = ~np.isnan(values)
        pairs = np.column_stack([np.sum(values, axis=1, where=known), known.sum(axis=1)])
        totals = dict(zip(outcome.by_replicate, pairs, strict=True))
        if not count:
            whole = replace(outcome, by_replicate=totals)
        else:
            whole = Outcome(
                _add_moments(whole.curves, outcome.curves, count, added),
                _add_moments(whole.overall, outcome.overall, count, added),
                _add(whole.by_replicate, totals),
                _add(whole.by_agent, outcome.by_agent),
                _add(whole.by_link, outcome.by_link),
                {},
                whole.first,
            )
        if keeps_tail:
            tails.append(outcome.tail["error"].copy())  # A view would hold its whole chunk.
        count += added
    return replace(whole, tail={"error": np.concatenate(tails)})


def _add(first: Columns, second: Columns) -> Columns:
    return first | {name: first.get(name, 0) + total for name, total in second.items()}


def _add_moments(first: Columns, second: Columns, a: int, b: int) -> Columns:
    """Of `a` and `b` replicates, by the formulas of Chan, Golub and LeVeque, and of Pébay."""
    whole, n = _add(first, second), a + b
    for name in (key.removeprefix(SQUARES) for key in first if key.startswith(SQUARES)):
        gap = second[name] / b - first[name] / a
        spread = a * second[SQUARES + name] - b * first[SQUARES + name]
        whole[SQUARES + name] += gap**2 * (a * b / n)
        whole[CUBES + name] += gap**3 * (a * b * (a - b) / n**2) + 3 * gap * spread / n
    return whole


def stack(tables: list[Columns]) -> Columns:
    """One table below another. A column that a table lacks is NaN there."""
    names = dict.fromkeys(name for table in tables for name in table)
    lengths = [len(next(iter(table.values()))) for table in tables]
    return {
        name: np.concatenate(
            [
                table[name] if name in table else np.full(length, np.nan)
                for table, length in zip(tables, lengths, strict=True)
            ]
        )
        for name in names
    }
