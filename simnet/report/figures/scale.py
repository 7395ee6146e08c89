"""How a metric is shown: on a log or linear axis or in decibels, with intervals and baselines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import FillBetweenPolyCollection, LineCollection
from matplotlib.colors import LogNorm, Normalize

from simnet.engine.metrics import METRICS, judges_own_rows, metric_of
from simnet.engine.outcome import Columns
from simnet.report.choose import FINEST_SHARE
from simnet.report.figures.style import LOCAL, POOLED, label_log_axis, showable
from simnet.report.labels import axis_label
from simnet.schema.base import Array
from simnet.schema.look import Look

_FURTHEST = 20
_DECIBEL_LABELS = {"mse": "MSD (dB)", "average_mse": "Average MSD (dB)", "error": "Error (dB)"}


def has(table: Columns, column: str) -> bool:
    """Coordinator protocols and older results lack some columns, which overlays fill with NaN."""
    return column in table and not np.isnan(table[column]).all()


@dataclass(frozen=True)
class Scale:
    metric: str
    look: Look

    @property
    def kind(self) -> str:
        """Decibels are logarithms already."""
        return "linear" if self.look.db else self.look.yscale or "log"

    @property
    def power(self) -> int:
        name = metric_of(self.metric)
        return METRICS[name].power if name in METRICS else 1

    @property
    def label(self) -> str:
        plain = axis_label(self.metric)
        return _DECIBEL_LABELS.get(self.metric, f"{plain} (dB)") if self.look.db else plain

    def __call__(self, values: Any) -> Array:
        """Where the values go on the axis; NaN if it has no place for them."""
        if metric_of(self.metric) == "error_in_se":  # Rounding would take up most of the axis.
            values = np.maximum(values, FINEST_SHARE)
        if self.look.db:
            return np.asarray(20 / self.power * np.log10(showable(values, "log")))
        return showable(values, self.kind)

    def norm(self, shown: Array) -> Normalize:
        low, high = np.nanmin(shown), np.nanmax(shown)
        margin = 0.001 * (max(abs(low), abs(high)) or 1)
        if self.kind == "log":
            return LogNorm(low * 0.999, high + margin)
        return Normalize(low - margin, high + margin)

    def ticks(self, axes: Axes) -> None:
        """Call it once the data are drawn."""
        axes.autoscale_view()
        if self.kind == "log":
            label_log_axis(axes.yaxis)

    def band(self, axes: Axes, x: Array, course: Columns, colour: Any) -> None:
        if has(course, f"{self.metric}_low"):
            low, high = self._interval(axes, x, course)
            band = FillBetweenPolyCollection("x", x, low, high, color=colour, alpha=0.18, lw=0)
            axes.add_collection(band, autolim=False)

    def bars(self, axes: Axes, x: Array, summary: Columns, colours: list[Any]) -> None:
        if has(summary, f"{self.metric}_low"):
            ends = np.stack([np.c_[x, end] for end in self._interval(axes, x, summary)], axis=1)
            axes.add_collection(LineCollection(list(ends), colors=colours, lw=0.9), autolim=False)

    def _interval(self, axes: Axes, x: Array, table: Columns) -> tuple[Array, Array]:
        """Its ends, with room made for them. One near 0 runs off the foot of a log axis instead."""
        low, high = (table[f"{self.metric}_{end}"] for end in ("low", "high"))
        ends = self(np.maximum(low, 1e-30 * high)), self(high)
        near_zero = (low < high / 30) & (self.look.db or self.kind == "log")
        axes.update_datalim(np.r_[np.c_[x, ends[0]][~near_zero], np.c_[x, ends[1]]])
        return ends

    def out_of_sight(self, level: Array, others: Array) -> bool:
        """Whether a baseline would squash all else, as that of a filter that diverges does."""
        return bool(np.fmin.reduce(level) > _FURTHEST**self.power * np.fmax.reduce(others))

    def baselines(self, summary: Columns) -> list[tuple[Array, Any]]:
        """Each baseline's level in each cell, and how to draw it."""
        lines = {f"local_{self.metric}": LOCAL, f"pooled_{self.metric}": POOLED}
        if self.metric == "distance_to_pooled":
            lines = {"pooled_error": POOLED | {"label": "The pooled estimate's own error"}}
        by_own_rows = judges_own_rows(self.metric)
        # A table's pooled fit is the truth, so its error is 0.
        if "standard_error" in summary and not by_own_rows:
            if "pooled_error" in lines:
                lines["standard_error"] = POOLED | {"label": "Pooled fit's standard error"}
            lines = {k: v for k, v in lines.items() if k.removeprefix("pooled_") not in METRICS}
        # Silence leaves agents without rows with nothing, which the local level does not show.
        hidden = (summary.get("no_rows", 0) > 0) & (not by_own_rows)
        return [
            (self(np.where(hidden & (line is LOCAL), np.nan, summary[name])), line)
            for name, line in lines.items()
            if name in summary
        ]
