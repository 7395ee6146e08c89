"""How an agent combines what it has heard from its neighbours."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from simnet.schema.base import Array, Kind

if TYPE_CHECKING:
    from simnet.agent.agent import Agent


class Rule(Kind):
    #: Whether it can combine packed sums, and whether estimates.
    for_sums: ClassVar[bool] = True
    for_estimates: ClassVar[bool] = True

    @abstractmethod
    def combine(self, agent: "Agent", own: Array, heard: Array, arrived: Array) -> Array:
        """From `own` (count, agents, replicates) and `heard` (count, links, replicates).

        Both are as the codec rounds them. `arrived` (links, replicates) says what counts.
        """


class Mean(Rule):
    """Σ_j W_ij z_j. The weight of a neighbour that was not heard goes to oneself."""

    kind = "mean"

    def combine(self, agent: "Agent", own: Array, heard: Array, arrived: Array) -> Array:
        return own + agent.incoming.pull(own, heard, agent.link_weights * arrived)


MEAN = Mean()
