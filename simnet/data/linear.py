"""The linear model y = Θx + η with Gaussian features and noise."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from simnet.data.patterns import Profile, ProfileValues
from simnet.data.source import Data, Reader, Samples, Source
from simnet.schema.base import AS_SETTINGS, Array, Count, Matrix, NonNegative, Section
from simnet.schema.errors import InputError, under
from simnet.schema.randomness import Purpose, generator

MAX_WIDTH = 2000


class ThetaShape(Section):
    shape: tuple[Count, Count]


def _matrix_or_shape(given: Any, matrix: ValidatorFunctionWrapHandler, _: ValidationInfo) -> Any:
    is_shape = isinstance(given, dict | ThetaShape)
    return ThetaShape.model_validate(given) if is_shape else matrix(given)


def check_width(outputs: int, features: int, key: str) -> None:
    if outputs + features > MAX_WIDTH:
        raise InputError(
            f"gives {features:,} features and {outputs:,} outputs; the limit is {MAX_WIDTH:,} "
            "together.",
            key,
        )


class GaussianData(Data):
    """x ~ N(mean, sigma_x²) and y = Θx + η with η ~ N(0, sigma_noise²), all independent."""

    sigma_x: Profile = 1.0
    sigma_noise: NonNegative = 1.0
    mean: Profile = 0.0

    @abstractmethod
    def true_theta(self, seed: int) -> Array: ...

    def build(self, agents: Sequence[str], seed: int) -> Source:
        return LinearSource(self, len(agents), seed)


class Linear(GaussianData):
    """Θ is given, or has standard normal entries drawn once for the seed."""

    kind = "linear"
    theta: Annotated[Matrix, WrapValidator(_matrix_or_shape), AS_SETTINGS]

    def true_theta(self, seed: int) -> Array:
        given: list[list[float]] | ThetaShape = self.theta
        outputs, features = given.shape if isinstance(given, ThetaShape) else np.shape(given)
        check_width(outputs, features, "theta")
        if isinstance(given, ThetaShape):
            return generator(seed, Purpose.THETA).standard_normal(given.shape)
        return np.array(given)


class LinearSource(Source):
    def __init__(self, data: GaussianData, agents: int, seed: int) -> None:
        self.theta = data.true_theta(seed)
        outputs, features = self.theta.shape
        self.feature_names = [str(i) for i in range(features)]
        self.output_names = [str(i) for i in range(outputs)]
        with under("mean"):
            self.mean = ProfileValues(data.mean, features, agents)
        with under("sigma_x"):
            self.sigma_x = ProfileValues(data.sigma_x, features, agents)
            if self.sigma_x.low < 0:
                raise InputError(f"a standard deviation cannot be {self.sigma_x.low}.")
        self.sigma_noise = data.sigma_noise
        self._agents, self._seed = agents, seed

    def open(self, replicates: range) -> Reader:
        generators = [generator(self._seed, Purpose.SAMPLES, r) for r in replicates]
        outputs, features = self.theta.shape

        def read(steps: range) -> Samples:
            values = standard_normals(generators, (len(steps), features + outputs, self._agents))
            x, y = values[:, :features], values[:, features:]
            if not self.sigma_x.low == self.sigma_x.high == 1:
                x *= self.sigma_x.at(steps)
            if self.mean.low or self.mean.high:
                x += self.mean.at(steps)
            if self.sigma_noise != 1:
                y *= self.sigma_noise
            y += (self.theta @ x.reshape(len(steps), features, -1)).reshape(y.shape)
            return Samples(values, features)

        return read


def standard_normals(generators: Sequence[np.random.Generator], shape: tuple[int, ...]) -> Array:
    """Normal numbers of shape (*shape, replicates), each replicate from its own generator."""
    if len(generators) == 1:
        return generators[0].standard_normal((*shape, 1))
    values = np.empty((*shape, len(generators)))
    flat = values.reshape(-1, len(generators))
    # Turning a few replicates at a time keeps the transposition in the cache.
    drawn = np.empty((min(32, len(generators)), len(flat)))
    for first in range(0, len(generators), len(drawn)):
        group = generators[first : first + len(drawn)]
        for row, source in zip(drawn, group, strict=False):
            source.standard_normal(out=row)
        flat[:, first : first + len(group)] = drawn[: len(group)].T
    return values
