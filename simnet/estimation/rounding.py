"""What float64 adds to the error of α β⁻¹. It grows with the signal, which noise does not."""

import math

import numpy as np

from simnet.estimation.matrices import apply, diagonal
from simnet.estimation.solve import EPSILON, inverse
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array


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
