"""Error against communication."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simnet.engine.outcome import Columns
from simnet.report.choose import View, best_row, pareto_front, worth_having
from simnet.report.labels import axis_label
from simnet.report.results import Results
from simnet.report.series import Series, curve, grouped, is_by_round, is_constant, spread_out
from simnet.report.style import LOCAL, MARKERS, POOLED, colours, label_log_axis, positive

_MOST_IN_LEGEND = 14
_MOST_HOVERED = 2000
_REFERENCES = {
    "error": [("local_error", LOCAL), ("pooled_error", POOLED)],
    "distance_to_pooled": [("pooled_error", POOLED | {"label": "The pooled estimate's own error"})],
}


def tradeoff(results: Results, view: View) -> Figure:
    """A sweep shows where each cell ends. Single runs show their whole course."""
    figure = Figure(figsize=(7, 4.2))
    axes = figure.subplots()
    axes.set(
        xscale="log", yscale="log", xlabel=axis_label(view.cost), ylabel=axis_label(view.metric)
    )
    series, summary = Series.of(results), results.tables["summary"]
    has_course = view.metric in results.tables["curves"] and view.cost in results.tables["curves"]
    by_round = is_by_round(results)
    few = len(summary["cell"]) <= _MOST_IN_LEGEND
    if has_course and few and not series.along and (by_round or series.others in ([], ["run"])):
        handles = _courses(axes, results, view, series)
    else:
        handles = _end_points(axes, results, view, series)
    if view.metric in _REFERENCES:
        for column, style in _REFERENCES[view.metric]:
            if column == "pooled_error" and "standard_error" in summary:  # It is 0 for a table.
                column, style = "standard_error", POOLED | {"label": "Pooled fit's standard error"}
            levels = positive(summary[column])
            if is_constant(levels):
                handles.append(axes.axhline(levels[0], **style))
            elif np.isfinite(levels).any():
                mark = {**style, "linestyle": "", "marker": "_" if style is LOCAL else "+"}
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
    label_log_axis(axes.xaxis, prefixes=view.cost not in ("time", "lag", "joules"))
    label_log_axis(axes.yaxis)
    figure.legend(handles, [str(h.get_label())[:44] for h in handles], loc="outside right upper")
    return figure


def _points(axes: Axes, results: Results, view: View, rows: Any, **style: Any) -> None:
    """Markers that the page links to their rows."""
    summary = results.tables["summary"]
    x, y = positive(summary[view.cost][rows]), positive(summary[view.metric][rows])
    shown = np.isfinite(x * y)
    if not shown.any():
        return
    crowded = len(summary["cell"]) > _MOST_HOVERED
    points = axes.scatter(
        x[shown], y[shown], s=4 if crowded else 26, zorder=3, linewidths=0, **style
    )
    if not crowded:
        points.set_urls([f"#cell-{cell}" for cell in summary["cell"][rows][shown]])


def _courses(axes: Axes, results: Results, view: View, series: Series) -> list[Any]:
    handles = []
    lines = grouped(results.tables["summary"], series.others)
    for (label, rows), colour, marker in zip(
        lines.items(), colours(len(lines)), MARKERS * 2, strict=False
    ):
        course = curve(results, rows[0])
        x, y = positive(course[view.cost]), positive(course[view.metric])
        dots: dict[str, Any] = {"marker": marker, "markersize": 3.5} if len(x) <= 30 else {}
        handles += axes.plot(x, y, color=colour, label=label or results.manifest["label"], **dots)
        if view.metric == "error":
            low, high = positive(course["error_low"]), positive(course["error_high"])
            axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        _points(axes, results, view, rows, color=colour, marker=marker)
    return handles


def _front(summary: Columns, view: View, rows: list[int]) -> list[int]:
    """The Pareto front among these rows, the cheapest first."""
    front = np.array(rows, int)[pareto_front(summary[view.cost][rows], summary[view.metric][rows])]
    return sorted(front.tolist(), key=lambda row: summary[view.cost][row])


def _end_points(axes: Axes, results: Results, view: View, series: Series) -> list[Any]:
    summary = results.tables["summary"]
    x, y = positive(summary[view.cost]), positive(summary[view.metric])
    lines, shapes = grouped(summary, series.others), grouped(summary, series.along)
    fronts_only = len(lines) > _MOST_IN_LEGEND and len(series.others + series.along) > 2
    if fronts_only:  # Too many to tell apart: show the best of each value of the first key.
        lines = grouped(summary, series.others[:1])
    by_shape = (
        not fronts_only
        and bool(series.along)
        and len(shapes) <= min(8, 22 - min(len(lines), _MOST_IN_LEGEND))
    )
    colour_of = np.empty(len(x), int)
    palette, handles = colours(len(lines)), []
    for number, (label, rows) in enumerate(lines.items()):
        colour_of[rows] = number
        rows = sorted(rows, key=lambda row: [summary[key][row] for key in series.along])
        marker = "" if by_shape else MARKERS[number % len(MARKERS)]
        style: dict[str, Any] = {"color": palette[number], "linewidth": 1.1 * bool(series.along)}
        if fronts_only:
            axes.plot(x[rows], y[rows], ".", color=palette[number], markersize=2.5, alpha=0.35)
            rows = _front(summary, view, rows)
        axes.plot(x[rows], y[rows], **style)
        handles.append(
            Line2D([], [], label=label or results.manifest["label"], marker=marker, **style)
        )
        if not by_shape:
            _points(axes, results, view, rows, color=palette[number], marker=marker)
    handles = [handles[i] for i in spread_out(range(len(handles)), _MOST_IN_LEGEND)]
    row_colours = [palette[number] for number in colour_of]
    for (label, rows), marker in zip(shapes.items() if by_shape else (), MARKERS, strict=False):
        for number in np.unique(colour_of[rows]):
            same = [row for row in rows if colour_of[row] == number]
            _points(axes, results, view, same, color=palette[number], marker=marker)
        handles.append(
            Line2D([], [], marker=marker, color="0.3", linestyle="", markersize=4.5, label=label)
        )
    if view.metric == "error" and len(x) <= _MOST_HOVERED and not fronts_only:
        axes.vlines(
            x,
            positive(summary["error_low"]),
            positive(summary["error_high"]),
            row_colours,
            linewidth=0.9,
        )
    front = _front(summary, view, np.flatnonzero(worth_having(summary, view)).tolist())
    handles += axes.step(
        x[front], y[front], where="post", color="0.8", linewidth=4, zorder=1, label="Pareto front"
    )
    chosen = best_row(summary, view)
    if chosen is not None and (view.target or view.budget):
        ring: dict[str, Any] = {
            "marker": "o",
            "markersize": 12,
            "fillstyle": "none",
            "color": "#D55E00",
        }
        handles += axes.plot(x[chosen], y[chosen], linestyle="", label="Chosen", **ring)
    if (silent := int(np.sum(summary[view.cost] == 0))) and silent < len(x):
        axes.set_title(f"Not shown: {silent} cells with no {view.cost}", loc="right", color="0.4")
    return handles
