"""The metrics of estimates, against the truth and the pooled estimate."""

from functools import cached_property

import numpy as np

from simnet.data.stream import Stream
from simnet.engine.metrics import Metric, against
from simnet.engine.outcome import DEVIATIONS, REPORTS
from simnet.engine.recorder import Fixed, Held, Value
from simnet.models.model import Model
from simnet.schema.base import Array


def known_mean(values: Array) -> Array:
    """Over the agents whose value is not NaN."""
    known = ~np.isnan(values)
    return np.sum(values, axis=0, where=known) / known.sum(axis=0)


def known_totals(name: str, values: Array) -> dict[str, float]:
    """The sum of that mean over the replicates that have one, and their number."""
    means = known_mean(values)
    return {name: np.nansum(means), REPORTS + name: np.sum(~np.isnan(means))}


class Score:
    """Some metrics of an estimate (l, n, agents, replicates), against one reference."""

    def __init__(self, estimate: Array, reference: Array, metrics: dict[str, Metric]) -> None:
        self.estimate, self._metrics, difference = estimate, metrics, estimate - reference
        norms = {norm: norm(difference) for norm in {each.norm for each in metrics.values()}}
        self.by_agent = {name: norms[each.norm] for name, each in metrics.items()}

    @cached_property
    def by_replicate(self) -> dict[str, Array]:
        return {
            name: each.max(axis=0) if self._metrics[name].worst else each.sum(axis=0) / len(each)
            for name, each in self.by_agent.items()
        }

    def totals(self) -> dict[str, float]:
        totals = {}
        for name, values in self.by_replicate.items():
            totals[name] = total = float(values.sum())
            if self._metrics[name].interval:
                deviations = values - total / len(values)
                totals[DEVIATIONS + name] = float(deviations @ deviations)
        return totals


class Scorer:
    """Scores the cells of one world at each record, once for each distinct estimate."""

    def __init__(self, model: Model, stream: Stream) -> None:
        self._model, self._stream, self._baselines = model, stream, model.baselines(stream)
        self._of_truth, self._of_pooled = against("truth"), against("pooled")
        self._of_baselines = {name: each for name, each in self._of_truth.items() if each.baselines}
        self._truth = np.empty(0)
        #: Each value's score against the truth with its totals, and its totals of all metrics.
        self._scores: dict[Value, tuple[Score, dict[str, float]]] = {}
        self._totals: dict[Value, dict[str, float]] = {}

    def advance(self, step: int) -> None:
        truth = self._model.truth(self._stream, step)
        kept = self._totals if truth is self._truth else {}
        self._scores = {value: self._scores[value] for value in kept}
        self._step, self._truth, self._totals = step, truth, {}
        local, self._pooled, self._has_local = self._baselines.at(step)
        self._local = Fixed(local)
        self._alone, self._together = (
            Score(each, truth, self._of_baselines) for each in (local, self._pooled)
        )

    def conclude(self) -> None:
        """In the end, an agent whose own rows leave Θ open has no local estimate."""
        has_local, self.has_pooled = self._baselines.fits()
        self._has_local = np.broadcast_to(has_local, self._stream.batch)
        has_rows = self._stream.count(self._stream.steps) > 0
        self.no_local_fit = np.where(has_rows, ~self._has_local, np.nan)

    def local_values(self) -> dict[str, Array]:
        """By agent, with NaN for one that has no local estimate."""
        known = True if self._has_local is None else self._has_local
        return {f"local_{k}": np.where(known, v, np.nan) for k, v in self._alone.by_agent.items()}

    def pooled_values(self) -> dict[str, Array]:
        return {f"pooled_{name}": values for name, values in self._together.by_replicate.items()}

    def baseline_totals(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for name, values in self._alone.by_replicate.items() if self._has_local is None else ():
            totals |= {f"local_{name}": values.sum(), f"{REPORTS}local_{name}": len(values)}
        for name, values in () if self._has_local is None else self.local_values().items():
            totals |= known_totals(name, values)
        return totals | {name: values.sum() for name, values in self.pooled_values().items()}

    def totals(self, held: Held) -> dict[str, float]:
        """Of what a cell holds: each metric's sum over replicates."""
        value = self._current(held)
        if value not in self._totals:
            if value not in self._scores:
                score = Score(self._estimate(value), self._truth, self._of_truth)
                self._scores[value] = score, score.totals()
            score, totals = self._scores[value]
            self._totals[value] = (
                totals | Score(score.estimate, self._pooled, self._of_pooled).totals()
            )
        return self._totals[value]

    def scores(self, held: Held) -> tuple[Score, Score]:
        """Against the truth, and against the pooled estimate."""
        value = self._current(held)
        known = self._scores.get(value)
        score = known[0] if known else Score(self._estimate(value), self._truth, self._of_truth)
        return score, Score(score.estimate, self._pooled, self._of_pooled)

    def _estimate(self, value: Value) -> Array:
        return np.broadcast_to(value.solve(), (*self._model.shape, *self._stream.batch))

    def _current(self, held: Held) -> Value:
        """An agent that has published nothing holds its local estimate."""
        value = held.value
        if value is None:
            return self._local
        if self._model.ages:
            age = np.broadcast_to(self._step - held.step, self._stream.batch)
            value = Fixed(self._model.aged(self._estimate(value), age))
        if held.covered is not None:
            value = Fixed(np.where(held.covered, value.solve(), self._local.solve()))
        return value
