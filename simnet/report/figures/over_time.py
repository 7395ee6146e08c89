"""Error against time."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simnet.engine.outcome import Columns
from simnet.report.figures import style
from simnet.report.figures.style import label_log_axis, positive, spread_out
from simnet.report.labels import axis_label
from simnet.report.record import Record

_MOST_PANELS = 12
_MOST_LINES = 12
_BASELINES = [("local_error", style.LOCAL), ("pooled_error", style.POOLED)]


def over_time(record: Record) -> Figure:
    """A panel for each line of the trade-off figure, if each holds several cells."""
    summary, (along, others) = record.summary, record.line_keys()
    in_panels = bool(along and others)
    panels = spread_out(record.grouped(others if in_panels else []).items(), _MOST_PANELS)
    keys = along if in_panels else others + along
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(7, 4.2) if columns == 1 else (8.2, max(3.4, 0.6 + 2.2 * rows)))
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    metric = record.view.metric if record.view.metric in record.tables["curves"] else "error"
    chosen = [spread_out(cells, _MOST_LINES) for _, cells in panels]
    labels = list(dict.fromkeys(record.label(row, keys) for cells in chosen for row in cells))
    palette = dict(zip(labels, style.colours(len(labels), ordered=keys == along), strict=False))
    handles: dict[str, Any] = {}
    references: dict[str, Any] = {}
    longest = record.tables["curves"]["time"].max()
    unit, seconds = ("days", 86400) if longest > 5e5 else ("h", 3600) if longest > 2e4 else ("s", 1)
    for axes, (title, _), cells in zip(grid, panels, chosen, strict=False):
        axes.set(xscale="linear" if record.by_round else "log", yscale="log", title=title[:44])
        drawn: set[bytes] = set()
        for row in reversed(cells):
            label, course = record.label(row, keys), record.curve(row)
            time = course["round"] if record.by_round else course["time"] / seconds
            dots = {"marker": "o", "markersize": 3} if len(time) <= 30 else {}
            (handles[label],) = axes.plot(
                time, positive(course[metric]), color=palette[label], linewidth=1.3, **dots
            )
            if metric == "error":
                low, high = style.interval(course)
                axes.fill_between(time, low, high, color=palette[label], alpha=0.18, linewidth=0)
                if "standard_error" in summary:  # A table's pooled error ends at 0.
                    pooled, floor = course["pooled_error"], summary["standard_error"][row] / 100
                    course["pooled_error"] = pooled * (pooled > floor)
                references |= _references(axes, time, course, drawn)
                if len(summary["cell"]) == 1 and "bounds" in record.tables:
                    references |= _bounds(axes, record.tables["bounds"], course, seconds)
    for axes in grid[len(panels) :]:
        axes.set_axis_off()
        grid[list(grid).index(axes) - columns].xaxis.set_tick_params(labelbottom=True)
    if record.by_round:
        grid[0].xaxis.get_major_locator().set_params(integer=True)
    else:
        label_log_axis(grid[0].xaxis, narrow=columns > 1)
    label_log_axis(grid[0].yaxis)
    across = "Round (0 is the pilot)" if record.by_round else f"Simulated time ({unit})"
    if len(panels) == 1:
        grid[0].set(xlabel=across, ylabel=axis_label(metric))
    else:
        figure.supxlabel(across, size=9)
        figure.supylabel(axis_label(metric), size=9)
    if (shown := sum(map(len, chosen))) < len(summary["cell"]):
        figure.suptitle(f"{shown} of {len(summary['cell']):,} cells", size=9, color="0.4")
    listed = spread_out(labels, 16)
    legend = {label[:44] or record.manifest["label"]: handles[label] for label in listed}
    legend |= references
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")
    return figure


def _references(axes: Axes, time: Any, course: Columns, drawn: set[bytes]) -> dict[str, Any]:
    """The baselines, unless an earlier cell of the panel had the same."""
    handles = {}
    for column, line in _BASELINES:
        values = positive(course[column])
        fingerprint = np.log(values).astype(np.float16).tobytes()
        if fingerprint not in drawn and np.isfinite(values).any():
            drawn.add(fingerprint)
            (handles[line["label"]],) = axes.plot(time, values, zorder=3, **line)
    return handles


def _bounds(axes: Axes, bounds: Columns, course: Columns, seconds: int) -> dict[str, Any]:
    # Early bounds are huge, and would squash all else.
    ceiling = 4 * np.fmax.reduce(course["local_error"][len(course["step"]) // 50 :])
    lines = [
        ("local_bound", "95% bound, alone", "0.7", "--"),
        ("bound", "95% bound", style.COLOURS[5], "-"),
        ("pooled_bound", "95% bound, pooled", "0.45", ":"),
    ]
    handles = {}
    for column, label, colour, dashes in lines:
        values = positive(np.where(bounds[column] <= ceiling, bounds[column], np.nan))
        if np.isfinite(values).any():
            (handles[label],) = axes.plot(
                bounds["time"] / seconds, values, color=colour, linestyle=dashes, linewidth=1
            )
    return handles
