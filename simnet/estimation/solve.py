"""α β⁺ for a batch of sums, accurately whatever the units of the features.

`pinv` judges rank against β's largest singular value, so it discards a feature that is merely
small, and gets no digit of NIST's Longley or Pontius right. Here rank is judged on β scaled to a
unit diagonal.
"""

import numpy as np

from simnet.estimation.packing import positions
from simnet.schema.base import Array

#: A pivot below this share of its diagonal entry may be rounding noise; eigenvalues then decide.
_SAFE_PIVOT = 1e-5
_TILE = 4096
EPSILON = float(np.finfo(np.float64).eps)


def least_squares(packed: Array, outputs: int, features: int) -> Array:
    """Θ (l, n, ...) with Θβ = α; where β is singular, the solution of least norm."""
    flat = packed.reshape(len(packed), -1)
    count = flat.shape[1]
    theta = np.empty((outputs, features, count))
    across_batch = features <= 32 and count >= 2 * features**2
    method = _eliminate_across_batch if across_batch else _factor_each
    tile = _TILE if across_batch else max(1, 2**22 // len(flat))
    for first in range(0, count, tile):
        sums, result = flat[:, first : first + tile], theta[..., first : first + tile]
        doubtful = ~method(sums, result)
        if doubtful.any():
            result[..., doubtful] = _by_eigenvalues(sums[:, doubtful], outputs, features)
    return theta.reshape(outputs, features, *packed.shape[1:])


def _eliminate_across_batch(sums: Array, theta: Array) -> Array:
    """LDLᵀ with one array operation for each row update. Returns where the pivots were safe."""
    outputs, features, count = theta.shape
    starts = positions(outputs, features).diagonal()
    work = sums.copy()
    rows = [work[start:][: features + outputs - i] for i, start in enumerate(starts)]
    safe = np.ones(count, bool)
    with np.errstate(all="ignore"):
        for i, row in enumerate(rows):
            safe &= row[0] > _SAFE_PIVOT * sums[starts[i]]
            scaled = row[1:] / row[0]
            for j in range(1, features - i):
                rows[i + j] -= scaled[j - 1] * row[j:]
            rows[i] = scaled
        for i in reversed(range(features)):
            later = features - i - 1
            theta[:, i] = rows[i][later:]
            if later:
                theta[:, i] -= np.einsum("jb,ljb->lb", rows[i][:later], theta[:, i + 1 :])
    return safe


def _scaled(sums: Array, outputs: int, features: int) -> tuple[Array, Array, Array]:
    """D⁻¹βD⁻¹ with a unit diagonal, D⁻¹αᵀ, and the column D; the batch axis comes first."""
    system = sums.T[:, positions(outputs, features)]
    scale = np.sqrt(np.abs(system.diagonal(axis1=1, axis2=2)))[..., None]
    scale[scale == 0] = 1
    system /= scale
    return system[..., :features] / scale.swapaxes(1, 2), system[..., features:], scale


def _factor_each(sums: Array, theta: Array) -> Array:
    """LAPACK, which wins for few or large matrices. Returns where the pivots were safe."""
    beta, alpha, scale = _scaled(sums, *theta.shape[:2])
    try:
        pivots = np.linalg.cholesky(beta).diagonal(axis1=1, axis2=2) ** 2
        theta[...] = (np.linalg.solve(beta, alpha) / scale).T
    except np.linalg.LinAlgError:
        return np.zeros(len(beta), bool)
    return np.asarray(pivots.min(axis=1) > _SAFE_PIVOT)


def rank_tolerance(features: int) -> float:
    """The share of scaled β's largest eigenvalue below which an eigenvalue is rounding noise."""
    return (16 + 2 * features) * EPSILON


def _by_eigenvalues(sums: Array, outputs: int, features: int) -> Array:
    finite = np.isfinite(sums).all(axis=0)
    beta, alpha, scale = _scaled(np.where(finite, sums, 0), outputs, features)
    values, vectors = np.linalg.eigh(beta)
    size = np.abs(values)
    kept = size > rank_tolerance(features) * size.max(axis=1, keepdims=True)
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
    return np.asarray(theta.T)
