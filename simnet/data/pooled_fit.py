"""The reference fit of a whole table, by QR, and whether sums in float64 can reproduce it."""

from collections.abc import Sequence

import numpy as np

from simnet.estimation.families import GAUSSIAN, Family
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.solve import EPSILON, standard_errors
from simnet.schema.base import Array
from simnet.schema.errors import InputError, listed

#: Forming β squares the condition number of the features. Past this, under three digits survive.
WORST_CONDITION = (1e-3 / EPSILON) ** 0.5


def pooled_fit(
    columns: Sequence[Array] | Array, names: Sequence[str], family: Family
) -> tuple[Array, float]:
    """The fitted Θ (l, n) for x above y (n + l, rows), and the norm of its standard errors."""
    by_least_squares = _by_qr(columns, names)
    if family == GAUSSIAN:
        return by_least_squares
    first, count = np.array([[0]]), np.array([[len(columns[0])]])
    fit = Likelihood(family, np.array(columns), first, count).pooled().fit
    if not fit.valid.all():
        raise InputError(
            "the pooled likelihood has no maximum: some features separate the responses perfectly. "
            "Drop the feature that does, or add rows."
        )
    return fit.theta[None, :, 0, 0], float(np.linalg.norm(standard_errors(fit.hessian)))


def _by_qr(columns: Sequence[Array] | Array, names: Sequence[str]) -> tuple[Array, float]:
    features, rows = len(names), len(columns[0])
    if rows < features:
        raise InputError(f"{rows} rows cannot determine {features} coefficients. Add rows.")
    # R of the blocks' stacked Rs is R of the whole, and each block fits in the cache.
    size = max(4096, 8 * features)
    starts = range(0, rows, size)
    blocks = (np.array([column[i : i + size] for column in columns]).T for i in starts)
    triangles = [np.linalg.qr(block, "r") for block in blocks]
    whole = np.asarray(np.linalg.qr(np.vstack(triangles), "r"))
    triangle = whole[:features]
    noise = np.sum(whole[features:] ** 2) / max(rows - features, 1)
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
    return theta.T, float(np.sqrt(noise) * np.linalg.norm(directions.T / singular / scale))
