"""Models in which y depends on the features through η = xᵀθ."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simnet.schema.base import Array


class Family(ABC):
    name: ClassVar[str]
    #: What a response must be, in words.
    responses: ClassVar[str] = "any number"
    #: What the exponential of a coefficient is called, if it means anything.
    ratio: ClassVar[str | None] = None
    #: The size of η that counts as large, or 0 if η has the units of the data.
    unit: ClassVar[float] = 1.0
    #: A total loss below this proves that the likelihood has no maximum.
    least_loss: ClassVar[float] = -math.inf
    #: Whether the loss leaves out a noise level, which standard errors then need.
    has_noise: ClassVar[bool] = False

    @abstractmethod
    def terms(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        """The negative log-likelihood of each row, and its first two derivatives in η."""

    @abstractmethod
    def sample(self, eta: Array, rng: np.random.Generator) -> Array: ...

    def admits(self, y: Array) -> Array:
        return np.ones(y.shape, bool)

    def perfect_loss(self, y: Array) -> Array:
        """The least loss of each row. The deviance is twice the loss above it."""
        return np.zeros_like(y)

    def first_guess(self, mean: Array) -> Array:
        """Where a fit starts the intercept, given the mean response."""
        return np.zeros_like(mean)

    @property
    def fixed_start(self) -> float:
        """The value of each parameter that stands in when there is no fit."""
        return float(self.first_guess(np.ones(1))[0])


@dataclass(frozen=True)
class Gaussian(Family):
    """Least squares. The loss is half the squared residual, so the noise level is apart."""

    name = "gaussian"
    unit = 0.0
    has_noise = True

    def terms(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        residual = eta - y
        return residual**2 / 2, residual, np.ones_like(residual)

    def sample(self, eta: Array, rng: np.random.Generator) -> Array:
        return eta + rng.standard_normal(eta.shape)


class Binary(Family):
    responses = "0 or 1"
    least_loss = math.log(2)  # What a single row on the wrong side would cost.

    def admits(self, y: Array) -> Array:
        return (y == 0) | (y == 1)


@dataclass(frozen=True)
class Logistic(Binary):
    name = "logistic"
    ratio = "odds_ratio"

    def terms(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        # In terms of the margin, so that a well-classified row keeps its tiny gradient.
        against = 1 - 2 * y
        margin = against * eta
        tail = np.exp(-np.abs(eta))
        larger = 1 / (1 + tail)
        smaller = tail * larger
        loss = np.maximum(margin, 0) + np.log1p(tail)
        return loss, against * (smaller + (margin > 0) * (larger - smaller)), smaller * larger

    def sample(self, eta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.random(eta.shape) < (1 + np.tanh(eta / 2)) / 2, float)


@dataclass(frozen=True)
class Probit(Binary):
    name = "probit"

    def terms(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        from scipy.special import erfcx, log_ndtr

        sign = 2 * y - 1
        margin = sign * eta
        hazard = math.sqrt(2 / math.pi) / erfcx(-margin / math.sqrt(2))
        return -log_ndtr(margin), -sign * hazard, np.clip(hazard * (hazard + margin), 0, 1)

    def sample(self, eta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.standard_normal(eta.shape) < eta, float)


@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    responses = "a whole number of at least 0"
    ratio = "rate_ratio"

    def terms(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(eta)
        return mean - y * eta, mean - y, mean

    def sample(self, eta: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.poisson(np.exp(eta)), float)

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y == np.floor(y))

    def perfect_loss(self, y: Array) -> Array:
        return y - y * np.log(np.maximum(y, 1))

    def first_guess(self, mean: Array) -> Array:
        return np.log(np.where(mean > 0, mean, 1))


@dataclass(frozen=True)
class Exponential(Family):
    """Waiting times at the rate exp(η)."""

    name = "exponential"

    def terms(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        scaled = np.exp(eta) * y
        return scaled - eta, scaled - 1, scaled

    def sample(self, eta: Array, rng: np.random.Generator) -> Array:
        return rng.standard_exponential(eta.shape) * np.exp(-eta)

    def first_guess(self, mean: Array) -> Array:
        return 0 - np.log(np.where(mean > 0, mean, 1))


@dataclass(frozen=True)
class ExponentialRate(Family):
    """Waiting times at the rate θ^power, with no features."""

    name = "exponential"
    unit = 0.0
    power: float = 1.0

    def terms(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        theta, k = np.where(eta > 0, eta, np.nan), self.power
        scaled = theta**k * y
        curvature = k * (1 + (k - 1) * scaled) / theta**2
        return scaled - k * np.log(theta), k * (scaled - 1) / theta, curvature

    def sample(self, eta: Array, rng: np.random.Generator) -> Array:
        return rng.standard_exponential(eta.shape) / eta**self.power

    def first_guess(self, mean: Array) -> Array:
        """The exact fit."""
        return np.where(mean > 0, mean, 1) ** (-1 / self.power)


GAUSSIAN = Gaussian()
OF_TABLES: dict[str, Family] = {f.name: f for f in (GAUSSIAN, Logistic(), Probit(), Poisson())}
