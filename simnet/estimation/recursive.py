"""Least squares at every step, in O(n²) a step."""

from collections.abc import Callable

import numpy as np

from simnet.estimation import solve
from simnet.estimation.matrices import apply, dot
from simnet.estimation.sums import Sums
from simnet.schema.base import Array


class RecursiveFit:
    """Follows α β⁺ one sample at a time, by the Sherman–Morrison formula.

        g = β⁻¹x / (1 + xᵀβ⁻¹x),    Θ ← Θ + (y − Θx) gᵀ,    β⁻¹ ← β⁻¹ − g (β⁻¹x)ᵀ

    The update starts once every β in the batch is well conditioned. It restarts from the sums
    every `REFRESH` steps, and after a sample so far out that the subtraction would cancel, so
    rounding errors cannot build up.
    """

    REFRESH = 256
    _WORST_INFLATION = 1e6
    _WORST_LEVERAGE = 1e3

    def __init__(self) -> None:
        self._inverse: Array | None = None
        self._theta: Array = np.empty(0)
        self._until_refresh = 0
        self._steps = 0

    def update(self, x: Array, y: Array, sums: Callable[[], Sums]) -> Array:
        """The estimate after x (n, ...) and y (l, ...); `sums` gives α and β, with them."""
        self._steps += 1
        self._until_refresh -= 1
        if self._inverse is None or self._until_refresh <= 0:
            return self._restart(sums())
        direction = apply(self._inverse, x)
        leverage = dot(x, direction)
        if leverage.max() > self._WORST_LEVERAGE:
            return self._restart(sums())
        gain = direction / (1 + leverage)
        residual = y - apply(self._theta, x)
        self._theta = np.asarray(self._theta + residual[:, None] * gain)
        self._inverse -= gain[:, None] * direction
        return self._theta

    def _restart(self, sums: Sums) -> Array:
        self._theta, self._inverse = sums.solve(), None
        if self._until_refresh <= 0:
            self._inverse = self._invert(sums.beta)
            # While β is singular, look again less and less often.
            self._until_refresh = min(self._steps, self.REFRESH)
        else:
            self._until_refresh = min(self._until_refresh, self._steps // 8)
        return self._theta

    def _invert(self, beta: Array) -> Array | None:
        inverse = solve.inverse(beta)
        rank = np.einsum("ij...,ij...->...", inverse, beta)
        inflation = np.einsum("ii...,ii...->...", inverse, beta)
        usable = (np.abs(rank - len(beta)) < 0.5) & (inflation < self._WORST_INFLATION)
        return inverse if usable.all() else None
