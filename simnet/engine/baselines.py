"""The local and the pooled estimate, against which a protocol is measured."""

from typing import NamedTuple

import numpy as np

from simnet.data.stream import Stream
from simnet.estimation.families import GAUSSIAN
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.recursive import RecursiveFit
from simnet.estimation.solve import is_definite
from simnet.schema.base import Array

_EVERYONE = slice(None)
#: With fewer features, solving afresh is as cheap as a Sherman–Morrison update.
_WORTH_UPDATING = 4


class Estimates(NamedTuple):
    """`has_local` marks the agents that have a local estimate; None stands for all."""

    local: Array
    pooled: Array
    has_local: Array | None


class Baselines:
    def __init__(self, stream: Stream) -> None:
        self._stream, self._recursive, self._step = stream, RecursiveFit(), 0
        self._found: Array = np.empty(0, bool)
        self._has_rows: Array | None = np.zeros(stream.batch, bool)

    def fits_alone(self) -> Array:
        """Which agents' own likelihoods have a single maximum, at the last step."""
        if self._stream.family != GAUSSIAN:
            return self._stream.likelihood().fit.valid
        # If even all rows together leave Θ open, α β⁺ is as good a fit as there is.
        sums = self._stream.sums(self._stream.steps)
        return np.where(self.pooled_exists(), is_definite(sums.beta), sums.packed.any(axis=0))

    def pooled_exists(self) -> Array:
        """In which replicates the pooled likelihood has a single maximum, at the last step."""
        if self._stream.family != GAUSSIAN:
            return self._found
        beta = self._stream.sums(self._stream.steps).pooled().beta
        return is_definite(beta)[0]

    def at(self, step: int) -> Estimates:
        """Steps must rise. Likelihoods other than the Gaussian are fitted only at the last."""
        stream = self._stream
        if stream.family != GAUSSIAN:
            return self._by_likelihood(stream.likelihood())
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

    def _by_likelihood(self, data: Likelihood) -> Estimates:
        local, everyone = data.fit, data.pooled()
        weights = data.rows * local.valid + 1e-300
        start = np.sum(local.theta * weights, axis=1, keepdims=True) / weights.sum(axis=0)
        theta, valid, _ = everyone.minimise(start)
        if not valid.all():  # The workers' mean may be too wild a start.
            theta, valid = np.where(valid, theta, everyone.fit.theta), valid | everyone.fit.valid
        self._found = valid[0]
        return Estimates(local.theta[None], theta[None], local.valid)
