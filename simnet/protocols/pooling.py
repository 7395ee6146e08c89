from collections.abc import Iterator

import numpy as np

from simnet.agent.agent import Agent, Process
from simnet.agent.codecs import COUNTS, FLOAT64
from simnet.agent.protocol import Situation
from simnet.estimation.families import GAUSSIAN, ExponentialRate
from simnet.estimation.matrices import dot
from simnet.estimation.packing import from_triangle, triangle
from simnet.estimation.solve import noise_level, solve_definite, standard_errors
from simnet.protocols.parts.coordinated import Coordinated, announce
from simnet.schema.errors import InputError


class Pooling(Coordinated):
    """Add up sufficient statistics, which gives the pooled estimate for any number of workers.

    They are Σ xy, Σ xxᵀ and Σ y² for least squares, and Σ y for an exponential rate.
    """

    kind = "pooling"

    #: It has no safeguard to turn off; the key lets one sweep cover all the paper's variants.
    literal: bool = False

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if situation.family != GAUSSIAN and not isinstance(situation.family, ExponentialRate):
            problem = (
                f"{situation.family.name} regression has no sufficient statistic of fixed size."
            )
            raise InputError(f"{problem} Use newton.", "kind")

    def run(self, agent: Agent) -> Process:
        data = yield from agent.likelihood()
        family = data.family
        if family == GAUSSIAN:
            at_zero = data.at(np.zeros((agent.features, 1, 1)))
            statistics = (-at_zero.gradient, triangle(at_zero.hessian), 2 * at_zero.loss)
        else:
            y = data.moments.sums[-1:]
            statistics = (y, y[:0], y[:0])
        counts = np.array([data.rows, np.ones(agent.batch)])
        up = yield from agent.reduce((*statistics, counts), (FLOAT64, FLOAT64, FLOAT64, COUNTS))
        theta = None
        if up.total is not None:
            total, beta, squares, (rows, workers) = up.total
            if isinstance(family, ExponentialRate):
                theta, solved = family.first_guess(total / np.maximum(rows, 1)), rows > 0
                errors = theta / (family.power * np.sqrt(np.maximum(rows, 1)))
            else:
                theta, solved = solve_definite(from_triangle(beta), total)
                noise = noise_level(squares, dot(theta, total), rows, len(theta))
                errors = noise * standard_errors(from_triangle(beta))
            agent.publish_standard_errors(errors[None])
            agent.report_from_root("converged", solved & (workers == agent.network_size))
            agent.report_from_root("failed", ~solved)
            if not agent.reliable:
                agent.report_coverage(rows)
        yield from announce(agent, theta)

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        yield "frontier  none: it is exact for any number of workers"
