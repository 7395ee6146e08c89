"""What a liar sends in place of its message. All its neighbours hear the same."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simnet.schema.base import Array, Kind, Number


class Knowledge(NamedTuple):
    """A liar's. Arrays are (numbers, agents, replicates), as messages are packed."""

    truth: Array
    #: Which of the numbers are α or an estimate, and not β.
    is_estimate: Array
    normal: Callable[[], Array]
    #: The mean and standard deviation of what its honest neighbours last sent.
    neighbours: Callable[[], tuple[Array, Array]]


class Lie(Kind):
    @abstractmethod
    def tell(self, known: Knowledge) -> Array: ...


class Flip(Lie):
    kind = "flip"

    def tell(self, known: Knowledge) -> Array:
        return np.where(known.is_estimate, -known.truth, known.truth)


class Noisy(Lie):
    kind = "noise"
    size: Number = 1.0

    def tell(self, known: Knowledge) -> Array:
        return known.truth + self.size * known.normal()


class Little(Lie):
    """A little is enough (Baruch, Baruch and Goldberg, 2019): it hides among the honest."""

    kind = "little"
    size: Number = 1.0

    def tell(self, known: Knowledge) -> Array:
        mean, deviation = known.neighbours()
        return mean - self.size * deviation
