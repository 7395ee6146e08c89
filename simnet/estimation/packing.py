"""The layout in which α and β travel: the upper trapezoid of [β | αᵀ], row after row."""

import math
from functools import cache

import numpy as np

from simnet.schema.base import Array


def packed_size(outputs: int, features: int) -> int:
    return outputs * features + features * (features + 1) // 2


@cache
def trapezoid(outputs: int, features: int) -> tuple[Array, Array]:
    """The row and column in [β | αᵀ] of each packed number."""
    return np.triu_indices(features, m=features + outputs)


@cache
def positions(outputs: int, features: int) -> Array:
    """Where each entry of [β | αᵀ], of shape (n, n + l), is among the packed numbers."""
    rows, columns = trapezoid(outputs, features)
    index = np.zeros((features + outputs,) * 2, np.intp)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index[:features]


def pack(alpha: Array, beta: Array) -> Array:
    return np.concatenate([beta, alpha.swapaxes(0, 1)], axis=1)[trapezoid(*alpha.shape[:2])]


def sum_products(samples: Array, features: int) -> Array:
    """Packed α = Σ y xᵀ and β = Σ x xᵀ of `samples` (steps, n + l, ...), each x above its y."""
    steps, width, *batch = samples.shape
    outputs = width - features
    flat = samples.reshape(steps, width, math.prod(batch))
    if flat.shape[2] < 32 or (features > 16 and steps > 4):
        each = np.ascontiguousarray(flat.transpose(2, 1, 0))
        products = each[:, :features] @ each.swapaxes(1, 2)
        upper: Array = products.transpose(1, 2, 0)[trapezoid(outputs, features)]
        return upper.reshape(len(upper), *batch)
    packed = np.empty((packed_size(outputs, features), flat.shape[2]))
    for row, first in enumerate(positions(outputs, features).diagonal()):
        np.einsum("tb,tjb->jb", flat[:, row], flat[:, row:], out=packed[first:][: width - row])
    return packed.reshape(-1, *batch)


def triangle(symmetric: Array) -> Array:
    """The n(n + 1)/2 numbers that a message needs of matrices (n, n, ...)."""
    return symmetric[trapezoid(0, len(symmetric))]


def from_triangle(numbers: Array) -> Array:
    return numbers[positions(0, math.isqrt(2 * len(numbers)))]


def from_lower_triangle(numbers: Array) -> Array:
    """The lower triangular matrices (n, n, agents, replicates) whose transposes gave these."""
    symmetric = from_triangle(numbers)
    return symmetric * np.tri(len(symmetric))[..., None, None]
