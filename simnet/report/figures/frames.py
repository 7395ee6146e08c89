"""The frames of a traced phase, on a medium with windows."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from simnet.engine.outcome import Columns
from simnet.report.figures.chart import Chart
from simnet.report.figures.lanes import MOST_LANES, lanes_chart
from simnet.report.figures.network import numbered_ends
from simnet.report.figures.style import COLOURS
from simnet.report.record import Record
from simnet.schema.base import Array

_MOST_FRAMES = 80
#: Over more airtimes than this, a frame would be too thin to see.
_WIDEST = 150
#: The worst comes last, and so lies on top where a broadcast had several outcomes.
_LOOKS = {
    "Heard": (("heard", "acknowledged"), COLOURS[0], None),
    "Lost on the link": (("lost",), COLOURS[1], "...."),
    "Collided": (("collided",), COLOURS[5], "////"),
}


def frames(record: Record) -> Chart:
    """A lane for each sender, and a bar for each frame, with its backoff before it."""
    cell = record.tables["frames"]["cell"][0]
    table, agents = record.of_cell("frames", cell), record.of_cell("agents", cell)["agent"]
    phase = {name: column[table["step"] == table["step"][0]] for name, column in table.items()}
    senders, origin = numbered_ends(phase, agents)[0], phase["backoff_from"].min()
    shown = _stretch(phase)
    lanes = np.sort(list(dict.fromkeys(senders[shown]))[:MOST_LANES])
    shown = shown[np.isin(senders[shown], lanes)]
    lane, outcome = np.searchsorted(lanes, senders[shown]), phase["outcome"][shown]
    waited, sent, ended = (
        phase[name][shown] - origin for name in ("backoff_from", "sent", "ended")
    )
    figure, axes = lanes_chart(record.look.width, agents[lanes], "Sender", origin)
    handles: list[Line2D | Patch] = []
    for label, (outcomes, colour, hatch) in _LOOKS.items():
        if (own := np.isin(outcome, outcomes)).any():
            axes.barh(
                lane[own],
                (ended - sent)[own],
                0.6,
                sent[own],
                color=colour,
                hatch=hatch,
                edgecolor="white",
                linewidth=0,
            )
            handles.append(Patch(facecolor=colour, hatch=hatch, edgecolor="white", label=label))
    if (waited < sent).any():
        axes.hlines(lane, waited, sent, "0.45", linewidth=1.2)
        handles.append(Line2D([], [], color="0.45", linewidth=1.2, label="Backoff"))
    if (own := outcome == "no access").any():
        handles += axes.plot(sent[own], lane[own], "kx", markersize=5, label="Channel stayed busy")
    axes.use_sticky_edges = False
    figure.note(f"{len(shown):,} of {len(senders):,} frames, from step {phase['step'][0]:,.0f}")
    figure.add_legend(handles)
    return figure


def _stretch(phase: Columns) -> Array:
    """The rows around the first collision, or else the busiest stretch."""
    sent, collided = phase["sent"], np.flatnonzero(phase["outcome"] == "collided")
    span = _WIDEST * np.max(phase["ended"] - sent)
    within = np.minimum(
        sent.searchsorted(sent + span, "right") - np.arange(len(sent)), _MOST_FRAMES
    )
    first = within.argmax()
    if len(collided):
        middle = collided[0]
        first = max(middle - _MOST_FRAMES // 3, sent.searchsorted(sent[middle] - span / 3))
    return np.arange(first, first + within[first])
