"""A baseline's errors over the run: at each record, at watched steps, and on average."""

from bisect import bisect_right
from collections import defaultdict, deque
from typing import Any, NamedTuple

import numpy as np

from simnet.agent.world import World
from simnet.engine.marks import strata
from simnet.engine.metrics import AVERAGE, metric_of
from simnet.engine.outcome import REPORTS, Columns
from simnet.engine.recorder import Fixed, Value
from simnet.engine.scoring import Score, Scorer, known_totals
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimator
from simnet.schema.base import Array


class Stratum(NamedTuple):
    start: int
    length: int
    score: Score
    #: Who has an estimate; None stands for all.
    exists: Array | None


class Baseline:
    """`kind` is local or pooled. Without `watched` steps it takes no averages."""

    def __init__(
        self, kind: str, estimator: Estimator, world: World, scorer: Scorer, watched: Array
    ) -> None:
        self._kind, self._estimator, self._scorer = kind, estimator, scorer
        self._metrics, self._records = scorer.main, set(world.records.tolist())
        starts, lengths, nodes = strata(world, estimator.settles, of_baseline=True)
        extents = zip(starts.tolist(), lengths.tolist(), strict=True)
        self._strata: dict[int, tuple[int, int]] = (
            dict(zip(nodes.tolist(), extents, strict=True)) if len(watched) else {}
        )
        self.steps: list[int] = sorted({*self._records, *self._strata, *watched.tolist()})
        #: Within the current block, by step.
        self.values: dict[int, Value] = {}
        self.scores: dict[int, Score] = {}
        self._exists: dict[int, Array] = {}
        #: The strata that ended in the current block, and one that has been scored but goes on.
        self.ended: list[Stratum] = []
        self._open: deque[Stratum] = deque()
        self._curves: dict[str, list[float]] = defaultdict(list)
        self._sums: dict[str, Array | float] = dict.fromkeys(self._metrics, 0.0)
        self._weights: dict[str, Any] = dict.fromkeys(self._metrics, 0)
        #: Once concluded: the totals at each record, and the final figures by agent and replicate.
        self.curves: Columns = {}
        self.figures: Columns = {}

    def begin(self, done: int, until: int) -> None:
        """Estimates the steps of this block. Sums are only promised, so that cells share them."""
        steps = self.steps[bisect_right(self.steps, done) : bisect_right(self.steps, until)]
        estimates = self._estimator.at(steps) if steps else []
        self.values = {
            step: each if isinstance(each, Sums) else Fixed(np.asarray(each))
            for step, each in zip(steps, estimates, strict=True)
        }
        exists = self._estimator.exists(steps) if steps and self._kind == "local" else None
        self._exists = {} if exists is None else dict(zip(steps, exists, strict=True))
        self._estimator.reach(until)

    def score(self, until: int) -> None:
        scorer = self._scorer
        # A local estimate at a step that is only watched is scored if some cell still holds it.
        self.scores = {
            step: scorer.score(value, scorer.truth(step))
            for step, value in self.values.items()
            if self._kind == "pooled" or step in self._records or step in self._strata
        }
        scorer.settle()
        for step, score in self.scores.items():
            if step in self._records:
                for name, total in self._totals(score, self._exists.get(step)).items():
                    self._curves[name].append(total)
            if step in self._strata:
                self._open.append(Stratum(*self._strata[step], score, self._exists.get(step)))
        self.ended = []
        while self._open and self._open[0].start + self._open[0].length - 1 <= until:
            self.ended.append(stratum := self._open.popleft())
            for name, metric in self._metrics.items():
                counts = stratum.exists is None or metric.by_own_rows or stratum.exists
                self._weights[name] += (weight := stratum.length * counts)
                self._sums[name] += weight * stratum.score.by_agent(name)

    def _totals(self, score: Score, exists: Array | None) -> dict[str, float]:
        totals: dict[str, float] = {}
        for name, metric in self._metrics.items():
            column, by_agent = f"{self._kind}_{name}", score.by_agent(name)
            if exists is None or metric.by_own_rows:
                totals |= {column: score.total(name), REPORTS + column: by_agent.shape[1]}
            else:
                known = np.where(exists, by_agent, np.nan)
                totals |= known_totals(column, self._scorer.of_scored(known))
        return totals

    def conclude(self, has_fit: Array | bool) -> None:
        """An agent with no fit in the end has NaN for the figures that need one."""
        score = self.scores[self.steps[-1]]
        last = self._totals(score, np.asarray(has_fit))
        self.curves = {name: np.array([*each, last[name]]) for name, each in self._curves.items()}
        figures = {name: score.by_agent(name) for name in self._metrics}
        if self._strata:
            figures |= {AVERAGE + k: np.divide(v, self._weights[k]) for k, v in self._sums.items()}
        for name, values in figures.items():
            counts = self._metrics[metric_of(name)].by_own_rows or has_fit
            self.figures[f"{self._kind}_{name}"] = np.where(counts, values, np.nan)
