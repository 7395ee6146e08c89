"""Finite-sample bounds on the spectral norm of the error. docs/guarantees.md derives them.

An agent whose sums are Σ_j w_j (α_j, β_j), with w_j ≥ 0 adding to 1, holds a weighted least-squares
estimate. Given the features, each row of its error is normal with covariance ση² C, where

    C = β⁻¹ β₂ β⁻¹,    β = Σ w_j β_j,    β₂ = Σ w_j² β_j.

The radii bound C, either before the features are seen or after. A guarantee also includes float64's
rounding, which grows with the signal as noise does not.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simnet.estimation.matrices import apply, batch_first, diagonal
from simnet.estimation.solve import EPSILON, inverse, is_definite
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array

#: The shares of the risk that may go to the features. Choosing among them uses no data.
_FEATURE_SHARES = (0.03, 0.1, 0.3)
#: Past this, rounding in β could rival the statistical error, so nothing is certified.
_WORST_CONDITION = 1e11
_MEAN_GRID = np.append(0, np.geomspace(1e-3, 1e3, 200))


class Spread(NamedTuple):
    """Upper limits on the `largest` of an agent's weights, and on the sum of their `squares`."""

    largest: float
    squares: float

    @classmethod
    def equal(cls, agents: int) -> "Spread":
        """One agent gives the local estimate, and all of them the pooled one."""
        return cls(1 / agents, 1 / agents)


def _deviation(risk: float) -> float:
    """The u that a 1-Lipschitz function of standard normals exceeds its mean by, at this risk."""
    return math.sqrt(2 * math.log(1 / risk))


@lru_cache
def gaussian_norm(rows: int, columns: int, risk: float) -> float:
    """g with P(‖G‖ > g) ≤ risk for a standard normal matrix G; exact for a single row.

    It is the least of the Frobenius norm's quantile, √l + √n + u, and Edelman's bound
    P(‖G‖² > x) ≤ K P(χ²_(l+n−1) > x) with K = √π Γ((l + n − 1)/2) / (Γ(l/2) Γ(n/2)).
    """
    from scipy.special import chdtri

    freedom = rows + columns - 1
    log_k = (
        math.lgamma(0.5)
        + math.lgamma(freedom / 2)
        - math.lgamma(rows / 2)
        - math.lgamma(columns / 2)
    )
    squares = min(chdtri(rows * columns, risk), chdtri(freedom, risk * math.exp(-log_k)))
    return min(math.sqrt(squares), math.sqrt(rows) + math.sqrt(columns) + _deviation(risk))


def error_bound(
    steps: Array | float,
    shape: tuple[int, int],
    spread: Spread,
    assume: Assume,
    confidence: float = 0.95,
) -> Array:
    """A radius that holds with this confidence after `steps` samples each, known in advance.

    It needs `assume.sigma_x` and `assume.sigma_noise`, and is infinite while samples are too few.
    """
    if assume.sigma_x is None or assume.sigma_noise is None:
        raise ValueError("a bound in advance needs sigma_x and sigma_noise")
    steps, risk = np.asarray(steps, float), 1 - confidence
    limits = [_by_largest_weight]
    if spread.largest > spread.squares:
        limits.append(_by_squared_weights)
    radii = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for share in _FEATURE_SHARES:
            covariance = np.min(
                [limit(steps, shape[1], spread, assume, share * risk) for limit in limits], axis=0
            )
            radius = (
                assume.sigma_noise * gaussian_norm(*shape, (1 - share) * risk) * np.sqrt(covariance)
            )
            radii.append(np.where(np.isfinite(covariance), radius, np.inf))
    return np.min(radii, axis=0)


def _least_eigenvalue(
    steps: Array, features: int, largest: float, risk: float, lost_rows: int
) -> Array:
    """Of Σ w z zᵀ for standard normal z, after `lost_rows` of the heaviest are set aside."""
    mean_norm = np.sqrt(np.maximum(steps - (lost_rows + 1) * largest, 0))
    shortfall = math.sqrt(largest) * (math.sqrt(features) + _deviation(risk))
    return np.maximum(mean_norm - shortfall, 0) ** 2


def _least_of_the_noise(
    steps: Array, features: int, spread: Spread, assume: Assume, risk: float
) -> Array:
    """For the features without their means. Scales that may differ act as means, and cost n rows.

    With one scale, the matrix Bernstein bound is the better where weights are uneven.
    """
    low, high = _sigma_x(assume)
    if low < high:
        return _least_eigenvalue(steps, features, spread.largest, risk, features)
    shortfall = np.sqrt(2 * (features + 2) * steps * spread.squares * math.log(features / risk))
    return np.maximum(
        _least_eigenvalue(steps, features, spread.largest, risk, 0), steps - shortfall
    )


def _greatest_root(steps: Array | float, features: int, spread: Spread, risk: float) -> Array:
    """The root of the greatest eigenvalue of Σ w² z zᵀ."""
    return np.sqrt(steps * spread.squares) + spread.largest * (
        math.sqrt(features) + _deviation(risk)
    )


def _sigma_x(assume: Assume) -> tuple[float, float]:
    return assume.sigma_x or (0, math.inf)


def _by_largest_weight(
    steps: Array, features: int, spread: Spread, assume: Assume, risk: float
) -> Array:
    """‖C‖ ≤ w_max / λ_min(β). Means of any size cost only n rows."""
    low, high = _sigma_x(assume)
    lost_rows = 0 if assume.mean_norm == 0 and low == high else features
    least = _least_eigenvalue(steps, features, spread.largest, risk, lost_rows)
    return spread.largest / (low**2 * least)


def _by_squared_weights(
    steps: Array, features: int, spread: Spread, assume: Assume, risk: float
) -> Array:
    """‖C‖ ≤ max over unit v of vᵀβ₂v / (vᵀβv)², which is sharper when the weights are uneven.

    Both forms depend on v's share of the means, a = Σ w (μᵀv)², so the ratio is bounded on each
    interval of a grid of a.
    """
    (low, high), w = _sigma_x(assume), spread.largest
    events = 2 if assume.mean_norm == 0 else 4
    least = low**2 * _least_of_the_noise(steps, features, spread, assume, risk / events)[..., None]
    greatest = (high * _greatest_root(steps, features, spread, risk / events)[..., None]) ** 2
    if assume.mean_norm == 0:
        return (greatest / least**2)[..., 0]
    cross = high * math.sqrt(w) * gaussian_norm(features, features, risk / events)
    most = np.sqrt(steps)[..., None] * (math.inf if assume.mean_norm is None else assume.mean_norm)
    root_a = np.minimum(np.sqrt(least * _MEAN_GRID), most)
    above = w * (root_a[..., 1:] ** 2 + 2 * cross * root_a[..., 1:]) + greatest
    lowest_at = np.clip(cross, root_a[..., :-1], root_a[..., 1:])
    below = np.maximum(lowest_at**2 - 2 * cross * lowest_at + least, 0)
    # Past the grid, vᵀβv is so large that w_max / vᵀβv will do.
    beyond = np.where(
        root_a[..., -1:] < most, w / np.maximum(root_a[..., -1:] - 2 * cross, 0) ** 2, 0
    )
    return np.maximum(np.max(above / below**2, axis=-1), beyond[..., 0])


def observed_radius(beta: Array, outputs: int, largest: float, risk: float) -> Array:
    """The radius for ση = 1 once β (n, n, ...) is known, from C ⪯ w_max β⁻¹.

    Where few directions are weak, Laurent and Massart's bound on the Frobenius norm is the smaller.
    """
    values = largest * _inverse_eigenvalues(beta)
    top, level = values.max(axis=-1), math.log(1 / risk)
    spectral = gaussian_norm(outputs, len(beta), risk) ** 2 * top
    frobenius = outputs * values.sum(axis=-1) + 2 * np.sqrt(
        outputs * level * np.sum(values**2, axis=-1)
    )
    return np.sqrt(np.minimum(spectral, frobenius + 2 * level * top))


def observed_radius_by_squares(
    beta: Array,
    step: int,
    outputs: int,
    spread: Spread,
    assume: Assume,
    risk: float,
    feature_risk: float,
) -> Array:
    """Likewise from ‖C‖ ≤ λ_max(β₂) / λ_min(β)². No agent sees β₂, so `assume` has to bound it."""
    from_means = math.sqrt(step * spread.squares) * (
        math.inf if assume.mean_norm is None else assume.mean_norm
    )
    root = from_means + _sigma_x(assume)[1] * _greatest_root(step, len(beta), spread, feature_risk)
    return gaussian_norm(outputs, len(beta), risk) * root * _inverse_eigenvalues(beta).max(axis=-1)


def _inverse_eigenvalues(beta: Array) -> Array:
    """From the inverse, where β's weakest direction is the largest and so the most accurate."""
    inverted = inverse(beta)
    conditioned = np.einsum("ii...,ii...->...", inverted, beta) < _WORST_CONDITION
    usable = is_definite(beta) & conditioned
    return np.where(usable[..., None], np.abs(np.linalg.eigvalsh(batch_first(inverted))), np.inf)


def noise_ceiling(residual_squares: Array, freedom: Array, risk: float) -> Array:
    """An upper confidence limit on ση from a sum of squares that is ση² χ² with this freedom."""
    from scipy.special import gammaincinv

    quantile = 2 * gammaincinv(np.maximum(freedom, 1) / 2, risk)
    return np.where(freedom > 0, np.sqrt(residual_squares / quantile), np.inf)


def sum_rounding(additions: float) -> float:
    """The relative error of a sum, at about four of its standard deviations."""
    return (2 + math.sqrt(additions) / 2) * EPSILON


def signal_size(theta: Array, beta: Array) -> Array:
    """‖|Θ| d‖ with d = √diag β: how large the terms of Θx are before they cancel."""
    scale = np.sqrt(np.abs(diagonal(beta)))
    return np.linalg.norm(apply(np.abs(theta), scale), axis=0)


def observed_rounding(theta: Array, beta: Array, additions: int) -> Array:
    """Each β_ij is off by up to ε d_i d_j, which moves Θ by up to ε ‖|Θ| d‖ ‖|β⁻¹| d‖."""
    return sum_rounding(additions) * signal_size(theta, beta) * signal_size(inverse(beta), beta)


def expected_rounding(shape: tuple[int, int], model: Assume, additions: int) -> float:
    """The same, for the β that Gaussian features with these limits give on average."""
    (outputs, features), (low, high) = shape, model.sigma_x or (1, 1)
    mean = model.mean_norm or 0
    signal = (
        math.sqrt(outputs) * (model.theta_norm or 0) * math.hypot(mean, math.sqrt(features) * high)
    )
    gain = math.pow(features, 1.5) * math.hypot(1, mean / low) / low
    return sum_rounding(additions) * signal * gain
