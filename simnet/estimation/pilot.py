"""The pilot of order r: a local estimate whose bias is of order m^−r."""

from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from simnet.estimation.likelihood import Likelihood
from simnet.schema.base import Array

_KNOWN: WeakKeyDictionary[Likelihood, dict[int, tuple[Array, Array]]] = WeakKeyDictionary()


def pilot(data: Likelihood, order: int) -> tuple[Array, Array]:
    """Σ_j w_j T_j over levels j = 1…r, and where every block had a valid fit.

    T_j is the size-weighted mean of the estimates from j nearly equal blocks of the rows.
    """
    sizes, size = np.unique(data.count.T, return_inverse=True)
    weights = np.array([level_weights(int(rows), order) for rows in sizes]).T[:, size]
    levels = [_level(data, blocks) for blocks in range(1, order + 1)]
    estimate = sum(weight * mean for weight, (mean, _) in zip(weights, levels, strict=True))
    return np.asarray(estimate), np.all([valid for _, valid in levels], axis=0)


def _level(data: Likelihood, blocks: int) -> tuple[Array, Array]:
    """Remembered, since the cells of a sweep share their rows."""
    known = _KNOWN.setdefault(data, {})
    if blocks not in known:
        total, valid = np.zeros_like(data.fit.theta), data.fit.valid
        for number in range(blocks):
            block = data if blocks == 1 else data.block(number, blocks)
            is_own = blocks == 1 or data.intercepts > 1
            fit = block.fit if is_own else block.minimise(data.fit.theta)
            total, valid = total + block.rows * fit.theta, valid & fit.valid
        known[blocks] = total / np.maximum(data.rows, 1), valid
    return known[blocks]


@lru_cache
def level_weights(rows: int, order: int) -> tuple[float, ...]:
    """The w_j with Σ_j w_j Σ_i (n_ji/m)(m/n_ji)^k = [k = 0] for k < r.

    A block of n rows has the bias b₁/n + b₂/n² + …, so these cancel its first r − 1 terms. For
    equal blocks they are (−1)^(j−1) C(r, j).
    """
    if rows < order:
        return (0.0,) * order
    shares = [np.diff(rows * np.arange(j + 1) // j) / rows for j in range(1, order + 1)]
    moments = [[np.sum(share ** (1 - k)) for share in shares] for k in range(order)]
    return tuple(np.linalg.solve(moments, np.eye(order)[0]).tolist())
