"""Least squares with an intercept for each site."""

import numpy as np

from simnet.data.stream import Stream
from simnet.estimation.solve import is_definite
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimator
from simnet.models.least_squares import LeastSquares
from simnet.schema.base import Array


class SiteEffects(LeastSquares):
    """An agent alone knows nothing of the other sites' intercepts, and takes its own for them."""

    def local(self, stream: Stream) -> Estimator:
        return _Alone(stream, self.source.intercepts)

    def has_local_fit(self, stream: Stream) -> Array:
        if not stream.own_sums:
            return stream.count(stream.steps) > self.features - self.source.intercepts
        return is_definite(
            _with_one_intercept(stream.sums(stream.steps), self.source.intercepts).beta
        )


def _with_one_intercept(sums: Sums, intercepts: int) -> Sums:
    starts = np.r_[0, intercepts : len(sums.beta)]
    beta = np.add.reduceat(np.add.reduceat(sums.beta, starts, axis=0), starts, axis=1)
    return Sums.of(np.add.reduceat(sums.alpha, starts, axis=1), beta)


class _Alone(Estimator):
    settles, shared_as = True, "own site"

    def __init__(self, stream: Stream, intercepts: int) -> None:
        super().__init__(stream)
        self._intercepts = intercepts
        self._places = np.maximum(np.arange(stream.features) - intercepts + 1, 0)

    def at(self, steps: list[int]) -> list[Array]:
        own = (_with_one_intercept(self.stream.sums(step), self._intercepts) for step in steps)
        return [sums.solve()[:, self._places] for sums in own]
