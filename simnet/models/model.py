"""What the engine may ask of any estimation problem."""

from abc import ABC, abstractmethod
from typing import ClassVar

from simnet.data.source import Source
from simnet.data.stream import Stream
from simnet.estimation.families import GAUSSIAN
from simnet.models.estimator import Estimator
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array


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
    def local(self, stream: Stream) -> Estimator:
        """What each agent makes of its own samples, unless its protocol has its own way."""

    @abstractmethod
    def pooled(self, stream: Stream) -> Estimator:
        """The best that can be made of all samples in one place."""

    def has_local_fit(self, stream: Stream) -> Array | bool:
        """In the end: the agents whose own rows give a single fit."""
        return True

    def truth(self, stream: Stream, step: int) -> Array:
        return stream.truth(step)

    def aged(self, estimate: Array, steps: Array) -> Array:
        """What an estimate stands for, `steps` (agents, replicates) after that of its phase."""
        return estimate
