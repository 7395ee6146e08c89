"""Error against time, or against the step."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simnet.engine.metrics import judges_own_rows
from simnet.engine.outcome import Columns
from simnet.report.figures import style
from simnet.report.figures.chart import Chart, wrapped
from simnet.report.figures.scale import Scale
from simnet.report.figures.style import label_log_axis, spread_out
from simnet.report.record import Record

_MOST_PANELS = 12
_MOST_LINES = 12


def over_time(record: Record, metric: str, by_step: bool = False) -> Chart | None:
    """A panel for each line of the trade-off figure, if each holds several cells."""
    if "curves" not in record.tables:
        return None
    summary, (along, others) = record.summary, record.line_keys()
    scale, in_panels = Scale(metric, record.look), bool(along and others)
    panels = spread_out(record.grouped(others if in_panels else []).items(), _MOST_PANELS)
    keys = along if in_panels else others + along
    columns = min(len(panels), 2 if len(panels) == 4 or record.look.width == "column" else 3)
    rows = math.ceil(len(panels) / columns)
    heights = (
        (4.2, 2.7) if columns == 1 else (max(3.2, 0.6 + 2 * rows), max(2.4, 0.7 + 1.35 * rows))
    )
    figure = Chart(record.look.width, *heights)
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    chosen = [spread_out(cells, _MOST_LINES) for _, cells in panels]
    labels = list(dict.fromkeys(record.label(row, keys) for cells in chosen for row in cells))
    palette = style.colours(len(labels), ordered=keys == along)
    handles: dict[str, Any] = {}
    references: list[Any] = []
    clock, unit, across = _clock(record, by_step)
    xscale = "log" if clock == "time" else (by_step and record.look.xscale) or "linear"
    for axes, (title, _), cells in zip(grid, panels, chosen, strict=False):
        letters = int(11 * figure.get_figwidth() / columns)
        axes.set(xscale=xscale, yscale=scale.kind, title=wrapped(title, letters))
        drawn: set[bytes] = set()
        for row in reversed(cells):
            label, course = record.label(row, keys), record.curve(row)
            number, x = labels.index(label), style.showable(course[clock] / unit, xscale)
            (handles[label],) = axes.plot(
                x,
                scale(course[metric]),
                color=palette[number],
                linewidth=1.1,
                label=label or record.manifest["label"],
                **style.marks(x, xscale, number, len(labels)),
            )
            scale.band(axes, x, course, palette[number])
            if (
                "standard_error" in summary
                and f"pooled_{metric}" in course
                and not judges_own_rows(metric)
            ):
                error = 1 if metric == "error_in_se" else summary["standard_error"][row]
                floor = (error / 100) ** scale.power
                pooled = course[f"pooled_{metric}"]  # A table's pooled error ends at 0.
                course[f"pooled_{metric}"] = np.where(pooled > floor, pooled, np.nan)
            references += _references(axes, scale, x, course, drawn)
            if metric == "error" and len(summary["cell"]) == 1 and "bounds" in record.tables:
                bounds = record.tables["bounds"]
                references += _bounds(axes, scale, bounds[clock] / unit, bounds, course)
    for axes in grid[len(panels) :]:
        axes.set_axis_off()
    for axes in grid[len(panels) - columns : len(panels)]:
        axes.xaxis.set_tick_params(labelbottom=True)
        axes.set_xlabel(across)
    if xscale == "log":
        label_log_axis(grid[0].xaxis, narrow=columns > 1 or figure.narrow)
    else:
        grid[0].xaxis.get_major_locator().set_params(integer=True)
    _leave_out_divergence(grid[0], scale, record.tables["curves"])
    scale.ticks(grid[0])
    if rows == 1:
        grid[0].set_ylabel(wrapped(scale.label, 26 if figure.narrow else 44))
    else:
        figure.supylabel(scale.label, size="medium")
    if (shown := sum(map(len, chosen))) < len(summary["cell"]):
        figure.note(f"{shown} of {len(summary['cell']):,} cells")
    listed = [handles[label] for label in spread_out(labels, len(style.MARKERS))]
    figure.add_legend(listed + references, below=columns > 1)
    return figure


def _leave_out_divergence(axes: Axes, scale: Scale, curves: Columns) -> None:
    """Lets a local baseline that grows without bound run off the top."""
    values, alone = curves[scale.metric], curves.get(f"local_{scale.metric}")
    if alone is not None and scale.out_of_sight(np.fmax.reduce(alone)[None], values):
        lowest = np.fmin.reduce(np.r_[values, curves.get(f"pooled_{scale.metric}", [])])
        limits = scale(np.array([lowest / 1.3, 2 * np.fmax.reduce(values)]))
        if np.isfinite(limits).all():
            axes.set_ylim(*limits)


def _clock(record: Record, by_step: bool) -> tuple[str, int, str]:
    """The column for the x axis, its unit, and its label."""
    if record.by_round:
        return "round", 1, "Round (0 is the pilot)"
    if by_step:
        return "step", 1, "Iteration"
    longest = record.tables["curves"]["time"].max()
    unit, seconds = ("days", 86400) if longest > 5e5 else ("h", 3600) if longest > 2e4 else ("s", 1)
    return "time", seconds, f"Simulated time ({unit})"


def _references(axes: Axes, scale: Scale, x: Any, course: Columns, drawn: set[bytes]) -> list[Any]:
    """The baselines and the theory, unless an earlier cell of the panel had the same."""
    handles = []
    for kind, line in [("local", style.LOCAL), ("pooled", style.POOLED), ("theory", style.THEORY)]:
        values = course.get(f"{kind}_{scale.metric}", np.nan * x)
        fingerprint = np.log(style.showable(values, "log")).astype(np.float16).tobytes()
        if fingerprint not in drawn and np.isfinite(scale(values)).any():
            drawn.add(fingerprint)
            handles += axes.plot(x, scale(values), zorder=3, **line)
    return handles


def _bounds(axes: Axes, scale: Scale, x: Any, bounds: Columns, course: Columns) -> list[Any]:
    # Early bounds are huge, and would squash all else.
    ceiling = 4 * np.fmax.reduce(course["local_error"][len(course["step"]) // 50 :])
    lines = [
        ("local_bound", "95% bound, alone", "0.7", style.DASHES[1]),
        ("bound", "95% bound", style.COLOURS[5], style.DASHES[2]),
        ("pooled_bound", "95% bound, pooled", "0.45", style.DASHES[4]),
    ]
    handles = []
    for column, label, colour, dashes in lines:
        values = scale(np.where(bounds[column] <= ceiling, bounds[column], np.nan))
        if np.isfinite(values).any():
            handles += axes.plot(x, values, color=colour, ls=dashes, linewidth=1, label=label)
    return handles
