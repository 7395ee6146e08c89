"""What the engine needs from any kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from simnet.estimation.assumptions import Assume
from simnet.estimation.families import GAUSSIAN, Family
from simnet.schema.base import Array, Kind
from simnet.schema.errors import InputError

INTERCEPT = "intercept"
MAX_WIDTH = 2000


def check_width(outputs: int, features: int, key: str) -> None:
    if outputs + features > MAX_WIDTH:
        problem = f"gives {features:,} features and {outputs:,} outputs; the limit is {MAX_WIDTH:,}"
        raise InputError(f"{problem} together.", key)


@dataclass(frozen=True)
class Samples:
    """Consecutive steps of data, with axes (steps, entries, agents, replicates).

    `values` holds each x above its y. `present` (steps, agents, replicates) is false, and the
    values zero, where an agent drew nothing; None means that all drew. `truth`
    (steps, l, n, 1, replicates) is given only when Θ moves.
    """

    values: Array
    features: int
    present: Array | None = None
    truth: Array | None = None

    @property
    def x(self) -> Array:
        return self.values[:, : self.features]

    @property
    def y(self) -> Array:
        return self.values[:, self.features :]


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
    #: How many samples each agent has, if they run out.
    rows: Array | None = None
    #: If the truth is itself a fit, the norm of its standard errors.
    standard_error: float | None = None
    #: Whether Θ moves.
    drifts = False
    #: The true values of what `assume` limits, for data that follow the paper's model.
    model: Assume | None = None
    #: What the user should be told about how the data were read.
    notes: Sequence[str] = ()

    @abstractmethod
    def open(self, replicates: range) -> Reader:
        """Start reading. A replicate's samples must not depend on how the reading is divided."""


class Data(Kind):
    """The `data` section of a scenario."""

    def agents(self) -> Sequence[str] | None:
        """The agents that the data name, in order, if they name any."""
        return None

    @abstractmethod
    def build(self, agents: Sequence[str], seed: int) -> Source: ...
