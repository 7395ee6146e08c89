"""The mean squared error that a protocol's theory expects, as columns beside the simulated one."""

from collections.abc import Sequence

import numpy as np

from simnet.agent.protocol import Situation
from simnet.engine.outcome import Columns
from simnet.scenario.cells import Cell

#: Of the cells together. Theory is worked out step by step.
_MOST_STEPS = 100_000


def add_theory(cells: Sequence[Cell], tables: dict[str, Columns]) -> None:
    summary, left = tables["summary"], _MOST_STEPS
    for cell, lag in zip(cells, summary["lag"], strict=True):
        world, situation = cell.world, Situation(cell.world.model, cell.network)
        if world.steps > left or lag >= cell.scenario.step_time:
            continue
        if (mse := cell.scenario.protocol.expected_mse(situation, world.steps)) is None:
            continue
        left -= world.steps
        by_agent = {"theory_mse": mse[-1], "theory_average_mse": mse[world.from_step - 1 :].mean(0)}
        for name, columns in [
            ("agents", by_agent),
            ("summary", {column: values.mean() for column, values in by_agent.items()}),
            ("curves", {"theory_mse": mse[world.records - 1].mean(axis=1)}),
        ]:
            table = tables[name]
            rows = slice(*table["cell"].searchsorted([cell.number, cell.number + 1]))
            for column, values in columns.items():
                table.setdefault(column, np.full(len(table["cell"]), np.nan))[rows] = values
