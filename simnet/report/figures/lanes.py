"""A chart with a lane for each agent, against time."""

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from simnet.report.figures.chart import Chart
from simnet.schema.base import Array

MOST_LANES = 30


def lanes_chart(width: str, names: Array, of_whom: str, origin: float) -> tuple[Chart, Axes]:
    height = max(len(names), 6)
    figure = Chart(width, 1.8 + 0.25 * height, 1.3 + 0.16 * height)
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), [name[:24] for name in names])
    axes.xaxis.set_major_formatter(EngFormatter(unit="s"))
    axes.set(xlabel=f"Time after {origin:,.9g} s", ylabel=of_whom)
    axes.locator_params("x", nbins=3 if figure.narrow else 6)
    return figure, axes
