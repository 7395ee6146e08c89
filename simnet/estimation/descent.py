"""The coordinator's side of Newton rounds: the published step, and how far it has left to go."""

from typing import NamedTuple

import numpy as np

from simnet.estimation.matrices import diagonal, dot
from simnet.schema.base import Array

LARGEST_STEP = 1e50
_INEXACT_MARGIN = 10
#: In standard errors, a step that may be mostly rounding.
_ROUNDING = 1e-6


class Step(NamedTuple):
    """What to subtract from θ, where that is `possible`, and the gradient and Ĥ behind it."""

    move: Array
    possible: Array
    gradient: Array
    curvature: Array


class Descent:
    """θ ← θ − Ĥ⁻¹g and nothing else, for arrays that end in (1, replicates).

    The size of a step in standard errors is d = √(gᵀĤ⁻¹g / σ²), with σ² = 1 unless the model is
    Gaussian. With c the ratio of successive sizes, the distance left after it is taken to be
    d c/(1 − c) for an `exact` Hessian and 10 d/(1 − c) otherwise. Under separation d vanishes
    although θ runs away, so a step must also be small against the largest curvature seen so far.
    """

    def __init__(self, pilot: Array, exact: bool, tolerance: float) -> None:
        self.theta, self._exact, self._tolerance = pilot, exact, tolerance
        batch = pilot.shape[1:]
        self.remaining = np.full(batch, np.inf)
        self.dispersion: Array = np.ones(batch)
        #: The latest c, which is about the relative error of a curvature that is kept.
        self.contraction = np.full(batch, np.inf)
        self._stuck = np.zeros(batch, bool)
        self._first, self._last = np.full((2, *batch), np.nan)
        self._stiffest = np.zeros_like(pilot)
        self._curvature = np.full((len(pilot), *pilot.shape), np.nan)

    @property
    def converged(self) -> Array:
        return self.remaining <= self._tolerance

    @property
    def failed(self) -> Array:
        """No step could be taken, or the last was longer than the first."""
        return ~self.converged & (self._stuck | (self._last > self._first))

    def advance(self, proposed: Step, where: Array, complete: Array) -> None:
        """Take a step `where` sums came in; they are `complete` if they cover every worker."""
        step, possible, gradient, curvature = proposed
        possible = possible & (np.abs(step).max(axis=0) < LARGEST_STEP)
        self._stuck = np.where(where, ~possible, self._stuck)
        self._take(step, gradient, curvature, where & possible, complete)

    def _take(
        self, step: Array, gradient: Array, curvature: Array, where: Array, complete: Array
    ) -> None:
        size = self._size(gradient, step)
        ratio = np.clip(np.nan_to_num(size / (self._last + 1e-300), nan=0.5), 0, 0.999)
        left = size * (ratio if self._exact else _INEXACT_MARGIN) / (1 - ratio)
        self._stiffest = np.where(
            where, np.maximum(self._stiffest, diagonal(curvature)), self._stiffest
        )
        known = complete & self._is_short(step)
        self.remaining = np.where(where, np.where(known, left, np.inf), self.remaining)
        self.contraction = np.where(where & (self._last > _ROUNDING), ratio, self.contraction)
        self.theta = np.where(where, self.theta - step, self.theta)
        self._curvature = np.where(where, curvature, self._curvature)
        self._last = np.where(where, size, self._last)
        self._first = np.where(np.isnan(self._first), self._last, self._first)

    def _size(self, gradient: Array, step: Array) -> Array:
        return np.sqrt(np.abs(dot(gradient, step)) / self.dispersion)

    def _length(self, step: Array) -> Array:
        """By the largest curvature seen so far, which does not fade as θ runs away."""
        return np.sqrt(dot(self._stiffest, step**2) / self.dispersion)

    def _is_short(self, step: Array) -> Array:
        return self._length(step) <= max(self._tolerance, 0.3)
