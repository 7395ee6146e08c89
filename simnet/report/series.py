"""Sorting a sweep's cells into lines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simnet.engine.outcome import Columns
from simnet.report.labels import settings_label
from simnet.report.results import Results
from simnet.schema.base import Array


def row_label(summary: Columns, keys: Sequence[str], row: int) -> str:
    return settings_label({key: summary[key][row] for key in keys})


def grouped(summary: Columns, keys: Sequence[str]) -> dict[str, list[int]]:
    """The summary's rows under the label of their values of `keys`, in order of appearance."""
    groups = defaultdict(list)
    for row in range(len(summary["cell"])):
        groups[row_label(summary, keys, row)].append(row)
    return groups


@dataclass(frozen=True)
class Series:
    """Lines run `along` S, or the numeric key with most values; `others` tell lines apart."""

    along: list[str]
    others: list[str]

    @classmethod
    def of(cls, results: Results) -> "Series":
        summary = results.tables["summary"]
        varying = [key for key in results.varied if len(grouped(summary, [key])) > 1]
        numeric = [key for key in reversed(varying) if summary[key].dtype != object]
        numeric.sort(key=lambda key: (key != "protocol.stop", -len(np.unique(summary[key]))))
        along = numeric[:1]
        return cls(along, [key for key in varying if key not in along])


def curve(results: Results, row: int) -> Columns:
    """The curves of the cell in this row of the summary."""
    curves, cell = results.tables["curves"], results.tables["summary"]["cell"][row]
    first, stop = np.searchsorted(curves["cell"], [cell, cell + 1])
    if is_by_round(results):  # Rounds after the last message show nothing new.
        stop = first + 1 + np.argmax(curves["bytes"][first:stop])
    # A figure cannot show more points than this, and each makes the files larger.
    spaced = np.geomspace(1, stop - first, 1500).round().astype(int) - 1
    rows = slice(first, stop) if stop - first <= 1500 else first + np.unique(spaced)
    return {name: column[rows] for name, column in curves.items()}


def is_by_round(results: Results) -> bool:
    rounds = results.tables["curves"].get("round")
    return rounds is not None and not np.isnan(rounds).any()


def is_constant(values: Array) -> bool:
    return bool(np.allclose(values, values[0], rtol=1e-9, atol=0))


def spread_out(items: Sequence[int], most: int) -> list[int]:
    """At most `most` of the items, evenly chosen, the first and last included."""
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]
