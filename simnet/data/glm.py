"""Synthetic logistic, probit, Poisson and exponential data."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from simnet.data.source import Reader, Samples, Source
from simnet.data.synthetic import Synthetic, SyntheticSource, Theta
from simnet.estimation import families
from simnet.schema.base import KeyedProblem, Positive
from simnet.schema.errors import InputError
from simnet.schema.randomness import Purpose, generator

#: Past this η, a Poisson count no longer fits a whole number.
LARGEST_ETA = 40


class Generalised(Synthetic):
    """`theta` lists all p parameters, the intercept first. The others have a feature each."""

    theta: Theta
    features: Literal["gaussian", "uniform"] = "gaussian"

    distribution: ClassVar[families.Family]

    def family(self, parameters: int) -> families.Family:
        return self.distribution

    def build(self, agents: Sequence[str], seed: int) -> Source:
        return GeneralisedSource(self, len(agents), seed)


class Logistic(Generalised):
    kind = "logistic"
    distribution = families.Logistic()


class Probit(Generalised):
    kind = "probit"
    distribution = families.Probit()


class Poisson(Generalised):
    kind = "poisson"
    distribution = families.Poisson()


class Exponential(Generalised):
    """With one parameter the rate is θ^power; with features it is exp(xᵀθ)."""

    kind = "exponential"
    distribution = families.Exponential()
    power: Annotated[Positive, Field(ge=1, le=20)] = 1.0

    @model_validator(mode="after")
    def _rate_is_positive(self) -> Self:
        alone = isinstance(self.theta, list) and len(self.theta[0]) == 1
        if alone and not 1e-4 <= self.theta[0][0] <= 1e4:
            raise KeyedProblem("is a rate. Make it between 1e-4 and 1e4.", "theta")
        if not alone and self.power != 1:
            raise KeyedProblem("applies only to a single given parameter. Remove it.", "power")
        return self

    def family(self, parameters: int) -> families.Family:
        alone = parameters == 1 and isinstance(self.theta, list)
        return families.ExponentialRate(self.power) if alone else self.distribution


class GeneralisedSource(SyntheticSource):
    def __init__(self, data: Generalised, agents: int, seed: int) -> None:
        super().__init__(data, data.settled_theta(data.theta, seed), agents, seed, intercept=True)
        if len(self.theta) > 1:
            raise InputError("must be one list of parameters, or {shape: [1, p]}.", "theta")
        self.family = data.family(self.theta.size)
        self._uniform = data.features == "uniform"

    def open(self, replicates: range) -> Reader:
        for_x = [generator(self.seed, Purpose.SAMPLES, r) for r in replicates]
        for_y = [generator(self.seed, Purpose.SAMPLES, r, 1) for r in replicates]
        p, half_width = self.theta.size, math.sqrt(3)
        grows = isinstance(self.family, families.Poisson | families.Exponential)

        def read(steps: range) -> Samples:
            values = np.ones((len(steps), p + 1, self.agents, len(replicates)))
            x, shape = values[:, 1:p], (len(steps), p - 1, self.agents)
            for r, rng in enumerate(for_x):
                if self._uniform:
                    x[..., r] = rng.uniform(-half_width, half_width, shape)
                else:
                    x[..., r] = rng.standard_normal(shape)
            self.shift_and_scale(x, steps)
            eta = np.einsum("p,tpar->rta", self.theta[0], values[:, :p])
            if grows and np.abs(eta).max() > LARGEST_ETA:
                raise InputError(
                    f"xᵀθ passed ±{LARGEST_ETA}. Make θ or the features smaller.", "data"
                )
            for r, rng in enumerate(for_y):
                values[:, p, :, r] = self.family.sample(eta[r], rng)
            return Samples(values, p)

        return read
