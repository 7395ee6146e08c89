"""Sums in which a sample that is k steps old has the weight λ^k."""

import math
from itertools import pairwise

import numpy as np

from simnet.data.samples import Samples
from simnet.estimation.packing import packed_size, sum_products
from simnet.schema.base import Array

_FAINTEST = 1e-30


class FadingSums:
    """`packed` holds α and β so far, and `fading` the weight last left to all that came before.

    Sums that nothing replaces stop fading before they underflow, which would give Θ = 0.
    """

    def __init__(self, shape: tuple[int, int], batch: tuple[int, int], forgetting: float) -> None:
        self.forgetting = forgetting
        self.packed: Array = np.zeros((packed_size(*shape), *batch))
        self.fading: Array | float = 1.0
        self._peak = np.zeros(batch)
        #: The most steps to add at once, lest the first of them underflow.
        self.longest_block = max(1, int(200 / (1e-15 - math.log(forgetting))))

    def add(self, samples: Samples) -> Array:
        """Returns the samples as they were weighted."""
        ages = samples.ages()[:, None, None, None]
        faded = (
            samples.held * self.forgetting ** (ages / 2) if self.forgetting < 1 else samples.held
        )
        self.fading = self._fading_over(int(ages.max(initial=-1)) + 1)
        earlier = self.fading * self.packed
        total = sum_products(faded, samples.features, samples.narrowed(earlier))
        self.packed = samples.widened(total, earlier)
        return faded

    def add_each(self, samples: Samples) -> Array:
        """Returns the sums (steps, numbers, agents, replicates) after each sample."""
        side_by_side = samples.held.swapaxes(0, 1)[None]
        sums = samples.widened(sum_products(side_by_side, samples.features)).swapaxes(0, 1)
        for earlier, later in pairwise(sums):
            later += self.forgetting * earlier
        sums += self._fading_over(np.arange(1, len(sums) + 1)[:, None, None, None]) * self.packed
        self.packed = sums[-1]
        return sums

    def _fading_over(self, steps: Array | int) -> Array | float:
        if self.forgetting == 1:
            return 1.0
        size = np.abs(self.packed).max(axis=0)
        self._peak = np.maximum(self._peak, size)
        return np.clip(_FAINTEST * self._peak / (size + 1e-300), self.forgetting**steps, 1)
