"""The timeline of a traced phase."""

import numpy as np
from matplotlib.lines import Line2D

from simnet.report.figures.chart import Chart
from simnet.report.figures.frames import frames
from simnet.report.figures.lanes import MOST_LANES, lanes_chart
from simnet.report.figures.network import numbered_ends
from simnet.report.figures.style import COLOURS
from simnet.report.record import Record

_MOST_MESSAGES = 150


def timeline(record: Record) -> Chart | None:
    """The first messages: a lane for each agent, and a line from sending to arrival."""
    if "frames" in record.tables and len(record.tables["frames"]["cell"]):
        return frames(record)
    if "trace" not in record.tables or not len(record.tables["trace"]["cell"]):
        return None
    cell = record.tables["trace"]["cell"][0]
    trace, agents = record.of_cell("trace", cell), record.of_cell("agents", cell)["agent"]
    talks_in_phases = len(np.unique(trace["step"])) < len(trace["step"]) / 3
    if talks_in_phases:  # Show the first.
        trace = {name: column[trace["step"] == trace["step"][0]] for name, column in trace.items()}
    ends = numbered_ends(trace, agents)
    lanes = np.sort(list(dict.fromkeys(ends.T.ravel()))[:MOST_LANES])
    shown = np.flatnonzero(np.isin(ends, lanes).all(axis=0))[:_MOST_MESSAGES]
    origin = trace["sent"][0]
    # Each holds the lines' starts above their ends.
    lane = np.searchsorted(lanes, ends[:, shown]).astype(float)
    time = np.array([trace["sent"][shown], trace["arrived"][shown]]) - origin
    lost = np.isnan(time[1])
    usual = np.median((time[1] - time[0])[~lost]) if not lost.all() else 0
    time[1, lost] = time[0, lost] + usual / 2  # A dropped message stops half way.
    lane[1, lost] = lane[:, lost].mean(axis=0)
    figure, axes = lanes_chart(record.look.width, agents[lanes], "Agent", origin)
    handles = []
    for kind, colour, marker, label in [
        (~lost, COLOURS[0], ".", "Delivered"),
        (lost, COLOURS[5], "x", "Dropped"),
    ]:
        if kind.any():
            axes.plot(time[:, kind], lane[:, kind], color=colour, linewidth=0.6)
            axes.plot(time[1, kind], lane[1, kind], marker, color=colour, markersize=5)
            handles.append(Line2D([], [], color=colour, marker=marker, linewidth=0.6, label=label))
    title = f"{len(shown):,} of {len(trace['step']):,} messages, from step {trace['step'][0]:,.0f}"
    figure.note(title)
    figure.add_legend(handles)
    return figure
