"""Scores the simulations of one world side by side, a block of steps at a time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from simnet.data import stream
from simnet.engine.baseline import Baseline
from simnet.engine.outcome import Outcome
from simnet.engine.scoring import Scorer
from simnet.engine.simulation import Simulation
from simnet.engine.tally import Tally
from simnet.models.estimator import Estimator

_MOST_WINDOWS = 16


class Scoreboard:
    """For each block: `begin`, let the simulations run, and `score`."""

    def __init__(self, simulations: Sequence[Simulation]) -> None:
        self._world, self._stream = simulations[0].experiment.world, simulations[0].stream
        self._scorer = Scorer(self._world.model, self._stream, self._world.scored)
        self._pooled = self._baseline("pooled", simulations[0].pooled, simulations)
        alike: dict[Hashable, list[Simulation]] = defaultdict(list)
        for each in simulations:
            alike[each.alone.shared_as or each].append(each)
        local = {
            key: self._baseline("local", users[0].alone, users) for key, users in alike.items()
        }
        self._baselines = [self._pooled, *local.values()]
        self._tallies = [
            Tally(each, self._scorer, local[each.alone.shared_as or each], self._pooled)
            for each in simulations
        ]
        marked = [each.marks.steps for each in simulations] + [b.steps for b in self._baselines]
        self._steps: list[int] = sorted(set().union(*marked))
        numbers = self._scorer.numbers
        #: The sums that a block scores are all held at once, so it is about as large as a window.
        #: Each block also visits every cell, so with thousands of cells it is larger.
        cells = sum(each.experiment.checkpoints for each in simulations)
        self._most_scores = min(2 + cells // 200, _MOST_WINDOWS) * stream.WINDOW_NUMBERS / numbers
        #: How many of the steps have been passed, and how many the next block may have.
        self._passed, self._stride = 0, max(1, int(self._most_scores / (2 * len(marked))))

    def _baseline(self, kind: str, estimator: Estimator, users: Sequence[Simulation]) -> Baseline:
        watched = np.concatenate([each.marks.watched for each in users])
        return Baseline(kind, estimator, self._world, self._scorer, watched)

    def begin(self, done: int) -> int:
        """Returns the last step of the block that follows step `done`."""
        last = min(self._passed + self._stride, len(self._steps)) - 1
        until = min(self._steps[last], self._stream.window_end(done))
        for baseline in self._baselines:
            baseline.begin(done, until)
        return until

    def score(self, until: int) -> None:
        first, self._passed = self._passed, bisect_right(self._steps, until)
        if not (steps := self._steps[first : self._passed]):
            return
        self._scorer.begin(steps)
        for baseline in self._baselines:
            baseline.score(until)
        for tally in self._tallies:
            tally.ask(until)
        self._scorer.settle()
        for tally in self._tallies:
            tally.enter()
        fitting = int(self._most_scores * len(steps) / max(len(self._scorer), 1))
        self._stride = max(1, min(2 * self._stride, fitting))

    def outcomes(self) -> list[list[Outcome]]:
        """For each stop of each simulation, once all its messages have landed."""
        has_fit = self._world.model.has_local_fit(self._stream)
        for baseline in self._baselines:
            baseline.conclude(
                baseline is self._pooled or np.broadcast_to(has_fit, self._stream.batch)
            )
        has_rows = self._stream.count(self._world.steps) > 0
        no_local_fit = np.where(has_rows, np.logical_not(has_fit), np.nan)
        return [tally.outcomes(no_local_fit) for tally in self._tallies]
