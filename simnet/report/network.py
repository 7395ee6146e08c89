"""The picture of the network, and the timeline of a traced phase."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from simnet.engine.outcome import Columns
from simnet.report.choose import best_row
from simnet.report.results import Results
from simnet.report.series import row_label
from simnet.report.style import COLOURS
from simnet.schema.base import Array

_MOST_PLACED, _MOST_LAID_OUT, _MOST_LINKS, _MOST_NAMED = 20_000, 499, 100_000, 40
_TRAFFIC = LinearSegmentedColormap.from_list("traffic", ["0.85", "#E69F00", "#882255"])
_BEHIND_NAME = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
_MOST_MESSAGES, _MOST_LANES = 150, 30


def _of_cell(table: Columns, cell: int) -> Columns:
    return {name: column[table["cell"] == cell] for name, column in table.items()}


def _numbered(names: Array, agents: Array) -> Array:
    index = {name: i for i, name in enumerate(agents)}
    return np.array([index[name] for name in names], int)


def network(results: Results) -> Figure | None:
    """Of the cell that the finding names. None for a graph too large to make out."""
    if "links" not in results.tables or not len(results.tables["links"]["cell"]):
        return None
    summary = results.tables["summary"]
    row = best_row(summary, results.view) or 0
    row = row if summary["cell"][row] in results.tables["links"]["cell"] else 0
    agents, links = (
        _of_cell(results.tables[name], summary["cell"][row]) for name in ("agents", "links")
    )
    count = len(agents["agent"])
    if count > _MOST_PLACED or not 0 < len(links["cell"]) <= _MOST_LINKS:
        return None
    ends = np.sort(
        [_numbered(links[end], agents["agent"]) for end in ("sender", "receiver")], axis=0
    )
    edges, edge = np.unique(ends.T, axis=0, return_inverse=True)
    traffic = np.bincount(edge.ravel(), links["bytes"])
    places = _layout(agents, edges)
    if places is None:
        return None
    figure = Figure(figsize=(7, 4.8))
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
    errors = np.where(np.isfinite(agents["error"]), agents["error"], np.nan)
    low, high = (np.nanmin(errors), np.nanmax(errors)) if np.isfinite(errors).any() else (0, 1)
    # Differences that are only rounding must not look like a pattern.
    scale = Normalize(low, high) if high - low > 0.01 * high else Normalize(0, 2 * high or 1)
    dots = axes.scatter(
        places[:, 0],
        places[:, 1],
        c=errors,
        s=np.clip(4000 / count, 2, 160),
        cmap="viridis_r",
        norm=scale,
        zorder=2,
        edgecolors="white",
        linewidths=0.6 * (count < 500),
        rasterized=count > 2000,
    )
    named: list[Array] = []
    for name, place in zip(agents["agent"] if count <= _MOST_NAMED else (), places, strict=False):
        room = np.ptp(places, axis=0).max() * np.array([0.016 * len(name[:24]), 0.03])
        if any(np.all(np.abs(place - other) < room) for other in named):
            continue  # It would be printed over another name.
        named.append(place)
        axes.annotate(
            name[:24],
            place,
            xytext=(0, 7.5),
            textcoords="offset points",
            ha="center",
            size=7,
            bbox=_BEHIND_NAME,
        )
    axes.set(
        aspect="equal", adjustable="datalim", title=row_label(summary, results.varied, row)[:90]
    )
    axes.margins(0.08)
    axes.set_axis_off()
    figure.colorbar(
        lines, label="Bytes on the link, both ways", format=EngFormatter(sep=""), shrink=0.8
    )
    figure.colorbar(dots, label="Agent's final error", shrink=0.8)
    return figure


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

    layout = nx.spring_layout(
        nx.Graph(edges.tolist()), iterations=200 if count < 100 else 50, seed=0
    )
    return np.array([layout[i] for i in range(count)])


def timeline(results: Results) -> Figure | None:
    """The first messages: a lane for each agent, and a line from sending to arrival."""
    if "trace" not in results.tables or not len(results.tables["trace"]["cell"]):
        return None
    trace = _of_cell(results.tables["trace"], results.tables["trace"]["cell"][0])
    agents = _of_cell(results.tables["agents"], trace["cell"][0])["agent"]
    if (
        len(np.unique(trace["step"])) < len(trace["step"]) / 3
    ):  # It talks in phases: show the first.
        trace = {name: column[trace["step"] == trace["step"][0]] for name, column in trace.items()}
    sender, receiver = (_numbered(trace[end], agents) for end in ("sender", "receiver"))
    lanes = np.sort(list(dict.fromkeys(np.column_stack([sender, receiver]).ravel()))[:_MOST_LANES])
    shown = np.flatnonzero(np.isin(sender, lanes) & np.isin(receiver, lanes))[:_MOST_MESSAGES]
    up_from, up_to = np.searchsorted(lanes, sender[shown]), np.searchsorted(lanes, receiver[shown])
    origin = trace["sent"][0]
    sent, arrived = trace["sent"][shown] - origin, trace["arrived"][shown] - origin
    lost = np.isnan(arrived)
    usual = np.median((arrived - sent)[~lost]) if not lost.all() else 0
    end_time, end_lane = (
        np.where(lost, sent + usual / 2, arrived),
        np.where(lost, (up_from + up_to) / 2, up_to),
    )
    figure = Figure(figsize=(7.5, 1.8 + 0.25 * max(len(lanes), 6)))
    axes = figure.subplots()
    handles = []
    for kind, colour, marker, label in [
        (~lost, COLOURS[0], ".", "Delivered"),
        (lost, COLOURS[5], "x", "Dropped"),
    ]:
        if kind.any():
            axes.plot(
                [sent[kind], end_time[kind]],
                [up_from[kind], end_lane[kind]],
                color=colour,
                linewidth=0.6,
            )
            axes.plot(end_time[kind], end_lane[kind], marker, color=colour, markersize=5)
            handles.append(Line2D([], [], color=colour, marker=marker, linewidth=0.6, label=label))
    axes.set_yticks(range(len(lanes)), [name[:24] for name in agents[lanes]])
    axes.xaxis.set_major_formatter(EngFormatter(unit="s"))
    title = f"{len(shown):,} of {len(sender):,} messages, from step {trace['step'][0]:,.0f}"
    axes.set(xlabel=f"Time after {origin:,.9g} s", ylabel="Agent", title=title)
    figure.legend(handles=handles, loc="outside right upper")
    return figure
