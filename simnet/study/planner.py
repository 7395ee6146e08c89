"""Choosing ζ, T and S from the bounds. It knows the graph, the links and `assume`, and no data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simnet.agent.codecs import FLOAT64
from simnet.estimation.bounds import Spread
from simnet.estimation.packing import packed_size
from simnet.scenario.cells import Cell
from simnet.schema.base import MAX_STEPS
from simnet.study.guarantees import bound_of, spread_of

_MOST_ROUNDS = 100_000


@dataclass(frozen=True)
class Planner:
    cell: Cell
    target: float
    confidence: float

    def bound(self, steps: int, rounds: int | None) -> float:
        return float(bound_of(self.cell, steps, spread_of(self.cell, rounds), self.confidence))

    def steps_needed(self, spread: Spread) -> int | None:
        """The first step at which the bound meets the target, if any run could be that long."""
        failing, meeting = 0, MAX_STEPS + 1
        while meeting - failing > 1:
            trials = np.unique(np.geomspace(failing + 1, meeting - 1, 24).round())
            meets = bound_of(self.cell, trials, spread, self.confidence) <= self.target
            first = int(meets.argmax()) if meets.any() else len(trials)
            failing = int(trials[first - 1]) if first else failing
            meeting = int(trials[first]) if meets.any() else meeting
        return meeting if meeting <= MAX_STEPS else None

    @cached_property
    def alone(self) -> int | None:
        return self.steps_needed(Spread.equal(1))

    @cached_property
    def pooled(self) -> int | None:
        return self.steps_needed(Spread.equal(self.cell.world.agents))

    def steps_with(self, rounds: int | None) -> int | None:
        """None if the weights after this many rounds may be negative, or no run is long enough."""
        if rounds is not None and not self.cell.network.powers.nonnegative(rounds):
            return None
        return self.steps_needed(spread_of(self.cell, rounds))

    def phase_length(self, rounds: int | None) -> float:
        """In steps, with every round at its slowest."""
        network, (outputs, features) = self.cell.network, self.cell.world.model.shape
        size = FLOAT64.size(packed_size(outputs, features))
        if rounds is None:
            legs = [(network.up, size), (network.down, FLOAT64.size(outputs * features))]
            span = sum(route.depth * network.framing(route, each).patience for route, each in legs)
        else:
            span = rounds * network.framing(network.everywhere, size).patience
        return span / self.cell.world.step_time

    def steps_in_flight(self, rounds: int | None) -> int:
        return int(self.phase_length(rounds))

    def landing(self, phases: Iterable[int], rounds: int | None) -> int:
        """The step by which the last of these phases has ended, however they queue."""
        end, length = 0.0, self.phase_length(rounds)
        for step in phases:
            end = max(end, step) + length
        return int(end)

    def meets_by(self, step: int, rounds: int | None) -> bool:
        """Whether one phase of this many rounds can both meet the target and end in time."""
        latest = step - self.steps_in_flight(rounds)
        usable = rounds is None or self.cell.network.powers.nonnegative(rounds)
        return latest > 0 and usable and self.bound(latest, rounds) <= self.target

    def fewest_rounds(self, step: int) -> int | None:
        """Only the last phase counts for the estimate, so the cheapest plan has just one."""
        failing, rounds = 0, 1
        while not self.meets_by(step, rounds):
            if rounds > _MOST_ROUNDS or step - self.steps_in_flight(rounds) < (
                self.pooled or math.inf
            ):
                return None
            failing, rounds = rounds, max(rounds + 1, round(1.2 * rounds))
        while rounds - failing > 1:
            middle = (failing + rounds) // 2
            failing, rounds = (failing, middle) if self.meets_by(step, middle) else (middle, rounds)
        return rounds

    def trade(self, chosen: int | None) -> dict[int, int]:
        """The steps that each T needs, doubling T until more rounds gain under 2%."""
        needed: dict[int, int | None] = {}
        for rounds in (2**power for power in range(13)):
            steps = needed[rounds] = self.steps_with(rounds)
            before = needed.get(rounds // 2) or math.inf
            if self.pooled is None or (
                steps and (steps <= 1.02 * self.pooled or (steps > before / 1.02 and rounds > 8))
            ):
                break
        if chosen:
            needed[chosen] = self.steps_with(chosen)
        return {rounds: steps for rounds, steps in sorted(needed.items()) if steps}
