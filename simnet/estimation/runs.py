"""Runs of consecutive rows in one flat array, which is how workers of any sizes are stored."""

import numpy as np

from simnet.schema.base import Array


def runs(array: Array, first: Array, length: int) -> tuple[Array, Array | slice]:
    """A view and an index into it that gives `array[..., f : f + length]` for each f in `first`.

    The array must be contiguous. The index is a slice if it can be, so that nothing is copied.
    """
    # NumPy's sliding_window_view takes as long as all the arithmetic on a small worker.
    shape = array.shape[-1] - length + 1, *array.shape[:-1], length
    view = np.ndarray(shape, array.dtype, array, strides=(array.strides[-1], *array.strides))
    step = int(first[1] - first[0]) if len(first) > 1 else 1
    if step > 0 and not np.count_nonzero(first[1:] - first[:-1] - step):
        return view, slice(first[0], first[-1] + 1, step)
    return view, first
