"""A Gaussian process, which guesses the results of settings that have not been tried."""

import math

import numpy as np

from simnet.schema.base import Array

_NOISE = 3e-3


class Surrogate:
    """Its kernel is Matérn's of order 3/2, plus a linear one that has `trend` times the weight."""

    def __init__(self, features: Array, values: Array, trend: float) -> None:
        self._centre, self._trend = features.mean(axis=0), trend
        self._features, self._level = features - self._centre, values.mean()
        noise = _NOISE * np.eye(len(values))
        self._inverse = np.linalg.inv(self._kernel(self._features) + noise)
        self._weights = self._inverse @ (values - self._level)
        self._variance = max((values - self._level) @ self._weights / len(values), 1e-4)

    def _kernel(self, features: Array) -> Array:
        products = features @ self._features.T
        squares = np.sum(features**2, 1)[:, None] + np.sum(self._features**2, 1) - 2 * products
        distances = np.sqrt(np.maximum(squares, 0))
        return np.asarray((1 + distances) * np.exp(-distances) + self._trend * (1 + products))

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation at each row."""
        features = features - self._centre
        cross, own = self._kernel(features), 1 + self._trend * (1 + np.sum(features**2, 1))
        unexplained = np.maximum(own - np.sum(cross @ self._inverse * cross, 1), 1e-9)
        return self._level + cross @ self._weights, np.sqrt(self._variance * unexplained)


def chance_below(limit: float, mean: Array, deviation: Array) -> Array:
    from scipy.special import ndtr

    return np.asarray(ndtr((limit - mean) / deviation))


def expected_gain(best: float, mean: Array, deviation: Array) -> Array:
    """E max(best − value, 0) of a normal value."""
    density = np.exp(-(((best - mean) / deviation) ** 2) / 2) / math.sqrt(2 * math.pi)
    return (best - mean) * chance_below(best, mean, deviation) + deviation * density
