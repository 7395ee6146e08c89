"""Error against communication."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simnet.engine.metrics import with_averages
from simnet.report.choose import best_row, pareto_front, worth_having
from simnet.report.figures import style
from simnet.report.figures.style import LOCAL, MARKERS, POOLED, positive
from simnet.report.labels import axis_label
from simnet.report.record import Record

_MOST_IN_LEGEND = 14
_MOST_HOVERED = 2000
_RING: Any = {"marker": "o", "markersize": 12, "fillstyle": "none", "color": "#D55E00"}
_REFERENCES = {
    name: [(f"local_{name}", LOCAL), (f"pooled_{name}", POOLED)] for name in with_averages()
} | {
    "distance_to_pooled": [("pooled_error", POOLED | {"label": "The pooled estimate's own error"})],
}


def tradeoff(record: Record) -> Figure:
    """A sweep shows where each cell ends. Single runs show their whole course."""
    summary, curves, view = record.summary, record.tables["curves"], record.view
    figure = Figure(figsize=(7, 4.2))
    axes = figure.subplots()
    axes.set(
        xscale="log", yscale="log", xlabel=axis_label(view.cost), ylabel=axis_label(view.metric)
    )
    along, others = record.line_keys()
    has_course = view.metric in curves and view.cost in curves
    few = len(summary["cell"]) <= _MOST_IN_LEGEND
    if has_course and few and not along and (record.by_round or others in ([], ["run"])):
        handles = _courses(axes, record, others)
    else:
        handles = _end_points(axes, record, along, others)
    for column, look in _REFERENCES.get(view.metric, []):
        if column == "pooled_error" and "standard_error" in summary:  # It is 0 for a table.
            column, look = "standard_error", POOLED | {"label": "Pooled fit's standard error"}
        levels = positive(summary[column])
        if np.allclose(levels, levels[0], rtol=1e-9, atol=0):
            handles.append(axes.axhline(levels[0], **look))
        elif np.isfinite(levels).any():
            mark = {**look, "linestyle": "", "marker": "_" if look is LOCAL else "+"}
            handles += axes.plot(positive(summary[view.cost]), levels, **mark)
    for limit, draw, name in [
        (view.target, axes.axhline, "Target"),
        (view.budget, axes.axvline, "Budget"),
    ]:
        if limit:
            handles.append(draw(limit, color="#D55E00", linewidth=1, linestyle="-.", label=name))
    if not np.any(summary[view.cost] > 0):
        axes.set_xlim(1, 10)
        axes.set_title(f"No {view.cost} to show: all are 0")
    axes.autoscale_view()
    style.label_log_axis(axes.xaxis, prefixes=view.cost not in ("time", "lag", "joules"))
    style.label_log_axis(axes.yaxis)
    figure.legend(handles, [str(h.get_label())[:44] for h in handles], loc="outside right upper")
    return figure


def _points(axes: Axes, record: Record, rows: Any, **look: Any) -> None:
    """Markers that the page links to their rows."""
    summary, view = record.summary, record.view
    x, y = positive(summary[view.cost][rows]), positive(summary[view.metric][rows])
    shown = np.isfinite(x * y)
    if not shown.any():
        return
    crowded = len(summary["cell"]) > _MOST_HOVERED
    points = axes.scatter(
        x[shown], y[shown], s=4 if crowded else 26, zorder=3, linewidths=0, **look
    )
    if not crowded:
        points.set_urls([f"#cell-{cell}" for cell in summary["cell"][rows][shown]])


def _courses(axes: Axes, record: Record, others: list[str]) -> list[Any]:
    view, handles = record.view, []
    lines = record.grouped(others)
    for (label, rows), colour, marker in zip(
        lines.items(), style.colours(len(lines)), MARKERS * 2, strict=False
    ):
        course = record.curve(rows[0])
        x, y = positive(course[view.cost]), positive(course[view.metric])
        dots: dict[str, Any] = {"marker": marker, "markersize": 3.5} if len(x) <= 30 else {}
        handles += axes.plot(x, y, color=colour, label=label or record.manifest["label"], **dots)
        if view.metric == "error":
            axes.fill_between(x, *style.interval(course), color=colour, alpha=0.2, linewidth=0)
        _points(axes, record, rows, color=colour, marker=marker)
    return handles


def _front(record: Record, rows: list[int]) -> list[int]:
    """The Pareto front among these rows, the cheapest first."""
    cost, metric = record.summary[record.view.cost], record.summary[record.view.metric]
    front = np.array(rows, int)[pareto_front(cost[rows], metric[rows])]
    return sorted(front.tolist(), key=lambda row: cost[row])


def _end_points(axes: Axes, record: Record, along: list[str], others: list[str]) -> list[Any]:
    summary, view = record.summary, record.view
    x, y = positive(summary[view.cost]), positive(summary[view.metric])
    lines, shapes = record.grouped(others), record.grouped(along)
    fronts_only = len(lines) > _MOST_IN_LEGEND and len(others + along) > 2
    if fronts_only:  # Too many to tell apart: show the best of each value of the first key.
        lines = record.grouped(others[:1])
    most_shapes = min(8, 22 - min(len(lines), _MOST_IN_LEGEND))
    by_shape = not fronts_only and bool(along) and len(shapes) <= most_shapes
    colour_of = np.empty(len(x), int)
    palette, handles = style.colours(len(lines)), []
    for number, (label, rows) in enumerate(lines.items()):
        colour_of[rows] = number
        rows = sorted(rows, key=lambda row: [summary[key][row] for key in along])
        marker = "" if by_shape else MARKERS[number % len(MARKERS)]
        look: dict[str, Any] = {"color": palette[number], "linewidth": 1.1 * bool(along)}
        if fronts_only:
            axes.plot(x[rows], y[rows], ".", color=palette[number], markersize=2.5, alpha=0.35)
            rows = _front(record, rows)
        axes.plot(x[rows], y[rows], **look)
        handles.append(
            Line2D([], [], label=label or record.manifest["label"], marker=marker, **look)
        )
        if not by_shape:
            _points(axes, record, rows, color=palette[number], marker=marker)
    handles = style.spread_out(handles, _MOST_IN_LEGEND)
    for (label, rows), marker in zip(shapes.items() if by_shape else (), MARKERS, strict=False):
        for number in np.unique(colour_of[rows]):
            same = [row for row in rows if colour_of[row] == number]
            _points(axes, record, same, color=palette[number], marker=marker)
        handles.append(
            Line2D([], [], marker=marker, color="0.3", linestyle="", markersize=4.5, label=label)
        )
    if view.metric == "error" and len(x) <= _MOST_HOVERED and not fronts_only:
        axes.vlines(x, *style.interval(summary), [palette[n] for n in colour_of], linewidth=0.9)
    front = _front(record, np.flatnonzero(worth_having(summary, view)).tolist())
    handles += axes.step(
        x[front], y[front], where="post", color="0.8", linewidth=4, zorder=1, label="Pareto front"
    )
    chosen = best_row(summary, view)
    if chosen is not None and (view.target or view.budget):
        handles += axes.plot(x[chosen], y[chosen], linestyle="", label="Chosen", **_RING)
    if (silent := int(np.sum(summary[view.cost] == 0))) and silent < len(x):
        axes.set_title(f"Not shown: {silent} cells with no {view.cost}", loc="right", color="0.4")
    return handles
