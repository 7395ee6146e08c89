"""Norms of a batch of matrices (l, n, ...)."""

import numpy as np

from simnet.schema.base import Array
from simnet.schema.kernels import (
    In3,
    Out1,
    beside,
    choose,
    compiles,
    inlined,
    kernel,
    lanes,
    summed,
    tiles,
    widest,
)

#: LAPACK is faster above so many rows, and in a short job below so many matrices for each row.
_LARGE, _MANY = 40, 40
_CONVERGED = 1e-12


def squared_frobenius(matrices: Array) -> Array:
    return np.einsum("ln...,ln...->...", matrices, matrices)


def spectral_norm(matrices: Array) -> Array:
    """The largest singular value: the root of the top eigenvalue of the smaller Gram matrix."""
    if matrices.shape[0] > matrices.shape[1]:
        matrices = matrices.swapaxes(0, 1)
    if len(matrices) == 1:
        return np.sqrt(squared_frobenius(matrices))
    if len(matrices) == 3:
        return np.sqrt(_top_of_three(np.einsum("in...,jn...->ij...", matrices, matrices)))
    flat = np.ascontiguousarray(matrices.reshape(*matrices.shape[:2], -1), float)
    squares = np.empty(flat.shape[2])
    if len(flat) == 2:
        _top_of_two(flat, squares)
    elif len(flat) <= _LARGE and (compiles() or len(squares) >= _MANY * len(flat)):
        with np.errstate(all="ignore"):
            _top_eigenvalues(flat, squares)
    else:
        grams = (each := np.ascontiguousarray(flat.transpose(2, 0, 1))) @ each.swapaxes(1, 2)
        finite = np.isfinite(grams).all(axis=(1, 2))
        squares[finite], squares[~finite] = np.linalg.eigvalsh(grams[finite])[:, -1], np.nan
    return np.sqrt(squares).reshape(matrices.shape[2:])


@kernel
def _top_of_two(matrices: In3, tops: Out1) -> None:
    """The larger root of the characteristic quadratic."""
    _, columns, count = matrices.shape
    for first, size in tiles(count):
        upper, lower, cross = np.zeros(size), np.zeros(size), np.zeros(size)
        for k in lanes(0, columns):
            for b in lanes(0, size):
                one, other = matrices[0, k, beside(b, first)], matrices[1, k, beside(b, first)]
                upper[b] += summed(one * one)
                lower[b] += summed(other * other)
                cross[b] += summed(one * other)
        for b in lanes(0, size):
            trace = upper[b] + lower[b]
            scale = 1 / (trace + 1e-300)  # Fourth powers would leave the range of floats.
            half_gap, skew = scale * (upper[b] - lower[b]) / 2, scale * cross[b]
            tops[beside(b, first)] = trace * (0.5 + np.sqrt(half_gap * half_gap + skew * skew))


def _top_of_three(gram: Array) -> Array:
    """The largest root of the characteristic cubic, in its trigonometric form."""
    mean = np.trace(gram) / 3
    gram /= mean + 1e-300
    a, b, c = gram[0, 0] - 1, gram[1, 1] - 1, gram[2, 2] - 1
    d, e, f = gram[0, 1], gram[0, 2], gram[1, 2]
    spread = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    cosine = np.clip(determinant / (2 * spread * spread * spread + 1e-300), -1, 1)
    return mean * (1 + 2 * spread * np.cos(np.arccos(cosine) / 3))


@kernel
def _top_eigenvalues(matrices: In3, tops: Out1) -> None:
    """Of M Mᵀ, which is scaled to a trace of 1 so that its polynomial cannot overflow."""
    rows, columns, count = matrices.shape
    tile = widest(count)
    part = np.zeros((rows, columns, tile))
    gram, trace = np.empty((rows, rows, tile)), np.empty(tile)
    for first, size in tiles(count):
        gram[:], trace[:] = 0, 1e-300
        for i in lanes(0, rows):
            for k in lanes(0, columns):
                for b in lanes(0, size):
                    part[i, k, b] = matrices[i, k, beside(b, first)]
        for i in range(rows):
            for j in lanes(i, rows):
                for k in lanes(0, columns):
                    for b in lanes(0, tile):
                        gram[i, j, b] += summed(part[i, k, b] * part[j, k, b])
            for b in lanes(0, tile):
                trace[b] += gram[i, i, b]
        for i in range(rows):
            for j in lanes(i, rows):
                for b in lanes(0, tile):
                    gram[i, j, b] /= trace[b]
        top = _largest_root(gram, _make_tridiagonal(gram, tile), tile)
        for b in lanes(0, size):
            tops[beside(b, first)] = top[b] * (trace[b] - 1e-300)


@inlined
def _make_tridiagonal(gram: Array, tile: int) -> Array:
    """By Householder's reflections, on the upper triangle. Returns the off-diagonal's squares."""
    rows = len(gram)
    squares, image = np.zeros((rows, tile)), np.empty((rows, tile))
    normal, scale, overlap = np.empty((rows, tile)), np.empty(tile), np.empty(tile)
    for k in range(rows - 1):
        image[:], overlap[:] = 0, 0
        for j in lanes(k + 1, rows):
            for b in lanes(0, tile):
                normal[j, b] = gram[k, j, b]
                squares[k, b] += summed(gram[k, j, b] ** 2)
        if k == rows - 2:
            break
        for b in lanes(0, tile):
            length = np.copysign(np.sqrt(squares[k, b]), normal[k + 1, b])
            scale[b] = choose(
                squares[k, b] > 1e-200, 1 / (squares[k, b] + length * normal[k + 1, b]), 0.0
            )
            normal[k + 1, b] += length
        for i in range(k + 1, rows):
            for j in lanes(i + 1, rows):
                for b in lanes(0, tile):
                    image[j, b] += gram[i, j, b] * normal[i, b]
            for j in lanes(i, rows):
                for b in lanes(0, tile):
                    image[i, b] += summed(gram[i, j, b] * normal[j, b])
            for b in lanes(0, tile):
                overlap[b] += image[i, b] * normal[i, b]
        for j in lanes(k + 1, rows):
            for b in lanes(0, tile):
                image[j, b] = scale[b] * (image[j, b] - 0.5 * scale[b] * overlap[b] * normal[j, b])
        for i in range(k + 1, rows):
            for j in lanes(i, rows):
                for b in lanes(0, tile):
                    gram[i, j, b] -= normal[i, b] * image[j, b] + image[i, b] * normal[j, b]
    return squares


@inlined
def _largest_root(gram: Array, squares: Array, tile: int) -> Array:
    """Laguerre's iteration, which falls to it from above, on a tridiagonal's polynomial p.

    p, p' and p'' follow from their recurrences over the leading minors.
    """
    rows, top, moving = len(gram), np.zeros(tile), np.ones(tile)
    now, before = np.empty((3, tile)), np.empty((3, tile))
    for i in range(rows):
        for b in lanes(0, tile):
            top[b] += (gram[i, i, b] - 1 / rows) ** 2 + 2 * squares[i, b]
    for b in lanes(0, tile):  # The bound of Wolkowicz and Styan.
        top[b] = 1 / rows + np.sqrt(top[b] * ((rows - 1) / rows))
    while moving.any():
        before[:], now[:], now[0] = 0, 0, 1e290  # Near a multiple root, p is tiny.
        for i in range(rows):
            for b in lanes(0, tile):
                gap, link = top[b] - gram[i, i, b], squares[i - 1, b]
                before[2, b] = gap * now[2, b] + 2 * now[1, b] - link * before[2, b]
                before[1, b] = gap * now[1, b] + now[0, b] - link * before[1, b]
                before[0, b] = gap * now[0, b] - link * before[0, b]
            now, before = before, now
        for b in lanes(0, tile):
            value = now[0, b]
            slope, bend = now[1, b] / value, now[2, b] / value
            spread = np.maximum((rows - 1) * ((rows - 1) * slope**2 - rows * bend), 0.0)
            step = moving[b] * rows / (slope + np.sqrt(spread))
            step = choose((value > 0) & (slope > 0), step, 0.0)
            top[b] -= step
            moving[b] = choose(step > _CONVERGED, 1.0, 0.0)
    return top
