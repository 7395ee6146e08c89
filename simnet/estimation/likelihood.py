"""The likelihoods of many workers, evaluated and maximised together."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simnet.estimation.families import Family
from simnet.estimation.matrices import dot
from simnet.estimation.solve import solve_definite
from simnet.schema.base import Array

_TILE_NUMBERS = 2**16
_MOST_EVALUATIONS, _MOST_STEPS = 80, 30
#: A Newton step that moves no η by more than this leaves an error of about its square.
_SETTLED, _SETTLED_FOR_REFERENCE = 1e-5, 1e-8


class Derivatives(NamedTuple):
    """The negative log-likelihood of all rows, its gradient (p, ...) and Hessian (p, p, ...)."""

    loss: Array
    gradient: Array
    hessian: Array


class Fit(NamedTuple):
    """Where not `valid`, `theta` is the family's fixed start and `hessian` is zero."""

    theta: Array
    valid: Array
    hessian: Array


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Each worker's rows: x (replicates, workers, rows, p) and y (replicates, workers, rows).

    The first `count` (replicates, workers) rows are real and the rest are zero. The batch comes
    first here, since BLAS does the sums over rows; results have it last, as everywhere else.
    """

    family: Family
    x: Array
    y: Array
    count: Array
    settled: float = _SETTLED

    @property
    def rows(self) -> Array:
        return self.count.T.astype(float)

    @cached_property
    def _flat(self) -> tuple[Array, Array, Array | None]:
        rows = self.y.shape[-1]
        real = np.arange(rows) < self.count.reshape(-1, 1)
        x = self.x.reshape(len(real), rows, self.x.shape[-1])
        return x, self.y.reshape(real.shape), None if real.all() else real

    def _batched(self, flat: Array) -> Array:
        return flat.reshape(*flat.shape[:-1], *self.count.shape).swapaxes(-1, -2)

    def _flattened(self, batched: Array) -> Array:
        whole = np.broadcast_to(batched, (*batched.shape[:-2], *self.count.T.shape))
        return np.array(whole.swapaxes(-1, -2)).reshape(*batched.shape[:-2], -1)

    def at(self, theta: Array, where: Array | None = None, hessian: bool = True) -> Derivatives:
        """At θ (p, workers, replicates). Zero outside `where`; the Hessian too, unless wanted."""
        size, p = self.count.size, len(theta)
        chosen = np.arange(size) if where is None else np.flatnonzero(self._flattened(where))
        whole = np.zeros(size), np.zeros((p, size)), np.zeros((p, p, size))
        parts = self._evaluate(self._flattened(theta)[:, chosen], chosen, hessian)
        for array, part in zip(whole, parts, strict=True):
            array[..., chosen] = part
        return Derivatives(*map(self._batched, whole))

    def _evaluate(self, theta: Array, chosen: Array, with_hessian: bool = True) -> Derivatives:
        all_x, all_y, real = self._flat
        size, p = len(chosen), len(theta)
        loss, gradient, hessian = np.zeros(size), np.zeros((size, 1, p)), np.zeros((size, p, p))
        length = max(1, min(all_y.shape[1], _TILE_NUMBERS // p))
        tile = max(1, _TILE_NUMBERS // (length * p))
        for first, first_row in itertools.product(
            range(0, size, tile), range(0, all_y.shape[1], length)
        ):
            part, rows = slice(first, first + tile), slice(first_row, first_row + length)
            some = part if size == len(all_x) else chosen[part]
            x = np.ascontiguousarray(all_x.swapaxes(1, 2)[some, :, rows])
            with np.errstate(all="ignore"):
                terms = self.family.terms((theta.T[part, None] @ x)[:, 0], all_y[some, rows])
                each, slope, curvature = (
                    terms if real is None else np.where(real[some, rows], terms, 0)
                )
                loss[part] += each.sum(axis=1)
                gradient[part] += slope[:, None] @ x.swapaxes(1, 2)
                if with_hessian:
                    hessian[part] += (x * curvature[:, None]) @ x.swapaxes(1, 2)
        return Derivatives(loss, gradient[:, 0].T, hessian.transpose(1, 2, 0))

    @cached_property
    def fit(self) -> Fit:
        """Each worker's maximum-likelihood estimate."""
        mean = self.y.sum(axis=-1) / np.maximum(self.count, 1)
        has_intercept = np.sum(self.x[..., 0] == 1, axis=-1) == self.count
        start = np.zeros((self.x.shape[-1], *mean.T.shape))
        start[0] = (self.family.first_guess(mean) * has_intercept).T
        return self.minimise(start)

    def minimise(self, start: Array, tilt: Array | None = None, pull: Array | None = None) -> Fit:
        """Minimise loss(u) − tiltᵀu + pull ‖u − start‖²/2 by Newton's method, halving bad steps.

        A fit is valid if the Hessian is definite and the step dies away. A small gradient would
        not do: it also vanishes under separation, as θ runs off to infinity.
        """
        origin = self._flattened(start)
        p, size = origin.shape
        tilts = np.zeros_like(origin) if tilt is None else self._flattened(tilt)
        pulls = np.zeros(size) if pull is None else self._flattened(pull)
        theta, step, best = origin.copy(), np.zeros_like(origin), np.full(size, np.inf)
        valid, steps, hessians = np.zeros(size, bool), np.zeros(size, int), np.zeros((p, p, size))
        live = np.arange(size)
        for _ in range(_MOST_EVALUATIONS):
            trial = theta[:, live] - step[:, live]
            loss, gradient, hessian = self._evaluate(trial, live)
            moved = trial - origin[:, live]
            loss = loss + dot(pulls[live] * moved / 2 - tilts[:, live], moved)
            better = loss <= best[live] + 1e-10 * (1 + np.abs(best[live]))
            step[:, live[~better]] /= 2
            taken = live[better]
            gradient = (gradient + pulls[live] * moved - tilts[:, live])[:, better]
            hessian = hessian[..., better] + np.eye(p)[..., None] * pulls[taken]
            theta[:, taken], best[taken], hessians[..., taken] = (
                trial[:, better],
                loss[better],
                hessian,
            )
            step[:, taken], definite = solve_definite(hessian, gradient)
            steps[taken] += 1
            valid[taken] = definite & self._is_settled(theta[:, taken], step[:, taken], taken)
            going = ~better & (steps[live] > 0)
            going[better] = definite & ~valid[taken] & (steps[taken] < _MOST_STEPS)
            if not len(live := live[going]):
                break
        theta = np.where(valid, theta - step, self.family.fixed_start)
        return Fit(*map(self._batched, (theta, valid, np.where(valid, hessians, 0))))

    @cached_property
    def _reach(self) -> Array:
        """The root mean square of each feature, (p, batch)."""
        x = self._flat[0]
        return np.asarray(
            np.sqrt(np.einsum("brp,brp->pb", x, x) / np.maximum(self.count.ravel(), 1))
        )

    def _is_settled(self, theta: Array, step: Array, chosen: Array) -> Array:
        reach = self._reach[:, chosen]
        size = self.family.unit + dot(reach, np.abs(theta))
        return np.asarray(dot(reach, np.abs(step)) <= self.settled * size)

    def part(self, workers: slice, replicates: slice) -> "Likelihood":
        at = replicates, workers
        return Likelihood(self.family, self.x[at], self.y[at], self.count[at])

    def block(self, number: int, blocks: int) -> "Likelihood":
        """One of `blocks` nearly equal runs of each worker's rows."""
        first, stop = (self.count * edge // blocks for edge in (number, number + 1))
        if np.ptp(self.count) == 0:
            rows = slice(first.flat[0], stop.flat[0])
            return Likelihood(self.family, self.x[:, :, rows], self.y[:, :, rows], stop - first)
        return self.reordered(first[..., None] + np.arange((stop - first).max()), stop - first)

    def reordered(self, order: Array, count: Array) -> "Likelihood":
        """With the rows that the first `count` entries of `order` name."""
        real = np.arange(order.shape[-1]) < count[..., None]
        replicate, worker = np.indices(count.shape)[..., None]
        at = replicate, worker, order * real
        flat = np.ravel_multi_index(at, self.y.shape)
        columns = np.empty((self.x.shape[-1] + 1, *order.shape))
        for column, source in zip(columns, [*np.moveaxis(self.x, -1, 0), self.y], strict=True):
            np.ascontiguousarray(source).take(flat, out=column, mode="wrap")
        columns[:, ~real] = 0
        return Likelihood(
            self.family, np.moveaxis(columns[:-1], 0, -1), columns[-1], count, self.settled
        )

    def pooled(self) -> "Likelihood":
        """All rows of each replicate, as those of one worker."""
        replicates, workers, rows, p = self.x.shape
        x, y = self.x.reshape(replicates, 1, -1, p), self.y.reshape(replicates, 1, -1)
        whole = Likelihood(
            self.family, x, y, self.count.sum(axis=1, keepdims=True), _SETTLED_FOR_REFERENCE
        )
        if self._flat[2] is None:
            return whole
        padding = ~self._flat[2].reshape(replicates, 1, workers * rows)
        return whole.reordered(
            np.argsort(padding, kind="stable")[..., : whole.count.max()], whole.count
        )
