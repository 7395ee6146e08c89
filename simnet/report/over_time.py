"""Error against time."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simnet.engine.outcome import Columns
from simnet.report.labels import axis_label
from simnet.report.results import Results
from simnet.report.series import Series, curve, grouped, is_by_round, row_label, spread_out
from simnet.report.style import COLOURS, LOCAL, POOLED, colours, label_log_axis, positive

_MOST_PANELS = 12
_MOST_LINES = 12


def over_time(results: Results) -> Figure:
    """A panel for each line of the trade-off figure, if each holds several cells."""
    summary, series = results.tables["summary"], Series.of(results)
    in_panels = bool(series.along and series.others)
    groups = list(grouped(summary, series.others if in_panels else []).items())
    panels = [groups[i] for i in spread_out(range(len(groups)), _MOST_PANELS)]
    keys = series.along if in_panels else series.others + series.along
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(
        figsize=(7 if columns == 1 else 8.2, 4.2 if columns == 1 else max(3.4, 0.6 + 2.2 * rows))
    )
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    metric = results.view.metric if results.view.metric in results.tables["curves"] else "error"
    chosen = [spread_out(cells, _MOST_LINES) for _, cells in panels]
    labels = list(dict.fromkeys(row_label(summary, keys, row) for cells in chosen for row in cells))
    palette = dict(zip(labels, colours(len(labels), ordered=keys == series.along), strict=False))
    handles: dict[str, Any] = {}
    references: dict[str, Any] = {}
    by_round = is_by_round(results)
    longest = results.tables["curves"]["time"].max()
    unit, seconds = ("days", 86400) if longest > 5e5 else ("h", 3600) if longest > 2e4 else ("s", 1)
    for axes, (title, _), cells in zip(grid, panels, chosen, strict=False):
        axes.set(xscale="linear" if by_round else "log", yscale="log", title=title[:44])
        drawn: set[bytes] = set()
        for row in reversed(cells):
            label, course = row_label(summary, keys, row), curve(results, row)
            time = course["round"] if by_round else course["time"] / seconds
            dots = {"marker": "o", "markersize": 3} if len(time) <= 30 else {}
            (handles[label],) = axes.plot(
                time, positive(course[metric]), color=palette[label], linewidth=1.3, **dots
            )
            if metric == "error":
                low, high = positive(course["error_low"]), positive(course["error_high"])
                axes.fill_between(time, low, high, color=palette[label], alpha=0.18, linewidth=0)
                if "standard_error" in summary:  # A table's pooled error ends at 0.
                    floor = summary["standard_error"][row] / 100
                    course["pooled_error"] = course["pooled_error"] * (
                        course["pooled_error"] > floor
                    )
                references |= _references(axes, time, course, drawn)
                if len(summary["cell"]) == 1:
                    references |= _bounds(axes, results.tables.get("bounds"), course, seconds)
    for axes in grid[len(panels) :]:
        axes.set_axis_off()
        grid[list(grid).index(axes) - columns].xaxis.set_tick_params(labelbottom=True)
    if by_round:
        grid[0].xaxis.get_major_locator().set_params(integer=True)
    else:
        label_log_axis(
            grid[0].xaxis,
            narrow=columns > 1,
        )
    label_log_axis(grid[0].yaxis)
    across = "Round (0 is the pilot)" if by_round else f"Simulated time ({unit})"
    if len(panels) == 1:
        grid[0].set(xlabel=across, ylabel=axis_label(metric))
    else:
        figure.supxlabel(across, size=9)
        figure.supylabel(axis_label(metric), size=9)
    if (shown := sum(map(len, chosen))) < len(summary["cell"]):
        figure.suptitle(f"{shown} of {len(summary['cell']):,} cells", size=9, color="0.4")
    listed = [labels[i] for i in spread_out(range(len(labels)), 16)]
    legend = {
        label[:44] or results.manifest["label"]: handles[label] for label in listed
    } | references
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")
    return figure


def _references(axes: Axes, time: Any, course: Columns, drawn: set[bytes]) -> dict[str, Any]:
    """The baselines, unless an earlier cell of the panel had the same."""
    handles = {}
    for column, style in [("local_error", LOCAL), ("pooled_error", POOLED)]:
        values = positive(course[column])
        fingerprint = values.astype(np.float16).tobytes()
        if fingerprint not in drawn and np.isfinite(values).any():
            drawn.add(fingerprint)
            (handles[style["label"]],) = axes.plot(time, values, zorder=3, **style)
    return handles


def _bounds(axes: Axes, bounds: Columns | None, course: Columns, seconds: int) -> dict[str, Any]:
    if bounds is None:
        return {}
    # Early bounds are huge, and would squash all else.
    ceiling = 4 * np.fmax.reduce(course["local_error"][len(course["step"]) // 50 :])
    lines = [
        ("local_bound", "95% bound, alone", "0.7", "--"),
        ("bound", "95% bound", COLOURS[5], "-"),
        ("pooled_bound", "95% bound, pooled", "0.45", ":"),
    ]
    handles = {}
    for column, label, colour, style in lines:
        values = positive(np.where(bounds[column] <= ceiling, bounds[column], np.nan))
        if np.isfinite(values).any():
            (handles[label],) = axes.plot(
                bounds["time"] / seconds, values, color=colour, linestyle=style, linewidth=1
            )
    return handles
