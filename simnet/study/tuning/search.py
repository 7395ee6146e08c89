"""The search for one protocol's best setting: constrained Bayesian optimisation, in batches.

Candidates are small moves from the best settings on either side of the limit. Those are tried that
have the largest expected gain, times the chance that they keep to the limit (Gardner and others,
2014). Half of each batch instead trades the metric against the cost, and so finds the slack that a
cheaper setting will need.
"""

import math
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from simnet.report.choose import View, pareto_front
from simnet.schema.base import Array
from simnet.study.tuning.space import Space
from simnet.study.tuning.surrogate import Surrogate, chance_below, expected_gain

_CANDIDATES, _PARENTS = 1000, 6
#: The metric's logarithm is modelled finely this close to its limit, and squashed beyond.
_CLOSE, _FARTHEST = 0.15, 3.5
#: How far apart two stages lie, as the surrogates see it.
_STAGE_DISTANCE = 0.25
_NEGLIGIBLE_GAIN = 1e-3
#: Guesses far from what is known are not to be trusted, so a larger gain counts only as this much.
_LONGEST_STEP = 0.4
#: In the logarithm of cost: what is near the answer, and the worth of a unit of squashed metric.
_NEAR, _EXCHANGE_RATE = 0.5, 0.5
_CLEAR_GAIN = 0.97
#: A larger miss is more likely bad luck in rounding than a sign of how far off the search is.
_MOST_TIGHTENED = 1.1
#: A key leaves its default only if that lowers the metric by this factor.
_ODDITY_PRICE = 1.02
#: In places among the elite: for each front before a trial's, and for being beyond the limit.
_FRONT_HANDICAP, _BEYOND_HANDICAP = 1.5, 0.7
_FRONTS = 3
#: The weight of a linear trend in each surrogate. Log cost is nearly linear in the features.
_METRIC_TREND, _COST_TREND = 0.05, 30
#: Stands for 0 in a logarithm or a divisor.
TINY = 1e-300


@dataclass(frozen=True)
class Trial:
    """`metric` is infinite for a refused setting. `margin` is what it must have to spare."""

    point: tuple[int, ...]
    stage: int
    metric: float
    cost: float
    margin: float = 0


class Search:
    def __init__(
        self, space: Space, view: View, rng: np.random.Generator, most_rounds: int
    ) -> None:
        self.space, self.view, self._rng, self._most_rounds = space, view, rng, most_rounds
        self.trials: list[Trial] = []
        #: Points from silence to much talk, once the protocol's own keys have been scanned.
        self.ladder: set[tuple[int, ...]] = set()

    def entries(self, stage: int, survivors: int) -> Array:
        """The first points of a stage."""
        if not stage:
            return self._untried(self.space.scan(self._rng), stage)
        if not (best := [each.point for each in self.elite(stage - 1, survivors)]):
            return np.empty((0, len(self.space.axes)), int)
        return self._untried(
            np.vstack([best, self.space.plainer(np.array(best[0], int))]).astype(int), stage
        )

    def oddity(self, trial: Trial) -> int:
        return len(self.space.oddities(np.array(trial.point, int)))

    def _untried(self, points: Array, stage: int) -> Array:
        tried = {each.point for each in self.trials if each.stage == stage}
        fresh = sorted({*map(tuple, points.tolist())} - tried)
        points = np.array(fresh, int).reshape(len(fresh), points.shape[1])
        return points[self.space.rounds_in_all(points) <= self._most_rounds]

    def keeps_to_limit(self, trial: Trial) -> bool:
        if self.view.target is not None:
            return trial.metric + trial.margin <= self.view.target
        return math.isfinite(trial.metric) and trial.cost <= (self.view.budget or 0)

    def tighten(self, trial: Trial, factor: float) -> None:
        """This trial's setting has turned out to exceed the limit by `factor`."""
        factor = min(factor, _MOST_TIGHTENED)
        if self.view.target is None:
            self.view = replace(self.view, budget=trial.cost / factor)
        else:
            self.view = replace(self.view, target=(trial.metric + trial.margin) / factor)

    def of_stage(self, stage: int) -> list[Trial]:
        return [each for each in self.trials if each.stage == stage and math.isfinite(each.metric)]

    def sides(self, trials: list[Trial]) -> tuple[list[Trial], list[Trial]]:
        """The Pareto front within the limit, the best first; and beyond it, the nearest first."""
        costs = np.array([each.cost for each in trials])
        metrics = np.array([self._cautious(each) for each in trials])
        front = [trials[row] for row in np.flatnonzero(pareto_front(costs, metrics))]
        front.sort(key=lambda each: each.cost, reverse=self.view.target is None)
        within = [each for each in front if self.keeps_to_limit(each)]
        return within, [each for each in reversed(front) if not self.keeps_to_limit(each)]

    def is_gaining(self, stage: int, latest: int) -> bool:
        """Whether the latest trials have brought a clearly better setting."""
        trials = self.of_stage(stage)
        now, before = self._leader(trials), self._leader(trials[:-latest])
        if now is None:
            return False
        if before is None or self.keeps_to_limit(now) != self.keeps_to_limit(before):
            return True
        # Cost is what is left to gain once a target is met, and until a budget is.
        if self.keeps_to_limit(now) == (self.view.target is not None):
            return now.cost < _CLEAR_GAIN * before.cost
        return now.metric < _CLEAR_GAIN * before.metric

    def _leader(self, trials: list[Trial]) -> Trial | None:
        """The best within the limit, or else the nearest to it."""
        within, beyond = self.sides(trials)
        return next(iter(within + beyond), None)

    def elite(self, stage: int, count: int) -> list[Trial]:
        """The trials nearest to the answer. Further fronts add variety."""
        left, ranked = self.of_stage(stage), []
        for depth in range(_FRONTS):
            for beyond, side in enumerate(self.sides(left)):
                handicap = _FRONT_HANDICAP * depth + _BEYOND_HANDICAP * beyond
                ranked += [(place + handicap, each) for place, each in enumerate(side)]
                left = [each for each in left if each not in side]
        return [each for _, each in sorted(ranked, key=lambda it: it[0])[:count]]

    def proposals(self, stage: int, count: int) -> Array:
        """New points to try, fewer if few promise anything."""
        if not self.ladder and self.trials:
            closest = min(self.trials, key=lambda t: t.metric * _ODDITY_PRICE ** self.oddity(t))
            points = self.space.ladder(np.array(closest.point, int))
            self.ladder = {*map(tuple, points.tolist())}
            return self._untried(points, stage)
        parents = np.array([each.point for each in self.elite(stage, _PARENTS)], int)
        within, _ = self.sides(self.of_stage(stage))
        if not parents.size or (within and self.view.target is not None and not within[0].cost):
            return parents[:0]
        places = np.minimum(self._rng.geometric(3 / _PARENTS, _CANDIDATES), len(parents)) - 1
        points = self._untried(self.space.near(parents[places], self._rng), stage)
        features = self._features(points, stage)
        promises = self._promises(features, stage, within)
        chosen: list[int] = []
        for promise in islice(cycle(promises), 2 * count):
            if len(chosen) < count and promise.max(initial=0) > _NEGLIGIBLE_GAIN:
                chosen.append(best := int(promise.argmax()))
                # A batch should not ask one question twice.
                promises *= 1 - np.exp(-4 * np.linalg.norm(features - features[best], axis=1))
        return points[chosen]

    def _features(self, points: Array, stages: Array | int) -> Array:
        stage = np.broadcast_to(np.multiply(stages, _STAGE_DISTANCE), len(points))
        return np.column_stack([self.space.features(points), stage])

    def _promises(self, features: Array, stage: int, within: list[Trial]) -> Array:
        """By each of up to two measures, what every candidate may gain."""
        view, trials = self.view, self.trials
        stages = np.array([each.stage for each in trials])
        known = self._features(np.array([each.point for each in trials]), stages)
        metrics = np.array([self._cautious(each) for each in trials])
        costs = np.array([each.cost for each in trials])
        least = min(each.metric for each in within or self.of_stage(stage))
        reference = (view.target if within else None) or least or TINY
        excess = np.arcsinh(np.log(np.maximum(metrics, TINY) / reference) / _CLOSE)
        excess = excess.clip(-_FARTHEST, _FARTHEST)
        metric, paid = Surrogate(known, excess, _METRIC_TREND).predict(features), costs > 0
        if not paid.any() or (view.target is not None and not within):
            return _CLOSE * expected_gain(0, *metric)[None]
        logs = np.log(np.where(paid, costs, np.inf))
        cost = Surrogate(known[paid], logs[paid], _COST_TREND).predict(features)
        if view.target is not None:
            level = math.log(within[0].cost)
            gain = np.minimum(expected_gain(level, *cost), _LONGEST_STEP)
            direct = gain * chance_below(0, *metric)
        else:
            level = math.log(view.budget or TINY)
            direct = chance_below(level, *cost) * (
                _CLOSE * expected_gain(0, *metric) if within else 1
            )
        near = (stages == stage) & (np.abs(logs - level) < _NEAR) & (np.abs(excess) < 2)
        if not near.any():
            return direct[None]
        best = np.min(logs[near] + _EXCHANGE_RATE * excess[near])
        traded = expected_gain(
            best,
            cost[0] + _EXCHANGE_RATE * metric[0],
            np.hypot(cost[1], _EXCHANGE_RATE * metric[1]),
        )
        return np.array([direct, traded * (np.abs(cost[0] - level) < _NEAR)])

    def _cautious(self, trial: Trial) -> float:
        return trial.metric + trial.margin * (self.view.budget is None)
