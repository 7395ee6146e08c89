"""The Gaussian mechanism on (α, β), private for the replacement of one sample."""

import math
from functools import cache

import numpy as np

from simnet.estimation.matrices import batch_first, batch_last, product
from simnet.estimation.packing import trapezoid
from simnet.estimation.sums import Sums
from simnet.schema.base import Array


@cache
def noise_multiplier(epsilon: float, delta: float) -> float:
    """The z with Φ(1/2z − εz) − e^ε Φ(−1/2z − εz) = δ (Balle and Wang, 2018)."""
    from scipy.optimize import brentq
    from scipy.special import log_ndtr, ndtr

    def excess(log_z: float) -> float:
        half, shift = math.exp(-log_z) / 2, epsilon * math.exp(log_z)
        return float(ndtr(half - shift) - math.exp(epsilon + log_ndtr(-half - shift)) - delta)

    return math.exp(brentq(excess, -30, 30, xtol=1e-13))


def sensitivity(x_bound: float, y_bound: float) -> float:
    """The most that one sample's replacement moves (α, β), in the Frobenius norm."""
    a, b = x_bound**2, y_bound**2
    return (2 * a + b) / math.sqrt(2) if b <= 2 * a else 2 * x_bound * y_bound


def clipped(rows: Array, features: int, x_bound: float, y_bound: float) -> Array:
    """Each row of (steps, n + l, ...), times min(1, Bx/‖x‖, By/‖y‖)."""
    x, y = (np.sqrt((part * part).sum(axis=1)) for part in np.split(rows, [features], axis=1))
    return np.asarray(rows / np.maximum(np.maximum(x / x_bound, y / y_bound), 1)[:, None])


def noise_scales(outputs: int, features: int) -> Array:
    """Of each packed number. One off β's diagonal stands for two, and needs 1/√2 of the noise."""
    row, column = trapezoid(outputs, features)
    return np.where((row < column) & (column < features), math.sqrt(0.5), 1)[:, None, None]


def repaired(sums: Sums, variance: Array) -> Array:
    """α β⁻¹, with β's eigenvalues raised to √(2nv), which noise of the variance v can reach."""
    beta = sums.beta
    values, vectors = np.linalg.eigh(batch_first(np.where(np.isfinite(beta), beta, 0)))
    values = np.maximum(values, np.sqrt(2 * sums.features * variance)[..., None])
    return product(
        sums.alpha, batch_last(vectors / values[..., None, :] @ vectors.swapaxes(-1, -2))
    )
