"""All the figures of some results."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure

from simnet.report.choose import View
from simnet.report.figures.heatmap import heatmap
from simnet.report.figures.network import network
from simnet.report.figures.over_time import over_time
from simnet.report.figures.style import SETTINGS
from simnet.report.figures.timeline import timeline
from simnet.report.figures.tradeoff import tradeoff
from simnet.report.record import Record

#: Without dates, the same results give the same files.
_UNDATED: dict[str, Any] = {
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(SETTINGS), warnings.catch_warnings():
        # A perfect fit has no error to put on a log axis, and a name may be in any script.
        warnings.filterwarnings("ignore", "Data has no positive|Glyph|Attempt")
        yield


def draw_all(record: Record) -> dict[str, Figure]:
    """By file name, the one that the view asks for first."""
    view = record.view
    across = "end_time" if view.cost == "time" else view.cost.rpartition(".")[2]
    with _styled():
        figures: dict[str, Figure | None] = {f"{view.metric}_vs_{across}": tradeoff(record)}
        if "error_vs_bytes" not in figures:
            figures["error_vs_bytes"] = tradeoff(replace(record, view=View()))
        figures["error_vs_time"] = over_time(record)
        figures |= {draw.__name__: draw(record) for draw in (heatmap, network, timeline)}
    return {name: figure for name, figure in figures.items() if figure}


def save_figure(figure: Figure, file: IO[Any], kind: str) -> None:
    with _styled():
        figure.savefig(file, format=kind, dpi=200, metadata=_UNDATED.get(kind))
    figure.set_layout_engine("none")  # The layout is settled, and finding it is half the work.
