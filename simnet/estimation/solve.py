"""α β⁺ for a batch of sums, accurately whatever the units of the features.

`pinv` judges rank against β's largest singular value, so it discards a feature that is merely
small, and gets no digit of NIST's Longley or Pontius right. Here rank is judged on β scaled to a
unit diagonal.
"""

import numpy as np

from simnet.estimation.matrices import diagonal
from simnet.estimation.packing import pack, positions
from simnet.schema.base import Array

#: A pivot below this share of its diagonal entry may be rounding noise; eigenvalues then decide.
_SAFE_PIVOT = 1e-5
_TILE_NUMBERS = 2**15
_LARGE = 40
EPSILON = float(np.finfo(np.float64).eps)


def least_squares(packed: Array, outputs: int, features: int) -> Array:
    """Θ (l, n, ...) with Θβ = α; where β is singular, the solution of least norm."""
    return _solve(packed, outputs, features)[0]


def solve_definite(matrix: Array, vector: Array) -> tuple[Array, Array]:
    """matrix⁻¹ vector for (p, p, ...) and (p, ...), and where the matrix is positive definite."""
    solution, definite = _solve(pack(vector[None], matrix), 1, len(vector))
    return solution[0], definite


def is_definite(matrix: Array) -> Array:
    return solve_definite(matrix, matrix[0])[1]


def inverse(matrix: Array) -> Array:
    """The pseudo-inverse of symmetric matrices (n, n, ...)."""
    identity = np.zeros(matrix.shape)
    diagonal(identity)[...] = 1
    return least_squares(pack(identity, matrix), len(matrix), len(matrix))


def _solve(packed: Array, outputs: int, features: int) -> tuple[Array, Array]:
    flat = packed.reshape(len(packed), -1)
    count = flat.shape[1]
    theta = np.empty((outputs, features, count))
    definite = np.ones(count, bool)
    method, tile = _factor_each, max(1, 2**22 // len(flat))
    if features > _LARGE:
        method = _factor_in_turn
    elif count >= 24:
        method, tile = _eliminate_across_batch, max(256, _TILE_NUMBERS // len(flat))
    for first in range(0, count, tile):
        sums, result = flat[:, first : first + tile], theta[..., first : first + tile]
        doubtful = ~method(sums, result)
        if doubtful.any():
            careful = _by_eigenvalues(sums[:, doubtful], outputs, features)
            result[..., doubtful], definite[first : first + tile][doubtful] = careful
    return theta.reshape(outputs, features, *packed.shape[1:]), definite.reshape(packed.shape[1:])


def _eliminate_across_batch(sums: Array, theta: Array) -> Array:
    """LDLᵀ with a few array operations for each row. Returns where the pivots were safe."""
    outputs, features, count = theta.shape
    starts = positions(outputs, features).diagonal()
    rows, scaled = np.empty((2, features, features + outputs, count))
    safe = np.ones(count, bool)
    with np.errstate(all="ignore"):
        for i, start in enumerate(starts):
            row = rows[i, i:]
            row[...] = sums[start : start + len(row)]
            if i:
                row -= np.einsum("kb,kjb->jb", rows[:i, i], scaled[:i, i:])
            safe &= row[0] > _SAFE_PIVOT * sums[start]
            np.divide(row[1:], row[0], out=scaled[i, i + 1 :])
        theta[...] = scaled[:, features:].swapaxes(0, 1)
        for i in reversed(range(features - 1)):
            theta[:, i] -= np.einsum("jb,ljb->lb", scaled[i, i + 1 : features], theta[:, i + 1 :])
    return safe


def _factor_in_turn(sums: Array, theta: Array) -> Array:
    """For large matrices, where one factorisation outweighs the loop. Returns the same."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    outputs, features, count = theta.shape
    upper = np.triu(np.ones((features, features + outputs), bool))
    system, safe = np.zeros(upper.shape), np.zeros(count, bool)
    for number, packed in enumerate(np.ascontiguousarray(sums.T)):
        system[upper] = packed
        factor, failure = dpotrf(system[:, :features].T, lower=True, clean=False)
        safe[number] = not failure and np.all(
            factor.diagonal() ** 2 > _SAFE_PIVOT * system.diagonal()
        )
        theta[..., number] = dpotrs(factor, system[:, features:], lower=True)[0].T
    return safe


def _scaled(sums: Array, outputs: int, features: int) -> tuple[Array, Array, Array]:
    """D⁻¹βD⁻¹ with a unit diagonal, D⁻¹αᵀ, and the column D; the batch axis comes first."""
    system = sums.T[:, positions(outputs, features)]
    scale = np.sqrt(np.abs(system.diagonal(axis1=1, axis2=2)))[..., None]
    scale[scale == 0] = 1
    system /= scale
    return system[..., :features] / scale.swapaxes(1, 2), system[..., features:], scale


def _factor_each(sums: Array, theta: Array) -> Array:
    """LAPACK, which wins for a few small matrices. Returns where the pivots were safe."""
    if not np.isfinite(sums).all():
        return np.zeros(sums.shape[1], bool)
    beta, alpha, scale = _scaled(sums, *theta.shape[:2])
    try:
        pivots = np.linalg.cholesky(beta).diagonal(axis1=1, axis2=2) ** 2
        theta[...] = (np.linalg.solve(beta, alpha) / scale).T
    except np.linalg.LinAlgError:
        return np.zeros(len(beta), bool)
    return pivots.min(axis=1) > _SAFE_PIVOT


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
