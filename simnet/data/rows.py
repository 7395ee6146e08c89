"""All the rows of all workers, for models that have no sums to keep instead."""

import numpy as np

from simnet.data.source import Samples
from simnet.estimation.families import Family
from simnet.estimation.likelihood import Likelihood
from simnet.schema.randomness import Purpose, generator


class Rows:
    """Each feature's rows lie together in memory, which makes weighting them much faster."""

    def __init__(self, width: int, batch: tuple[int, int], steps: int) -> None:
        self._columns = np.empty((width, *batch[::-1], steps))
        self._present = np.ones(self._columns.shape[1:], bool)

    def add(self, steps: range, samples: Samples) -> None:
        rows = slice(steps.start - 1, steps.stop - 1)
        self._columns[..., rows] = samples.values.transpose(1, 3, 2, 0)
        if samples.present is not None:
            self._present[..., rows] = samples.present.T

    def shuffled(self, family: Family, seed: int, replicates: range) -> Likelihood:
        """Pilots cut the rows into blocks, so they go in random order, the missing ones last."""
        shape = self._present.shape
        chances = np.array(
            [generator(seed, Purpose.SHUFFLE, r).random(shape[1:]) for r in replicates]
        )
        order = np.argsort(chances + ~self._present).reshape(-1, shape[2])
        order += shape[2] * np.arange(len(order))[:, None]
        for column in self._columns:
            column[...] = column.take(order).reshape(shape)
        x = np.moveaxis(self._columns[:-1], 0, -1)
        return Likelihood(family, x, self._columns[-1], self._present.sum(axis=-1))
