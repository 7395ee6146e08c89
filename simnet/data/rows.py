"""All the rows of all workers, for models that have no sums to keep instead."""

import numpy as np

from simnet.data.samples import Samples
from simnet.data.source import Source
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.runs import runs
from simnet.schema.base import Array
from simnet.schema.randomness import Purpose, generator


class Rows:
    """Room for the rows of each worker up to a step, one worker after another in each replicate."""

    def __init__(self, source: Source, steps: int, agents: int, replicates: int) -> None:
        most = source.most_rows_until(steps)
        sizes = np.full(agents, most) if source.rows is None else source.rows.clip(0, most)
        self._likelihood_of, self._sizes = source.likelihood_of, np.tile(sizes, (replicates, 1))
        self._first = _starts(self._sizes)
        self._columns = np.empty((sum(source.theta.shape) + source.has_offset, self._sizes.sum()))
        self._present = np.full(self._columns.shape[1], source.last_steps is None)
        #: For rows that come at times of their own: the step of each, and where the next ones go.
        self._steps = None if source.last_steps is None else np.zeros(len(self._present), int)
        self._next = self._first.T.copy()

    def add(self, steps: range, samples: Samples) -> None:
        if self._steps is not None:
            self._append(steps, samples, self._steps)
            return
        done = steps.start - 1
        first = self._first[:, samples.drawing] + done
        sizes = np.minimum(self._sizes[0, samples.drawing] - done, len(steps))
        for size in np.unique(sizes):
            alike = sizes == size
            for array, new in (self._columns, samples.held), (self._present, samples.held_present):
                if new is not None:
                    values = new[:size] if alike.all() else new[:size].compress(alike, axis=-2)
                    view, at = runs(array, first[:, alike].T.ravel(), size)
                    view[at] = values.reshape(*values.shape[:-2], -1).T

    def _append(self, steps: range, samples: Samples, step_of_place: Array) -> None:
        """Gaps take no room."""
        present = samples.held_present
        assert present is not None
        places = (samples.narrowed(self._next) + present.cumsum(axis=0) - 1)[present]
        self._columns[:, places] = samples.held.swapaxes(0, 1)[:, present]
        self._present[places] = True
        step_of_place[places] = steps[-1] - samples.ages()[present.nonzero()[0]]
        self._next += samples.widened(present.sum(axis=0))

    def first(self, steps: int) -> Likelihood:
        """The rows of the first steps, before they are shuffled."""
        own = self._steps
        if own is None:
            own = 1 + np.arange(len(self._present)) - self._first.ravel()[self._owners()]
        count = self._count(early := self._present & (own <= steps))
        return self._likelihood_of(self._columns[:, early], _starts(count), count)

    def shuffled(self, seed: int, replicates: range) -> Likelihood:
        """Pilots cut the rows into blocks, so they go in random order, without the missing ones."""
        order, count = self._random_order(seed, replicates), self._sizes
        if not self._present.all():
            order, count = order[self._present[order]], self._count(self._present)
        for column in self._columns:
            column[: len(order)] = column.take(order)
        return self._likelihood_of(self._columns, _starts(count), count)

    def _owners(self) -> Array:
        return np.repeat(np.arange(self._sizes.size), self._sizes.ravel())

    def _count(self, chosen: Array) -> Array:
        counts = np.bincount(self._owners()[chosen], minlength=self._sizes.size)
        return counts.reshape(self._sizes.shape)

    def _random_order(self, seed: int, replicates: range) -> Array:
        """A permutation of each worker's places. Workers of one size are sorted together."""
        chances = np.empty(len(self._present))
        for replicate, own in zip(replicates, chances.reshape(len(replicates), -1), strict=True):
            generator(seed, Purpose.SHUFFLE, replicate).random(out=own)
        order, sizes = np.empty(len(chances), np.intp), self._sizes[0]
        for size in np.unique(sizes[sizes > 0]):
            first = self._first[:, sizes == size].ravel()
            view, at = runs(chances, first, size)
            ranks = np.argsort(view[at])
            view, at = runs(order, first, size)
            view[at] = np.add(ranks, first[:, None], out=ranks)
        return order


def _starts(count: Array) -> Array:
    return np.cumsum(count).reshape(count.shape) - count
