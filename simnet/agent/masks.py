"""Choosing between numbers by what arrived."""

from typing import Annotated

import numpy as np

from simnet.schema.base import Array
from simnet.schema.kernels import In2, Out2, compiles, kernel, lanes


def where(mask: Array, if_so: Array, if_not: Array | None = None) -> Array:
    """`np.where`, which is slow on a mask without pattern. By default the rest is 0."""
    same = if_not is None or if_not.shape == if_so.shape
    if not (compiles() and same and mask.size and mask.shape == if_so.shape[-2:]):
        return np.where(mask, if_so, 0 if if_not is None else if_not)
    chosen, others = np.empty(if_so.shape), np.zeros(mask.size) if if_not is None else if_not
    rows = (np.ascontiguousarray(a, float).reshape(-1, mask.size) for a in (if_so, others, chosen))
    _choose(mask.ravel(), *rows)
    return chosen


@kernel
def _choose(
    mask: Annotated[Array, "boolean", 1, True], if_so: In2, if_not: In2, chosen: Out2
) -> None:
    """Only ever compiled. `if_not` has one row if it stands for all."""
    for i in range(len(chosen)):
        others = if_not[i % len(if_not)]
        for b in lanes(0, len(mask)):
            one, other = if_so[i, b], others[b]
            chosen[i, b] = one if mask[b] else other
