"""What the engine may ask of any estimation problem."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from simnet.data.source import Source
from simnet.data.stream import Stream
from simnet.estimation.families import GAUSSIAN
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array


class Estimates(NamedTuple):
    """`has_local` marks the agents that have a local estimate; None stands for all."""

    local: Array
    pooled: Array
    has_local: Array | None = None


class Baselines(ABC):
    """The estimates with no communication, and with all samples in one place."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    @abstractmethod
    def at(self, step: int) -> Estimates:
        """Steps rise."""

    def fits(self) -> tuple[Array | bool, Array | bool]:
        """In the end: which agents have a single fit, and which replicates a pooled one."""
        return True, True


class Model(ABC):
    """A source names its own as `Source.model`; otherwise it follows from the family."""

    #: Whether an estimate that is held changes with time, by `aged`.
    ages: ClassVar[bool] = False

    def __init__(self, source: Source) -> None:
        self.source, self.name = source, source.family.name
        self.outputs, self.features = self.shape = source.theta.shape
        self.size = self.outputs * self.features
        #: Whether α and β hold all that the samples say. If not, workers keep their rows.
        self.has_sums = source.family == GAUSSIAN
        self.has_gaussian_features = source.limits is not None
        #: What agents and the planner may know, unless the scenario says.
        self.known = source.limits or Assume()

    @abstractmethod
    def baselines(self, stream: Stream) -> Baselines: ...

    def truth(self, stream: Stream, step: int) -> Array:
        return stream.truth(step)

    def aged(self, estimate: Array, steps: Array) -> Array:
        """What an estimate stands for, `steps` (agents, replicates) after that of its phase."""
        return estimate
