"""Least mean squares: each sample moves Θ by μ (y − Θx) xᵀ."""

import numpy as np

from simnet.schema.base import Array
from simnet.schema.kernels import (
    In2,
    In3,
    Out1,
    Out2,
    Out3,
    Out4,
    across,
    beside,
    kernel,
    lanes,
    summed,
    tiles,
)


def learn(theta: Array, samples: Array, rates: Array, course: Array | None = None) -> Array:
    """Moves `theta` (l, n, ...) in place, and returns μ (y − Θx) of the last sample.

    `samples` (steps, n + l, ...) has each x above its y, and `rates` (steps, ...) each μ. `course`
    (steps, l, n, ...) is filled with Θ after each.
    """
    shape, steps = theta.shape[:2], len(samples)
    errors = np.empty((shape[0], *theta.shape[2:]))
    _learn(
        theta.reshape(*shape, -1),
        np.ascontiguousarray(samples, float).reshape(steps, sum(shape), -1),
        np.ascontiguousarray(rates).reshape(steps, -1),
        errors.reshape(shape[0], -1),
        np.empty((0, 0, 0, 0)) if course is None else course.reshape(steps, *shape, -1),
    )
    return errors


@kernel
def _learn(theta: Out3, samples: In3, rates: In2, errors: Out2, course: Out4) -> None:
    outputs, features, count = theta.shape
    for first, size in tiles(count):
        for t in range(len(samples)):
            for i in lanes(0, outputs):
                for b in lanes(first, first + size):
                    errors[i, b] = samples[t, beside(i, features), b]
                for j in lanes(0, features):
                    for b in lanes(first, first + size):
                        errors[i, b] -= summed(theta[i, j, b] * samples[t, j, b])
                for b in lanes(first, first + size):
                    errors[i, b] *= rates[t, b]
                for j in lanes(0, features):
                    for b in lanes(first, first + size):
                        theta[i, j, b] += across(errors[i, b]) * samples[t, j, b]
                    if len(course):
                        for b in lanes(first, first + size):
                            course[t, i, j, b] = theta[i, j, b]


def decaying_rates(samples: Array, features: int, gain: float, energy: Array) -> Array:
    """μ_t = gain / (E_t + gain ‖x_t‖²) for each sample. Adds to `energy`, E_t = Σ_s ‖x_s‖²/n."""
    rates = np.zeros(samples[:, 0].shape)
    flat = np.ascontiguousarray(samples, float).reshape(*samples.shape[:2], -1)
    _decay(flat, features, gain, energy.reshape(-1), rates.reshape(len(rates), -1))
    return rates


@kernel
def _decay(samples: In3, features: int, gain: float, energy: Out1, rates: Out2) -> None:
    count = len(energy)
    for t in lanes(0, len(samples)):
        for j in lanes(0, features):
            for b in lanes(0, count):
                rates[t, b] += summed(samples[t, j, b] * samples[t, j, b])
    for t in range(len(samples)):
        for b in lanes(0, count):
            energy[b] += rates[t, b] / features
            rates[t, b] = gain / (energy[b] + gain * rates[t, b] + 1e-300)
