"""A floor under a curvature that fades in directions where no new samples come."""

import numpy as np

from simnet.estimation.matrices import (
    batch_first,
    batch_last,
    cholesky,
    congruent,
    diagonal,
    invert,
    made_definite,
    product,
    transposed,
)
from simnet.schema.base import Array

_REMEMBERED = 1e-2
#: By this factor β must differ from what fading alone would have left, to count as news.
_NEWS = 10


class CurvatureFloor:
    """Under forgetting, a stuck or silent feature makes a standard error grow without limit.

    An error that is small in standard errors then grows too. So in a direction without news, the
    curvature stays at a hundredth of what it last was, and the estimate stays where it is.
    """

    def __init__(self, features: int, replicates: int) -> None:
        #: β as of the last news in each direction, and what fading has left of that.
        self._informed, self._faded = np.zeros((2, features, features, 1, replicates))

    def fade(self, fading: float) -> None:
        self._faded = self._faded * fading

    def rebase(self, factor: Array, where: Array) -> None:
        self._informed = np.where(where, congruent(factor, self._informed), self._informed)
        self._faded = np.where(where, congruent(factor, self._faded), self._faded)

    def raised(self, beta: Array, rounding: Array, where: Array) -> Array:
        """`beta` is definite, and up to `rounding` of it may be no information at all."""
        first = ~self._informed.any(axis=(0, 1))
        root = cholesky(made_definite(np.where(first, beta, self._informed), 1e-15))
        values, vectors = np.linalg.eigh(batch_first(congruent(invert(root), beta)))
        # In these directions the informed β is I, and this one is diagonal.
        share, back = np.moveaxis(values, -1, 0), product(root, batch_last(vectors))
        left, noise = (diagonal(congruent(invert(back), each)) for each in (self._faded, rounding))
        news = first | (share > _NEWS * (left + noise)) | (_NEWS * share < left)

        def matrix(shares: Array) -> Array:
            return product(back * shares, transposed(back))

        self._informed = np.where(where, matrix(np.where(news, share, 1)), self._informed)
        self._faded = np.where(where, matrix(np.where(news, share, left)), self._faded)
        return beta + matrix(np.where(news, 0, np.maximum(_REMEMBERED - share, 0)))
