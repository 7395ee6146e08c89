"""The first uplink of a protocol in rounds, which gives the root its start."""

from typing import NamedTuple

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS, FLOAT64
from simnet.agent.transport import Wait
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.packing import from_triangle, triangle
from simnet.estimation.pilot import pilot
from simnet.schema.base import Array


class Pilot(NamedTuple):
    """What the root holds. `curvature`, if it was asked for, is the mean Hessian of one row."""

    theta: Array
    rows: Array
    curvature: Array | None
    #: Whether every worker's rows are in it.
    whole: Array


def gather_pilot(
    agent: Agent, data: Likelihood, order: int, with_curvature: bool = False
) -> Wait[Pilot | None]:
    """The mean of the valid workers' pilots, weighted by rows; with none, the fixed start."""
    estimate, valid = pilot(data, order)
    agent.report("left_out", ~valid & (data.rows > 0))
    counted = data.rows * valid
    hessian = triangle(data.fit.hessian * valid) if with_curvature else None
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
    curvature = None if hessian is None else from_triangle(hessian) / divisor
    return Pilot(theta, rows, curvature, counted == rows)
