"""How evenly T rounds spread an agent's weights, the rows of W^T, without forming W^T."""

import itertools
import math
from typing import Any

import numpy as np

from simnet.estimation.bounds import Spread
from simnet.network.spectrum import DENSE_AGENTS
from simnet.network.weights import Weights
from simnet.schema.base import Array

_SPARSE_PRODUCTS = 25_000_000
_DEGREE = 4


class WeightPowers:
    """All follows from r_i(k) = (W^2k)_ii − 1/m, the squared distance of row i of W^k from uniform.

    Σ_j w_j² is 1/m + r_i(T), and by Cauchy–Schwarz w_j ≤ 1/m + √(r_i(⌊T/2⌋) r_j(⌈T/2⌉)).
    """

    def __init__(self, weights: Weights) -> None:
        self._weights, self._agents = weights, weights.topology.agents
        self._known: dict[int, float] = {}
        if self._agents <= DENSE_AGENTS:
            values, vectors = np.linalg.eigh(weights.matrix(dense=True) - 1 / self._agents)
            self._values, self._masses = values**2, vectors**2
        else:
            self._power: Any = None
            self._moments, self._work = [np.full(self._agents, 1 - 1 / self._agents)], 0.0

    def spread(self, rounds: int) -> Spread:
        """The worst agent's."""
        even = 1 / self._agents
        squares = even + self._excess(rounds)
        largest = even + math.sqrt(self._excess(rounds // 2) * self._excess(rounds - rounds // 2))
        return Spread(max(squares, min(largest, math.sqrt(squares))), squares)

    def nonnegative(self, rounds: int) -> bool:
        """Whether W^T is known to have no negative entry."""
        if not self._weights.has_negative or self.spread(rounds).largest <= 2 / self._agents:
            return True
        if self._agents > DENSE_AGENTS:
            return False
        return bool(np.linalg.matrix_power(self._weights.matrix(dense=True), rounds).min() >= 0)

    def _excess(self, k: int) -> float:
        """An upper limit on max_i r_i(k)."""
        if k == 0:
            return 1 - 1 / self._agents
        if k not in self._known:
            if self._agents <= DENSE_AGENTS:
                self._known[k] = float(np.max(self._masses @ self._values**k))
            else:
                self._extend(k)
                exact = k < len(self._moments)
                self._known[k] = float(self._moments[k].max()) if exact else self._extrapolated(k)
        return max(self._known[k], 0)

    def _extend(self, k: int) -> None:
        """Sparse powers of W, for as long as they are cheap."""
        matrix = self._weights.matrix(dense=False)
        row_lengths = np.diff(matrix.indptr)
        while len(self._moments) <= k:
            if self._power is not None:
                work = self._work + row_lengths[self._power.indices].sum()
                if work > _SPARSE_PRODUCTS:
                    return
                self._work = work
            self._power = matrix if self._power is None else self._power @ matrix
            squares = np.add.reduceat(self._power.data**2, self._power.indptr[:-1])
            self._moments.append(squares - 1 / self._agents)

    def _extrapolated(self, k: int) -> float:
        """r_i(k) = ∫ s^k dμ_i(s) over s = λ² in [0, ρ²], and its first moments are known.

        A polynomial that meets a higher power of s at ρ² and touches it at two other points lies
        above it on all of [0, ρ²], so its integral is an upper limit (Gauss–Radau). The best of a
        grid of such pairs of points is taken.
        """
        last, top = len(self._moments) - 1, min(self._weights.rho.high, 1) ** 2
        plain = float(self._moments[last].max()) * top ** (k - last)
        if last < _DEGREE or plain < 1e-6 / self._agents:
            return plain
        stride = last // _DEGREE
        first = last - _DEGREE * stride
        moments = np.array(
            [self._moments[first + j * stride] / top ** (j * stride) for j in range(_DEGREE + 1)]
        )
        coefficients = _majorants((k - first) / stride)
        limits = coefficients @ moments + 1e-12 * (np.abs(coefficients) @ np.abs(moments))
        return min(plain, top ** (k - first) * float(limits.max(axis=1).min()))


def _majorants(exponent: float) -> Array:
    """Coefficients of quartics that lie above s^exponent on [0, 1], for an exponent over 4."""
    powers = np.arange(_DEGREE + 1)
    points = np.array(list(itertools.combinations(np.linspace(0.05, 0.95, 16), 2)))[..., None]
    rows = [
        points**powers,
        powers * points ** (powers - 1.0),
        np.ones((len(points), 1, len(powers))),
    ]
    values = [points**exponent, exponent * points ** (exponent - 1), np.ones((len(points), 1, 1))]
    return np.linalg.solve(np.concatenate(rows, axis=1), np.concatenate(values, axis=1))[..., 0]
