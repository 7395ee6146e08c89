"""The `assume` section: all that protocols and the planner may know of the model."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from simnet.schema.base import KeyedProblem, NonNegative, Section, also_accepts


def _as_range(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given, given]


class Assume(Section):
    """Limits on σx, and upper limits on ση, on the norm of a feature mean, and on ‖Θ‖.

    What is left out is unknown. No bound here needs `theta_norm`, since all estimates are unbiased.
    """

    sigma_x: (
        Annotated[
            tuple[NonNegative, NonNegative], BeforeValidator(_as_range), also_accepts("number")
        ]
        | None
    ) = None
    sigma_noise: NonNegative | None = None
    mean_norm: NonNegative | None = None
    theta_norm: NonNegative | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.sigma_x and self.sigma_x[0] > self.sigma_x[1]:
            raise KeyedProblem("must be [low, high].", "sigma_x")
        return self

    def contradictions(self, truth: "Assume") -> list[str]:
        """The keys whose limits the true values break."""
        broken = []
        for key in ("sigma_noise", "mean_norm"):
            if (limit := getattr(self, key)) is not None and getattr(truth, key) > limit * 1.000001:
                broken.append(key)
        if self.sigma_x and truth.sigma_x:
            inside = self.sigma_x[0] <= truth.sigma_x[0] and truth.sigma_x[1] <= self.sigma_x[1]
            broken += [] if inside else ["sigma_x"]
        return broken
