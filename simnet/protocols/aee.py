from collections.abc import Iterator

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS
from simnet.agent.transport import Process
from simnet.estimation.matrices import apply
from simnet.estimation.packing import triangle
from simnet.protocols.parts.coordinated import Coordinated, frontier_line
from simnet.protocols.parts.one_pass import Terms, announce, normal_equations


class Aee(Coordinated):
    """The aggregated estimating equation of Lin and Xi: θ = (Σ H_k)⁻¹ Σ H_k θ_k, in one pass.

    H_k is worker k's Hessian, summed over its rows, at its own estimate θ_k. Only for least squares
    with every worker heard is this the pooled estimate, so only then does it count as converged.
    """

    kind = "aee"

    def run(self, agent: Agent) -> Process:
        data = yield from agent.likelihood()
        fit, has_noise = data.fit, data.family.has_noise
        left_out = ~fit.valid & (data.rows > 0)
        agent.report("left_out", left_out)
        squares = data.moments.squares[-1] * fit.valid if has_noise else None
        counts = np.array([data.rows * fit.valid, ~left_out])
        terms = Terms(apply(fit.hessian, fit.theta), triangle(fit.hessian), squares, counts)
        total = (yield from agent.reduce(terms, {"counts": COUNTS})).total
        answer = total and normal_equations(total, agent.model.source.intercepts)
        if total and answer:
            theta = np.where(answer.solved, answer.theta, data.family.fixed_start)
            answer = answer._replace(theta=theta)
        yield from announce(agent, total, answer, is_pooled=has_noise)
        if total:
            agent.report_coverage(total.counts[0])

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        yield f"uplink    the paper counts {parameters * (parameters + 3) // 2:,} numbers a worker"
        yield frontier_line(0.25, workers, rows) + " (proved; 0.5 is observed)"
