"""The reference fit of a whole table, by QR, and whether sums in float64 can reproduce it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simnet.estimation.families import GAUSSIAN, Family
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.solve import EPSILON
from simnet.schema.base import Array
from simnet.schema.errors import InputError, listed

#: Forming β squares the condition number of the features. Past this, under three digits survive.
WORST_CONDITION = (1e-3 / EPSILON) ** 0.5
_PULLS = 1e-4, 1e-7


class PooledFit(NamedTuple):
    """Θ (l, n). The covariance of its row i is noise[i]² (RᵀR)⁻¹, with the triangular `root` R."""

    theta: Array
    root: Array
    noise: Array
    #: Of the noise's estimate; infinite if the family has none, and NaN if no row is to spare.
    freedom: float

    @property
    def standard_errors(self) -> Array:
        return self.noise[:, None] * np.linalg.norm(np.linalg.inv(self.root), axis=1)


def pooled_fit(
    columns: Sequence[Array] | Array, names: Sequence[str], family: Family, has_offset: bool = False
) -> PooledFit:
    """For x above any offset above y, each with an entry for each row."""
    by_least_squares = _by_qr(columns, names)
    if family == GAUSSIAN:
        return by_least_squares
    first, count = np.array([[0]]), np.array([[len(columns[0])]])
    data = Likelihood(
        family, np.array(columns, float), first, count, has_offset=has_offset
    ).pooled()
    if not data.fit.valid.all():
        raise InputError(
            "the pooled likelihood has no maximum, since the responses are separated perfectly by "
            f"{_separating(data, by_least_squares.root, names)}. Drop such a feature, merge its "
            "levels, or add rows."
        )
    root = np.linalg.cholesky(data.fit.hessian[:, :, 0, 0]).T
    return PooledFit(data.fit.theta[None, :, 0, 0], root, np.ones(1), np.inf)


def _separating(data: Likelihood, root: Array, names: Sequence[str]) -> str:
    """The features along which a fit goes on growing, as its pull towards 0 is weakened."""
    p, x = len(names), data.columns[: len(names)]
    white = replace(data, columns=np.vstack([np.linalg.solve(root.T, x), data.columns[p:]]))
    start, each = np.zeros((p, 1, 1)), np.ones((1, 1)) / x.shape[1]
    tight, loose = (white.minimise(start, pull=pull * each) for pull in _PULLS)
    sizes = np.abs(np.linalg.solve(root, (loose.theta - tight.theta).ravel())) * x.std(axis=1)
    involved = [name for name, size in zip(names, sizes, strict=True) if size > 0.1 * sizes.max()]
    is_constant = np.ptp(data.columns[-1]) == 0
    return "the intercept, as all are equal" if is_constant else listed(involved) or "some features"


def _by_qr(columns: Sequence[Array] | Array, names: Sequence[str]) -> PooledFit:
    features, rows = len(names), len(columns[0])
    if rows < features:
        raise InputError(f"{rows} rows cannot determine {features} coefficients. Add rows.")
    # R of the blocks' stacked Rs is R of the whole, and each block fits in the cache.
    size = max(4096, 8 * features)
    starts = range(0, rows, size)
    blocks = (np.array([column[i : i + size] for column in columns], float).T for i in starts)
    triangles = [np.linalg.qr(block, "r") for block in blocks]
    whole = np.asarray(np.linalg.qr(np.vstack(triangles), "r"))
    triangle, freedom = whole[:features].copy(), max(rows - features, 1)
    # A perfect fit has no noise to measure by, so it gets what rounding leaves.
    residuals, responses = (
        np.linalg.norm(part[:, features:], axis=0) for part in (whole[features:], whole)
    )
    noise = np.maximum(residuals, EPSILON * responses + 1e-100) / np.sqrt(freedom)
    scale = np.linalg.norm(triangle[:, :features], axis=0)[:, None]
    scale[scale == 0] = 1
    triangle[:, :features] /= scale.T
    _, singular, directions = np.linalg.svd(triangle[:, :features])
    if singular[-1] * WORST_CONDITION <= singular[0]:
        weight = np.abs(directions[-1])
        involved = listed(name for name, w in zip(names, weight, strict=True) if w > 1e-3)
        if singular[-1] <= 100 * EPSILON * singular[0]:
            raise InputError(
                f"the features are collinear ({involved}), so the fit is not unique. Drop one."
            )
        raise InputError(
            f"the features are nearly collinear ({involved}): their condition number is "
            f"{singular[0] / singular[-1]:.1e}, and β = Σ x xᵀ squares it, which is more than "
            "float64 can carry. Centre them, use orthogonal polynomials, or drop one."
        )
    theta = np.linalg.solve(triangle[:, :features], triangle[:, features:]) / scale
    return PooledFit(theta.T, whole[:features, :features], noise, rows - features or np.nan)
