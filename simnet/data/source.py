"""What the engine needs from any kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from simnet.schema.base import Array, Kind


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
    #: Whether replicates have different samples.
    random = True
    #: The step after which no agent draws anything, if there is one.
    length: int | None = None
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
