"""What an agent stands on: something that carries one hop, and someone who watches."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeVar

from simnet.agent.message import Layout
from simnet.estimation.sums import Sums
from simnet.network.routes import Hop, Route
from simnet.schema.base import Array

T = TypeVar("T")
#: An operation that takes time. What it yields is between the transport and its scheduler.
Wait = Generator[Any, Any, T]
Process = Wait[None]


class Heard(NamedTuple):
    """On a hop's incoming links. `numbers` mean nothing unless they `arrived`; None means all."""

    layout: Layout
    numbers: Array
    arrived: Array | None


class Letter(NamedTuple):
    sender: int
    value: Any


class Transport(ABC):
    """Carries the messages of some `agents`, in some of a chunk's `replicates`.

    In an array over links, an axis of length 1 stands for all of them.
    """

    def __init__(self, agents: slice, replicates: slice) -> None:
        self.part = agents, replicates
        #: Where traffic and estimates are booked: the phase's step, and a stop or a round.
        self.step = self.checkpoint = 0
        #: If set, the replicates (1, replicates) that take part. Time stands still in the others.
        self.only: Array | None = None

    @abstractmethod
    def wait_for(self, step: int) -> Wait[None]:
        """Until the sample of this step has come."""

    @abstractmethod
    def open(self, route: Route, layout: Layout | None, masked: bool) -> Sequence[Hop]:
        """Begin the next operation, and give the hops that these agents take part in.

        Those who only relay may not know the `layout`. Unless `masked`, every sender will talk.
        """

    @abstractmethod
    def carry(self, hop: Hop, numbers: Array | None, talks: Array | None) -> Wait[Heard | None]:
        """Send `numbers` (count, links, replicates) where `talks`, and wait for what comes in."""

    def shortcut(
        self, value: Sums | Array, layout: Layout, rounds: int, talks: Array | None
    ) -> Wait[Sums | Array | None]:
        """The result of so many rounds of weighted means, if there is a faster way than hops."""
        yield from ()
        return None


class Mailbox(Transport):
    """A transport of one agent may also carry lone messages, and have a clock in nanoseconds."""

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def send(self, link: int, size: int, letter: Letter) -> None: ...

    @abstractmethod
    def receive(self, until: int | None) -> Wait[Letter | None]: ...

    @abstractmethod
    def sleep(self, nanoseconds: int) -> Wait[None]: ...


class Observer(ABC):
    """Is told results. It knows when they count from the transport that they came by."""

    @abstractmethod
    def publish(self, by: Transport, name: str, value: Sums | Array, where: Array | None) -> None:
        """A value that stands from now on: the estimate if `name` is empty, or else a curve's."""

    @abstractmethod
    def report(
        self, by: Transport, name: str, value: Array | float, where: Array | None, agents: slice
    ) -> None: ...

    @abstractmethod
    def standard_errors(self, by: Transport, errors: Array) -> None: ...
