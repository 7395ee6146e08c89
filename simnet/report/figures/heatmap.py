"""The ζ × S heat map, or that of any two numeric keys."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from simnet.report.figures.style import label_log_axis, positive, spread_out
from simnet.report.labels import axis_label, number
from simnet.report.record import Record

_MOST_PANELS = 4
_MOST_ANNOTATED = 10


def heatmap(record: Record) -> Figure | None:
    summary, view = record.summary, record.view
    numeric = [
        key
        for key in record.varied
        if summary[key].dtype != object
        and len(np.unique(summary[key])) > 1
        and not np.isnan(summary[key]).any()
    ]
    preferred = ["protocol.period", "protocol.stop"]
    keys = preferred if set(preferred) <= set(numeric) else numeric[-2:]
    values = positive(summary[view.metric])
    if len(keys) < 2 or not np.isfinite(values).any():
        return None
    others = [key for key in record.varied if key not in keys]
    panels = spread_out(record.grouped(others).items(), _MOST_PANELS)
    figure = Figure(figsize=(7, 0.8 + 3 * len(panels)))
    grid = figure.subplots(len(panels), squeeze=False).ravel()
    (ups, up), (acrosses, across) = (np.unique(summary[key], return_inverse=True) for key in keys)
    scale = LogNorm(np.nanmin(values) * 0.999, np.nanmax(values) * 1.001)
    cost = EngFormatter(sep=" ", unit={"bytes": "B", "joules": "J", "time": "s"}.get(view.cost, ""))
    for axes, (title, rows) in zip(grid, panels, strict=True):
        table = np.full((len(ups), len(acrosses)), np.nan)
        table[up[rows], across[rows]] = values[rows]
        image = axes.imshow(table, "viridis_r", scale, aspect="auto", origin="lower")
        axes.set(ylabel=axis_label(keys[0]), xlabel=axis_label(keys[1]), title=title)
        axes.grid(False)
        for axis, ticks in [(axes.yaxis, ups), (axes.xaxis, acrosses)]:
            at = spread_out(range(len(ticks)), 12)
            axis.set_ticks(at, [number(ticks[i]) for i in at])
        for row in rows if max(table.shape) <= _MOST_ANNOTATED else ():
            paid = float(f"{summary[view.cost][row]:.3g}")
            text = f"{summary[view.metric][row]:.3g}\n{cost(paid)}"
            ink = "white" if np.isfinite(values[row]) and scale(values[row]) > 0.5 else "black"
            axes.text(across[row], up[row], text, ha="center", va="center", size=7.5, color=ink)
    bar = figure.colorbar(image, ax=grid.tolist(), label=axis_label(view.metric))
    label_log_axis(bar.ax.yaxis)
    return figure
