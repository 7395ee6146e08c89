"""The picture of the network."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import EngFormatter

from simnet.engine.outcome import Columns
from simnet.report.choose import best_row, rounding_floor
from simnet.report.figures.chart import Chart
from simnet.report.record import Record
from simnet.schema.base import Array

_MOST_PLACED, _MOST_LAID_OUT, _MOST_LINKS, _MOST_NAMED = 20_000, 499, 100_000, 40
_TRAFFIC = LinearSegmentedColormap.from_list("traffic", ["0.85", "#E69F00", "#882255"])
_BEHIND_NAME = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
_ABOVE: Any = {"textcoords": "offset points", "ha": "center"}


def numbered_ends(table: Columns, agents: Array) -> Array:
    """The senders above the receivers, as indices into `agents`."""
    index = {name: i for i, name in enumerate(agents)}
    return np.array([[index[name] for name in table[end]] for end in ("sender", "receiver")], int)


def network(record: Record) -> Chart | None:
    """Of the cell that the finding names. None for a graph too large to make out."""
    if "links" not in record.tables or not len(record.tables["links"]["cell"]):
        return None
    summary = record.summary
    row = best_row(summary, record.view) or 0
    row = row if summary["cell"][row] in record.tables["links"]["cell"] else 0
    agents, links = (record.of_cell(name, summary["cell"][row]) for name in ("agents", "links"))
    count = len(agents["agent"])
    if count > _MOST_PLACED or not 0 < len(links["cell"]) <= _MOST_LINKS:
        return None
    ends = np.sort(numbered_ends(links, agents["agent"]), axis=0)
    edges, edge = np.unique(ends.T, axis=0, return_inverse=True)
    traffic = np.bincount(edge.ravel(), links["bytes"])
    places = _layout(agents, edges)
    if places is None:
        return None
    figure = Chart(record.look.width, 4.8, 4.2)
    axes = figure.subplots()
    lines = LineCollection(
        places[edges].tolist(),
        array=traffic,
        cmap=_TRAFFIC,
        norm=Normalize(0, traffic.max() or 1),
        linewidths=np.clip(25 / np.sqrt(len(edges)), 0.2, 2),
        rasterized=len(edges) > 2000,
    )
    axes.add_collection(lines)
    metric = "error_in_se" if "error_in_se" in agents else "error"
    errors = np.where(
        np.isfinite(agents[metric]) & (agents.get("honest", 1) != 0), agents[metric], np.nan
    )
    errors = np.maximum(errors, rounding_floor(record.summary, metric))
    low, high = (np.nanmin(errors), np.nanmax(errors)) if np.isfinite(errors).any() else (0, 1)
    # Differences that are only rounding must not look like a pattern.
    scale = Normalize(low, high) if high - low > 0.01 * high else Normalize(0, 2 * high or 1)
    dots = axes.scatter(
        places[:, 0],
        places[:, 1],
        c=errors,
        s=np.clip(4000 / count, 2, 160) / (2 if figure.narrow else 1),
        cmap=colormaps["viridis_r"].with_extremes(bad="0.75"),
        plotnonfinite=True,
        norm=scale,
        zorder=2,
        edgecolors="white",
        linewidths=0.6 * (count < 500),
        rasterized=count > 2000,
    )
    if count <= _MOST_NAMED:
        _write_names(axes, agents["agent"], places, 1.8 if figure.narrow else 1)
    axes.set(aspect="equal", adjustable="datalim")
    figure.note(record.label(row, record.varied))
    axes.margins(0.08)
    axes.set_axis_off()
    bar: dict[str, Any] = {"shrink": 0.8, "location": "bottom" if figure.narrow else "right"}
    figure.colorbar(lines, label="Bytes on the link, both ways", format=EngFormatter(sep=""), **bar)
    figure.colorbar(dots, label=f"Agent's final {metric}", **bar).ax.locator_params(nbins=4)
    return figure


def _write_names(axes: Axes, names: Array, places: Array, crowding: float) -> None:
    """All but those that would be printed over another."""
    named: list[Array] = []
    for name, place in zip(names, places, strict=True):
        room = crowding * np.ptp(places, axis=0).max() * np.array([0.016 * len(name[:24]), 0.03])
        if not any(np.all(np.abs(place - other) < room) for other in named):
            named.append(place)
            axes.annotate(name[:24], place, (0, 7.5), size=7, bbox=_BEHIND_NAME, **_ABOVE)


def _layout(agents: Columns, edges: Array) -> Array | None:
    """Agents stand where the graph puts them; the rest are placed among their neighbours."""
    count = len(agents["agent"])
    places = np.column_stack([agents.get(axis, np.full(count, np.nan)) for axis in "xy"])
    known = np.isfinite(places).all(axis=1)
    if known.any():
        places[~known] = places[known].mean(axis=0)
        degree = np.bincount(edges.ravel())[:, None]
        nudge = np.random.default_rng(0).normal(0, 0.02 * np.ptp(places), places.shape)
        for _ in range(0 if known.all() else 30):
            around = np.zeros_like(places)
            np.add.at(around, edges.ravel(), places[edges[:, ::-1].ravel()])
            places[~known] = (around / degree + nudge)[~known]
        return places
    if count > _MOST_LAID_OUT:
        return None
    import networkx as nx

    iterations = 200 if count < 100 else 50
    layout = nx.spring_layout(nx.Graph(edges.tolist()), iterations=iterations, seed=0)
    return np.array([layout[i] for i in range(count)])
