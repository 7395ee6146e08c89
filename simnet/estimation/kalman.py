"""The Kalman filter, for a batch of agents and replicates."""

from typing import NamedTuple

import numpy as np

from simnet.estimation.matrices import apply, diagonal, product
from simnet.estimation.solve import inverse
from simnet.estimation.sums import Sums
from simnet.schema.base import Array

#: What elimination leaves of a diagonal entry of β, below this share, is rounding.
_ROUNDING = 1e-12


class Information(NamedTuple):
    """What measurements add: α = yᵀR⁻¹H (l, n, ...) and β = HᵀR⁻¹H (n, n, ...)."""

    alpha: Array
    beta: Array

    def pooled(self) -> "Information":
        return Information(*(each.sum(axis=-2, keepdims=True) for each in self))


class Dynamics(NamedTuple):
    """x ← A x + w, with w ~ N(0, Q), from x ~ N(0, P0). Each row of Θ is such a state."""

    A: Array
    Q: Array
    P0: Array


class Belief(NamedTuple):
    """An `estimate` (l, n, ...) and its covariance P (n, n, ...).

    Unless losses or data decide P, it is the same in all replicates, and has one entry for them.
    """

    estimate: Array
    covariance: Array

    @classmethod
    def of(cls, sums: Sums, same_beta: bool = False) -> "Belief":
        """From the information form, β = P⁻¹ and α = x̂ᵀβ."""
        covariance = inverse((sums.like(sums.packed[..., :1]) if same_beta else sums).beta)
        return cls(times(sums.alpha, covariance), covariance)

    def predicted(self, dynamics: Dynamics, worth: float = 1) -> "Belief":
        """x̂ ← A x̂, and P ← A P Aᵀ + ωQ."""
        spread = moved(dynamics.A, moved(dynamics.A, self.covariance).swapaxes(0, 1))
        return Belief(
            moved(dynamics.A, self.estimate), spread + worth * dynamics.Q[..., None, None]
        )

    def sums(self, measured: Information) -> Sums:
        """The information form, with a measurement added."""
        beta = inverse(self.covariance)
        return Sums.of(times(self.estimate, beta) + measured.alpha, beta + measured.beta)

    def updated(self, measured: Information) -> "Belief":
        """P ← (P⁻¹ + β)⁻¹, without P⁻¹, which is lost where part of x is never seen."""
        gain, covariance = _gain(self.covariance, measured.beta)
        surprise = measured.alpha - times(self.estimate, measured.beta)
        return Belief(self.estimate + times(surprise, gain), covariance)


def _gain(covariance: Array, beta: Array) -> tuple[Array, Array]:
    """What multiplies α − x̂ᵀβ, and the new P.

    The two are equal but for directions that β does not see. There a wide P would magnify rounding.
    So elimination splits β into measurements h of unit noise, and each is taken in Joseph's form.
    """
    size, floors = len(beta), _ROUNDING * diagonal(beta)
    rest = np.concatenate([beta, np.eye(size)[..., None, None] + 0 * beta], axis=1)
    gain = np.zeros((size, size, 1, 1))
    for row in range(size):
        if not (seen := rest[row, row] > floors[row]).any():
            continue
        scaled = rest[row] / np.sqrt(np.where(seen, rest[row, row], np.inf))
        h, reading = scaled[:size], scaled[size:]
        rest = rest - h[:, None] * scaled
        spread = apply(covariance, h)
        step = spread / (1 + (h * spread).sum(axis=0))
        gain = gain + (reading - apply(gain, h))[:, None] * step
        covariance = covariance - step[:, None] * spread
        covariance -= (apply(covariance, h) - step)[:, None] * step
        covariance = (covariance + covariance.swapaxes(0, 1)) / 2
    return gain, covariance


def moved(transition: Array, rows: Array) -> Array:
    """A x for each row x of (l, n, ...)."""
    return (transition @ rows.reshape(*rows.shape[:2], -1)).reshape(rows.shape)


def times(rows: Array, matrices: Array) -> Array:
    """(l, n, agents, replicates) by (n, n, agents, replicates), by BLAS if they can be."""
    if matrices.shape[-1] > 1 or rows.shape[-1] == 1:
        return product(rows, matrices)
    return (matrices[..., 0].T @ rows.swapaxes(1, 2)).swapaxes(1, 2)
