"""Feature means and scales that differ by feature, by agent and over time."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import TypeAdapter, ValidationInfo, WrapValidator

from simnet.schema.base import AS_SETTINGS, Array, Kind, Matrix, Number, Positive, also_accepts
from simnet.schema.errors import InputError


class Pattern(Kind):
    """A named rule that gives each step, feature and agent a number between `low` and `high`."""

    low: Number
    high: Number

    #: Whether the values may change from step to step.
    moves: ClassVar[bool] = True

    @abstractmethod
    def at(self, step: Array, feature: Array, agent: Array) -> Array:
        """The values, given index arrays of shapes (steps, 1, 1), (n, 1) and (agents,)."""


class Evenly(Pattern):
    """Evenly from `low` at the first agent to `high` at the last."""

    kind = "spread"
    moves = False

    def at(self, step: Array, feature: Array, agent: Array) -> Array:
        return np.linspace(self.low, self.high, len(agent))


class OneFeature(Pattern):
    """`high` for feature i mod n at agent i, and `low` for its other features."""

    kind = "one_feature"
    moves = False

    def at(self, step: Array, feature: Array, agent: Array) -> Array:
        return np.where(agent % len(feature) == feature, self.high, self.low)


class Wave(Pattern):
    """A sine between `low` and `high`, `period` steps long; each agent and feature has a phase."""

    kind = "wave"
    period: Positive

    def at(self, step: Array, feature: Array, agent: Array) -> Array:
        turns = step / self.period + agent / len(agent) + feature / (2 * len(feature))
        return self.low + (self.high - self.low) * (1 + np.sin(2 * np.pi * turns)) / 2


class Ramp(Pattern):
    """From `low` at step 0 to `high` at step `steps`, and level after that."""

    kind = "ramp"
    steps: Positive

    def at(self, step: Array, feature: Array, agent: Array) -> Array:
        return np.interp(step, [0, self.steps], [self.low, self.high])


def _pattern_or_numbers(given: Any, _: Any, info: ValidationInfo) -> Any:
    if isinstance(given, dict | Pattern):
        return Pattern.parse(given, info)
    rows = _MATRIX.validate_python(given)
    if not isinstance(given, list | tuple):
        return rows[0][0]
    return rows if isinstance(given[0], list | tuple) else rows[0]


_MATRIX: TypeAdapter[list[list[float]]] = TypeAdapter(Matrix, config={"defer_build": True})

#: A number, a vector over features, a row for each agent, or a pattern.
Profile = Annotated[
    float | list[float] | list[list[float]],
    WrapValidator(_pattern_or_numbers),
    also_accepts(Pattern),
    AS_SETTINGS,
]


class ProfileValues:
    """A profile laid out for given numbers of features and agents."""

    def __init__(self, profile: Profile | Pattern, features: int, agents: int) -> None:
        self._profile, self.features = profile, features
        self.moves = isinstance(profile, Pattern) and profile.moves
        self._indices = np.arange(features)[:, None], np.arange(agents)
        if isinstance(profile, Pattern):
            self.low, self.high = sorted([profile.low, profile.high])
            self.largest_norm = max(-self.low, self.high) * features**0.5
            return
        self._fixed = np.atleast_2d(profile).T
        if np.shape(profile) not in [(), (features,), (agents, features), (agents, 1)]:
            raise InputError(
                f"has the shape {list(np.shape(profile))}. Give one number, a list of {features} "
                f"(one for each feature), or a list for each of the {agents} agents, "
                "with that many numbers or one."
            )
        self.low, self.high = float(self._fixed.min()), float(self._fixed.max())
        in_full = np.broadcast_to(self._fixed, (features, self._fixed.shape[1]))
        self.largest_norm = float(np.linalg.norm(in_full, axis=0).max())

    @classmethod
    def by_agent(cls, profile: Profile | Pattern, agents: int) -> "ProfileValues":
        """With one number for each agent, so that a plain list runs over the agents."""
        if isinstance(profile, list):
            if np.shape(profile) not in [(agents,), (agents, 1)]:
                raise InputError(f"needs one number, or one for each of the {agents} agents.")
            profile = np.reshape(profile, (agents, 1)).tolist()
        return cls(profile, 1, agents)

    def at(self, steps: range | Array) -> Array:
        """Values that broadcast against (steps, n, agents, replicates)."""
        if isinstance(self._profile, Pattern):
            return self._profile.at(np.array(steps)[:, None, None], *self._indices)[..., None]
        return self._fixed[..., None]
