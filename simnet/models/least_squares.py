"""y = Θx + η, estimated by α β⁺."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from simnet.data.fading import FadingSums
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.recursive import RecursiveFit
from simnet.estimation.solve import is_definite
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimate, Estimator, Recursive
from simnet.models.model import Model
from simnet.schema.base import Array
from simnet.schema.kernels import compiles

#: With fewer features, solving afresh is as cheap as a Sherman–Morrison update.
_WORTH_UPDATING, _WORTH_UPDATING_COMPILED = 10, 24


class LeastSquares(Model):
    def local(self, stream: Stream) -> Estimator:
        return _Local(stream)

    def pooled(self, stream: Stream) -> Estimator:
        return _Pooled(stream)

    def has_local_fit(self, stream: Stream) -> Array:
        """If even all rows together leave Θ open, α β⁺ is as good a fit as there is."""
        sums = stream.sums(stream.steps)
        pooled = is_definite(sums.pooled().beta)[0]
        if not stream.own_sums:
            return stream.count(stream.steps) >= np.where(pooled, self.features, 1)
        return np.where(pooled, is_definite(sums.beta), sums.packed.any(axis=0))


class _Local(Estimator):
    settles, shared_as = True, "sums"

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._recursive, self._step = RecursiveFit(), 0

    def at(self, steps: list[int]) -> list[Estimate]:
        return list(self._estimates(steps))

    def _estimates(self, steps: list[int]) -> Iterator[Estimate]:
        stream, everyone = self.stream, slice(None)
        is_wide = stream.features >= (_WORTH_UPDATING_COMPILED if compiles() else _WORTH_UPDATING)
        for step in steps:
            follows, self._step = step == self._step + 1, step
            if (
                follows
                and is_wide
                and stream.own_sums
                and not stream.crowded
                and step < stream.steps
            ):
                sample = stream.samples(range(step, step + 1), everyone, everyone)
                yield self._recursive.update(sample.x[0], sample.y[0], partial(stream.sums, step))
            else:
                self._recursive = RecursiveFit()
                yield stream.sums(step)


class _Pooled(Estimator):
    settles = True

    def at(self, steps: list[int]) -> list[Sums]:
        return [self.stream.sums(step).pooled() for step in steps]

    def exists(self, steps: list[int]) -> Array:
        return np.array([is_definite(sums.beta) for sums in self.at(steps)])


class Faded(Recursive):
    """Each agent's α β⁺, where a sample that is k steps old has the weight λ^k."""

    def __init__(self, stream: Stream, forgetting: float) -> None:
        super().__init__(stream)
        self._shape, self.shared_as = (stream.outputs, stream.features), ("faded", forgetting)
        self._sums = FadingSums(self._shape, stream.batch, forgetting)
        self.longest_block = self._sums.longest_block

    def learn(self, samples: Samples, each: bool) -> list[Sums]:
        if each:
            return [Sums(packed, *self._shape) for packed in self._sums.add_each(samples)]
        self._sums.add(samples)
        return [Sums(self._sums.packed, *self._shape)]
