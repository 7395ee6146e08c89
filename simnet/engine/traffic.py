"""Counting the log of transmissions, many at a time."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from simnet.network.air import Transmissions
from simnet.network.channel import ANSWERED, COLLIDED, HEARD, LOST, NO_ACCESS, Attempts
from simnet.network.framing import Framing, LinkTable
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS, NEVER

#: What is counted on each link; the ledger derives bytes, cost and joules from these.
COUNTERS = (
    "messages",
    "frames",
    "payload",
    "dropped",
    "delivered",
    "frames_heard",
    "payload_heard",
    "acks",
)
#: Only where the links are metered. Airtimes are seconds.
_OF_RADIOS = ("collisions", "access_failures", "airtime", "airtime_heard", "ack_airtime")


def counters_of(table: LinkTable) -> tuple[str, ...]:
    return COUNTERS + _OF_RADIOS * table.metered


class Totals:
    """What some transmissions of one framing add up to.

    None starts before `first` or after `last`. `tallies` is (tallies, links, replicates), and
    `landed` has the last arrival in each replicate, or a negative time.
    """

    def __init__(
        self, framing: Framing, first: int, last: int, tallies: Array, landed: Array
    ) -> None:
        self.framing, self.first, self.last = framing, first, last
        self._tallies, self.landed, self.width = tallies, landed, len(landed)
        #: The COUNTERS, of shape (counters, replicates), and their mean over replicates.
        self.by_replicate = _counters(framing) @ (np.ones(tallies.shape[1]) @ tallies)
        self.total = self.by_replicate.sum(axis=1) / self.width

    def __add__(self, other: "Totals") -> "Totals":
        span = min(self.first, other.first), max(self.last, other.last)
        landed = np.maximum(self.landed, other.landed)
        return Totals(self.framing, *span, self._tallies + other._tallies, landed)

    def by_link(self, times: int) -> Array:
        """The COUNTERS, of shape (counters, links), if each replicate counts so many times."""
        sums = self._tallies[..., 0] if self.width == 1 else self._tallies @ np.ones(self.width)
        return (_counters(self.framing) * times) @ sums

    def in_full(self) -> Array:
        """The COUNTERS, of shape (counters, links, replicates)."""
        return np.tensordot(_counters(self.framing), self._tallies, 1)


class Stack(Totals):
    """The transmissions of one framing, stacked so that they are counted together.

    Arrays are (rounds, links, replicates), but `sent` and `heard` have frames and attempts after
    the rounds. A message that is not `active` is neither sent nor heard, and never arrives.
    """

    def __init__(
        self,
        framing: Framing,
        steps: Array,
        start: Array,
        arrival: Array,
        active: Array,
        sent: Array,
        heard: Array,
        attempts: Attempts | None = None,
    ) -> None:
        self.framing, self.steps, self.start, self.arrival = framing, steps, start, arrival
        self.active, self._sent, self._heard = active, sent, heard
        self.delivered, self.attempts = arrival < NEVER, attempts
        waits = sent.shape[1:3] != (1, 1)
        last = int(start.max()) + (int(framing.longest.max()) if waits else 0)
        last = int(attempts.start.max()) if attempts else last
        landed = (arrival << 1).max(axis=0).max(axis=0) >> 1  # Doubled, NEVER is negative.
        super().__init__(framing, int(start.min()), last, self._tally(None), landed)
        self._before: dict[int, Array] = {}

    @classmethod
    def of(cls, rounds: Sequence[Transmissions]) -> "Stack":
        framing, steps = rounds[0].framing, np.array([each.step for each in rounds])
        width = max(each.arrival.shape[1] for each in rounds)
        shape = (len(framing.route.links), width)

        def stacked(arrays: Sequence[Array | None], default: bool = False) -> Array:
            first = arrays[0]
            axes = () if first is None else first.shape[:-2]
            whole = np.empty((len(arrays), *axes, *shape), bool if first is None else first.dtype)
            for row, array in zip(whole, arrays, strict=True):
                row[...] = default if array is None else array
            return whole

        start = stacked([each.start for each in rounds])
        arrival = stacked([each.arrival for each in rounds])
        active = stacked([each.active for each in rounds], default=True)
        sent = stacked([each.fate.sent for each in rounds])
        heard = stacked([each.fate.heard for each in rounds])
        if any(each.blocked is not None for each in rounds):
            blocked = stacked([each.blocked for each in rounds])[:, None, None]
            sent |= blocked  # With no acknowledgement, every attempt is made.
            heard &= ~blocked
        sent &= active[:, None, None]
        heard &= active[:, None, None]
        courses = [each.attempts for each in rounds if each.attempts]
        attempts = Attempts(*map(np.array, zip(*courses, strict=True))) if courses else None
        return cls(framing, steps, start, arrival, active, sent, heard, attempts)

    def totals(self) -> Totals:
        """Without each message's times, which take most of the memory."""
        return Totals(self.framing, self.first, self.last, self._tallies, self.landed)

    def before(self, time: int) -> Array:
        """`total`, for the transmissions that start before `time`."""
        if time not in self._before:
            tallies = self._tally(self.transmission_starts < time)
            counters = _counters(self.framing) @ tallies.sum(axis=(1, 2))
            self._before[time] = counters / tallies.shape[2]
        return self._before[time]

    def bytes_sent(self, header: int) -> Array:
        """For each message, (rounds, links, replicates), with headers and retries."""
        return np.einsum("tfalr,f->tlr", self._sent, self.framing.payload + header)

    @cached_property
    def transmission_starts(self) -> Array:
        if self.attempts:
            return self.attempts.start
        if self._sent.shape[1:3] == (1, 1):
            return self.start[:, None, None]
        held = self._sent * self.framing.slot[:, None]
        in_order = held.reshape(len(held), -1, *held.shape[-2:])
        return self.start[:, None, None] + (in_order.cumsum(axis=1).reshape(held.shape) - held)

    def outcomes(self) -> Array:
        """Of each attempt."""
        if self.attempts:
            return self.attempts.outcome
        heard = ANSWERED if self.framing.acknowledged else HEARD
        return np.where(self._heard, heard, LOST * self._sent)

    def _tally(self, early: Array | None) -> Array:
        """For `_counters`: (tallies, links, replicates), of all or of the `early` attempts."""
        active, sent, heard, framing = self.active, self._sent, self._heard, self.framing
        if early is not None:
            active, sent, heard = active & early[:, 0, 0], sent & early, heard & early
        small = np.min_scalar_type(math.prod(sent.shape[:3]))  # Bytes add up fastest.

        def count(flags: Array) -> Array:
            return np.add.reduce(flags.view(np.uint8), tuple(range(flags.ndim - 2)), small)

        begun, frames, frames_heard = count(active), count(sent), count(heard)
        whole = sent.shape[1] == 1
        last = (frames, frames_heard) if whole else (count(sent[:, -1]), count(heard[:, -1]))
        delivered = count(active & self.delivered)
        tallies = np.array([begun, frames, last[0], begun, delivered, frames_heard, last[1]], float)
        charged = framing.route.charged if framing.route.shared else 1
        if framing.route.shared:
            tallies[:3] *= charged
        if not framing.table.metered:
            return tallies
        acks, collisions, failures = tallies[5] * framing.acknowledged, *np.zeros((2, *begun.shape))
        if self.attempts:
            outcome = self.attempts.outcome if early is None else self.attempts.outcome * early
            acks, collisions, failures = (
                count(outcome == k) for k in (ANSWERED, COLLIDED, NO_ACCESS)
            )
        full, short = framing.airtime[[0, -1]] / NANOSECONDS
        airtimes = (full * tallies[k] - (full - short) * tallies[k + 1] for k in (1, 5))
        answering = acks * (framing.ack_airtime / NANOSECONDS)
        return np.array([*tallies, acks, collisions, failures * charged, *airtimes, answering])


def _counters(framing: Framing) -> Array:
    """The matrix that turns tallies into COUNTERS. Only a last frame may be less than full."""
    return _matrix(*framing.payload[[0, -1]].tolist(), framing.acknowledged, framing.table.metered)


@lru_cache
def _matrix(full: int, last: int, acknowledged: bool, metered: bool) -> Array:
    tallies = np.eye(7 + (1 + len(_OF_RADIOS)) * metered)
    charged, frames, last_frames, begun, delivered, heard, last_heard, *of_radios = tallies
    return np.array(
        [
            charged,
            frames,
            full * frames - (full - last) * last_frames,
            begun - delivered,
            delivered,
            heard,
            full * heard - (full - last) * last_heard,
            *(of_radios or [heard * acknowledged]),
        ]
    )
