"""Errors of estimates, against the truth and the pooled estimate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simnet.data.stream import Stream
from simnet.engine.baselines import Baselines
from simnet.engine.recorder import Holdings, as_estimate
from simnet.estimation.norms import spectral_norm, squared_frobenius
from simnet.schema.base import Array


def known_mean(values: Array) -> Array:
    """Over the agents whose value is not NaN."""
    known = ~np.isnan(values)
    return np.sum(values, axis=0, where=known) / known.sum(axis=0)


@dataclass(eq=False)
class Score:
    """An estimate (l, n, agents, replicates) against one truth."""

    estimate: Array
    truth: Array

    @cached_property
    def _difference(self) -> Array:
        return self.estimate - self.truth

    @cached_property
    def errors(self) -> Array:
        return spectral_norm(self._difference)

    @cached_property
    def squares(self) -> Array:
        return squared_frobenius(self._difference)

    @cached_property
    def totals(self) -> tuple[float, float, float, float]:
        """Over replicates: the sums of error, error_worst and mse, and error's squared spread."""
        error = self.errors.sum(axis=0) / len(self.errors)
        total = float(error.sum())
        error -= total / len(error)
        worst = float(self.errors.max(axis=0).sum())
        return total, worst, float(self.squares.sum()) / len(self.squares), float(error @ error)


class Judge:
    """Scores the cells of one world at each record, once for each distinct estimate."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._shape = (stream.outputs, stream.features, *stream.batch)
        self.baselines = Baselines(stream)
        self._truth = np.empty(0)
        self._scores: dict[int, tuple[object, Score, float]] = {}
        self._earlier = self._scores

    def advance(self, step: int) -> None:
        truth = self._stream.truth(step)
        self._earlier = self._scores if truth is self._truth else {}
        self._scores, self._truth = {}, truth
        local, pooled, self._has_local = self.baselines.at(step)
        self.local, self.pooled = Score(local, truth), Score(pooled, truth)

    def conclude(self) -> None:
        """In the end, an agent whose own rows leave Θ open has no local estimate."""
        self._has_local = self.baselines.fits_alone()
        has_rows = self._stream.count(self._stream.steps) > 0
        self.no_local_fit = np.where(has_rows, ~self._has_local, np.nan)

    def local_errors(self) -> Array:
        """NaN for an agent that has no local estimate."""
        errors = self.local.errors
        return errors if self._has_local is None else np.where(self._has_local, errors, np.nan)

    def local_total(self) -> tuple[float, int]:
        """The sum of local_error over the replicates that have one, and their number."""
        if self._has_local is None:
            return self.local.totals[0], self._shape[3]
        means = known_mean(self.local_errors())
        return float(np.nansum(means)), int(np.sum(~np.isnan(means)))

    def score(self, holdings: Holdings) -> tuple[Score, float]:
        """The score of what a cell holds, and the sum over replicates of distance_to_pooled."""
        value = holdings.value
        if value is not None and holdings.covered is not None:
            value = np.where(holdings.covered, as_estimate(value), self.local.estimate)
        if id(value) not in self._scores:
            if value is None:
                score = self.local
            elif id(value) in self._earlier:
                score = self._earlier[id(value)][1]
            else:
                score = Score(np.broadcast_to(as_estimate(value), self._shape), self._truth)
            distance = float(self.distances(score).sum()) / self._shape[2]
            # Holding the value keeps its id from being reused.
            self._scores[id(value)] = value, score, distance
        return self._scores[id(value)][1:]

    def distances(self, score: Score) -> Array:
        return spectral_norm(score.estimate - self.pooled.estimate)
