"""The built parts that one simulation needs."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from simnet.agent.protocol import Needs, Protocol
from simnet.agent.world import World
from simnet.network.network import Network

Engine = Literal["agents", "batched"]


def replicates_differ(world: World, network: Network, needs: Needs) -> bool:
    return world.source.random or network.random or needs.random


@dataclass(frozen=True, eq=False)
class Experiment:
    """A protocol in a world, on a network. It yields a cell for each of `stops`."""

    world: World
    network: Network
    protocol: Protocol
    stops: tuple[int, ...]
    engine: Engine
    trace: bool = False
    #: The error that `within_target` counts agents against.
    target: float | None = None
    #: Whether the job is long enough for compiled kernels.
    compiled: bool = False

    @cached_property
    def needs(self) -> Needs:
        return self.protocol.needs()

    @cached_property
    def random(self) -> bool:
        return replicates_differ(self.world, self.network, self.needs)

    @cached_property
    def shares_events(self) -> bool:
        """Whether all replicates have the same sequence of events."""
        return self.protocol.in_step and not (self.network.random or self.needs.masks)

    @property
    def mixes_by_hops(self) -> bool:
        """Whether `mix` must carry each message, and can take no shortcut."""
        return self.needs.judging or self.network.has_liars or bool(self.network.changes)

    @property
    def needs_own_sums(self) -> bool:
        """Unless its features are independent, an agent's sums tell whether it has a fit."""
        limits = self.world.source.limits
        is_plain = limits and limits.sigma_x and limits.sigma_x[0] and not self.world.source.model
        return self.protocol.reads_sums or not is_plain

    @property
    def checkpoints(self) -> int:
        """Results are kept up to each checkpoint: the end of each round, or else each stop."""
        return len(self.stops) if self.needs.last_round is None else self.needs.last_round + 1

    def checkpoint_of(self, step: int) -> int:
        """The first that includes the phase of this step."""
        return min(bisect_left(self.stops, step), len(self.stops) - 1)
