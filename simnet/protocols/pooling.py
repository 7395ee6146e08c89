from collections.abc import Iterator

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS
from simnet.agent.protocol import Situation
from simnet.agent.transport import Process
from simnet.estimation.families import ExponentialRate
from simnet.estimation.packing import triangle
from simnet.protocols.parts.coordinated import Coordinated
from simnet.protocols.parts.one_pass import Answer, Terms, announce, normal_equations
from simnet.schema.errors import InputError


class Pooling(Coordinated):
    """Add up sufficient statistics, which gives the pooled estimate for any number of workers.

    They are Σ xy, Σ xxᵀ and Σ y² for least squares, and Σ y for an exponential rate.
    """

    kind = "pooling"

    def run(self, agent: Agent) -> Process:
        data = yield from agent.likelihood()
        family, counts = data.family, np.array([data.rows, np.ones(agent.batch)])
        if isinstance(family, ExponentialRate):
            terms = Terms(data.moments.sums[-1:], None, None, counts)
        else:
            at_zero = data.at(np.zeros((agent.features, 1, 1)))
            terms = Terms(-at_zero.gradient, triangle(at_zero.hessian), 2 * at_zero.loss, counts)
        total, answer = (yield from agent.reduce(terms, {"counts": COUNTS})).total, None
        if total and isinstance(family, ExponentialRate):
            rows = np.maximum(total.counts[0], 1)
            theta = family.first_guess(total.vector / rows)
            answer = Answer(theta, total.counts[0] > 0, theta / (family.power * np.sqrt(rows)))
        elif total:
            answer = normal_equations(total, agent.model.source.intercepts)
        yield from announce(agent, total, answer, is_pooled=True)
        if total and not agent.reliable:
            agent.report_coverage(total.counts[0])

    def check(self, situation: Situation) -> None:
        super().check(situation)
        model = situation.model
        if not (model.has_sums or isinstance(model.source.family, ExponentialRate)):
            problem = f"{model.name} regression has no sufficient statistic of fixed size."
            raise InputError(f"{problem} Use newton.", "kind")

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        yield "frontier  none: it is exact for any number of workers"
