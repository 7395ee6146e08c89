"""The ζ × S heat map, or that of any two numeric keys."""

import numpy as np
from matplotlib.ticker import EngFormatter

from simnet.engine.metrics import AVERAGE
from simnet.report.figures.chart import Chart, wrapped
from simnet.report.figures.scale import Scale, has
from simnet.report.figures.style import label_log_axis, spread_out
from simnet.report.labels import axis_label, number
from simnet.report.record import Record

_MOST_PANELS = 4
_MOST_ANNOTATED = {"page": 10, "column": 6}


def heatmap(record: Record) -> Chart | None:
    """Of the average where there is one, since the final error hardly depends on ζ."""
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
    metric = AVERAGE + view.metric if has(summary, AVERAGE + view.metric) else view.metric
    scale, width = Scale(metric, record.look), record.look.width
    values = scale(summary[metric])
    if "tried" in record.tables or len(keys) < 2 or not np.isfinite(values).any():
        return None
    others = [key for key in record.varied if key not in keys]
    panels = spread_out(record.grouped(others).items(), _MOST_PANELS)
    figure = Chart(width, 0.8 + 3 * len(panels), 0.9 + 2.3 * len(panels))
    grid = figure.subplots(len(panels), squeeze=False).ravel()
    (ups, up), (acrosses, across) = (np.unique(summary[key], return_inverse=True) for key in keys)
    norm, size = scale.norm(values), 7 if figure.narrow else 7.5
    cost = EngFormatter(sep=" ", unit={"bytes": "B", "joules": "J", "time": "s"}.get(view.cost, ""))
    for axes, (title, rows) in zip(grid, panels, strict=True):
        table = np.full((len(ups), len(acrosses)), np.nan)
        table[up[rows], across[rows]] = values[rows]
        image = axes.imshow(table, "viridis_r", norm, aspect="auto", origin="lower")
        axes.set(ylabel=axis_label(keys[0]), xlabel=axis_label(keys[1]), title=wrapped(title, 44))
        axes.grid(False)
        for axis, ticks in [(axes.yaxis, ups), (axes.xaxis, acrosses)]:
            at = spread_out(range(len(ticks)), 6 if figure.narrow else 12)
            axis.set_ticks(at, [number(ticks[i]) for i in at])
        for row in rows if max(table.shape) <= _MOST_ANNOTATED[width] else ():
            paid = float(f"{summary[view.cost][row]:.3g}")
            text = f"{(values if record.look.db else summary[metric])[row]:.3g}\n{cost(paid)}"
            ink = "white" if np.isfinite(values[row]) and norm(values[row]) > 0.5 else "black"
            axes.text(across[row], up[row], text, ha="center", va="center", size=size, color=ink)
    side = "bottom" if figure.narrow else "right"
    bar = figure.colorbar(image, ax=grid.tolist(), label=wrapped(scale.label, 44), location=side)
    if scale.kind == "log":
        label_log_axis(bar.long_axis, narrow=figure.narrow)
    return figure
