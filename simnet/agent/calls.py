"""Calls between two neighbours at planned times: a message, and at once a reply.

Who calls whom does not depend on the data, so an engine may time the calls ahead, and hand a
protocol the turns of many agents and replicates together, for one compiled loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simnet.agent.transport import Letter, Mailbox, Observer, Transport, Wait
from simnet.estimation.sums import Sums
from simnet.network.calls import CALLS, IS_ANSWERED
from simnet.network.topology import Topology
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError
from simnet.schema.units import NANOSECONDS, NEVER


class Plan(NamedTuple):
    """One agent's calls in one replicate: rising times in nanoseconds, and links."""

    times: Array
    links: Array

    @classmethod
    def of(cls, seconds: Array, called: Array, links: Array) -> "Plan":
        """From what a protocol drew for an agent with these outgoing `links`."""
        times, called = np.rint(np.asarray(seconds, float) * NANOSECONDS), np.asarray(called)
        if times.ndim != 1 or called.shape != times.shape:
            raise ProtocolError("plan_calls() needs a list of times, and a neighbour for each.")
        if not len(times):
            return cls(links[:0], links[:0])
        if not (times[0] >= 0 and times[-1] < NEVER and (times[1:] >= times[:-1]).all()):
            raise ProtocolError("The times of plan_calls() must rise, between 0 and 146 years.")
        if called.dtype.kind not in "iu" or called.min() < 0 or called.max() >= len(links):
            raise ProtocolError(
                "plan_calls() takes each neighbour as its place among the agent's own: "
                f"here a whole number from 0 to {len(links) - 1}."
            )
        return cls(times.astype(np.int64), links[called])


class Turns(NamedTuple):
    """What agents do next, all within one `step`.

    Each row of `table` is a turn, in order: its stage, party, contact and row of `mail`. The party
    is the agent and replicate, as an index into the flattened batch. A contact is a party's tie to
    one neighbour. The row of `mail` holds what has come, and takes what is to be sent.
    """

    step: int
    table: Array
    mail: Array


class Calls(ABC):
    #: How many there are.
    contacts: int

    @abstractmethod
    def next_turns(self) -> Wait[Turns | None]:
        """Send the mail of the last turns, and wait for more.

        If there will be none, it gives None or waits for ever.
        """

    @abstractmethod
    def publish(self, sums: Sums, where: Array) -> None:
        """The estimates after the last turns, with one axis over those in place of the batch."""


class Switchboard(Transport):
    """A transport of all agents that carries planned calls."""

    @abstractmethod
    def connect(self, plan: Callable[[int, int], Plan], numbers: int, size: int) -> Calls:
        """`plan` takes an agent and a replicate's column."""


class CallsByMail(Calls):
    """One agent's, a turn at a time, as lone messages."""

    def __init__(
        self,
        mailbox: Mailbox,
        observer: Observer,
        topology: Topology,
        plan: Plan,
        numbers: int,
        size: int,
        current_step: Callable[[], int],
    ) -> None:
        self._mailbox, self._observer, self._current_step = mailbox, observer, current_step
        self._agent, self._size, self._mail = mailbox.part[0].start, size, np.zeros((1, numbers))
        links = topology.links_out[self._agent]
        self._links, self.contacts = links.tolist(), len(links)
        self._contact_of = {other: i for i, other in enumerate(topology.receiver[links].tolist())}
        self._planned = zip(map(int, plan.times), links.searchsorted(plan.links), strict=True)
        self._next = next(self._planned, (None, 0))
        self._stage, self._contact = IS_ANSWERED, 0

    def next_turns(self) -> Wait[Turns]:
        if self._stage != IS_ANSWERED:
            letter = Letter(self._agent, (self._stage + 1, self._mail))
            self._mailbox.send(self._links[self._contact], self._size, letter)
        if came := (yield from self._mailbox.receive(self._next[0])):
            (self._stage, self._mail), self._contact = came.value, self._contact_of[came.sender]
        else:
            self._stage, self._mail, self._contact = CALLS, np.zeros_like(self._mail), self._next[1]
            self._next = next(self._planned, (None, 0))
        table = np.array([[self._stage, 0, self._contact, 0]], np.int64)
        return Turns(self._current_step(), table, self._mail)

    def publish(self, sums: Sums, where: Array) -> None:
        if where.item():
            self._observer.publish(self._mailbox, "", sums.like(sums.packed[..., None]), None)
