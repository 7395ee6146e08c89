"""Stopping without a plan: agents certify the target from what they hold, and agree to stop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS, FLAG, FLOAT64
from simnet.agent.protocol import Scheduled
from simnet.agent.transport import Process, Wait
from simnet.estimation.bounds import (
    noise_ceiling,
    observed_radius,
    observed_radius_by_squares,
    observed_rounding,
)
from simnet.estimation.sums import Sums
from simnet.protocols.parts.memory import Memory
from simnet.schema.base import AS_SETTINGS, Array, Positive, Section, Whole, also_accepts
from simnet.schema.units import Share

Confidence = Annotated[Share, Field(gt=0, lt=1)]

_SIDE_RISK = 0.1
#: How uneven the weights must be before bounding β₂ is worth its share of the risk.
_UNEVEN = 1.2


class Target(Section):
    """Stop once every agent's error is at most `target`, each with this `confidence`."""

    target: Positive
    confidence: Confidence = 0.95


def _step_or_target(given: Any, step: ValidatorFunctionWrapHandler) -> Any:
    return Target.model_validate(given) if isinstance(given, dict | Target) else step(given)


if TYPE_CHECKING:
    StepOrTarget = int | Target | None
else:  # A plain union would blame both forms for a mistake in one.
    StepOrTarget = Annotated[
        Whole | None, WrapValidator(_step_or_target), AS_SETTINGS, also_accepts(Target)
    ]


def until_certified(
    agent: Agent,
    protocol: Scheduled,
    goal: Target,
    phase: Callable[[Agent, Sums, Memory], Wait[Sums]],
) -> Process:
    """The protocol's phases, each of which gives the mixed sums, for as long as they are needed."""
    certifier = _Certifier(agent, goal, protocol.needs().rounds, protocol.phase_count(agent.steps))
    memory = Memory(agent, with_squares=certifier.learns_noise)

    def talk(own: Sums) -> Process:
        yield from certifier.decide((yield from phase(agent, own, memory)), own, memory)

    for step in protocol.phases(agent.steps):
        yield from agent.when(certifier.going_on, talk((yield from memory.until(step))))
        if not np.any(certifier.going_on):
            return


class _Certifier:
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
        limited = agent.model.has_gaussian_features and None not in (
            assume.sigma_x,
            assume.mean_norm,
        )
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
        beta, rows = mixed.beta, agent.model.source.most_rows_until(agent.step)
        unit = observed_radius(beta, agent.outputs, self._spread.largest, self._risk)
        if self._by_squares:
            limits = self._spread, agent.assume, self._risk, self._side_risk
            unit = np.minimum(unit, observed_radius_by_squares(beta, rows, agent.outputs, *limits))
        radius = np.where(np.isfinite(unit), unit * np.asarray(noise), np.inf)
        radius = radius + observed_rounding(mixed.solve(), beta, rows + self._rounds)
        up = yield from agent.reduce(~(radius <= self._goal.target), COUNTS)
        down = yield from agent.broadcast(None if up.total is None else up.total == 0, FLAG)
        stops = self.going_on & (down.value[:1] == 1)
        agent.report("radius", radius)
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
