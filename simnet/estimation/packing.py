"""The layout in which α and β travel: the upper trapezoid of [β | αᵀ], row after row."""

import math
from functools import cache

import numpy as np

from simnet.schema.base import Array
from simnet.schema.kernels import (
    In1,
    In2,
    In3,
    Out1,
    Out2,
    beside,
    compiles,
    kernel,
    kernel_for,
    lanes,
    summed,
    tiles,
)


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


def sum_products(samples: Array, features: int, earlier: Array | None = None) -> Array:
    """Packed α = Σ y xᵀ and β = Σ x xᵀ of `samples` (steps, n + l, ...), each x above its y.

    They are added to a copy of the `earlier` sums, if given.
    """
    steps, width, *batch = samples.shape
    flat = samples.reshape(steps, width, math.prod(batch))
    shape = packed_size(width - features, features), flat.shape[2]
    packed = np.empty(shape)
    earlier = np.zeros(shape) if earlier is None else np.ascontiguousarray(earlier).reshape(shape)
    if flat.shape[2] < (4 if compiles() else 32) or (
        features > (40 if compiles() else 16) and steps > 4
    ):
        each = np.ascontiguousarray(flat.transpose(2, 1, 0), float)
        # BLAS does half the work for a symmetric product, which pays unless y is wide.
        rows = each if 4 * features > 3 * width else each[:, :features]
        _add_upper(rows @ each.swapaxes(1, 2), features, earlier, packed)
    else:
        _add_products(np.ascontiguousarray(flat, float), features, earlier, packed)
    return packed.reshape(len(packed), *batch)


def _by_indexing(products: Array, features: int, earlier: Array, packed: Array) -> None:
    width = products.shape[2]
    np.add(earlier, products.transpose(1, 2, 0)[trapezoid(width - features, features)], out=packed)


@kernel_for(_by_indexing)
def _add_upper(products: In3, features: int, earlier: In2, packed: Out2) -> None:
    count, _, width = products.shape
    place = 0
    for i in range(features):
        for j in range(i, width):
            for b in lanes(0, count):
                packed[place, b] = earlier[place, b] + products[b, i, j]
            place += 1


def _by_einsum(samples: Array, features: int, earlier: Array, packed: Array) -> None:
    width = samples.shape[1]
    for row, first in enumerate(positions(width - features, features).diagonal()):
        np.einsum(
            "tb,tjb->jb", samples[:, row], samples[:, row:], out=packed[first:][: width - row]
        )
    packed += earlier


@kernel_for(_by_einsum)
def _add_products(samples: In3, features: int, earlier: In2, packed: Out2) -> None:
    """Four steps at a time, so that a total is fetched and stored less often."""
    steps, width, count = samples.shape
    for first, size in tiles(count):
        for place in range(len(packed)):
            for b in lanes(first, first + size):
                packed[place, b] = earlier[place, b]
        for t in range(0, steps, 4):
            place = 0
            for i in range(features):
                for j in range(i, width):
                    if t + 4 <= steps:
                        for b in lanes(first, first + size):
                            packed[place, b] += (
                                samples[t, i, b] * samples[t, j, b]
                                + samples[t + 1, i, b] * samples[t + 1, j, b]
                                + samples[t + 2, i, b] * samples[t + 2, j, b]
                                + samples[t + 3, i, b] * samples[t + 3, j, b]
                            )
                    else:
                        for last in range(t, steps):
                            for b in lanes(first, first + size):
                                packed[place, b] += samples[last, i, b] * samples[last, j, b]
                    place += 1


def beta_norm(packed: Array, outputs: int, squares: Array) -> Array:
    """‖β‖_F, in units in which features with these mean `squares` are of size 1."""
    rows, columns = trapezoid(outputs, len(squares))
    units = np.append(np.where(squares > 0, squares, 1) ** -0.5, np.zeros(outputs))
    weights = units[rows] * units[columns] * np.where(rows == columns, 1, math.sqrt(2))
    totals, flat = np.zeros(packed.shape[1:]), np.ascontiguousarray(packed).reshape(len(packed), -1)
    _add_weighted_squares(weights, flat, totals.reshape(-1))
    return np.sqrt(totals)


@kernel
def _add_weighted_squares(weights: In1, packed: In2, totals: Out1) -> None:
    for first, size in tiles(len(totals)):
        for place in range(len(weights)):
            if weights[place]:
                for b in lanes(first, first + size):
                    totals[b] += (weights[place] * packed[place, b]) ** 2


def through_beta(gaps: Array, packed: Array) -> Array:
    """tr(G β Gᵀ) for G (l, n, ...), without unpacking β."""
    forms, flat = np.zeros(gaps.shape[2:]), np.ascontiguousarray(packed).reshape(len(packed), -1)
    _add_forms(np.ascontiguousarray(gaps).reshape(*gaps.shape[:2], -1), flat, forms.reshape(-1))
    return forms


@kernel
def _add_forms(gaps: In3, packed: In2, forms: Out1) -> None:
    outputs, features, count = gaps.shape
    for first, size in tiles(count):
        for k in range(outputs):
            start = 0
            for i in range(features):
                for b in lanes(first, first + size):
                    forms[b] += gaps[k, i, b] * gaps[k, i, b] * packed[start, b]
                for j in lanes(i + 1, features):
                    for b in lanes(first, first + size):
                        both = 2 * gaps[k, i, b] * gaps[k, j, b]
                        forms[b] += summed(both * packed[beside(j, start - i), b])
                start += features + outputs - i


def triangle(symmetric: Array) -> Array:
    """The n(n + 1)/2 numbers that a message needs of matrices (n, n, ...)."""
    return symmetric[trapezoid(0, len(symmetric))]


def from_triangle(numbers: Array) -> Array:
    return numbers[positions(0, math.isqrt(2 * len(numbers)))]


def from_lower_triangle(numbers: Array) -> Array:
    """The lower triangular matrices (n, n, agents, replicates) whose transposes gave these."""
    symmetric = from_triangle(numbers)
    return symmetric * np.tri(len(symmetric))[..., None, None]
