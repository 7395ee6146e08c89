"""Norms of a batch of matrices (l, n, ...)."""

import numpy as np

from simnet.schema.base import Array


def squared_frobenius(matrices: Array) -> Array:
    return np.asarray(np.einsum("ln...,ln...->...", matrices, matrices))


def spectral_norm(matrices: Array) -> Array:
    """The largest singular value: the root of the top eigenvalue of the smaller Gram matrix."""
    if matrices.shape[0] > matrices.shape[1]:
        matrices = matrices.swapaxes(0, 1)
    if len(matrices) == 1:
        return np.asarray(np.sqrt(squared_frobenius(matrices)))
    if len(matrices) == 2:
        first, second = np.einsum("ln...,ln...->l...", matrices, matrices)
        cross = np.einsum("n...,n...->...", *matrices)
        half_gap = (first - second) / 2
        return np.asarray(np.sqrt(second + half_gap + np.sqrt(half_gap**2 + cross**2)))
    each = np.ascontiguousarray(np.moveaxis(matrices, (0, 1), (-2, -1)))
    gram = each @ each.swapaxes(-1, -2)
    finite = np.isfinite(gram).all(axis=(-1, -2))
    gram[~finite] = 0
    return np.where(finite, np.sqrt(np.linalg.eigvalsh(gram)[..., -1]), np.nan)
