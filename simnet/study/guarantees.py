"""The bounds that apply to a cell, and the curves that show them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from simnet.agent.protocol import Situation
from simnet.engine.outcome import Columns, stack
from simnet.estimation.bounds import Spread, error_bound, expected_rounding
from simnet.scenario.cells import Cell
from simnet.schema.base import Array

_MOST_CELLS, _MOST_POINTS = 200, 300
#: In standard deviations. β's condition number is about its square.
_LARGEST_MEAN = 1e5


def obstacles(cell: Cell) -> Iterator[str]:
    """Why no bound can be given before the data are seen, if none can."""
    source, assume = cell.world.source, cell.world.assume
    yield from cell.scenario.protocol.obstacles_to_bounds(Situation(cell.world.model, cell.network))
    if source.limits is None:
        yield (
            "a bound in advance needs Gaussian features, which these data do not promise "
            "(stop: {target: ...} certifies from the features that were seen)"
        )
    elif source.rows is not None:
        yield "the bounds need every agent to draw at every step, so remove data.rows"
    elif assume.sigma_noise is None:
        yield "assume has no sigma_noise (stop: {target: ...} can do without it)"
    elif not assume.sigma_x or assume.sigma_x[0] == 0:
        yield "assume has no positive lower limit on sigma_x"
    elif (source.limits.mean_norm or 0) > _LARGEST_MEAN * assume.sigma_x[0]:
        yield "the means are so large that rounding in β would add to the error, so centre them"


def spread_of(cell: Cell, rounds: int | None) -> Spread:
    """Without rounds, as on a tree, every agent's samples weigh the same."""
    return cell.network.powers.spread(rounds) if rounds else Spread.equal(cell.world.agents)


def bound_of(cell: Cell, steps: Any, spread: Spread, confidence: float = 0.95) -> Array:
    noise = error_bound(steps, cell.world.model.shape, spread, cell.world.assume, confidence)
    return noise + rounding_of(cell)


def rounding_of(cell: Cell) -> float:
    """What float64 may add to the error. It grows with the signal, where the noise does not."""
    limits, rounds = cell.world.source.limits, cell.scenario.protocol.needs().rounds
    assert limits is not None
    # A limit of 0 breaks `assume`, which is remarked on.
    model = limits if limits.sigma_x and limits.sigma_x[0] else cell.world.assume
    return expected_rounding(cell.world.model.shape, model, cell.world.steps + rounds)


def bound_curves(cells: Sequence[Cell], lags: Array) -> Columns | None:
    """95% bounds on the local, the pooled and the published estimate, at recorded steps."""
    tables = []
    for cell, lag in zip(cells, lags, strict=True) if len(cells) <= _MOST_CELLS else ():
        protocol, world = cell.scenario.protocol, cell.world
        if any(obstacles(cell)) or protocol.uses_masks():
            continue
        steps = world.records[:: -(-len(world.records) // _MOST_POINTS)]
        phases = np.array([0, *protocol.phases(world.steps)])
        held = phases[
            np.maximum(np.searchsorted(phases, steps + 1 - lag / cell.scenario.step_time) - 1, 0)
        ]
        local = bound_of(cell, steps, Spread.equal(1))
        # Under a long lag an agent may hold its local estimate still, or already the first phase's.
        first = phases[min(1, len(phases) - 1)]
        spread = spread_of(cell, protocol.needs().rounds)
        communicated = bound_of(cell, np.maximum(held, first), spread)
        tables.append(
            {
                "cell": np.full(len(steps), cell.number),
                "step": steps,
                "time": steps * cell.scenario.step_time,
                "bound": np.maximum(
                    np.where(held > 0, 0, local),
                    np.where((steps >= first) & (first > 0), communicated, 0),
                ),
                "local_bound": local,
                "pooled_bound": bound_of(cell, steps, Spread.equal(world.agents)),
            }
        )
    return stack(tables) if tables else None
