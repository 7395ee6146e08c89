"""Newton rounds that never publish a point which they have reason to doubt."""

from dataclasses import dataclass, replace

import numpy as np

from simnet.estimation.descent import LARGEST_STEP, Descent, Step
from simnet.estimation.families import GAUSSIAN
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.matrices import apply, dot, made_definite
from simnet.estimation.solve import solve_definite
from simnet.schema.base import Array

#: A round that covers under this share of the most rows ever heard never moves θ. It judges a trial
#: only once so many rounds in a row have fallen short that the others seem gone for good.
_QUORUM, _PATIENCE = 0.5, 3
#: When some workers are missing, the others must see this share of the fall that the slope
#: promised. A quadratic gives a half.
_SUFFICIENT_FALL = 0.2
_SHRINKING = 0.9
#: No quadratic describes a likelihood over a larger change in η = xᵀθ than this.
_TRUSTED_ETA = 4
#: A move of fewer standard errors may be rounding alone, and says nothing of the curvature.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Losses:
    """Over the `rows` that were heard, which are `complete` if they are every worker's.

    If the workers heard can change, they give their loss at the `anchor` too.
    """

    trial: Array
    anchor: Array | None
    rows: Array
    complete: Array


class SafeDescent(Descent):
    """The published step for as long as it works. `theta` is a trial, and `vouched` the estimate.

    - A trial becomes the `anchor` unless its loss is worse than the anchor's, on the same rows, by
      over one standard error's worth. Otherwise it retreats, by quadratic interpolation.
    - An anchor is vouched for if the step to it was shorter than those to earlier ones. Under
      separation the loss falls for ever, but the steps do not shrink.
    - A step changes η on the coordinator's rows by at most 4, unless it takes η towards 0.
    - A curvature that is not positive definite is made so.
    - Once an inexact curvature has been seen to overshoot, or to leave over half of the step to do,
      it is kept and corrected by BFGS updates from the gradients that came in anyway.
    - Fewer rows than the last step's lead to another estimate, so they move θ only while it is far.
    - It stops when a step was within the tolerance before it was taken; with `rounded` gradients,
      which can cancel by chance, when two in a row were.
    """

    def __init__(
        self,
        pilot: Array,
        rows: Array,
        own: Likelihood,
        tolerance: float,
        hessians: bool,
        rounded: bool,
    ) -> None:
        super().__init__(pilot, hessians and not rounded, tolerance)
        self._family, self._learns, self._rounded = own.family, not hessians, rounded
        #: The mean of x xᵀ over the coordinator's own rows.
        self._moments = replace(own, family=GAUSSIAN).mean_hessian(pilot)
        self.active = np.ones(rows.shape, bool)
        self.anchor = self.vouched = pilot
        self.anchor_is_vouched = np.ones(rows.shape, bool)
        #: The rows behind `vouched` and behind the trial, and the most ever heard.
        self.vouched_rows = self._most_rows = rows
        self._trial_rows = self._anchor_rows = np.zeros(rows.shape)
        self._anchor_loss = np.full(rows.shape, np.inf)
        self._anchor_gradient = np.full_like(pilot, np.nan)
        self._step, self._shortest = np.zeros_like(pilot), np.full_like(pilot, np.nan)
        self._promising = np.ones(rows.shape, bool)
        self._troubled = np.zeros(rows.shape, bool)
        self._reach, self._short_of_quorum = np.zeros((2, *rows.shape))

    @property
    def failed(self) -> Array:
        """No step could be taken: no loss was finite, or the pooled Hessian is singular."""
        return ~self.converged & self._stuck

    def safely_advance(self, losses: Losses, proposed: Step, where: Array) -> Array:
        """Judge the trial, and step on from it if it is good. Returns where it did."""
        step, possible, gradient, curvature = proposed
        more_than_ever = where & (losses.rows > self._most_rows)
        where = self._counted(losses, where)
        if self._family.has_noise:
            self._learn_noise(losses, curvature, where)
        finite = np.isfinite(gradient.sum(axis=0) + curvature.sum(axis=(0, 1)))
        good = where & finite & self._is_no_worse(losses)
        self._retreat(losses, where & ~good)
        gradient, curvature = np.where(good, gradient, 0), np.where(good, curvature, 0)
        step, possible = np.where(good, step, 0), good & possible
        if self._learns:
            slow = ~possible | (self._size(gradient, step) > np.maximum(self._last / 2, _ROUNDING))
            self._troubled |= where & (~good | slow) & self._same_rows(losses)
        repair = good & (self._troubled | ~possible)
        unaided = self._size(gradient, solve_definite(curvature, gradient)[0])
        if repair.any():
            curvature = np.where(repair, self._repaired(curvature, gradient, losses), curvature)
            step = np.where(repair, solve_definite(curvature, gradient)[0], step)
        step = self._trusted(np.clip(step, -LARGEST_STEP, LARGEST_STEP))
        self._accept(losses, good)
        self._anchor_gradient = np.where(good, gradient, self._anchor_gradient)
        moves = self._worth_moving(
            self._size(gradient, step), losses.rows, good & self._has_quorum(losses.rows)
        )

        # If even the pooled Hessian is singular, this point is no isolated maximum.
        sound = possible | self._learns
        self._stuck = np.where(moves, ~sound, self._stuck | (where & np.isinf(self._anchor_loss)))
        bounded, was_converged = losses.trial >= self._family.least_loss, self.converged
        self._take(step, gradient, curvature, moves, losses.complete & sound & bounded)
        # Updates from rounded gradients can overstate the curvature, so it has no say alone.
        self.remaining = np.where(
            repair & moves, np.maximum(self.remaining, unaided), self.remaining
        )
        self._step = np.where(moves, step, self._step)
        self._trial_rows = np.where(moves, losses.rows, self._trial_rows)
        self._shortest = np.where(more_than_ever, np.nan, self._shortest)
        lengthens = self._length(step) > _SHRINKING * self._length(self._shortest)
        promising = bounded & (~lengthens | self._is_short(step))
        self._promising = np.where(moves, promising, self._promising)
        confirmed = was_converged if self._rounded else self._last <= self._tolerance
        self._finish(moves & self.converged & confirmed)
        return moves

    def stop_stepping(self) -> None:
        """Stay active only where the last step is worth a check, and needs one."""
        short = self._is_short(self.theta - self.anchor) & (not self._learns)
        self._finish(self.converged | (short & self._promising & self.anchor_is_vouched))
        self.active &= self._promising & np.any(self.theta != self.anchor, axis=0)

    def check(self, losses: Losses, where: Array) -> None:
        """Vouch for the last trial, or shorten it for another check."""
        where = self._counted(losses, where)
        good = where & self._is_no_worse(losses)
        self._retreat(losses, where & ~good)
        self._accept(losses, good)
        self.active &= ~good

    def _finish(self, where: Array) -> None:
        self._vouch(where & self.active)
        self.active &= ~where

    def _counted(self, losses: Losses, where: Array) -> Array:
        self._most_rows = np.maximum(self._most_rows, losses.rows * where)
        self._short_of_quorum = (self._short_of_quorum + 1) * ~self._has_quorum(losses.rows)
        enough = (self._short_of_quorum == 0) | (self._short_of_quorum >= _PATIENCE)
        return where & self.active & enough & (losses.rows > 0)

    def _has_quorum(self, rows: Array) -> Array:
        return rows >= _QUORUM * self._most_rows

    def _same_rows(self, losses: Losses) -> Array:
        """Whether, as far as counts can tell, the anchor's gradient was of the same workers."""
        return (losses.rows == self._most_rows) & (losses.rows == self._anchor_rows)

    def _loss_at_anchor(self, losses: Losses) -> Array:
        if losses.anchor is None:
            return self._anchor_loss
        return np.where(np.isfinite(self._anchor_loss + losses.anchor), losses.anchor, np.inf)

    def _slope(self, losses: Losses) -> Array:
        """Of the loss of these rows, from the anchor towards the trial."""
        share = losses.rows / np.maximum(self._anchor_rows, 1)
        return share * dot(self._anchor_gradient, self.theta - self.anchor)

    def _is_no_worse(self, losses: Losses) -> Array:
        """The estimate of more rows is expected to cost these up to p/2 of their loss."""
        before, unheard = self._loss_at_anchor(losses), 1 - losses.rows / self._most_rows
        slack = self.dispersion * (0.5 + len(self.theta) * unheard) + 1e-12 * np.abs(before)
        # Those who are missing may be the only ones whom the step harms.
        promised = np.where(losses.complete, 0, np.fmin(self._slope(losses), 0))
        limit = before + slack + _SUFFICIENT_FALL * promised
        return np.isfinite(losses.trial) & (losses.trial <= limit)

    def _accept(self, losses: Losses, where: Array) -> None:
        self.anchor = np.where(where, self.theta, self.anchor)
        lowest = np.minimum(losses.trial, self._loss_at_anchor(losses))
        self._anchor_loss = np.where(where, lowest, self._anchor_loss)
        self._anchor_rows = np.where(where, losses.rows, self._anchor_rows)
        self.anchor_is_vouched = np.where(where, self._promising, self.anchor_is_vouched)
        self._vouch(where & self._promising)
        stepped = where & self._promising & (self._trial_rows > 0)
        self._shortest = np.where(stepped, self._step, self._shortest)

    def _vouch(self, where: Array) -> None:
        self.vouched = np.where(where, self.theta, self.vouched)
        stepped = where & (self._trial_rows > 0)
        self.vouched_rows = np.where(stepped, self._trial_rows, self.vouched_rows)

    def _retreat(self, losses: Losses, where: Array) -> None:
        """Towards the anchor; until some point has had a finite loss, towards the fixed start."""
        origin = np.where(np.isinf(self._anchor_loss), self._family.fixed_start, self.anchor)
        slope = self._slope(losses)
        with np.errstate(all="ignore"):
            lowest = -slope / (2 * (losses.trial - self._loss_at_anchor(losses) - slope))
        share = np.clip(np.nan_to_num(lowest), 0.1, 0.5)
        self.theta = np.where(where, origin + share * (self.theta - origin), self.theta)
        self.remaining = np.where(where, np.inf, self.remaining)
        self._reach = np.where(where, np.inf, self._reach)

    def _trusted(self, step: Array) -> Array:
        if not self._family.unit:
            return step
        image = apply(self._moments, step)
        change = np.sqrt(np.abs(dot(step, image))) + 1e-300
        homeward = dot(self.theta, image) / change
        return step / np.maximum(1, change / np.maximum(_TRUSTED_ETA, homeward))

    def _worth_moving(self, size: Array, rows: Array, where: Array) -> Array:
        """By chance alone, a share c of the rows asks for a step of size √(p (1 − c)).

        Unlike workers ask for more, so the step must also be under half of the last one, as the
        rest of a journey is. That limit doubles with each refusal.
        """
        chance = np.sqrt(
            len(self.theta) * np.maximum(1 - rows / np.maximum(self._trial_rows, 1), 0)
        )
        far = size > 2 * chance
        moves = where & ((rows >= self._trial_rows) | (far & (size < self._reach)))
        self._reach = np.where(moves, size / 2, self._reach * (1 + (where & far)))
        return moves

    def _learn_noise(self, losses: Losses, curvature: Array, where: Array) -> None:
        """σ², but no less than rounding can resolve, so that a perfect fit converges too."""
        loss = np.fmin(losses.trial, self._loss_at_anchor(losses))
        signal = np.abs(dot(self.anchor, apply(curvature, self.anchor))) / self._most_rows
        noise = np.maximum(
            2 * loss / np.maximum(losses.rows - len(self.theta), 1), 1e-12 * signal + 1e-200
        )
        self.dispersion = np.where(where & np.isfinite(noise), noise, self.dispersion)

    def _repaired(self, curvature: Array, gradient: Array, losses: Losses) -> Array:
        """B − Bs(Bs)ᵀ/sᵀBs + yyᵀ/yᵀs, for the last move s and the change y in the gradient."""
        move, change = self.theta - self.anchor, gradient - self._anchor_gradient
        kept = self._curvature * losses.rows / np.maximum(self._trial_rows, 1)
        expected = apply(kept, move)
        with np.errstate(all="ignore"):
            update = change[:, None] * change / dot(change, move)
            update -= expected[:, None] * expected / dot(expected, move)
        usable = (dot(change, move) > 0) & np.isfinite(update).all(axis=(0, 1))
        usable &= self._size(change, move) > _ROUNDING
        learned = kept + np.where(usable & self._same_rows(losses), update, 0)
        learns = self._troubled & np.isfinite(learned).all(axis=(0, 1))
        return made_definite(np.where(learns, learned, curvature), 1e-13)
