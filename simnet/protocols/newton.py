import math
from collections.abc import Iterator
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from simnet.agent.agent import Agent, Wait
from simnet.agent.codecs import FLOAT64, AnyCodec, Codec, Significant
from simnet.estimation.descent import Rule, newton_step
from simnet.estimation.likelihood import Likelihood
from simnet.protocols.parts.coordinated import Pilot, frontier_line
from simnet.protocols.parts.rounds import InRounds, own_curvature
from simnet.protocols.parts.uplink import Asked, Totals
from simnet.schema.base import Array, Count, KeyedProblem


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
    codec: AnyCodec = FLOAT64

    @model_validator(mode="after")
    def _one_codec(self) -> Self:
        if self.bits and self.codec != FLOAT64:
            raise KeyedProblem("is short for a codec. Give only one of bits and codec.", "bits")
        return self

    def sends_hessians(self) -> bool:
        return self.curvature == "exact"

    def keeps_first_curvature(self) -> bool:
        return self.curvature == "stale" and self.rounds > 0

    def uplink_codec(self) -> Codec:
        return Significant(bits=self.bits) if self.bits else self.codec

    def step_rule(
        self,
        agent: Agent,
        data: Likelihood,
        asked: Asked,
        totals: Totals | None,
        pilot: Pilot | None,
    ) -> Wait[tuple[Array, Rule] | None]:
        yield from ()
        if totals is None or pilot is None:
            return None
        if self.curvature == "exact":
            return totals.hessian, newton_step
        if self.curvature == "stale":
            return pilot.curvature / np.maximum(pilot.rows, 1), newton_step
        return own_curvature(agent, data, asked.theta), newton_step

    def theory(self, parameters: int, workers: int, rows: int) -> Iterator[str]:
        p, r, q, curvature = parameters, self.pilot_order, self.rounds, self.curvature
        triangle = p * (p + 1) // 2
        once = p + triangle * self.keeps_first_curvature()
        rounded = q * (p + triangle * self.sends_hessians())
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
