from collections.abc import Iterator

import numpy as np

from simnet.agent.agent import Agent, Wait
from simnet.agent.codecs import COUNTS, FLOAT64
from simnet.estimation.descent import Rule
from simnet.estimation.likelihood import Fit, Likelihood
from simnet.protocols.parts.coordinated import Pilot, frontier_line
from simnet.protocols.parts.rounds import InRounds, own_curvature
from simnet.protocols.parts.uplink import Asked, Totals
from simnet.schema.base import Array, NonNegative


class Csl(InRounds):
    """The communication-efficient surrogate likelihood of Jordan, Lee and Yang.

    With L_k and g_k worker k's mean loss and gradient, each round sets θ to the u that minimises

        L_1(u) − ⟨g_1(θ) − g_N(θ), u⟩ + (proximal / 2) ‖u − θ‖².

    A positive `proximal` gives CEASE (Fan, Guo and Wang). With `average`, g_N goes down too, every
    worker solves its own such problem, and θ is the mean of the solutions: DANE (Shamir, Srebro
    and Zhang), or CEASE with averaging.
    """

    kind = "csl"

    proximal: NonNegative = 0.0
    average: bool = False

    def step_rule(
        self,
        agent: Agent,
        data: Likelihood,
        asked: Asked,
        totals: Totals | None,
        pilot: Pilot | None,
    ) -> Wait[tuple[Array, Rule] | None]:
        pooled = None
        if totals and pilot:
            pooled = totals.gradient / np.maximum(
                pilot.rows if totals.counts is None else totals.counts[0], 1
            )
        if self.average:
            solution = yield from self._mean_solution(agent, data, asked, pooled)
        if pooled is None:
            return None
        theta = agent.at_root(asked.theta)
        if not self.average:
            solution = self._solve(agent.likelihood_at_root(data), theta, pooled)[:2]
        step, solved = theta - solution[0], solution[1]
        return own_curvature(agent, data, theta), lambda gradient, curvature: (step, solved)

    def _solve(self, data: Likelihood, theta: Array, pooled: Array) -> Fit:
        tilt = data.at(theta, hessian=False).gradient - data.rows * pooled
        return data.minimise(theta, tilt, self.proximal * data.rows)

    def _mean_solution(
        self, agent: Agent, data: Likelihood, asked: Asked, pooled: Array | None
    ) -> Wait[tuple[Array, Array]]:
        wanted = agent.at_root(asked.where) if agent.is_root and asked.where is not None else None
        down = yield from agent.broadcast(pooled, where=wanted)
        where = None if asked.where is None else asked.where & down.arrived
        fit = self._solve(data, asked.theta, down.value)
        rows = data.rows * fit.valid
        up = yield from agent.reduce((rows * fit.theta, rows), (FLOAT64, COUNTS), where)
        weighted, rows = up.total or (fit.theta, rows)
        return weighted / np.maximum(rows, 1), rows > 0

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        count = parameters * (1 + self.rounds * (1 + self.average))
        yield f"uplink    {count:,} numbers a worker, the start included"
        yield frontier_line(1 - 1 / (2 * self.pilot_order + self.rounds), workers, rows)
