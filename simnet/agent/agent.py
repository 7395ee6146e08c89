"""Everything that a protocol can see and do.

One `Agent` stands for a single agent (on the `agents` engine) or for all of them (on `batched`),
and for many replicates. So every array ends in two batch axes, (agents, replicates), and a
protocol treats them alike without looking at their lengths.

Operations that take time are generators: call them with `yield from`. All agents must call
`exchange`, `mix`, `reduce` and `broadcast` in the same order, with values of the same shape. Where
data decide who talks, pass a mask (agents, replicates) as `where`.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import simpy

from simnet.agent.codecs import FLOAT64, Codec
from simnet.data.source import Samples
from simnet.estimation.bounds import Spread
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.sums import Sums
from simnet.network.spectrum import Interval
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array

T = TypeVar("T")
Wait = Generator[simpy.Event, Any, T]
Process = Wait[None]

#: What a message can hold. The parts of a tuple travel together, each under its own codec.
Payload = TypeVar("Payload", bound=Sums | Array | tuple[Sums | Array, ...])
Mixable = TypeVar("Mixable", Sums, Array)
Codecs = Codec | tuple[Codec, ...]


@dataclass(frozen=True)
class Received(Generic[Payload]):
    """What came in. `value` is zero where `arrived` is false."""

    value: Payload
    arrived: Array


@dataclass(frozen=True)
class Reduced(Generic[Payload]):
    """`total` is the sum that reached the root, with one entry on the agent axis; None elsewhere.

    `rounding` is what each agent's codec took off the sum that it passed up.
    """

    total: Payload | None
    rounding: Payload


@dataclass(frozen=True)
class Letter:
    sender: int
    value: Any


class Agent(ABC):
    # Configured in advance, and so free.

    #: The last step of the run.
    steps: int
    #: Θ is outputs × features.
    outputs: int
    features: int
    #: How many agents the network has.
    network_size: int
    #: The lengths of the two batch axes.
    batch: tuple[int, int]
    #: False if the scenario has any loss or fault.
    reliable: bool
    #: How many neighbours each agent sends to, as a column.
    out_degree: Array
    #: All that is known of the model.
    assume: Assume
    #: Whether the features are known to be Gaussian, so that limits on them can be trusted.
    gaussian_features: bool
    #: The step last observed.
    step: int

    @property
    @abstractmethod
    def link_weights(self) -> Array:
        """The weight W_ij of each incoming link, as a column."""

    @property
    @abstractmethod
    def rho(self) -> Interval:
        """Limits on ρ(W), equal unless the graph is large."""

    @property
    @abstractmethod
    def tree_height(self) -> int:
        """The most hops from any agent to the root."""

    @property
    @abstractmethod
    def is_root(self) -> bool:
        """Whether this is, or includes, the root of the spanning tree."""

    @abstractmethod
    def spread(self, rounds: int) -> Spread:
        """Limits on the rows of W^T."""

    @abstractmethod
    def when(self, wanted: Array, steps: Wait[T]) -> Wait[T | None]:
        """Go through `steps` only in the replicates where `wanted`; None if there are none.

        On a reliable network all agents must agree on `wanted`, as after a broadcast, and the other
        replicates spend no time and send nothing. Otherwise they cannot agree, so `steps` always
        run, and must talk under masks of their own.
        """

    # Data.

    @abstractmethod
    def observe_until(self, step: int) -> Wait[Sums]:
        """Wait for `step`, which begins a phase, and return one's own sums up to it."""

    @abstractmethod
    def samples_until(self, step: int) -> Wait[Samples]:
        """Wait for `step`, which begins a phase, and return the samples since the last one."""

    @abstractmethod
    def likelihood(self) -> Wait[Likelihood]:
        """Wait for the last step, and return the likelihood of all one's rows, shuffled."""

    @abstractmethod
    def sample_count(self) -> Array:
        """How many samples one has taken up to the step last observed."""

    # Neighbours.

    @abstractmethod
    def exchange(
        self, value: Payload, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Payload]]:
        """Send `value` to every neighbour and wait for theirs.

        In the result, an axis over incoming links takes the place of the agent axis.
        """

    def sum_over_links(self, per_link: Mixable) -> Mixable:
        """Add up values on incoming links, for each agent."""
        if isinstance(per_link, Sums):
            return per_link.like(self._sum_over_links(per_link.packed))
        return self._sum_over_links(per_link)

    def on_links(self, own: Mixable) -> Mixable:
        """One's own value, repeated for each incoming link."""
        return (
            own.like(self._on_links(own.packed)) if isinstance(own, Sums) else self._on_links(own)
        )

    @abstractmethod
    def _sum_over_links(self, per_link: Array) -> Array: ...

    @abstractmethod
    def _on_links(self, own: Array) -> Array: ...

    def mix(
        self, value: Mixable, rounds: int = 1, codec: Codec = FLOAT64, where: Array | None = None
    ) -> Wait[Mixable]:
        """`rounds` times, z_i ← z_i + Σ_j W_ij (z_j − z_i) over the neighbours that were heard.

        Both z_j and z_i in the sum are as the codec rounds them, which keeps the network's total.
        """
        state: Array = value.packed if isinstance(value, Sums) else value
        flat = np.broadcast_to(state, (*state.shape[:-2], *self.batch)).reshape(-1, *self.batch)
        for _ in range(rounds):
            inbox = yield from self.exchange(flat, codec, where)
            gaps = inbox.value - self.on_links(codec.round(flat))
            weights = self.link_weights * inbox.arrived
            flat = flat + self.sum_over_links(np.where(weights == 0, 0, weights * gaps))
        if isinstance(value, Sums):
            return value.like(flat)
        return flat.reshape(*state.shape[:-2], *self.batch)

    # A root.

    @abstractmethod
    def reduce(
        self, value: Payload, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Reduced[Payload]]:
        """Add `value` up the tree. A lost message leaves its whole branch out.

        An agent outside `where` adds nothing, and sends only if it has something to relay.
        """

    @abstractmethod
    def broadcast(
        self, value: Payload | None, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Payload]]:
        """Pass the root's `value` down the tree, `where` the root says. Others give None.

        The root too receives the value as the codec rounds it.
        """

    @abstractmethod
    def at_root(self, own: Array) -> Array:
        """The root's own part of an array. Only for code that runs under `is_root`."""

    @abstractmethod
    def likelihood_at_root(self, own: Likelihood) -> Likelihood:
        """Likewise, the root's own part of a likelihood."""

    # Results.

    @abstractmethod
    def begin_round(self, number: int) -> None:
        """Book what follows under this round, in a protocol that has a `last_round`."""

    @abstractmethod
    def publish_standard_errors(self, errors: Array) -> None:
        """On the root: the standard errors (l, n, 1, replicates) of its final estimate."""

    @abstractmethod
    def publish(self, estimate: Sums | Array, where: Array | None = None) -> None:
        """Make this one's estimate from now on: Θ (l, n, ...), or sums that stand for α β⁺."""

    @abstractmethod
    def report(self, name: str, value: Array | float, where: Array | None = None) -> None:
        """Set a figure whose mean, over those who set it, becomes a column of the summary."""

    @abstractmethod
    def report_from_root(self, name: str, value: Array | float, where: Array | None = None) -> None:
        """Likewise, for code that runs under `is_root`."""

    @abstractmethod
    def report_coverage(self, samples: Array, where: Array | None = None) -> None:
        """On the root: how many samples the estimate rests on. `coverage` gives their share."""


class SingleAgent(Agent):
    """One agent in one replicate, for protocols that branch on data or read the clock."""

    #: This agent's number, and those of the agents that it can send to.
    index: int
    neighbours: Sequence[int]
    #: Seconds between samples.
    step_time: float

    @property
    @abstractmethod
    def now(self) -> float:
        """Simulated seconds."""

    @property
    @abstractmethod
    def current_step(self) -> int:
        """The latest step whose sample has arrived."""

    @property
    @abstractmethod
    def rng(self) -> np.random.Generator:
        """This agent's own random numbers."""

    @abstractmethod
    def send(self, neighbour: int, value: Payload, codec: Codecs = FLOAT64) -> None:
        """Queue a message on the link to a neighbour, and go on at once. It has no deadline."""

    @abstractmethod
    def receive(self, until: float | None = None) -> Wait[Letter | None]:
        """The next message that `send` brought, or None if the time `until` comes first."""

    @abstractmethod
    def sleep(self, seconds: float) -> Wait[None]: ...
