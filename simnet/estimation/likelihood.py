"""The likelihoods of many workers, evaluated and maximised together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simnet.estimation.families import Family
from simnet.estimation.matrices import dot
from simnet.estimation.runs import runs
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


class Moments(NamedTuple):
    """Of each feature, any offset, and y, over a worker's rows: (entries, workers, replicates)."""

    sums: Array
    squares: Array


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A worker has `count` rows, from `first` on, of `columns` (p + 1, rows): x above y.

    `first` and `count` are (replicates, workers). The batch comes first here, since BLAS does the
    sums over rows; results have it last, as everywhere else.

    With `has_offset`, a known term of η lies between x and y. Several `intercepts` are the first
    features, and only one of them is 1 at each worker.
    """

    family: Family
    columns: Array
    first: Array
    count: Array
    has_offset: bool = False
    intercepts: int = 1
    settled: float = _SETTLED

    @property
    def rows(self) -> Array:
        return self.count.T.astype(float)

    @cached_property
    def _longest_first(self) -> Array:
        """The order in which workers are visited, so that those in one tile need little padding."""
        return np.argsort(-self.count.ravel(), kind="stable")

    def _tiles(self, chosen: Array) -> Iterator[tuple[slice, Array, Array | None]]:
        """The rows of the chosen workers, who come longest first, in pieces that fit the cache."""
        first, count = self.first.take(chosen), self.count.take(chosen)
        room, visited = max(1, _TILE_NUMBERS // (len(self.columns) - 1)), 0
        while visited < len(chosen) and (longest := int(count[visited])):
            some = slice(visited, visited := visited + max(1, room // longest))
            for done in range(0, longest, room):
                length = min(room, longest - done)
                yield some, *self._padded(first[some] + done, count[some] - done, length)

    def _padded(self, first: Array, count: Array, length: int) -> tuple[Array, Array | None]:
        """Values (workers, p + 1, length), and which are real if some are zeros that pad."""
        # The very last rows have their padding before them.
        start = np.minimum(first, self.columns.shape[1] - length)
        view, at = runs(self.columns, start, length)
        if count[-1] >= length:
            return view[at], None
        row = np.arange(length) + (start - first)[:, None]
        real = (row >= 0) & (row < count[:, None])
        return np.where(real[:, None], view[at], 0), real

    def _batched(self, flat: Array) -> Array:
        return flat.reshape(*flat.shape[:-1], *self.count.shape).swapaxes(-1, -2)

    def _flattened(self, batched: Array) -> Array:
        whole = np.broadcast_to(batched, (*batched.shape[:-2], *self.count.T.shape))
        return np.array(whole.swapaxes(-1, -2)).reshape(*batched.shape[:-2], -1)

    def at(self, theta: Array, where: Array | None = None, hessian: bool = True) -> Derivatives:
        """At θ (p, workers, replicates). Zero outside `where`; the Hessian too, unless wanted."""
        size, p = self.count.size, len(theta)
        chosen = self._longest_first
        if where is not None:
            chosen = chosen.compress(self._flattened(where)[chosen])
        whole = np.zeros(size), np.zeros((p, size)), np.zeros((p, p, size))
        parts = self._evaluate(self._flattened(theta)[:, chosen], chosen, hessian)
        for array, part in zip(whole, parts, strict=True):
            array[..., chosen] = part
        return Derivatives(*map(self._batched, whole))

    def mean_hessian(self, theta: Array) -> Array:
        """Of one row."""
        return self.at(theta).hessian / np.maximum(self.rows, 1)

    def _evaluate(self, theta: Array, chosen: Array, with_hessian: bool = True) -> Derivatives:
        size, p = len(chosen), len(theta)
        loss, gradient, hessian = np.zeros(size), np.zeros((size, 1, p)), np.zeros((size, p, p))
        for some, values, real in self._tiles(chosen):
            x, y = np.ascontiguousarray(values[:, :p]), np.ascontiguousarray(values[:, -1])
            with np.errstate(all="ignore"):
                eta = (theta.T[some, None] @ x)[:, 0]
                terms = self.family.terms(eta + values[:, p] if self.has_offset else eta, y)
                each, slope, curvature = terms if real is None else np.where(real, terms, 0)
                loss[some] += each.sum(axis=1)
                gradient[some] += slope[:, None] @ x.swapaxes(1, 2)
                if with_hessian:
                    hessian[some] += (x * curvature[:, None]) @ x.swapaxes(1, 2)
        return Derivatives(loss, gradient[:, 0].T, hessian.transpose(1, 2, 0))

    @cached_property
    def moments(self) -> Moments:
        sums, squares = np.zeros((2, self.count.size, len(self.columns)))
        for some, values, _ in self._tiles(self._longest_first):
            sums[some] += np.einsum("bcr->bc", values)
            squares[some] += np.einsum("bcr,bcr->bc", values, values)
        back = np.argsort(self._longest_first, kind="stable")
        return Moments(*(self._batched(each.take(back, axis=0).T) for each in (sums, squares)))

    @cached_property
    def fit(self) -> Fit:
        """Each worker's maximum-likelihood estimate."""
        if self.intercepts > 1:
            return self._fit_of_own_site()
        (sums, squares), rows = self.moments, self.rows
        has_intercept = (sums[0] == rows) & (squares[0] == rows)  # A mean of 1, and no spread.
        start, means = np.zeros(sums[: -1 - self.has_offset].shape), sums / np.maximum(rows, 1)
        level = self.family.first_guess(means[-1]) - (means[-2] if self.has_offset else 0)
        start[0] = level * has_intercept
        return self.minimise(start)

    def _fit_of_own_site(self) -> Fit:
        """A worker knows nothing of the other sites' intercepts, and takes its own for them."""
        theta, valid, _ = self.with_one_intercept().fit
        theta = np.concatenate([theta[:1].repeat(self.intercepts - 1, axis=0), theta])
        return Fit(theta, valid, self.at(theta, valid).hessian)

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
        live = self._longest_first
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
            theta[:, taken] = trial[:, better]
            best[taken] = loss[better]
            hessians[..., taken] = hessian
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
        squares = self.moments.squares[: -1 - self.has_offset]
        return self._flattened(np.sqrt(squares / np.maximum(self.rows, 1)))

    def _is_settled(self, theta: Array, step: Array, chosen: Array) -> Array:
        reach = self._reach[:, chosen]
        size = self.family.unit + dot(reach, np.abs(theta))
        return dot(reach, np.abs(step)) <= self.settled * size

    def with_one_intercept(self) -> "Likelihood":
        if self.intercepts == 1:
            return self
        columns = self.columns[self.intercepts - 1 :].copy()
        columns[0] = 1
        return replace(self, columns=columns, intercepts=1)

    def part(self, workers: slice, replicates: slice) -> "Likelihood":
        at = replicates, workers
        return replace(self, first=self.first[at], count=self.count[at])

    def block(self, number: int, blocks: int) -> "Likelihood":
        """One of `blocks` nearly equal runs of each worker's rows."""
        start, stop = (self.count * edge // blocks for edge in (number, number + 1))
        return replace(self, first=self.first + start, count=stop - start)

    def pooled(self) -> "Likelihood":
        """All rows of each replicate, as those of one worker."""
        assert np.all(np.diff(self.first) == self.count[:, :-1]), "the rows have gaps"
        count = self.count.sum(axis=1, keepdims=True)
        first = self.first[:, :1]
        return replace(self, first=first, count=count, settled=_SETTLED_FOR_REFERENCE, intercepts=1)
