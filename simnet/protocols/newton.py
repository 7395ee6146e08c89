import math
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec, Significant
from simnet.agent.protocol import Situation
from simnet.agent.transport import Process
from simnet.estimation.descent import Step
from simnet.estimation.solve import solve_definite
from simnet.protocols.parts.coordinated import InRounds, frontier_line, refuse_site_effects
from simnet.protocols.parts.pilot import gather_pilot
from simnet.protocols.parts.rounds import Rounds
from simnet.protocols.parts.safe_rounds import SafeRounds
from simnet.schema.base import Count, KeyedProblem


class Newton(InRounds):
    """From the pilot of order r, q rounds of θ ← θ − Ĥ⁻¹ g_N(θ) ("The price of inexact curvature").

    curvature   Ĥ                                                  numbers up     frontier α
    exact       the pooled Hessian at θ                            p + q(p + P)   1 − 1/(2^(q+1) r)
    stale       the local Hessians at the local fits, sent once    p + P + qp     1 − 1/(2(r + q))
    single      the coordinator's own Hessian at θ                 p + qp         1 − 1/(2r + q)

    Here P = p(p + 1)/2. `bits` rounds the scores and Hessians to that many significant bits, and
    `codec` is its general form. The pilot and θ always travel at full precision.
    """

    kind = "newton"

    curvature: Literal["exact", "stale", "single"] = "exact"
    bits: Annotated[Count, Field(le=53)] | None = None
    codec: Codec = FLOAT64

    tunable: ClassVar = {"curvature": ["exact", "stale", "single"], "bits": [None]}

    def run(self, agent: Agent) -> Process:
        data = yield from agent.likelihood()
        exact, stale = self.curvature == "exact", self.curvature == "stale" and self.rounds > 0
        pilot = yield from gather_pilot(agent, data, self.pilot_order, with_curvature=stale)
        codec = Significant(bits=self.bits) if self.bits else self.codec
        rounds = (Rounds if self.literal else SafeRounds)(self, agent, data, pilot, codec, exact)
        while (yield from rounds.goes_on()):
            total = yield from rounds.gather(data.at(rounds.theta, rounds.asked, hessian=exact))
            if not (total and pilot):
                continue  # The rest is the coordinator's.
            if total.hessian is not None:
                curvature = total.hessian
            elif pilot.curvature is not None:
                curvature = pilot.curvature * total.rows
            else:
                own, theta = agent.at_root(data), agent.at_root(rounds.theta)
                curvature = own.mean_hessian(theta) * total.rows
            step, solved = solve_definite(curvature, total.gradient)
            rounds.take(Step(step, solved, total.gradient, curvature), total)

    @model_validator(mode="after")
    def _one_codec(self) -> Self:
        if self.bits and self.codec != FLOAT64:
            raise KeyedProblem("is short for a codec. Give only one of bits and codec.", "bits")
        return self

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if self.curvature == "single":
            refuse_site_effects(situation, "curvature", "Use exact or stale")

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        p, r, q, curvature = parameters, self.pilot_order, self.rounds, self.curvature
        triangle = p * (p + 1) // 2
        once = p + triangle * (curvature == "stale" and q > 0)
        rounded = q * (p + triangle * (curvature == "exact"))
        counted = once + rounded * (self.bits or 64) / 64
        line = f"uplink    the paper counts {counted:,.10g} numbers a worker for q = {q}"
        if self.bits:
            encoded = once + rounded * (self.bits + 8) / 64
            line += f", at b/64 each; encoded they take {encoded:,.10g}"
        yield line
        depth = {"exact": 2.0 ** (q + 1) * r, "stale": 2 * (r + q), "single": 2 * r + q}[curvature]
        yield frontier_line(1 - 1 / (min(depth, 4 * r) if self.bits else depth), workers, rows)
        needed = (0.5 - r * (1 - math.log(workers) / math.log(max(rows, 2)))) * math.log2(rows)
        yield f"bits      the paper's rule asks for b ≥ {max(needed, 0):.3g}, plus a margin"
