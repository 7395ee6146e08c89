"""Stopping without a plan: agents certify the target from what they hold, and agree to stop."""

from typing import Annotated

import numpy as np
from pydantic import Field

from simnet.agent.agent import Agent, Wait
from simnet.agent.codecs import COUNTS, FLAG, FLOAT64
from simnet.estimation.bounds import (
    noise_ceiling,
    observed_radius,
    observed_radius_by_squares,
)
from simnet.estimation.rounding import observed_rounding
from simnet.estimation.sums import Sums
from simnet.protocols.parts.memory import Memory
from simnet.schema.base import Array, Positive, Section
from simnet.schema.units import Share

Confidence = Annotated[Share, Field(gt=0, lt=1)]

_SIDE_RISK = 0.1
#: How uneven the weights must be before bounding β₂ is worth its share of the risk.
_UNEVEN = 1.2


class Target(Section):
    """Stop once every agent's error is at most `target`, each with this `confidence`."""

    target: Positive
    confidence: Confidence = 0.95


class Certifier:
    """After each phase, the agents count up the tree how many cannot yet certify the target.

    The decision rests on the features, and with an unknown noise level on the agents' own residuals
    too. Both are independent of the estimates' errors, so the radius holds at the step where they
    stop as it would at a fixed one. Only the limits on ση and β₂ must hold at every phase at once,
    and each takes a tenth of the risk.
    """

    def __init__(self, agent: Agent, goal: Target, rounds: int, phases: int) -> None:
        self._agent, self._goal, self._spread = agent, goal, agent.spread(rounds)
        self._rounds = rounds
        assume, risk = agent.assume, 1 - goal.confidence
        uneven = self._spread.largest > _UNEVEN * self._spread.squares
        limited = agent.gaussian_features and None not in (assume.sigma_x, assume.mean_norm)
        self._by_squares = uneven and limited
        self.learns_noise = assume.sigma_noise is None
        self._side_risk = _SIDE_RISK * risk / max(phases, 1)
        self._risk = risk * (1 - _SIDE_RISK * (self._by_squares + self.learns_noise))
        self.going_on: Array = np.ones((1, agent.batch[1]), bool)
        agent.report("converged", 0)

    def decide(self, mixed: Sums, own: Sums, memory: Memory) -> Wait[None]:
        agent = self._agent
        noise = (
            (yield from self._noise(own, memory)) if self.learns_noise else agent.assume.sigma_noise
        )
        beta = mixed.beta
        unit = observed_radius(beta, agent.outputs, self._spread.largest, self._risk)
        if self._by_squares:
            limits = self._spread, agent.assume, self._risk, self._side_risk
            unit = np.minimum(
                unit, observed_radius_by_squares(beta, agent.step, agent.outputs, *limits)
            )
        radius = np.where(np.isfinite(unit), unit * np.asarray(noise), np.inf)
        radius = radius + observed_rounding(mixed.solve(), beta, agent.step + self._rounds)
        up = yield from agent.reduce(~(radius <= self._goal.target), COUNTS)
        down = yield from agent.broadcast(None if up.total is None else up.total == 0, FLAG)
        stops = self.going_on & (down.value[:1] == 1)
        agent.report("radius", radius, where=self.going_on)
        agent.report("stop_step", agent.step, where=stops)
        agent.report("converged", 1, where=stops)
        self.going_on = self.going_on & ~stops

    def _noise(self, own: Sums, memory: Memory) -> Wait[Array]:
        """The sum of the agents' own residual squares is ση² χ²."""
        agent = self._agent
        freedom = agent.outputs * np.maximum(agent.sample_count() - agent.features, 0)
        up = yield from agent.reduce((memory.residual_squares(own.solve()), freedom), FLOAT64)
        ceiling = None if up.total is None else noise_ceiling(*up.total, self._side_risk)
        return (yield from agent.broadcast(ceiling)).value
