"""All the figures of some results."""

from dataclasses import replace
from typing import IO, Any

from matplotlib.figure import Figure

from simnet.engine.metrics import AVERAGE
from simnet.report.choose import View
from simnet.report.figures.by_agent import by_agent
from simnet.report.figures.chart import styled
from simnet.report.figures.forest import forest
from simnet.report.figures.heatmap import heatmap
from simnet.report.figures.network import network
from simnet.report.figures.over_time import over_time
from simnet.report.figures.timeline import timeline
from simnet.report.figures.tradeoff import tradeoff
from simnet.report.record import Record
from simnet.schema.look import STEP

#: Without dates, the same results give the same files.
_UNDATED: dict[str, Any] = {
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
}


def draw_all(record: Record) -> dict[str, Figure]:
    """By file name, the one that the view asks for first."""
    view, look = record.view, record.look
    across = "end_time" if view.cost == "time" else view.cost.rpartition(".")[2]
    of_curves = _or_error(record, "curves", view.metric.removeprefix(AVERAGE))
    of_agents = _or_error(record, "agents", view.metric)
    figures: dict[str, Figure | None] = {}
    with styled(look.width == "column"):
        if look.x == STEP:
            figures[f"{of_curves}_vs_step"] = over_time(record, of_curves, by_step=True)
        xscale = None if look.x == STEP else look.xscale  # It is for the main figure alone.
        figures[f"{view.metric}_vs_{across}"] = tradeoff(record, xscale or "log")
        figures["forest"] = forest(record)
        if "error_vs_bytes" not in figures:
            figures["error_vs_bytes"] = tradeoff(replace(record, view=View()), "log")
        figures["error_vs_time"] = over_time(record, of_curves)
        figures["heatmap"] = heatmap(record)
        figures[f"{of_agents}_by_agent"] = by_agent(record, of_agents)
        figures |= {draw.__name__: draw(record) for draw in (network, timeline)}
    return {name: figure for name, figure in figures.items() if figure}


def _or_error(record: Record, table: str, metric: str) -> str:
    return metric if metric in record.tables.get(table, {}) else "error"


def save_figure(figure: Figure, file: IO[Any], kind: str) -> None:
    figure.savefig(file, format=kind, dpi=200, metadata=_UNDATED.get(kind))
    figure.set_layout_engine("none")  # The layout is settled, and finding it is half the work.
