"""The coordinator's side of Newton rounds: the published step, and a safeguarded one."""

from collections.abc import Callable

import numpy as np

from simnet.estimation.matrices import apply, diagonal, dot, made_definite
from simnet.estimation.solve import solve_definite
from simnet.schema.base import Array

#: Given the gradient and the curvature, the step to subtract from θ, and where there is one.
Rule = Callable[[Array, Array], tuple[Array, Array]]

_LARGEST = 1e50
_INEXACT_MARGIN = 10


def newton_step(gradient: Array, curvature: Array) -> tuple[Array, Array]:
    return solve_definite(curvature, gradient)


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
        self.active = np.ones(batch, bool)
        self.remaining = np.full(batch, np.inf)
        self.dispersion: Array = np.ones(batch)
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
        return np.asarray(~self.converged & (self._stuck | (self._last > self._first)))

    def advance(
        self, gradient: Array, curvature: Array, rule: Rule, where: Array, complete: Array
    ) -> None:
        """Take a step `where` sums came in; they are `complete` if they cover every worker."""
        step, possible = rule(gradient, curvature)
        possible = possible & (np.abs(step).max(axis=0) < _LARGEST)
        self._stuck = np.where(where, ~possible, self._stuck)
        self._take(step, gradient, curvature, where & possible, complete)

    def _take(
        self, step: Array, gradient: Array, curvature: Array, where: Array, complete: Array
    ) -> None:
        size = np.sqrt(np.abs(dot(gradient, step)) / self.dispersion)
        ratio = np.clip(np.nan_to_num(size / (self._last + 1e-300), nan=0.5), 0, 0.999)
        left = size * (ratio if self._exact else _INEXACT_MARGIN) / (1 - ratio)
        self._stiffest = np.where(
            where, np.maximum(self._stiffest, diagonal(curvature)), self._stiffest
        )
        settled = dot(self._stiffest, step**2) <= self.dispersion * max(self._tolerance, 0.3) ** 2
        self.remaining = np.where(where, np.where(complete & settled, left, np.inf), self.remaining)
        self.theta = np.where(where, self.theta - step, self.theta)
        self._curvature = np.where(where, curvature, self._curvature)
        self._last = np.where(where, size, self._last)
        self._first = np.where(np.isnan(self._first), self._last, self._first)


class SafeDescent(Descent):
    """The published step for as long as it works. It needs the pooled loss in each round.

    - A point whose loss is worse than the best, by more than one standard error's worth, is
      abandoned for one nearer the best, found by quadratic interpolation.
    - A curvature that is not positive definite is made so.
    - Once an inexact curvature has been seen to overshoot, or to leave over half of the step to do,
      it is kept and corrected by BFGS updates from the gradients that came in anyway.
    - It stops when a step was within the tolerance before it was taken; with `rounded` gradients,
      which can cancel by chance, when two in a row were.
    """

    def __init__(
        self,
        pilot: Array,
        exact: bool,
        tolerance: float,
        fallback: float,
        learns: bool,
        rounded: bool,
    ) -> None:
        super().__init__(pilot, exact, tolerance)
        self._learns, self._rounded = learns, rounded
        self._best = np.full_like(pilot, fallback)
        self._best_gradient = np.full_like(pilot, np.nan)
        self._best_loss = np.full(pilot.shape[1:], np.inf)
        self._troubled = np.zeros(pilot.shape[1:], bool)

    @property
    def failed(self) -> Array:
        """No step could be taken: no loss was finite, or the pooled Hessian is singular."""
        return np.asarray(~self.converged & self._stuck)

    def forget_losses(self, where: Array) -> None:
        """The rows behind the loss have changed, so earlier losses and gradients say nothing."""
        self._best_loss = np.where(where, np.inf, self._best_loss)
        self._best_gradient = np.where(where, np.nan, self._best_gradient)

    def safely_advance(
        self,
        loss: Array,
        gradient: Array,
        curvature: Array,
        rule: Rule,
        where: Array,
        complete: Array,
    ) -> None:
        finite = np.isfinite(loss + gradient.sum(axis=0) + curvature.sum(axis=(0, 1)))
        slack = self.dispersion / 2 + 1e-12 * np.abs(self._best_loss)
        good = where & finite & (loss <= self._best_loss + slack)
        self._retreat(loss, where & ~good)
        gradient, curvature = np.where(good, gradient, 0), np.where(good, curvature, 0)
        step, possible = rule(gradient, curvature)
        size = np.sqrt(np.abs(dot(gradient, step)) / self.dispersion)
        if self._learns:
            slow = good & (~possible | (size > self._last / 2))
            self._troubled |= slow | (where & ~good)
        repair = good & (self._troubled | ~possible)
        was_converged = self.converged
        unaided = np.sqrt(
            np.abs(dot(gradient, solve_definite(curvature, gradient)[0])) / self.dispersion
        )
        if repair.any():
            learned = self._updated(gradient)
            curvature = np.where(
                self._troubled & np.isfinite(learned).all(axis=(0, 1)), learned, curvature
            )
            curvature = np.where(repair, made_definite(curvature, 1e-13), curvature)
            step = np.where(repair, solve_definite(curvature, gradient)[0], step)
        self._best = np.where(good, self.theta, self._best)
        self._best_loss = np.where(good, np.minimum(loss, self._best_loss), self._best_loss)
        self._best_gradient = np.where(good, gradient, self._best_gradient)
        # If even the pooled Hessian is singular, this point is no isolated maximum.
        sound = good & (possible | self._learns)
        self._stuck = np.where(good, ~sound, self._stuck | (where & np.isinf(self._best_loss)))
        self._take(np.clip(step, -_LARGEST, _LARGEST), gradient, curvature, good, complete & sound)
        # Updates from rounded gradients can overstate the curvature, so it has no say alone.
        self.remaining = np.where(repair, np.maximum(self.remaining, unaided), self.remaining)
        confirmed = was_converged if self._rounded else self._last <= self._tolerance
        self.active &= ~(good & self.converged & confirmed)

    def _retreat(self, loss: Array, where: Array) -> None:
        move = self.theta - self._best
        slope = dot(self._best_gradient, move)
        with np.errstate(all="ignore"):
            lowest = -slope / (2 * (loss - self._best_loss - slope))
        share = np.clip(np.nan_to_num(lowest), 0.1, 0.5)
        self.theta = np.where(where, self._best + share * move, self.theta)
        self.remaining = np.where(where, np.inf, self.remaining)

    def _updated(self, gradient: Array) -> Array:
        """B − Bs(Bs)ᵀ/sᵀBs + yyᵀ/yᵀs, for the last move s and the change y in the gradient."""
        move, change = self.theta - self._best, gradient - self._best_gradient
        expected = apply(self._curvature, move)
        with np.errstate(all="ignore"):
            update = change[:, None] * change / dot(change, move)
            update -= expected[:, None] * expected / dot(expected, move)
        usable = (dot(change, move) > 0) & np.isfinite(update).all(axis=(0, 1))
        return np.asarray(self._curvature + np.where(usable, update, 0))
