"""The Gaussian mechanism on (α, β), private for the replacement of one sample."""

import math
from functools import cache

import numpy as np

from simnet.estimation.matrices import batch_first, batch_last, product
from simnet.estimation.packing import positions, trapezoid
from simnet.estimation.solve import eliminated
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.kernels import In3, Out3, across, kernel, lanes, summed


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


def clipped(
    rows: Array, features: int, x_bound: float, y_bound: float, centre: Array | None = None
) -> Array:
    """Each row of (steps, n + l, ...), times min(1, Bx/‖x‖, By/‖y‖).

    With a `centre` Θ̄ (l, n, ...), y − Θ̄x first takes the place of y.
    """
    steps, width, *batch = rows.shape
    flat = np.ascontiguousarray(rows, float).reshape(steps, width, math.prod(batch))
    shape, result = (width - features, features, flat.shape[2]), np.empty(flat.shape)
    centre = np.zeros(shape) if centre is None else np.ascontiguousarray(centre).reshape(shape)
    _clip(flat, centre, x_bound, y_bound, result)
    return result.reshape(rows.shape)


@kernel
def _clip(rows: In3, centre: In3, x_bound: float, y_bound: float, result: Out3) -> None:
    (outputs, features, count), (steps, width, _) = centre.shape, rows.shape
    of_x, of_y = np.zeros((steps, count)), np.zeros((steps, count))
    for t in lanes(0, steps):
        for j in lanes(0, width):
            for b in lanes(0, count):
                result[t, j, b] = rows[t, j, b]
        for i in range(outputs):
            for j in lanes(0, features):
                for b in lanes(0, count):
                    result[t, features + i, b] -= summed(centre[i, j, b] * rows[t, j, b])
            for b in lanes(0, count):
                of_y[t, b] += (result[t, features + i, b] * (1 / y_bound)) ** 2
        for j in lanes(0, features):
            for b in lanes(0, count):
                of_x[t, b] += summed((rows[t, j, b] * (1 / x_bound)) ** 2)
        for b in lanes(0, count):  # It becomes the factor.
            of_x[t, b] = 1 / np.sqrt(np.maximum(np.maximum(of_x[t, b], of_y[t, b]), 1.0))
        for j in lanes(0, width):
            for b in lanes(0, count):
                result[t, j, b] *= across(of_x[t, b])


def noise_scales(outputs: int, features: int) -> Array:
    """Of each packed number. One off β's diagonal stands for two, and needs 1/√2 of the noise."""
    row, column = trapezoid(outputs, features)
    return np.where((row < column) & (column < features), math.sqrt(0.5), 1)[:, None, None]


def repaired(sums: Sums, variance: Array) -> Array:
    """α β⁻¹, with β's eigenvalues raised to √(2nv), which noise of the variance v can reach."""
    shape, packed = (sums.outputs, sums.features), sums.packed
    floor = np.broadcast_to(np.sqrt(2 * sums.features * variance), packed.shape[1:])
    lowered = packed.copy()
    lowered[positions(*shape).diagonal()] -= floor
    theta, weak = eliminated(packed, *shape)[0], ~eliminated(lowered, *shape)[1]
    if weak.any():  # Eigenvectors take far longer, and are needed only there.
        some = sums.like(packed[:, weak])
        beta = np.where(np.isfinite(some.beta), some.beta, 0)
        values, vectors = np.linalg.eigh(batch_first(beta))
        values = np.maximum(values, floor[weak, None])
        inverse = vectors / values[..., None, :] @ vectors.swapaxes(-1, -2)
        theta[:, :, weak] = product(some.alpha, batch_last(inverse))
    return theta
