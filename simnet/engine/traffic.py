"""Counting the log of transmissions, many at a time."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from simnet.network.air import Transmissions
from simnet.network.framing import Framing
from simnet.schema.base import Array
from simnet.schema.units import NEVER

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
    ) -> None:
        self.framing, self.steps, self.start, self.arrival = framing, steps, start, arrival
        self.active, self._sent, self._heard = active, sent, heard
        self.delivered = arrival < NEVER
        waits = sent.shape[1:3] != (1, 1)
        last = int(start.max()) + (int(framing.longest.max()) if waits else 0)
        landed = (arrival << 1).max(axis=0).max(axis=0) >> 1  # Doubled, NEVER is negative.
        super().__init__(framing, int(start.min()), last, self._tally(active, sent, heard), landed)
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
        return cls(framing, steps, start, arrival, active, sent, heard)

    def totals(self) -> Totals:
        """Without each message's times, which take most of the memory."""
        return Totals(self.framing, self.first, self.last, self._tallies, self.landed)

    def before(self, time: int) -> Array:
        """`total`, for the transmissions that start before `time`."""
        if time not in self._before:
            early = self._transmission_starts < time
            active = self.active & early[:, 0, 0]
            tallies = self._tally(active, self._sent & early, self._heard & early)
            counters = _counters(self.framing) @ tallies.sum(axis=(1, 2))
            self._before[time] = counters / tallies.shape[2]
        return self._before[time]

    def bytes_sent(self, header: int) -> Array:
        """For each message, (rounds, links, replicates), with headers and retries."""
        return np.einsum("tfalr,f->tlr", self._sent, self.framing.payload + header)

    @cached_property
    def _transmission_starts(self) -> Array:
        if self._sent.shape[1:3] == (1, 1):
            return self.start[:, None, None]
        held = self._sent * self.framing.slot[:, None]
        in_order = held.reshape(len(held), -1, *held.shape[-2:])
        return self.start[:, None, None] + (in_order.cumsum(axis=1).reshape(held.shape) - held)

    def _tally(self, active: Array, sent: Array, heard: Array) -> Array:
        """What `_counters` takes, of shape (tallies, links, replicates)."""
        small = np.min_scalar_type(math.prod(sent.shape[:3]))  # Bytes add up fastest.

        def count(flags: Array) -> Array:
            return np.add.reduce(flags.view(np.uint8), tuple(range(flags.ndim - 2)), small)

        begun, frames, frames_heard = count(active), count(sent), count(heard)
        whole = sent.shape[1] == 1
        last = (frames, frames_heard) if whole else (count(sent[:, -1]), count(heard[:, -1]))
        delivered = count(active & self.delivered)
        tallies = np.array([begun, frames, last[0], begun, delivered, frames_heard, last[1]], float)
        if self.framing.route.shared:
            tallies[:3] *= self.framing.route.charged
        return tallies


def _counters(framing: Framing) -> Array:
    """The matrix that turns tallies into COUNTERS. Only a last frame may be less than full."""
    return _matrix(*framing.payload[[0, -1]].tolist(), framing.attempts > 1)


@lru_cache
def _matrix(full: int, last: int, acknowledged: bool) -> Array:
    charged, frames, last_frames, begun, delivered, heard, last_heard = np.eye(7)
    return np.array(
        [
            charged,
            frames,
            full * frames - (full - last) * last_frames,
            begun - delivered,
            delivered,
            heard,
            full * heard - (full - last) * last_heard,
            heard * acknowledged,
        ]
    )
