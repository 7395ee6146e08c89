"""Refuses synthetic features whose β float64 cannot carry, from their means and scales alone."""

from functools import lru_cache

import numpy as np

from simnet.data.pooled_fit import WORST_CONDITION, pooled_fit
from simnet.data.synthetic import SyntheticSource
from simnet.estimation.families import GAUSSIAN
from simnet.schema.base import Array
from simnet.schema.errors import under

_MOST_STRETCHES, _FEWEST_STRETCHES = 2000, 8
_MOST_NUMBERS = 2_000_000


@lru_cache(maxsize=16)
def check_conditioning(source: SyntheticSource, steps: int) -> None:
    """Puts a small table whose β is the run's expected β to the test that all tables get."""
    features = len(source.feature_names)
    largest = max(-source.mean.low, source.mean.high)
    # At a unit diagonal, β's eigenvalues lie between about (σ / mean)² / n and n.
    if features == 1 or features * largest <= 0.1 * WORST_CONDITION * source.sigma_x.low:
        return
    means, spreads = _moments(source, steps)
    kept = np.union1d(np.flatnonzero(spreads), _independent(means, np.flatnonzero(spreads == 0)))
    if len(kept) > 1:
        x = np.hstack([means[kept], np.diag(spreads[kept])])
        with under("data", "mean"):
            pooled_fit(np.vstack([x, 0 * x[0]]), [source.feature_names[i] for i in kept], GAUSSIAN)


def _moments(source: SyntheticSource, steps: int) -> tuple[Array, Array]:
    """M (n, columns) and s (n,), such that β is expected to be M Mᵀ + diag(s²).

    A step stands for a stretch of steps. Stretches grow from a single step, so that a short ramp is
    seen, and the step is drawn by lot, so that it keeps time with no wave.
    """
    drawn, agents = source.mean.features, source.agents
    count = max(_FEWEST_STRETCHES, min(_MOST_STRETCHES, _MOST_NUMBERS // (agents * drawn)))
    count = count if source.mean.moves or source.sigma_x.moves else 1
    rows = np.minimum(steps if source.rows is None else source.rows, np.full(agents, steps))
    edges = np.unique(np.rint(np.geomspace(1, rows.max() + 1, count + 1)).astype(int))
    chosen = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    weights = np.clip(rows + 1 - edges[:-1, None], 0, np.diff(edges)[:, None])[:, None, :, None]
    means, scales = (
        np.broadcast_to(np.sqrt(weights) * each.at(chosen), (len(chosen), drawn, agents, 1))
        .swapaxes(0, 1)
        .reshape(drawn, -1)
        for each in (source.mean, source.sigma_x)
    )
    spreads = np.linalg.norm(scales, axis=1)
    if drawn < len(source.feature_names):  # The intercept.
        return np.vstack([np.sqrt(weights).ravel(), means]), np.append(0, spreads)
    return means, spreads


def _independent(means: Array, fixed: Array) -> Array:
    """As many of these noiseless features as are independent.

    One that repeats others exactly costs no digits. It makes β singular, and α β⁺ allows for that.
    """
    fixed = fixed[means[fixed].any(axis=1)]
    if len(fixed) < 2:
        return fixed
    from scipy.linalg import qr

    columns = means[fixed].T / np.linalg.norm(means[fixed], axis=1)
    return fixed[qr(columns, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(columns)]]
