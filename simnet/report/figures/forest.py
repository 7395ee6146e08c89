"""Each site's own coefficients, beside the protocol's and the pooled ones."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from simnet.engine.outcome import Columns
from simnet.report.coefficients import names_of, of_shown_cell, ratio_of
from simnet.report.figures.chart import Chart, wrapped
from simnet.report.figures.style import COLOURS, label_log_axis, showable
from simnet.report.record import Record

_MOST_PANELS, _MOST_LINES = 12, 130
_SITE: Any = {"color": "0.4", "marker": "s", "markersize": 3.5}
_PROTOCOL: Any = {"color": COLOURS[0], "marker": "o", "markersize": 5}
_POOLED: Any = {"color": "black", "marker": "D", "markersize": 4.5}


def forest(record: Record) -> Chart | None:
    """A panel for each coefficient but the intercepts, since each has its own unit."""
    if not (found := of_shown_cell(record)):
        return None
    row, table = found
    ratio, titles = ratio_of(table), names_of(table)
    cell = record.summary["cell"][row]
    sites = record.of_cell("site_fits", cell) if "site_fits" in record.tables else {}
    agents = list(dict.fromkeys(sites.get("agent", ())))
    unfitted = [a for a in agents if np.isnan(sites["estimate"][sites["agent"] == a]).all()]
    labels = [f"{name[:24]}{' (no fit)' * (name in unfitted)}" for name in agents]
    labels += [record.manifest["label"][:24] if not record.varied else "Protocol", "Pooled"]
    slopes = [i for i, name in enumerate(table["feature"]) if name.partition("[")[0] != "intercept"]
    wanted = slopes or list(range(len(titles)))
    columns = min(len(wanted), 2 if record.look.width == "column" or len(wanted) == 4 else 3)
    shown = wanted[: min(_MOST_PANELS, _MOST_LINES // len(labels) * columns)]
    rows = math.ceil(len(shown) / columns)
    height = 0.6 + rows * (0.65 + 0.16 * len(labels))
    figure = Chart(record.look.width, height, height)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, number in zip(grid, shown, strict=False):
        axes.set(title=wrapped(titles[number], 24), xscale="log" if ratio else "linear")
        _panel(axes, {name: column[number] for name, column in table.items()}, sites, agents)
        if ratio:
            label_log_axis(axes.xaxis, narrow=columns > 1)
        else:
            axes.locator_params(axis="x", nbins=4)
    for axes in grid[len(shown) :]:
        axes.set_axis_off()
    grid[0].set_yticks(range(len(labels)), labels)
    grid[0].set_ylim(len(labels) - 0.4, -0.6)
    figure.supxlabel((ratio or "coefficient").replace("_", " ").capitalize(), size="medium")
    figure.note(
        record.label(row, record.varied),
        f"{len(shown)} of {len(wanted):,} coefficients" * (len(shown) < len(wanted)),
    )
    return figure


def _panel(axes: Axes, own: dict[str, Any], sites: Columns, agents: list[str]) -> None:
    scale = axes.get_xscale()

    def placed(values: Any) -> Any:
        with np.errstate(over="ignore"):
            return showable(np.exp(values) if scale == "log" else np.asarray(values), scale)

    def draw(y: Any, estimate: Any, low: Any, high: Any, look: Any) -> None:
        axes.hlines(y, placed(low), placed(high), look["color"], linewidth=1.1)
        axes.plot(placed(estimate), y, linestyle="", **look)

    if agents:
        rows = (sites["output"] == own["output"]) & (sites["feature"] == own["feature"])
        estimate, low, high = (sites[name][rows] for name in ("estimate", "low", "high"))
        draw(np.arange(rows.sum()), estimate, low, high, _SITE)
    draw(len(agents), own["estimate"], own["low"], own["high"], _PROTOCOL)
    draw(len(agents) + 1, own["pooled"], own["pooled_low"], own["pooled_high"], _POOLED)
    axes.axvline(placed(own["pooled"]), color="black", linestyle=":", linewidth=0.8, zorder=1)
    limits = axes.get_xlim()
    axes.axvline(placed(0.0), color="0.6", linewidth=0.8, zorder=1)  # No effect.
    axes.set_xlim(limits)
    axes.grid(False)
