"""α β⁺ for a batch of sums, accurately whatever the units of the features.

`pinv` judges rank against β's largest singular value, so it discards a feature that is merely
small, and gets no digit of NIST's Longley or Pontius right. Here rank is judged on β scaled to a
unit diagonal.
"""

from contextlib import suppress

import numpy as np

from simnet.estimation.matrices import diagonal
from simnet.estimation.packing import pack, positions
from simnet.schema.base import Array
from simnet.schema.kernels import (
    Flags,
    In2,
    Out2,
    Out3,
    beside,
    compiles,
    kernel,
    lanes,
    tiles,
    widest,
)

#: A pivot below this share of its diagonal entry may be rounding noise; eigenvalues then decide.
_SAFE_PIVOT = 1e-5
#: Of features, and of matrices.
_LARGE, _MANY = 40, 24
EPSILON = float(np.finfo(np.float64).eps)


def least_squares(packed: Array, outputs: int, features: int) -> Array:
    """Θ (l, n, ...) with Θβ = α; where β is singular, the solution of least norm."""
    return solve_sums(packed, outputs, features)[0]


def solve_definite(matrix: Array, vector: Array) -> tuple[Array, Array]:
    """matrix⁻¹ vector for (p, p, ...) and (p, ...), and where the matrix is positive definite."""
    solution, definite = solve_sums(pack(vector[None], matrix), 1, len(vector))
    return solution[0], definite


def is_definite(matrix: Array) -> Array:
    return solve_definite(matrix, matrix[0])[1]


def inverse(matrix: Array) -> Array:
    """The pseudo-inverse of symmetric matrices (n, n, ...)."""
    identity = np.zeros(matrix.shape)
    diagonal(identity)[...] = 1
    inverted = least_squares(pack(identity, matrix), len(matrix), len(matrix))
    # Each row has its own rounding, which one triangle would spread into the weakest directions.
    return (inverted + inverted.swapaxes(0, 1)) / 2


def solve_sums(packed: Array, outputs: int, features: int) -> tuple[Array, Array]:
    """`least_squares`, and where β is positive definite."""
    flat = packed.reshape(len(packed), -1)
    theta, definite = eliminated(flat, outputs, features)
    doubtful, most = np.flatnonzero(~definite), 1 + 2**22 // len(flat)
    for some in (doubtful[first : first + most] for first in range(0, len(doubtful), most)):
        theta[..., some], definite[some] = _by_eigenvalues(flat[:, some], outputs, features)
    return theta.reshape(outputs, features, *packed.shape[1:]), definite.reshape(packed.shape[1:])


def eliminated(packed: Array, outputs: int, features: int) -> tuple[Array, Array]:
    """Θ by elimination alone, and where that is safe, because β is clearly definite."""
    flat = np.ascontiguousarray(packed.reshape(len(packed), -1), float)
    count = flat.shape[1]
    theta, safe = np.empty((outputs, features, count)), np.ones(count, bool)
    if features > _LARGE:
        _factor_in_turn(flat, theta, safe)
    elif count >= _MANY or compiles():
        with np.errstate(all="ignore"):
            _eliminate(flat, theta, safe)
    else:
        _factor_each(flat, theta, safe)
    return theta.reshape(outputs, features, *packed.shape[1:]), safe.reshape(packed.shape[1:])


@kernel
def _eliminate(sums: In2, theta: Out3, safe: Flags) -> None:
    """LDLᵀ of [β | αᵀ] row by row, and back substitution. Clears `safe` where a pivot is not."""
    outputs, features, count = theta.shape
    width, tile = features + outputs, widest(count)
    row, pivots, factor = np.ones((width, tile)), np.empty((features, tile)), np.empty(tile)
    scaled = np.empty((features, width, tile))
    for first, size in tiles(count):
        start = 0
        for i in range(features):
            for j in lanes(i, width):
                for b in lanes(0, size):
                    row[j, b] = sums[beside(j, start - i), beside(b, first)]
            for k in range(i):
                for b in lanes(0, tile):
                    factor[b] = scaled[k, i, b] * pivots[k, b]
                for j in lanes(i, width):
                    for b in lanes(0, tile):
                        row[j, b] -= factor[b] * scaled[k, j, b]
            for b in lanes(0, size):
                safe[beside(b, first)] &= row[i, b] > _SAFE_PIVOT * sums[start, beside(b, first)]
            for b in lanes(0, tile):
                pivots[i, b] = row[i, b]
                factor[b] = 1 / row[i, b]
            for j in lanes(i + 1, width):
                for b in lanes(0, tile):
                    scaled[i, j, b] = row[j, b] * factor[b]
            start += width - i
        for i in range(features - 1, -1, -1):
            for j in lanes(features, width):
                for b in lanes(0, tile):
                    row[j, b] = scaled[i, j, b]
                for k in range(i + 1, features):
                    for b in lanes(0, tile):
                        row[j, b] -= scaled[i, k, b] * scaled[k, j, b]
                for b in lanes(0, tile):
                    scaled[i, j, b] = row[j, b]
                for b in lanes(0, size):
                    theta[beside(j, -features), i, beside(b, first)] = row[j, b]


@kernel
def _unpack(sums: In2, number: int, beta: Out2, alpha: Out2) -> None:
    features, start = len(beta), 0
    for i in range(features):
        for j in lanes(i, features):
            beta[i, j] = sums[beside(j, start - i), number]
        for j in lanes(0, len(alpha)):
            alpha[j, i] = sums[beside(j, start + features - i), number]
        start += features + len(alpha) - i


def _factor_in_turn(sums: Array, theta: Array, safe: Array) -> None:
    """LAPACK on large matrices, where one factorisation outweighs the loop."""
    from scipy.linalg.lapack import dposv

    outputs, features, _ = theta.shape
    beta, alpha = np.zeros((features, features)), np.empty((outputs, features))
    for number in range(len(safe)):
        _unpack(sums, number, beta, alpha)
        least = _SAFE_PIVOT * beta.diagonal()
        factor, solution, failure = dposv(beta.T, alpha.T, True, overwrite_a=True, overwrite_b=True)
        safe[number] = not failure and (factor.diagonal() ** 2 > least).all()
        theta[..., number] = solution.T


def _scaled(sums: Array, outputs: int, features: int) -> tuple[Array, Array, Array]:
    """D⁻¹βD⁻¹ with a unit diagonal, D⁻¹αᵀ, and the column D; the batch axis comes first."""
    system = sums.T[:, positions(outputs, features)]
    scale = np.sqrt(np.abs(system.diagonal(axis1=1, axis2=2)))[..., None]
    scale[scale == 0] = 1
    system /= scale
    return system[..., :features] / scale.swapaxes(1, 2), system[..., features:], scale


def _factor_each(sums: Array, theta: Array, safe: Array) -> None:
    """LAPACK, which wins for a few small matrices."""
    safe[...] = False
    with suppress(np.linalg.LinAlgError):
        if np.isfinite(sums).all():
            beta, alpha, scale = _scaled(sums, *theta.shape[:2])
            pivots = np.linalg.cholesky(beta).diagonal(axis1=1, axis2=2) ** 2
            theta[...] = (np.linalg.solve(beta, alpha) / scale).T
            safe[...] = pivots.min(axis=1) > _SAFE_PIVOT


def _by_eigenvalues(sums: Array, outputs: int, features: int) -> tuple[Array, Array]:
    finite = np.isfinite(sums).all(axis=0)
    beta, alpha, scale = _scaled(np.where(finite, sums, 0), outputs, features)
    values, vectors = np.linalg.eigh(beta)
    size = np.abs(values)
    # Below this share of the largest, an eigenvalue is rounding noise.
    kept = size > (16 + 2 * features) * EPSILON * size.max(axis=1, keepdims=True)
    inverse_values = np.divide(1, values, out=np.zeros_like(values), where=kept)[..., None]
    theta = vectors @ (inverse_values * (vectors.swapaxes(1, 2) @ alpha)) / scale
    regular = kept.all(axis=1)
    # Elimination loses fewer digits than the eigenvectors do.
    theta[regular] = np.linalg.solve(beta[regular], alpha[regular]) / scale[regular]
    if not regular.all():
        # Least norm is meant in the features' own units, so remove β's null space in those.
        null_first = np.argsort(kept[~regular], axis=1, kind="stable")[:, None]
        directions = np.take_along_axis((vectors / scale)[~regular], null_first, axis=2)
        is_null = ~np.take_along_axis(kept[~regular, None], null_first, axis=2)
        null = np.linalg.qr(directions).Q * is_null
        theta[~regular] -= null @ (null.swapaxes(1, 2) @ theta[~regular])
    theta[~finite] = np.nan
    return theta.T, regular & (values[:, 0] > 0)


def standard_errors(hessian: Array) -> Array:
    """√diag(H⁻¹), or NaN where H is not positive definite."""
    return np.sqrt(np.where(is_definite(hessian), diagonal(inverse(hessian)), np.nan))


def noise_level(squares: Array, explained: Array | float, rows: Array, parameters: int) -> Array:
    """The usual estimate of σ, or NaN if rows are too few or the difference is lost to rounding."""
    residual = squares - explained
    known = (rows > parameters) & (residual >= 1e-12 * explained)
    return np.sqrt(np.where(known, residual, np.nan) / np.maximum(rows - parameters, 1))
