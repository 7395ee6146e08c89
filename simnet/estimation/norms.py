"""Norms of a batch of matrices (l, n, ...)."""

import numpy as np

from simnet.estimation.matrices import batch_first
from simnet.schema.base import Array


def squared_frobenius(matrices: Array) -> Array:
    return np.einsum("ln...,ln...->...", matrices, matrices)


def spectral_norm(matrices: Array) -> Array:
    """The largest singular value: the root of the top eigenvalue of the smaller Gram matrix."""
    if matrices.shape[0] > matrices.shape[1]:
        matrices = matrices.swapaxes(0, 1)
    if len(matrices) == 1:
        return np.sqrt(squared_frobenius(matrices))
    if matrices.shape[:2] == (2, 2):
        # The sum of the moduli of its rotation and its reflection; the commonest case by far.
        (a, b), (c, d) = matrices
        return (_modulus(a + d, b - c) + _modulus(a - d, b + c)) / 2
    if len(matrices) == 2:
        first, second = np.einsum("ln...,ln...->l...", matrices, matrices)
        cross = np.einsum("n...,n...->...", *matrices)
        return np.sqrt((first + second) / 2 + _modulus((first - second) / 2, cross))
    if len(matrices) == 3:
        return np.sqrt(_top_of_three(np.einsum("in...,jn...->ij...", matrices, matrices)))
    each = np.ascontiguousarray(batch_first(matrices)).reshape(-1, *matrices.shape[:2])
    tile = max(1, 2**15 // each[0].size)
    tops = [_top_by_squaring(each[first : first + tile]) for first in range(0, len(each), tile)]
    return np.sqrt(np.concatenate(tops)).reshape(matrices.shape[2:])


def _modulus(real: Array, imaginary: Array) -> Array:
    """Overwrites both, which makes it several times faster than np.hypot."""
    real *= real
    imaginary *= imaginary
    real += imaginary
    return np.sqrt(real)


def _top_of_three(gram: Array) -> Array:
    """The largest root of the characteristic cubic, in its trigonometric form."""
    mean = np.trace(gram) / 3
    a, b, c = gram[0, 0] - mean, gram[1, 1] - mean, gram[2, 2] - mean
    d, e, f = gram[0, 1], gram[0, 2], gram[1, 2]
    spread = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    cosine = np.clip(determinant / (2 * spread * spread * spread + 1e-300), -1, 1)
    return mean + 2 * spread * np.cos(np.arccos(cosine) / 3)


def _top_by_squaring(each: Array) -> Array:
    """G^512 is a multiple of the projector on G's top eigenvector, unless the top two are close.

    Small products are several times faster than LAPACK's eigenvalues, which serve for the rest.
    """
    gram = each @ np.ascontiguousarray(each.swapaxes(1, 2))
    power = gram
    for _ in range(3):
        power = power / (np.einsum("bii->b", power)[:, None, None] + 1e-300)
        for _ in range(3):
            power = power @ power
    trace = np.einsum("bii->b", power) + 1e-100
    top = np.einsum("bij,bij->b", gram, power) / trace
    purity = np.einsum("bij,bij->b", power, power) / trace**2
    close = (purity < 1 - 1e-8) & np.isfinite(top)
    top[close] = np.linalg.eigvalsh(gram[close])[:, -1]
    return top
