from collections.abc import Iterator

import numpy as np

from simnet.agent.agent import Agent, Process
from simnet.agent.codecs import COUNTS, FLOAT64
from simnet.estimation.families import GAUSSIAN
from simnet.estimation.matrices import apply, dot
from simnet.estimation.packing import from_triangle, triangle
from simnet.estimation.solve import noise_level, solve_definite, standard_errors
from simnet.protocols.parts.coordinated import Coordinated, announce, frontier_line


class Aee(Coordinated):
    """The aggregated estimating equation of Lin and Xi: θ = (Σ H_k)⁻¹ Σ H_k θ_k, in one pass.

    H_k is worker k's Hessian, summed over its rows, at its own estimate θ_k. Only for least squares
    with every worker heard is this the pooled estimate, so only then does it count as converged.
    """

    kind = "aee"

    #: It has no safeguard to turn off; the key lets one sweep cover all the paper's variants.
    literal: bool = False

    def run(self, agent: Agent) -> Process:
        data = yield from agent.likelihood()
        fit, gaussian = data.fit, data.family == GAUSSIAN
        left_out = ~fit.valid & (data.rows > 0)
        agent.report("left_out", left_out)
        squares = (data.moments.squares[-1] * fit.valid)[None][: int(gaussian)]
        counts = np.array([data.rows * fit.valid, ~left_out])
        message = apply(fit.hessian, fit.theta), triangle(fit.hessian), squares, counts
        up = yield from agent.reduce(message, (FLOAT64, FLOAT64, FLOAT64, COUNTS))
        theta = None
        if up.total is not None:
            weighted, hessian, squares, (rows, workers) = up.total
            theta, solved = solve_definite(from_triangle(hessian), weighted)
            theta = np.where(solved, theta, data.family.fixed_start)
            noise = (
                noise_level(squares[0], dot(theta, weighted), rows, len(theta)) if gaussian else 1
            )
            agent.publish_standard_errors(noise * standard_errors(from_triangle(hessian))[None])
            agent.report_from_root("converged", gaussian & solved & (workers == agent.network_size))
            agent.report_from_root("failed", ~solved)
            agent.report_coverage(rows)
        yield from announce(agent, theta)

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        yield f"uplink    the paper counts {parameters * (parameters + 3) // 2:,} numbers a worker"
        yield frontier_line(0.25, workers, rows) + " (proved; 0.5 is observed)"
