"""All the rows of all workers, for models that have no sums to keep instead."""

import numpy as np

from simnet.data.samples import Samples
from simnet.estimation.families import Family
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.runs import runs
from simnet.schema.base import Array
from simnet.schema.randomness import Purpose, generator


class Rows:
    """Room for `sizes` rows of each worker, one worker after another in each replicate."""

    def __init__(self, width: int, sizes: Array, replicates: int) -> None:
        self._sizes = np.tile(sizes, (replicates, 1))
        self._first = _starts(self._sizes)
        self._columns = np.empty((width, self._sizes.sum()))
        self._present = np.ones(self._columns.shape[1], bool)

    def add(self, steps: range, samples: Samples) -> None:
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

    def first(self, steps: int, family: Family) -> Likelihood:
        """The rows of the first steps, before they are shuffled."""
        early = np.arange(len(self._present)) - self._first.ravel()[self._owners()] < steps
        count = self._count(early & self._present)
        return Likelihood(family, self._columns[:, early & self._present], _starts(count), count)

    def shuffled(self, family: Family, seed: int, replicates: range) -> Likelihood:
        """Pilots cut the rows into blocks, so they go in random order, without the missing ones."""
        order, count = self._random_order(seed, replicates), self._sizes
        if not self._present.all():
            order, count = order[self._present[order]], self._count(self._present)
        for column in self._columns:
            column[: len(order)] = column.take(order)
        return Likelihood(family, self._columns, _starts(count), count)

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
