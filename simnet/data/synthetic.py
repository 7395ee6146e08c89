"""What all synthetic data share: Θ, the features' means and scales, and the agents' sizes."""

from typing import Annotated, Any

import numpy as np
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from simnet.data.patterns import Profile, ProfileValues
from simnet.data.source import INTERCEPT, Data, Source, check_width
from simnet.schema.base import AS_SETTINGS, Array, Count, Matrix, Section, also_accepts
from simnet.schema.errors import InputError, under
from simnet.schema.randomness import Purpose, generator


class ThetaShape(Section):
    shape: tuple[Count, Count]


def _matrix_or_shape(given: Any, matrix: ValidatorFunctionWrapHandler) -> Any:
    is_shape = isinstance(given, dict | ThetaShape)
    return ThetaShape.model_validate(given) if is_shape else matrix(given)


#: A matrix, or only its shape.
Theta = Annotated[Matrix, WrapValidator(_matrix_or_shape), AS_SETTINGS, also_accepts(ThetaShape)]


class Synthetic(Data):
    """`rows` gives each agent a number of samples after which it draws no more.

    The generators go on drawing for it, so that `rows` changes no other agent's samples.
    """

    sigma_x: Profile = 1.0
    mean: Profile = 0.0
    rows: Profile | None = None

    @staticmethod
    def settled_theta(given: list[list[float]] | ThetaShape, seed: int) -> Array:
        """Θ as given, or with standard normal entries drawn once for the seed."""
        outputs, features = given.shape if isinstance(given, ThetaShape) else np.shape(given)
        check_width(outputs, features, "theta")
        if isinstance(given, ThetaShape):
            return generator(seed, Purpose.THETA).standard_normal(given.shape)
        return np.array(given)


class SyntheticSource(Source):
    def __init__(
        self, data: Synthetic, theta: Array, agents: int, seed: int, intercept: bool = False
    ) -> None:
        self.theta, self.agents, self.seed = theta, agents, seed
        outputs, features = theta.shape
        self.feature_names = [INTERCEPT] * intercept + [str(i) for i in range(intercept, features)]
        self.output_names = [str(i) for i in range(outputs)]
        with under("mean"):
            self.mean = ProfileValues(data.mean, features - intercept, agents)
        with under("sigma_x"):
            self.sigma_x = ProfileValues(data.sigma_x, features - intercept, agents)
            if self.sigma_x.low < 0:
                raise InputError(f"a standard deviation cannot be {self.sigma_x.low}.")
        self.rows = None if data.rows is None else _sizes(data.rows, agents)

    def shift_and_scale(self, x: Array, steps: range) -> None:
        if not self.sigma_x.low == self.sigma_x.high == 1:
            x *= self.sigma_x.at(steps)
        if self.mean.low or self.mean.high:
            x += self.mean.at(steps)


def _sizes(rows: Profile, agents: int) -> Array:
    if isinstance(rows, list):
        if np.shape(rows) != (agents,):
            raise InputError(f"needs one number for each of the {agents} agents.", "rows")
        sizes = np.rint(np.array(rows))
    else:
        sizes = np.rint(ProfileValues(rows, 1, agents).at(range(1, 2)).ravel() + np.zeros(agents))
    if sizes.min() < 0 or not 1 <= sizes.max() <= 10**9:
        raise InputError("must be between 0 and 1e9, and not all 0.", "rows")
    return np.asarray(sizes, int)
