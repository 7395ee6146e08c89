"""What the engine needs from any kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from simnet.data.samples import Samples as Samples
from simnet.estimation.families import GAUSSIAN, Family
from simnet.estimation.judging import Measure
from simnet.estimation.likelihood import Likelihood
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array, Kind
from simnet.schema.errors import InputError

INTERCEPT = "intercept"
MAX_WIDTH = 2000


def check_width(outputs: int, features: int, key: str) -> None:
    if outputs + features > MAX_WIDTH:
        problem = f"gives {features:,} features and {outputs:,} outputs; the limit is {MAX_WIDTH:,}"
        raise InputError(f"{problem} together.", key)


#: Given the next steps, in order from step 1, returns their samples.
Reader = Callable[[range], Samples]


class Source(ABC):
    """Data made ready for a known set of agents."""

    #: The true Θ (l, n), which only the recorder sees.
    theta: Array
    feature_names: Sequence[str]
    output_names: Sequence[str]
    family: Family = GAUSSIAN
    #: Whether replicates have different samples.
    random = True
    #: How many samples each agent has, if they run out. Any more that are read are dropped.
    rows: Array | None = None
    #: If samples come at times of their own, and not one a step: each agent's last step.
    last_steps: Array | None = None
    #: Whether an agent may draw several samples in one step; see `Samples.row_steps`.
    crowded = False
    #: Whether each sample has a known term of its linear predictor, which lies between x and y.
    has_offset = False
    #: With more than one, the first features are an intercept for each agent that has rows.
    intercepts = 1
    #: Whether the reader leaves out the agents whose `rows` have run out; see `Samples.drawing`.
    skips_finished = False
    #: If the truth is itself a fit, the norm of its standard errors.
    standard_error: float | None = None
    #: The metrics that only the data can define, by name.
    measures: Mapping[str, Measure] = MappingProxyType({})
    #: Whether Θ moves.
    drifts = False
    #: If Θ is a random walk: the variance of an entry's step, over that of the noise.
    wander = 0.0
    #: Whether one reading is part of several samples.
    reuses_readings = False
    #: Whether no estimate can be expected to beat the pooled baseline.
    pooling_is_best = True
    #: In words: how the data depart from what the guarantees assume, though they have `limits`.
    departures: Sequence[str] = ()
    #: The true values of what `assume` limits, for data that follow the paper's model.
    limits: Assume | None = None
    #: A subclass of Model, for data that need other baselines than their family's.
    model: Any = None
    #: What the user should be told about how the data were read.
    notes: Sequence[str] = ()

    @abstractmethod
    def open(self, replicates: range) -> Reader:
        """Start reading. A replicate's samples must not depend on how the reading is divided."""

    @property
    def runs_out_at(self) -> Array | None:
        """Each agent's last step with a sample, unless samples go on for ever."""
        return self.rows if self.last_steps is None else self.last_steps

    def truth_in(self, replicates: range) -> Array:
        """Θ before the first step, (l, n, agents or 1, replicates or 1)."""
        return self.theta[..., None, None].copy()

    def weights(self, steps: range) -> Array | None:
        """If noise is unequal: the loudest's deviation over each sample's. Agents know it."""
        return None

    @cached_property
    def feature_squares(self) -> Array:
        """About the mean square of each feature."""
        return np.ones(self.theta.shape[1])

    def check(self, steps: int) -> None:  # noqa: B027
        """Raise an InputError if the data cannot go on for so many steps."""

    def most_rows_until(self, step: int) -> int:
        """No agent has drawn more samples than this."""
        return step

    def likelihood_of(self, columns: Array, first: Array, count: Array) -> Likelihood:
        return Likelihood(self.family, columns, first, count, self.has_offset, self.intercepts)


class Data(Kind):
    """The `data` section of a scenario."""

    def agents(self) -> Sequence[str] | None:
        """The agents that the data name, in order, if they name any."""
        return None

    def nudged(self, seed: int, rng: np.random.Generator) -> Self:
        """The same problem with a slightly different Θ, so that `tune` cannot use its digits."""
        return self

    def follows_clock(self) -> bool:
        """Whether `step_time` decides in which step a sample falls."""
        return False

    def build_on_clock(self, agents: Sequence[str], seed: int, step_time: int) -> Source:
        """With the nanoseconds between two steps."""
        return self.build(agents, seed)

    @abstractmethod
    def build(self, agents: Sequence[str], seed: int) -> Source: ...
