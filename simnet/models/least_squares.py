"""y = Θx + η, estimated by α β⁺."""

import numpy as np

from simnet.data.stream import Stream
from simnet.estimation.recursive import RecursiveFit
from simnet.estimation.solve import is_definite
from simnet.models.model import Baselines, Estimates, Model
from simnet.schema.base import Array

_EVERYONE = slice(None)
#: With fewer features, solving afresh is as cheap as a Sherman–Morrison update.
_WORTH_UPDATING = 4


class LeastSquares(Model):
    def baselines(self, stream: Stream) -> Baselines:
        return _Solved(stream)


class _Solved(Baselines):
    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._recursive, self._step = RecursiveFit(), 0
        self._has_rows: Array | None = np.zeros(stream.batch, bool)

    def at(self, step: int) -> Estimates:
        stream = self.stream
        sums, follows = stream.sums(step), step == self._step + 1
        self._step = step
        if self._has_rows is not None:
            has_rows = np.asarray(sums.packed.any(axis=0))
            self._has_rows = None if has_rows.all() else has_rows
        if follows and step < stream.steps and stream.features >= _WORTH_UPDATING:
            sample = stream.samples(range(step, step + 1), _EVERYONE, _EVERYONE)
            local = self._recursive.update(sample.x[0], sample.y[0], lambda: sums)
        else:
            self._recursive, local = RecursiveFit(), sums.solve()
        return Estimates(local, sums.pooled().solve(), self._has_rows)

    def fits(self) -> tuple[Array, Array]:
        """If even all rows together leave Θ open, α β⁺ is as good a fit as there is."""
        sums = self.stream.sums(self.stream.steps)
        pooled = is_definite(sums.pooled().beta)[0]
        return np.where(pooled, is_definite(sums.beta), sums.packed.any(axis=0)), pooled
