"""The plain record that the figures, the page and the console read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from simnet.engine.outcome import Columns
from simnet.report.choose import View, rounding_floor
from simnet.report.labels import settings_label
from simnet.report.paired import differences
from simnet.schema.base import Array
from simnet.schema.look import Look

_SHOWN_IF_USED = (
    *("joules", "battery_days", "collisions", "dropped", "coverage", "unheard"),
    *("rounds_used", "converged", "failed", "stop_step", "radius"),
)


@dataclass(frozen=True)
class Record:
    """A study's tables, and the view to take of them. A `row` is one of the summary's."""

    tables: Mapping[str, Columns]
    manifest: dict[str, Any]
    view: View
    #: Where the table of replicates is not held, the part of it that the finding reads.
    excerpt: Columns = field(default_factory=dict)

    @property
    def summary(self) -> Columns:
        return self.tables["summary"]

    @cached_property
    def look(self) -> Look:
        return Look.model_validate(self.manifest.get("look", {}))

    @property
    def varied(self) -> list[str]:
        return self.manifest["varied"]

    @property
    def naming(self) -> list[str]:
        """The columns that say what a cell is. After `tune`, its settings are one text."""
        return [*self.varied, *["settings"] * ("settings" in self.summary)]

    @property
    def main_columns(self) -> list[str]:
        """The columns of the summary that are worth a first look."""
        summary, view = self.summary, self.view
        error = "error_in_se" if "error_in_se" in summary else "error"
        wanted = view.metric, error, f"average_{error}", "prediction_error"
        errors = [name for name in wanted if name in summary]
        always = ["cell", *self.naming, *errors, "messages", "bytes", view.cost]
        present = [name for name in _SHOWN_IF_USED if name in summary]
        used = [name for name in present if name == "converged" or np.nansum(summary[name])]
        return list(dict.fromkeys([*always, *used]))

    @cached_property
    def by_round(self) -> bool:
        rounds = self.tables["curves"].get("round")
        return rounds is not None and not np.isnan(rounds).any()

    def label(self, row: int, keys: Sequence[str]) -> str:
        return settings_label({key: self.summary[key][row] for key in keys})

    def name(self, row: int) -> str:
        settings = self.label(row, self.naming)
        return f"cell {self.summary['cell'][row]}" + (f" ({settings})" if settings else "")

    def value(self, column: str, row: int) -> float:
        """NaN where these results lack the column."""
        value = self.summary[column][row] if column in self.summary else None
        return np.nan if value is None or isinstance(value, str) else float(value)

    def has_interval(self, metric: str, row: int) -> bool:
        return not np.isnan(self.value(f"{metric}_high", row))

    def at_rounding(self, row: int) -> bool:
        metric = self.view.metric
        return self.value(metric, row) <= rounding_floor(self.summary, metric)

    def gaps(self, row: int, other_row: int, column: str, other_column: str) -> Array:
        """The first row's column less the other's, in each replicate that is known for both."""
        table, cells = self.tables.get("replicates", self.excerpt), self.summary["cell"]
        if column not in table or other_column not in table:
            return np.empty(0)
        return differences(
            table[column][table["cell"] == cells[row]],
            table[other_column][table["cell"] == cells[other_row]],
        )

    def grouped(self, keys: Sequence[str]) -> dict[str, list[int]]:
        """The rows under the label of their values of `keys`, in order of appearance."""
        groups = defaultdict(list)
        for row in range(len(self.summary["cell"])):
            groups[self.label(row, keys)].append(row)
        return groups

    def line_keys(self) -> tuple[list[str], list[str]]:
        """Lines run along S, or the numeric key with most values; the others tell lines apart."""
        varying = [key for key in self.varied if len(self.grouped([key])) > 1]
        numeric = [key for key in reversed(varying) if self.summary[key].dtype != object]
        numeric.sort(key=lambda key: (key != "protocol.stop", -len(np.unique(self.summary[key]))))
        along = numeric[:1]
        return along, [key for key in varying if key not in along]

    def of_cell(self, table: str, cell: int) -> Columns:
        rows = self.tables[table]["cell"] == cell
        return {name: column[rows] for name, column in self.tables[table].items()}

    def curve(self, row: int) -> Columns:
        curves, cell = self.tables["curves"], self.summary["cell"][row]
        first, stop = np.searchsorted(curves["cell"], [cell, cell + 1])
        if self.by_round:  # Rounds after the last message show nothing new.
            stop = first + 1 + np.argmax(curves["bytes"][first:stop])
        # A figure cannot show more points than this, and each makes the files larger.
        spaced = np.geomspace(1, stop - first, 1500).round().astype(int) - 1
        rows = slice(first, stop) if stop - first <= 1500 else first + np.unique(spaced)
        return {name: column[rows] for name, column in curves.items()}
