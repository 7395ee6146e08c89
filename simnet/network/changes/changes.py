from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from simnet.schema.base import Array, Kind

if TYPE_CHECKING:
    from simnet.network.topology import Topology

#: Given a phase's time in nanoseconds, which never falls, and the number of a round in it: which
#: links exist, as (links, replicates).
Existence = Callable[[int, int], Array]


class Changes(Kind):
    """A link that does not exist is neither used nor charged. Its two directions go together."""

    #: Whether agents find their weights as they go, since few of the candidates are ever in reach.
    announces_degrees: ClassVar[bool] = False

    @abstractmethod
    def open(self, topology: "Topology", links: Array, seed: int, replicates: range) -> Existence:
        """For these `links`. All who ask must get the same answer for a link."""

    def check(self, seconds: float) -> None:
        """Raise an InputError if it cannot go on for so long."""
