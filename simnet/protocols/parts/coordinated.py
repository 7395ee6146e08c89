"""What the coordinator protocols share: one phase, after the last sample, counted in rounds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from simnet.agent.agent import Agent, Wait
from simnet.agent.codecs import COUNTS, FLOAT64
from simnet.agent.protocol import Rooted, Situation
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.packing import from_triangle, triangle
from simnet.estimation.pilot import pilot
from simnet.schema.base import Array
from simnet.schema.errors import InputError


class Coordinated(Rooted):
    """The workers are the agents, and the root is both the coordinator and a worker."""

    def phases(self, steps: int) -> Iterable[int]:
        return [steps]

    def last_round(self) -> int:
        return 0

    def check(self, situation: Situation) -> None:
        if situation.outputs > 1:
            problem = f"{self.kind} fits one response, and the data have {situation.outputs}."
            raise InputError(f"{problem} Use tree.", "kind")

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        """What the paper says of this protocol at these sizes, for `simnet check`."""
        yield from ()


@dataclass(frozen=True)
class Pilot:
    """What the root holds after the first uplink. `curvature` is scaled to all `rows`."""

    theta: Array
    rows: Array
    curvature: Array
    #: Whether the curvature is that of all the rows.
    whole: Array


def gather_pilot(
    agent: Agent, data: Likelihood, order: int, with_curvature: bool
) -> Wait[Pilot | None]:
    """The mean of the valid workers' pilots, weighted by rows; with none, the fixed start."""
    estimate, valid = pilot(data, order)
    agent.report("left_out", ~valid & (data.rows > 0))
    counted = data.rows * valid
    hessian = triangle(data.fit.hessian * valid)[: None if with_curvature else 0]
    message = counted * estimate, hessian, np.array([data.rows, counted])
    up = yield from agent.reduce(message, (FLOAT64, FLOAT64, COUNTS))
    if up.total is None:
        return None
    weighted, hessian, (rows, counted) = up.total
    agent.report_from_root("no_pilot", counted == 0)
    if not agent.reliable:
        agent.report_coverage(rows)
    divisor = np.maximum(counted, 1)
    theta = np.where(counted > 0, weighted / divisor, data.family.fixed_start)
    return Pilot(theta, rows, from_triangle(hessian) * rows / divisor, counted == rows)


def announce(agent: Agent, theta: Array | None) -> Wait[None]:
    """Send the final estimate to all."""
    down = yield from agent.broadcast(theta)
    agent.publish(down.value[None], where=down.arrived)


def frontier_line(exponent: float, workers: int, rows: int) -> str:
    own = np.log(workers) / np.log(max(rows, 2))
    side = "inside" if own < exponent else "outside"
    return f"frontier  sufficient α = {exponent:.4g}; log K / log N = {own:.4g}, {side} it"
