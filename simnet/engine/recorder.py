"""Which estimate each agent holds at each record. The recorder bins times; it is not a process."""

from bisect import bisect_right
from copy import copy
from dataclasses import dataclass

import numpy as np

from simnet.engine.setup import Experiment
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS

_MOST_PENDING = 8


def as_estimate(value: Sums | Array) -> Array:
    return value.solve() if isinstance(value, Sums) else value


@dataclass(eq=False)
class Publication:
    """An estimate that counts from `times` (agents, replicates) on, `where` it is published.

    `lag` is each agent's longest wait so far from a phase's step to its estimate. `first` and
    `last` are the first records that see any of it and all of it.
    """

    value: Sums | Array
    where: Array | None
    times: Array
    lag: Array
    first: int
    last: int


class Holdings:
    """The published estimates of one cell: `value` where `covered`, or everywhere if that is None.

    An agent that has published nothing holds its local estimate.
    """

    def __init__(self, boundaries: list[int]) -> None:
        self.value: Sums | Array | None = None
        self.covered: Array | None = None
        self.lag: Array = np.zeros((1, 1), np.int64)
        #: The mean over replicates of the longest lag, in seconds.
        self.mean_lag = 0.0
        self._boundaries = boundaries
        self._pending: list[Publication] = []
        self._record = 0

    def copy(self) -> "Holdings":
        twin = copy(self)
        twin._pending = self._pending.copy()
        return twin

    def add(self, publication: Publication) -> None:
        pending = self._pending
        if publication.where is None:
            # What is replaced before any record sees it is never computed.
            while pending and pending[-1].first >= publication.last:
                pending.pop()
        pending.append(publication)
        if len(pending) > _MOST_PENDING and pending[0].last <= self._record:
            self._apply(pending.pop(0), self._record)

    def advance(self, record: int) -> None:
        """Take up all that this record sees."""
        self._record = record + 1
        if not self._pending:
            return
        for publication in self._pending:
            if publication.first <= record:
                self._apply(publication, record)
        self._pending = [each for each in self._pending if each.last > record]
        self.mean_lag = float(self.lag.max(axis=0).sum()) / self.lag.shape[1] / NANOSECONDS

    def _apply(self, publication: Publication, record: int) -> None:
        seen = publication.where
        lag = publication.lag
        if publication.last > record:
            in_time = publication.times < self._boundaries[record]
            seen = in_time if seen is None else in_time & seen
        self.lag = lag if seen is None else np.where(seen, lag, self.lag)
        if seen is None:
            self.value, self.covered = publication.value, None
        elif self.value is None:
            self.value, self.covered = publication.value, seen
        elif seen.any():
            self.value = np.where(seen, as_estimate(publication.value), as_estimate(self.value))
            self.covered = None if self.covered is None else self.covered | seen
        if self.covered is not None and self.covered.all():
            self.covered = None


class Recorder:
    """The estimates and reported figures of an experiment, for each of its stops."""

    def __init__(self, experiment: Experiment, replicates: int) -> None:
        self._boundaries = experiment.world.boundaries
        self._batch = (experiment.world.agents, replicates)
        #: One for each checkpoint begun so far. The last stands for all later checkpoints too.
        self.holdings = [Holdings(self._boundaries)]
        self.finished = np.zeros((experiment.checkpoints, replicates), np.int64)
        self.standard_errors: Array | None = None
        self._figures: dict[str, dict[int, Array]] = {}

    def record_of(self, time: int) -> int:
        return bisect_right(self._boundaries, time)

    def publish(self, publication: Publication, checkpoint: int) -> None:
        while len(self.holdings) <= checkpoint:
            self.holdings.append(self.holdings[-1].copy())
        for holdings in self.holdings[checkpoint:]:
            holdings.add(publication)
        if publication.last >= len(self._boundaries) - 1:
            times = publication.times * (True if publication.where is None else publication.where)
            finished = self.finished[checkpoint:]
            np.maximum(finished, times.max(axis=0), out=finished)

    def report(
        self,
        name: str,
        value: Array | float,
        where: Array | None,
        checkpoint: int,
        part: tuple[slice, slice],
    ) -> None:
        checkpoints = self._figures.setdefault(name, {})
        if checkpoint not in checkpoints:
            checkpoints[checkpoint] = np.full(self._batch, np.nan)
        np.copyto(checkpoints[checkpoint][part], value, where=True if where is None else where)

    def figures(self, checkpoint: int) -> dict[str, Array]:
        """The last value that each agent reported under each name, or NaN."""
        figures = {}
        for name, checkpoints in self._figures.items():
            figures[name] = np.full(self._batch, np.nan)
            for earlier in sorted(each for each in checkpoints if each <= checkpoint):
                np.copyto(
                    figures[name], checkpoints[earlier], where=~np.isnan(checkpoints[earlier])
                )
        return figures
