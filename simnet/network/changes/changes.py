from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from simnet.network.topology import Topology
from simnet.schema.base import Array, Kind

#: Given a phase's time in nanoseconds, which never falls, and the number of a round in it: which
#: links exist, as (links, replicates).
Existence = Callable[[int, int], Array]
#: From some links, the seed and the replicates. All who ask get the same answer for a link.
Opener = Callable[[Array, int, range], Existence]


class Changes(Kind):
    """A link that does not exist is neither used nor charged. Its two directions go together."""

    #: Whether agents find their weights as they go, since few of the candidates are ever in reach.
    announces_degrees: ClassVar[bool] = False

    @abstractmethod
    def build(self, topology: Topology, seconds: float) -> Opener:
        """For a run of this length. Raises an InputError if it does not fit."""
