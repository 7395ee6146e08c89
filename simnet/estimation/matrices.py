"""Small linear algebra on matrices (n, n, ...) and vectors (n, ...) with their batch axes last."""

from collections.abc import Sequence

import numpy as np

from simnet.schema.base import Array


def dot(first: Array, second: Array) -> Array:
    return np.einsum("i...,i...->...", first, second)


def apply(matrix: Array, vector: Array) -> Array:
    return np.einsum("ij...,j...->i...", matrix, vector)


def product(first: Array, second: Array) -> Array:
    return np.einsum("ij...,jk...->ik...", first, second)


def transposed(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def diagonal(matrix: Array) -> Array:
    return np.einsum("ii...->i...", matrix)


def congruent(factor: Array, symmetric: Array) -> Array:
    """F S Fᵀ."""
    return product(product(factor, symmetric), transposed(factor))


def batch_first(matrix: Array) -> Array:
    return np.moveaxis(matrix, (0, 1), (-2, -1))


def batch_last(matrix: Array) -> Array:
    return np.moveaxis(matrix, (-2, -1), (0, 1))


def made_definite(symmetric: Array, floor: float) -> Array:
    """With each eigenvalue, at a unit diagonal, replaced by its size, and by 1 if under `floor`.

    A direction of which the matrix knows nothing thus gets an ordinary curvature, and a Newton
    step along it stays short.
    """
    matrix = batch_first(np.where(np.isfinite(symmetric).all(axis=(0, 1)), symmetric, 0))
    scale = np.sqrt(np.abs(matrix.diagonal(axis1=-2, axis2=-1)))
    largest = scale.max(axis=-1, keepdims=True)
    scale = np.where(scale > 0, scale, np.where(largest > 0, largest, 1))
    outer = scale[..., :, None] * scale[..., None, :]
    values, vectors = np.linalg.eigh(matrix / outer)
    values = np.where(np.abs(values) < floor, 1, np.abs(values))
    return batch_last((vectors * values[..., None, :]) @ vectors.swapaxes(-1, -2) * outer)


def cholesky(definite: Array) -> Array:
    """The lower triangular L with L Lᵀ = `definite`."""
    return batch_last(np.linalg.cholesky(batch_first(definite)))


def square_root(semidefinite: Array) -> Array:
    """The symmetric S with S S = `semidefinite`, for one matrix."""
    values, vectors = np.linalg.eigh(semidefinite)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T


def invert(regular: Array) -> Array:
    return batch_last(np.linalg.inv(batch_first(regular)))


def log_determinant(symmetric: Array) -> Array:
    """With a slight ridge, so that it also grows while the matrix is singular."""
    ridge = np.eye(len(symmetric))[..., None, None] * (1e-9 * diagonal(symmetric) + 1e-100)
    return np.linalg.slogdet(batch_first(symmetric + ridge))[1]


def side_by_side(arrays: Sequence[Array], axis: int) -> Array:
    """Like np.stack, but a lone array is not copied."""
    if len(arrays) == 1:
        return arrays[0][(slice(None),) * axis + (None,)]
    return np.stack(arrays, axis)
