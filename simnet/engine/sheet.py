"""One cell's errors over the run: at each record, at watched steps, and on average."""

from collections.abc import Iterable
from copy import copy

import numpy as np

from simnet.engine.baseline import Baseline
from simnet.engine.marks import Marks
from simnet.engine.metrics import AVERAGE
from simnet.engine.outcome import Columns
from simnet.engine.recorder import Fixed, State, Value
from simnet.engine.scoring import Score, Scorer
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS


class Sheet:
    """In each block, `ask` tells the scorer what it needs, and `enter` takes the answers.

    An agent that has published nothing holds its local estimate.
    """

    def __init__(
        self, marks: Marks, scorer: Scorer, local: Baseline, pooled: Baseline, from_step: int
    ) -> None:
        self._marks, self._scorer, self._local, self._pooled = marks, scorer, local, pooled
        self._metrics = scorer.main
        self._names: list[str] = []
        self._curves = np.empty(0)
        #: The sum over replicates of the error at each watched step.
        self.watched = np.zeros(len(marks.watched))
        self._sums: dict[str, Array | float] = dict.fromkeys(self._metrics, 0.0)
        #: For the averages, the step from which each agent has held a publication.
        self._since: Array | int = from_step
        self._last: tuple[Value, Value, Score] | None = None
        self._owed: tuple[Score, Array | int] | None = None
        self._weighed: list[tuple[Score, Array | int]] = []
        self._shown: list[tuple[Score, slice, slice, list[Score], Array]] = []

    def copy(self) -> "Sheet":
        twin = copy(self)
        twin._curves, twin.watched = self._curves.copy(), self.watched.copy()
        twin._sums, twin._weighed, twin._shown = self._sums.copy(), [], []
        return twin

    def ask(self, spans: Iterable[tuple[int, int, State]]) -> None:
        for first, stop, state in spans:
            if state.value is not None and state.covered is None and not self._scorer.moves:
                self._ask(first, stop, state)
            else:
                for mark in range(first, stop):
                    self._ask(mark, mark + 1, state)

    def _ask(self, first: int, stop: int, state: State) -> None:
        """For marks that all have the same score."""
        marks, scorer, step = self._marks, self._scorer, self._marks.steps[first]
        weight = marks.weight_before[stop] - marks.weight_before[first]
        records = slice(marks.records_before[first], marks.records_before[stop])
        watched = slice(marks.watched_before[first], marks.watched_before[stop])
        published = self._published(state, step)
        if published is None:
            self._since = self._since + weight
        elif weight and state.covered is None:
            self._weighed.append((self._score(published, step), weight))
        elif weight and state.covered is not None:
            self._weighed.append((self._score(published, step), weight * state.covered))
            self._since = self._since + weight * ~state.covered
        if records.start < records.stop or watched.start < watched.stop:
            held = self._held(published, state, step)
            pooled = (self._pooled.values[each] for each in marks.records[records])
            distances = [scorer.score(held, each, "pooled") for each in pooled]
            self._shown.append((self._score(held, step), records, watched, distances, state.lag))

    def _published(self, state: State, step: int) -> Value | None:
        model = self._scorer.model
        if state.value is None or not model.ages:
            return state.value
        age = np.broadcast_to(step - state.step, self._scorer.batch)
        return Fixed(model.aged(self._in_full(state.value), age))

    def _held(self, published: Value | None, state: State, step: int) -> Value:
        if published is not None and state.covered is None:
            return published
        local = self._local.values[step]
        if published is None or state.covered is None:
            return local
        return Fixed(np.where(state.covered, published.solve(), local.solve()))

    def _score(self, value: Value, step: int) -> Score:
        """The last one is kept, since a value may be held for many blocks."""
        truth = self._scorer.truth(step)
        if not self._last or self._last[0] is not value or self._last[1] is not truth:
            self._last = value, truth, self._scorer.score(value, truth)
        return self._last[2]

    def enter(self) -> None:
        for score, weight in self._weighed:
            self._add(score, weight)
        latest = self._since if isinstance(self._since, int) else self._since.max()
        for start, length, score, _ in self._local.ended:
            if start >= latest:
                break
            self._add(score, np.minimum(np.maximum(self._since - start, 0), length))
        for score, records, watched, distances, lag in self._shown:
            if watched.start < watched.stop:
                self.watched[watched] = score.total("error")
            if distances:
                self._enter_records(records, score, distances, lag)
        self._weighed, self._shown = [], []

    def _add(self, score: Score, weight: Array | int) -> None:
        """Steps with the same score are only counted, until another comes."""
        if self._owed and self._owed[0] is score:
            weight = weight + self._owed[1]
        else:
            self._pay()
        self._owed = score, weight

    def _pay(self) -> None:
        if self._owed:
            (score, weight), self._owed = self._owed, None
            for name in self._metrics:
                errors = score.by_agent(name)
                if np.ndim(weight) or not weight:  # 0 × ∞ is NaN.
                    errors = np.where(weight, errors, 0)
                self._sums[name] = self._sums[name] + weight * errors

    def _enter_records(self, rows: slice, score: Score, distances: list[Score], lag: Array) -> None:
        names, totals = score.totals()
        if not self._names:
            self._names = [*names, *distances[0].totals()[0], "lag"]
            self._curves = np.zeros((len(self._marks.records) + 1, len(self._names)))
        table, replicates = self._curves[rows], self._scorer.batch[1]
        table[:, : len(names)] = totals
        table[:, len(names) : -1] = [each.totals()[1] for each in distances]
        table[:, -1] = lag.max(axis=0).sum() * (replicates / lag.shape[1] / NANOSECONDS)

    def conclude(self, state: State) -> tuple[Array, Columns, Columns]:
        """Once all has landed: the estimate, and its figures by agent and by replicate."""
        scorer, step, weight = self._scorer, self._marks.steps[-1], self._marks.weight_before[-1]
        held = self._held(self._published(state, step), state, step)
        score = self._score(held, step)
        distance = scorer.score(held, self._pooled.values[step], "pooled")
        scorer.settle()
        self._enter_records(slice(-1, None), score, [distance], state.lag)
        self._pay()
        averages = {AVERAGE + k: np.divide(v, weight) for k, v in self._sums.items() if weight}
        by_agent = averages | {
            name: (score if metric.against == "truth" else distance).by_agent(name)
            for name, metric in scorer.metrics.items()
            if metric.by_agent
        }
        by_replicate = score.by_replicate() | distance.by_replicate()
        for name, metric in self._metrics.items() if weight else ():
            by_replicate[AVERAGE + name] = metric.over_agents(averages[AVERAGE + name])
        return (
            self._in_full(held),
            {name: np.broadcast_to(each, scorer.batch) for name, each in by_agent.items()},
            by_replicate,
        )

    def curves(self) -> Columns:
        return dict(zip(self._names, self._curves.T, strict=True))

    def _in_full(self, value: Value) -> Array:
        return np.broadcast_to(value.solve(), (*self._scorer.model.shape, *self._scorer.batch))
