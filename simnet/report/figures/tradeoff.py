"""Error against communication."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from simnet.engine.metrics import AVERAGE
from simnet.report.choose import best_row, pareto_front, worth_having
from simnet.report.figures import style
from simnet.report.figures.chart import Chart, wrapped
from simnet.report.figures.scale import Scale, has
from simnet.report.figures.style import DASHES, LOCAL, MARKERS, showable
from simnet.report.labels import axis_label
from simnet.report.record import Record

_MOST_IN_LEGEND = 14
_MOST_HOVERED = 2000
_MOST_SHAPES = 8
_RING: Any = {"marker": "o", "markersize": 12, "fillstyle": "none", "color": "#B2182B"}
_LIMIT: Any = {"color": "#B2182B", "linewidth": 1, "linestyle": "-."}
_FAINT: Any = {"linestyle": "", "markersize": 2.5, "mew": 0, "alpha": 0.3, "zorder": 1.5}
_CONFIRMED: Any = {"s": 40, "edgecolors": "black", "linewidths": 0.7}
_TITLES = ("At the last step", "Averaged over the steps")


def tradeoff(record: Record, xscale: str) -> Chart:
    """A sweep shows where each cell ends, and its average. Single runs show their whole course."""
    summary, view, (along, others) = record.summary, record.view, record.line_keys()
    curves, final = record.tables.get("curves", {}), view.metric.removeprefix(AVERAGE)
    runs = not along and (others in ([], ["run"]) or (bool(curves) and record.by_round))
    has_course = view.metric in curves and view.cost in curves
    metrics, draw = [view.metric], _Panel.end_points
    if "tried" in record.tables:
        draw = _Panel.search
    elif has_course and runs and len(summary["cell"]) <= _MOST_IN_LEGEND:
        draw = _Panel.courses
    elif has(summary, AVERAGE + final):
        metrics = [final, AVERAGE + final]
    both = len(metrics) == 2
    figure = Chart(record.look.width, *((3.7, 4.4) if both else (4.2, 2.8)))
    shape = (len(metrics), 1) if figure.narrow else (1, len(metrics))
    grid = figure.subplots(*shape, sharex=True, squeeze=False).ravel()
    panels = [_Panel(axes, record, m, xscale) for axes, m in zip(grid, metrics, strict=True)]
    handles = [each for p in panels for each in (*draw(p), *p.baselines(), *p.limits())]
    for axes, panel, title in zip(grid, panels, _TITLES, strict=False):
        stacked = figure.narrow and axes is not grid[-1]
        axes.set(xlabel="" if stacked else axis_label(view.cost), title=title * both)
        panel.scale.ticks(axes)
    for axes in grid if figure.narrow else grid[:1]:
        axes.set_ylabel(wrapped(panels[0].scale.label, 24 if figure.narrow else 44))
    prefixes = view.cost not in ("time", "lag", "joules")
    if xscale == "log":
        if (silent := int(np.sum(summary[view.cost] == 0))) == len(summary["cell"]):
            grid[0].set_xlim(1, 10)
            figure.note(f"No {view.cost} to show: all are 0")
        elif silent:
            figure.note(f"Not shown: {silent} of {len(summary['cell'])} cells, with no {view.cost}")
        style.label_log_axis(grid[0].xaxis, prefixes, narrow=both or figure.narrow)
    elif prefixes and grid[0].get_xlim()[1] > 1000:
        grid[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.add_legend(handles, below=both)
    return figure


class _Panel:
    """One metric against the view's cost. Each way to draw it returns its entries of the legend."""

    def __init__(self, axes: Axes, record: Record, metric: str, xscale: str) -> None:
        self.axes, self.record, self.metric, self.xscale = axes, record, metric, xscale
        self.summary, self.cost = record.summary, record.view.cost
        self.scale = Scale(metric, record.look)
        self.x, self.y = self._place(self.summary)
        axes.set(xscale=xscale, yscale=self.scale.kind)

    def _place(self, table: Any) -> tuple[Any, Any]:
        return showable(table[self.cost], self.xscale), self.scale(table[self.metric])

    def _points(self, rows: Any, **look: Any) -> None:
        """Markers that the page links to their rows."""
        rows = [row for row in rows if np.isfinite(self.x[row] * self.y[row])]
        if not rows:
            return
        crowded = len(self.x) > _MOST_HOVERED
        look = {"s": 4 if crowded else 24, "zorder": 3, "linewidths": 0} | look
        points = self.axes.scatter(self.x[rows], self.y[rows], **look)
        if not crowded:
            points.set_urls([f"#cell-{cell}" for cell in self.summary["cell"][rows]])

    def _front(self, rows: list[int]) -> list[int]:
        """The Pareto front among these rows, the cheapest first."""
        cost, metric = self.summary[self.cost], self.summary[self.metric]
        front = np.array(rows, int)[pareto_front(cost[rows], metric[rows])]
        return sorted(front.tolist(), key=lambda row: cost[row])

    def _chosen(self) -> list[Any]:
        view = self.record.view
        row = best_row(self.summary, view)
        if row is None or (view.target is None and view.budget is None):
            return []
        return self.axes.plot(self.x[row], self.y[row], linestyle="", label="Chosen", **_RING)

    def baselines(self) -> list[Any]:
        handles = []
        for levels, line in self.scale.baselines(self.summary):
            alone = self.summary.get(f"local_{self.metric}", levels)
            if line is LOCAL and self.scale.out_of_sight(alone, self.summary[self.metric]):
                handles.append(Line2D([], [], linestyle="", label="Silence is off the top"))
            elif np.allclose(levels, levels[0], rtol=1e-9, atol=0):
                handles.append(self.axes.axhline(levels[0], **line))
            elif np.isfinite(levels).any():
                mark = {**line, "linestyle": "", "marker": "_" if line is LOCAL else "+"}
                handles += self.axes.plot(self.x, levels, **mark)
        return handles

    def limits(self) -> list[Any]:
        view = self.record.view
        if view.target and view.metric == self.metric:
            return [self.axes.axhline(float(self.scale(view.target)), label="Target", **_LIMIT)]
        return [self.axes.axvline(view.budget, label="Budget", **_LIMIT)] if view.budget else []

    def courses(self) -> list[Any]:
        record, handles = self.record, []
        lines = record.grouped(record.line_keys()[1])
        palette = style.colours(len(lines))
        for number, (label, rows) in enumerate(lines.items()):
            course, colour = record.curve(rows[0]), palette[number]
            x, y = self._place(course)
            look = style.marks(x, self.xscale, number, len(lines))
            label = label or record.manifest["label"]
            handles += self.axes.plot(x, y, color=colour, label=label, **look)
            self.scale.band(self.axes, x, course, colour)
            self._points(rows, color=colour, marker=MARKERS[number])
        return handles

    def search(self) -> list[Any]:
        """All that a search tried, behind each protocol's confirmed best."""
        tried, best = self.record.tables["tried"], self.summary["protocol"]
        names = list(dict.fromkeys([*best, *tried["protocol"]]))
        palette, handles = style.colours(len(names)), []
        measured = self.metric in tried and self.cost in tried
        places = self._contenders(tried) if measured else np.empty((2, 0))
        for number, name in enumerate(names):
            look: dict[str, Any] = {
                "color": palette[number],
                "marker": style.cycled(MARKERS, number),
            }
            if measured:
                own, many = tried["protocol"] == name, places.shape[1] > _MOST_HOVERED
                self.axes.plot(*places[:, own], rasterized=many, **look, **_FAINT)
            self._points(np.flatnonzero(best == name), **look, **_CONFIRMED)
            handles.append(Line2D([], [], label=name, linestyle="", **look))
        self.scale.bars(self.axes, self.x, self.summary, [palette[names.index(n)] for n in best])
        if measured:
            handles.append(Line2D([], [], marker=".", linestyle="", color="0.7", label="Tried"))
        return handles + self._chosen()

    def _contenders(self, tried: Any) -> Any:
        """Where settings go, but for those so far off that they would squash the rest."""
        columns: Any = [self.summary.get(kind + self.metric, []) for kind in ("", "local_")]
        known = np.concatenate([*columns, [self.record.view.target or 0]])
        far = tried[self.metric] > (
            10**self.scale.power * known[np.isfinite(known)].max() or np.inf
        )
        if far.any():
            note = f"{far.sum():,} of {len(far):,} tried lie above the plot"
            self.axes.set_title(note, loc="right", color="0.35", size="medium")
        return np.where(far, np.nan, self._place(tried))

    def end_points(self) -> list[Any]:
        record, axes, summary, x, y = self.record, self.axes, self.summary, self.x, self.y
        along, others = record.line_keys()
        lines, shapes = record.grouped(others), record.grouped(along)
        fronts_only = len(lines) > _MOST_IN_LEGEND and len(others + along) > 2
        if fronts_only:  # Too many to tell apart: show the best of each value of the first key.
            lines = record.grouped(others[:1])
        # Markers can stand for the key along the lines only if dashes tell the lines apart.
        few = len(lines) <= len(DASHES) and len(shapes) <= _MOST_SHAPES
        by_shape = few and bool(along) and not fronts_only
        colour_of = np.empty(len(x), int)
        palette, handles = style.colours(len(lines)), []
        for number, (label, rows) in enumerate(lines.items()):
            colour_of[rows] = number
            rows = sorted(rows, key=lambda row: [summary[key][row] for key in along])
            marker = "" if by_shape else style.cycled(MARKERS, number)
            look: dict[str, Any] = {"color": palette[number], "linewidth": 1.1}
            look["linestyle"] = DASHES[number] if by_shape else "-" if along else ""
            if fronts_only:
                axes.plot(x[rows], y[rows], ".", color=palette[number], markersize=2.5, alpha=0.35)
                rows = self._front(rows)
            axes.plot(x[rows], y[rows], **look)
            label = label or record.manifest["label"]
            handles.append(Line2D([], [], label=label, marker=marker, markersize=4.5, **look))
            if not by_shape:
                self._points(rows, color=palette[number], marker=marker)
        handles = style.spread_out(handles, _MOST_IN_LEGEND)
        for (label, rows), marker in zip(shapes.items() if by_shape else (), MARKERS, strict=False):
            rows = [row for row in rows if np.isfinite(x[row] * y[row])]
            self._points(rows, color=[palette[n] for n in colour_of[rows]], marker=marker)
            handles.append(Line2D([], [], marker=marker, color="0.3", ls="", ms=4.5, label=label))
        if len(x) <= _MOST_HOVERED and not fronts_only:
            self.scale.bars(axes, x, summary, [palette[n] for n in colour_of])
        worth = worth_having(summary, replace(record.view, metric=self.metric))
        front = self._front(np.flatnonzero(worth).tolist())
        handles += axes.step(
            x[front], y[front], where="post", color="0.85", lw=4, zorder=1, label="Pareto front"
        )
        return handles + self._chosen()
