from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS, FLOAT64
from simnet.agent.protocol import Situation
from simnet.agent.transport import Process, Wait
from simnet.estimation.descent import Step
from simnet.estimation.likelihood import Fit, Likelihood
from simnet.protocols.parts.coordinated import InRounds, frontier_line, refuse_site_effects
from simnet.protocols.parts.pilot import gather_pilot
from simnet.protocols.parts.rounds import Rounds
from simnet.protocols.parts.safe_rounds import SafeRounds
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

    tunable: ClassVar = {"average": [False, True], "proximal": [0, 0.01, 0.03, 0.1, 0.3, 1]}

    def run(self, agent: Agent) -> Process:
        data = yield from agent.likelihood()
        pilot = yield from gather_pilot(agent, data, self.pilot_order)
        rounds = (Rounds if self.literal else SafeRounds)(self, agent, data, pilot)
        while (yield from rounds.goes_on()):
            total = yield from rounds.gather(data.at(rounds.theta, rounds.asked, hessian=False))
            pooled = total.gradient / np.maximum(total.rows, 1) if total else None
            mean = None
            if self.average:
                mean = yield from self._mean_solution(agent, data, rounds, pooled)
            if total and pooled is not None:  # On the coordinator.
                own, theta = agent.at_root(data), agent.at_root(rounds.theta)
                solution, solved = mean or self._surrogate(own, theta, pooled)[:2]
                curvature = own.mean_hessian(theta) * total.rows
                rounds.take(Step(theta - solution, solved, total.gradient, curvature), total)

    def _surrogate(self, data: Likelihood, theta: Array, pooled: Array) -> Fit:
        """Its minimum, with the whole expression multiplied by the worker's rows."""
        tilt = data.at(theta, hessian=False).gradient - data.rows * pooled
        return data.minimise(theta, tilt, self.proximal * data.rows)

    def _mean_solution(
        self, agent: Agent, data: Likelihood, rounds: Rounds, pooled: Array | None
    ) -> Wait[tuple[Array, Array] | None]:
        asked = rounds.asked
        down = yield from agent.broadcast(pooled, where=asked if agent.is_root else None)
        fit = self._surrogate(data, rounds.theta, down.value)
        rows, where = data.rows * fit.valid, None if asked is None else asked & down.arrived
        up = yield from agent.reduce((rows * fit.theta, rows), (FLOAT64, COUNTS), where)
        return up.total and (up.total[0] / np.maximum(up.total[1], 1), up.total[1] > 0)

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if not self.proximal:
            refuse_site_effects(situation, "kind", "Use newton or aee")

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        count = parameters * (1 + self.rounds * (1 + self.average))
        yield f"uplink    {count:,} numbers a worker, the start included"
        yield frontier_line(1 - 1 / (2 * self.pilot_order + self.rounds), workers, rows)
