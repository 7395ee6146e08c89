"""The state of all links in some replicates, and the log of what went over them."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from simnet.network.channel import Attempts, Channel, Fate
from simnet.network.conditions import Conditions
from simnet.network.framing import Framing
from simnet.network.network import Network
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError, SimnetError
from simnet.schema.randomness import Purpose, stream_keys
from simnet.schema.units import NEVER

if TYPE_CHECKING:
    from simnet.network.media.windows import Window

#: Lone messages are numbered from here, clear of the collective operations.
_FIRST_LONE = 2**34


class Transmissions:
    """One message on each link of a route. Arrays are (links, replicates).

    A message that was not `active` was never sent, and one that was `blocked` could not be heard;
    None stands for all active, or none blocked. `arrival` is NEVER unless it came in time.
    """

    def __init__(
        self,
        framing: Framing,
        fate: Fate,
        width: int,
        step: int,
        checkpoint: int,
        begins: Array | int | None,
        number: Array | int = 0,
        only: Array | None = None,
    ) -> None:
        self.framing, self.fate, self.step, self.checkpoint = framing, fate, step, checkpoint
        #: The deadline of level k is k timeouts after this, if there are deadlines.
        self.begins, self.unplaced = begins, len(framing.queue)
        self.start = np.empty((self.unplaced, width), np.int64)
        self.arrival = np.empty_like(self.start)
        self.active: Array | None = None
        self.blocked: Array | None = None
        #: The operation's number in each replicate, and the replicates that take part, or None.
        self.number, self.only = number, only
        #: What a medium with windows adds: those, and on a contended one each attempt's course.
        self.windows: list[Window] = []
        self.attempts: Attempts | None = None

    def silence(self, part: Array | slice, where: Array) -> None:
        self.active = np.ones(self.start.shape, bool) if self.active is None else self.active
        self.active[part] = ~where

    def block(self, part: Array | slice, where: Array) -> None:
        self.blocked = np.zeros(self.start.shape, bool) if self.blocked is None else self.blocked
        self.blocked[part] = where


class Air:
    """`width` is 1 if all the replicates have the same events. Whole operations go to the `log`."""

    def __init__(
        self,
        network: Network,
        seed: int,
        replicates: range,
        width: int,
        log: Callable[[Transmissions], None],
    ) -> None:
        self.network, self.log, self._width = network, log, width
        self.channel = Channel(network.table, seed, replicates)
        self._medium = network.table.link.medium
        if self._medium.contended:
            #: For the medium's own chance, (1, replicates).
            self.keys = stream_keys(seed, Purpose.MEDIUM, 1, replicates)
        self.conditions = Conditions(network.faults, seed, replicates) if network.faults else None
        #: When each transmitter is next free.
        self.free: Array = np.zeros((network.table.queue.max(initial=0) + 1, width), np.int64)
        #: The last deadline so far, which all agents can work out without talking.
        self.deadline: Array | int = 0
        self._opened: Array | int = 0

    def open(
        self, framing: Framing, step: int, due: int, checkpoint: int, only: Array | None = None
    ) -> Transmissions:
        """The messages of the next collective operation, in a phase that was `due` at this time."""
        return next(self.open_rounds(framing, 1, step, due, checkpoint, only))

    def open_rounds(
        self,
        framing: Framing,
        rounds: int,
        step: int,
        due: int,
        checkpoint: int,
        only: Array | None,
    ) -> Iterator[Transmissions]:
        """Likewise for several in a row, whose fates are cheaper in bulk."""
        stride = 1 if only is None else only[0].astype(int)
        fates = self.channel.fates(framing, self._opened, stride, rounds)
        if self._medium.contended:
            fates = (_undecided(framing, self._width) for _ in range(rounds))
        for fate in fates:
            number, self._opened = self._opened, self._opened + stride
            begins = self._begin(framing, due, only)
            yield Transmissions(framing, fate, self._width, step, checkpoint, begins, number, only)

    def _begin(self, framing: Framing, due: int, only: Array | None) -> Array | int | None:
        """The operation's nominal start, if it has deadlines or windows."""
        if not (self.network.has_deadlines or self.network.table.in_windows):
            return None
        length, last = framing.route.depth * framing.timeout, self.deadline
        check_time(length + max(due, last if isinstance(last, int) else int(last.max())))
        begins = max(last, due) if isinstance(last, int) else np.maximum(last, due)
        self.deadline = begins + length if only is None else np.where(only, begins + length, last)
        return begins

    def open_lone(
        self, framing: Framing, numbers: Array, checkpoint: int, where: Array | None = None
    ) -> Transmissions:
        """Messages outside any operation, with these `numbers` on their links, `where` given."""
        fate = self.channel.fate_where(framing, _FIRST_LONE + numbers, where)
        return Transmissions(framing, fate, self._width, 0, checkpoint, None)

    def transmit(
        self, sent: Transmissions, part: Array | slice, ready: Array, talks: Array | None
    ) -> Array:
        """`place` them, and log the operation once it is whole."""
        known = self.place(sent, part, ready, talks)
        sent.unplaced -= len(known)
        if not sent.unplaced:
            self.log(sent)
        return known

    def place(
        self, sent: Transmissions, part: Array | slice, ready: Array, talks: Array | None
    ) -> Array:
        """Returns when each receiver knows its message's fate.

        That is at the deadline if it has not come by then. Without deadlines, silence is known
        when the message would have come.
        """
        arrival = known = self._medium.transmit(self, sent, part, ready, talks)
        if not self.network.has_deadlines and _withheld(sent, part, talks):
            raise ProtocolError("A medium that blocks or silences messages must set loses = True.")
        if sent.active is not None:
            arrival = np.where(sent.active[part], arrival, NEVER)
        if sent.blocked is not None:
            arrival = np.where(sent.blocked[part], NEVER, arrival)
        if sent.begins is not None:
            deadline = sent.begins + sent.framing.timeout * sent.framing.route.level_of(part)
            known = np.minimum(arrival, deadline)
            late = (arrival > deadline) * np.int64(NEVER)  # np.where is slow without a pattern.
            arrival = np.maximum(known, late, out=late)
        sent.arrival[part] = arrival
        return known


def _undecided(framing: Framing, width: int) -> Fate:
    sent, heard = np.zeros(
        (2, len(framing.payload), framing.attempts, len(framing.queue), width), bool
    )
    return Fate(sent, heard, framing.longest, framing.longest)


def _withheld(sent: Transmissions, part: Array | slice, talks: Array | None) -> bool:
    silenced = sent.active is not None and np.any(~sent.active[part] & (talks is None or talks))
    return bool(silenced or (sent.blocked is not None and sent.blocked[part].any()))


def check_time(time: int) -> None:
    if time >= NEVER:
        raise SimnetError("Simulated time passed 146 years. Make the links faster, or talk less.")
