"""From independent standard normal features to correlated ones, still at unit variance."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from simnet.estimation.matrices import square_root
from simnet.schema.base import AS_SETTINGS, Array, Matrix, also_accepts
from simnet.schema.errors import InputError
from simnet.schema.kernels import Out2, Out3, kernel, lanes

#: Past this, β = Σ x xᵀ is nearly singular in float64.
_LEAST_EIGENVALUE = 1e-9


def _number_or_matrix(given: Any, matrix: ValidatorFunctionWrapHandler) -> Any:
    rows = matrix(given)
    if isinstance(given, list | tuple):
        return rows
    if not -1 < rows[0][0] < 1:
        raise ValueError("expected a number between -1 and 1, or a matrix")
    return rows[0][0]


Correlation = Annotated[
    Matrix, WrapValidator(_number_or_matrix), AS_SETTINGS, also_accepts("number")
]


def correlation_matrix(given: Any, features: int) -> Array:
    """A number ρ gives features i and j the correlation ρ^|i − j|."""
    if isinstance(given, list):
        matrix = np.array(given)
        if matrix.shape != (features, features):
            raise InputError(
                "is {} × {}. ".format(*matrix.shape) + f"Make it {features} × {features}."
            )
        if not np.allclose(matrix.diagonal(), 1):
            raise InputError("must have 1 on its diagonal. Give the features' scales as sigma_x.")
    else:
        matrix = given ** np.abs(np.subtract.outer(*[np.arange(features)] * 2))
    if not np.allclose(matrix, matrix.T) or np.linalg.eigvalsh(matrix)[0] < _LEAST_EIGENVALUE:
        raise InputError("is not symmetric and positive definite, as a correlation must be.")
    return matrix


class Correlator:
    """Makes each sample's features L z, where L Lᵀ is the correlation."""

    def __init__(self, correlation: Array) -> None:
        self._root = square_root(correlation)

    def __call__(self, x: Array) -> None:
        """In place, for (steps, n, agents, replicates)."""
        x[...] = (self._root @ x.reshape(*x.shape[:2], -1)).reshape(x.shape)


class DelayLine(Correlator):
    """x_t = (u_t, u_{t−1}, …), where u_t = ρ u_{t−1} + √(1 − ρ²) z_t, from a steady state."""

    def __init__(self, correlation: Array, rho: float) -> None:
        super().__init__(correlation)
        self._rho, self._latest = rho, np.empty((0, 0))

    def __call__(self, x: Array) -> None:
        if not self._latest.size:
            super().__call__(x[:1])
            self._latest, x = x[0].reshape(len(x[0]), -1).copy(), x[1:]
        shifted = np.ascontiguousarray(x).reshape(len(x), *self._latest.shape)
        _shift(shifted, self._latest, self._rho, math.sqrt(1 - self._rho**2))
        x[...] = shifted.reshape(x.shape)


@kernel
def _shift(x: Out3, latest: Out2, rho: float, innovation: float) -> None:
    taps, count = latest.shape
    for t in range(len(x)):
        for b in lanes(0, count):
            x[t, 0, b] = rho * latest[0, b] + innovation * x[t, 0, b]
        x[t, 1:] = latest[: taps - 1]
        latest[:] = x[t]
