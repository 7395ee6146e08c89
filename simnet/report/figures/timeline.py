"""The timeline of a traced phase."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from simnet.report.figures.chart import Chart
from simnet.report.figures.frames import frames
from simnet.report.figures.network import numbered_ends
from simnet.report.figures.style import COLOURS
from simnet.report.record import Record

_MOST_MESSAGES, _MOST_LANES = 150, 30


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
    lanes = np.sort(list(dict.fromkeys(ends.T.ravel()))[:_MOST_LANES])
    shown = np.flatnonzero(np.isin(ends, lanes).all(axis=0))[:_MOST_MESSAGES]
    origin = trace["sent"][0]
    # Each holds the lines' starts above their ends.
    lane = np.searchsorted(lanes, ends[:, shown]).astype(float)
    time = np.array([trace["sent"][shown], trace["arrived"][shown]]) - origin
    lost = np.isnan(time[1])
    usual = np.median((time[1] - time[0])[~lost]) if not lost.all() else 0
    time[1, lost] = time[0, lost] + usual / 2  # A dropped message stops half way.
    lane[1, lost] = lane[:, lost].mean(axis=0)
    height = max(len(lanes), 6)
    figure = Chart(record.look.width, 1.8 + 0.25 * height, 1.3 + 0.16 * height)
    axes = figure.subplots()
    handles = []
    for kind, colour, marker, label in [
        (~lost, COLOURS[0], ".", "Delivered"),
        (lost, COLOURS[5], "x", "Dropped"),
    ]:
        if kind.any():
            axes.plot(time[:, kind], lane[:, kind], color=colour, linewidth=0.6)
            axes.plot(time[1, kind], lane[1, kind], marker, color=colour, markersize=5)
            handles.append(Line2D([], [], color=colour, marker=marker, linewidth=0.6, label=label))
    axes.set_yticks(range(len(lanes)), [name[:24] for name in agents[lanes]])
    axes.xaxis.set_major_formatter(EngFormatter(unit="s"))
    title = f"{len(shown):,} of {len(trace['step']):,} messages, from step {trace['step'][0]:,.0f}"
    axes.set(xlabel=f"Time after {origin:,.9g} s", ylabel="Agent")
    axes.locator_params("x", nbins=3 if figure.narrow else 6)
    figure.note(title)
    figure.add_legend(handles)
    return figure
