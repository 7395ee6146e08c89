"""What would stop a study of valid cells part of the way through, found before it starts."""

from collections.abc import Sequence

import numpy as np

from simnet.agent.world import World
from simnet.data.glm import LARGEST_ETA, GeneralisedSource
from simnet.data.stream import WINDOW_NUMBERS
from simnet.engine.forecast import forecast
from simnet.estimation.families import Exponential, Poisson
from simnet.report.choose import View
from simnet.scenario.cells import Cell, plot_of
from simnet.scenario.document import Document
from simnet.scenario.limits import check_churn, check_end, largest_message
from simnet.schema.errors import InputError
from simnet.schema.units import NANOSECONDS
from simnet.study.views import check_view

MAX_TABLE_ROWS = 50_000_000
#: No built-in protocol has more operations for each of its `rounds`, or more rounds by default.
_OPERATIONS, _DEFAULT_ROUNDS = 8, 20
#: Hardly one sample in 10¹² is this many standard deviations out.
_FAR_OUT = 7
_MOST_DRAWN = 20_000_000


def check_study(cells: Sequence[Cell], document: Document, view: View | None = None) -> None:
    """The `view` is by default that of the `plot` section. The `document` lets errors cite it."""
    plot = plot_of(cells)
    check_view(cells, document, view or View(plot.y, plot.cost))
    rows = sum(
        len(cell.world.records)
        + cell.replicates
        + cell.world.agents * (1 + cell.world.model.size // 4)
        for cell in cells
    )
    if rows > MAX_TABLE_ROWS:
        raise InputError(
            f"The tables would have about {rows:,} rows; the limit is {MAX_TABLE_ROWS:,}. "
            "Use fewer cells or replicates, or a larger record_every."
        )
    drawn = set()
    for cell in cells:
        _check_duration(cell)
        if (cell.world, cell.replicates) not in drawn:
            drawn.add((cell.world, cell.replicates))
            _check_samples(cell.world, cell.replicates)


def _check_duration(cell: Cell) -> None:
    world, network, protocol = cell.world, cell.network, cell.scenario.protocol
    if not protocol.in_step or (protocol.uses_masks() and not network.has_deadlines):
        return  # The data decide how long it talks.

    def check(seconds: float) -> None:
        check_end(seconds)
        check_churn(network, seconds)

    hop = max(
        network.table.longest(largest_message(world)) / NANOSECONDS, cell.scenario.link.timeout or 0
    )
    hops = _OPERATIONS * (protocol.needs().rounds + _DEFAULT_ROUNDS) * world.agents
    sampling = world.steps * cell.scenario.step_time
    try:
        check(sampling + protocol.phase_count(world.steps) * hops * hop)
    except InputError:  # Only a cell that fails this generous bound is worth a forecast.
        check(forecast(world, network, protocol).last_seconds)


def _check_samples(world: World, replicates: int) -> None:
    """A source refuses an xᵀθ too large for exp. If it may meet one, it draws some replicates."""
    source = world.source
    if not isinstance(source, GeneralisedSource) or not isinstance(
        source.family, Poisson | Exponential
    ):
        return
    intercept, slopes = source.theta[0, 0], np.linalg.norm(source.theta[0, 1:])
    reach = source.mean.largest_norm + _FAR_OUT * source.sigma_x.high
    if abs(intercept) + slopes * reach <= LARGEST_ETA:
        return
    each_step = world.agents * (source.theta.size + 1)
    window = max(1, WINDOW_NUMBERS // each_step)
    for replicate in range(min(replicates, 1 + _MOST_DRAWN // (each_step * world.steps + 10_000))):
        read = source.open(range(replicate, replicate + 1))
        for first in range(1, world.steps + 1, window):
            read(range(first, min(first + window, world.steps + 1)))
