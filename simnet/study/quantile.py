"""An exact quantile of more values than memory should hold."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from simnet.schema.base import Array

_DIGIT_BITS = 16


def quantile(chunks: Callable[[], Iterable[Array]], count: int, share: float) -> float:
    """Of `count` values, none negative, interpolated as NumPy does. NaN counts as the largest.

    Such floats are in the order of their bits, so each pass over the chunks settles one more digit
    of the two values on either side of the quantile.
    """
    position = share * (count - 1)
    ranks = np.array([math.floor(position), math.ceil(position)])
    found = np.zeros(2, np.int64)
    for shift in reversed(range(0, 64, _DIGIT_BITS)):
        tallies = np.zeros((2, 2**_DIGIT_BITS), np.int64)
        for values in chunks():
            leading, digits = np.divmod(np.abs(values).view(np.int64) >> shift, 2**_DIGIT_BITS)
            for tally, known in zip(tallies, found, strict=True):
                np.add.at(tally, digits[leading == known], 1)
        below = tallies.cumsum(axis=1) <= ranks[:, None]
        ranks -= tallies.sum(axis=1, where=below)
        found = (found << _DIGIT_BITS) + below.sum(axis=1)
    return float(np.interp(position % 1, [0, 1], found.view(float)))
