"""Estimators that need no network. They are the baselines."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Hashable, Sequence

import numpy as np

from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.sums import Sums
from simnet.schema.base import MAX_STEPS, Array

#: Θ (l, n, agents or 1, replicates), or sums that stand for α β⁺.
Estimate = Sums | Array


class Estimator(ABC):
    """Follows the samples of one chunk of replicates."""

    #: Whether it changes ever more slowly, as a fit of all samples so far does. If so, its average
    #: error is taken from fewer steps.
    settles = False
    #: Estimators with the same value here, other than None, are computed once for all cells.
    shared_as: Hashable = None

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    @abstractmethod
    def at(self, steps: list[int]) -> Sequence[Estimate]:
        """An estimate for each step. Steps rise, also from one call to the next."""

    def exists(self, steps: list[int]) -> Array | None:
        """Who has an estimate (steps, agents, replicates) at the steps last asked for.

        None stands for all. By default, those who have had a sample.
        """
        if self.stream.count(steps[0]).all():
            return None
        return np.array([self.stream.count(step) > 0 for step in steps])

    def reach(self, step: int) -> None:  # noqa: B027
        """The samples up to `step` are about to be let go."""


class Recursive(Estimator):
    """One that must see every sample."""

    #: The most steps that `learn` can take at once.
    longest_block = MAX_STEPS

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._step, self._block = 0, 1

    @abstractmethod
    def learn(self, samples: Samples, each: bool) -> Sequence[Estimate]:
        """The estimate after `each` sample, or else only after the last."""

    def at(self, steps: list[int]) -> list[Estimate]:
        estimates: list[Estimate] = []
        offsets = [step - number for number, step in enumerate(steps)]
        while (done := len(estimates)) < len(steps):
            if steps[done] == self._step + 1 and not self.stream.crowded:
                last_in_a_row = steps[bisect_left(offsets, offsets[done] + 1) - 1]
                estimates += self._towards(last_in_a_row, each=True)
            else:
                latest = self._towards(steps[done], each=False)
                estimates += latest if self._step == steps[done] else ()
        return estimates

    def reach(self, step: int) -> None:
        while self._step < step:
            self._towards(step, each=False)

    def _towards(self, step: int, each: bool) -> Sequence[Estimate]:
        steps = range(self._step + 1, min(step, self._step + self._block) + 1)
        samples = self.stream.samples(steps, slice(None), slice(None), copy=False)
        self._step, self._block = steps[-1], samples.next_block(self.longest_block)
        return self.learn(samples, each)
