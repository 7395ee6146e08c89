"""The local and the pooled estimate, against which a protocol is measured."""

from typing import NamedTuple

import numpy as np

from simnet.data.stream import Stream
from simnet.estimation.families import GAUSSIAN
from simnet.estimation.recursive import RecursiveFit
from simnet.schema.base import Array

_EVERYONE = slice(None)
#: With fewer features, solving afresh is as cheap as a Sherman–Morrison update.
_WORTH_UPDATING = 4


class Estimates(NamedTuple):
    """`exists` is false in replicates where the pooled likelihood has no maximum."""

    local: Array
    pooled: Array
    exists: Array | None = None


class Baselines:
    def __init__(self, stream: Stream) -> None:
        self._stream, self._recursive, self._step = stream, RecursiveFit(), 0

    def at(self, step: int) -> Estimates:
        """Steps must rise. Likelihoods other than the Gaussian are fitted only at the last."""
        stream = self._stream
        if stream.family != GAUSSIAN:
            local = stream.likelihood().fit
            weights = stream.likelihood().rows * local.valid + 1e-300
            start = np.sum(local.theta * weights, axis=1, keepdims=True) / weights.sum(axis=0)
            pooled = stream.likelihood().pooled().minimise(start)
            if not pooled.valid.all():  # The workers' mean may be too wild a start.
                pooled = stream.likelihood().pooled().fit
            return Estimates(local.theta[None], pooled.theta[None], pooled.valid[0])
        sums, follows = stream.sums(step), step == self._step + 1
        self._step = step
        if follows and step < stream.steps and stream.features >= _WORTH_UPDATING:
            sample = stream.samples(range(step, step + 1), _EVERYONE, _EVERYONE)
            return Estimates(
                self._recursive.update(sample.x[0], sample.y[0], lambda: sums),
                sums.pooled().solve(),
            )
        self._recursive = RecursiveFit()
        return Estimates(sums.solve(), sums.pooled().solve())
