"""Counting the log of transmissions, many at a time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from simnet.network.air import Transmissions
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


class Stack:
    """The transmissions of one framing, stacked so that they are counted together."""

    def __init__(self, rounds: Sequence[Transmissions]) -> None:
        self.framing = rounds[0].framing
        self.steps = np.array([each.step for each in rounds])
        width = max(each.arrival.shape[1] for each in rounds)
        shape = (len(self.framing.route.links), width)

        def stacked(arrays: Sequence[Array | None], default: bool = False) -> Array:
            first = arrays[0]
            axes = () if first is None else first.shape[:-2]
            whole = np.empty((len(arrays), *axes, *shape), bool if first is None else first.dtype)
            for row, array in zip(whole, arrays, strict=True):
                row[...] = default if array is None else array
            return whole

        self.start = stacked([each.start for each in rounds])
        self.arrival = stacked([each.arrival for each in rounds])
        self.active = stacked([each.active for each in rounds], default=True)
        self.delivered = self.arrival < NEVER
        self._sent = stacked([each.fate.sent for each in rounds])
        self._heard = stacked([each.fate.heard for each in rounds])
        if any(each.blocked is not None for each in rounds):
            blocked = stacked([each.blocked for each in rounds])[:, None, None]
            self._sent |= blocked  # With no acknowledgement, every attempt is made.
            self._heard &= ~blocked
        self._sent &= self.active[:, None, None]
        self._heard &= self.active[:, None, None]
        #: No transmission starts outside these times.
        self.first = int(self.start.min())
        waits = self._sent.shape[1:3] != (1, 1)
        self.last = int(self.start.max()) + waits * int(self.framing.longest.max())
        self._before: dict[int, Array] = {}

    @cached_property
    def counts(self) -> Array:
        """The COUNTERS, of shape (counters, links, replicates)."""
        return self._count(self.active, self._sent, self._heard)

    @cached_property
    def by_replicate(self) -> Array:
        return self.counts.sum(axis=1)

    @cached_property
    def total(self) -> Array:
        """The COUNTERS over all links, as a mean over replicates."""
        return self.by_replicate.mean(axis=1)

    @cached_property
    def landed(self) -> Array:
        """The last arrival in each replicate, or −NEVER."""
        return np.max(self.arrival, (0, 1), where=self.delivered, initial=-NEVER)

    def before(self, time: int) -> Array:
        """`total`, for the transmissions that start before `time`."""
        if time not in self._before:
            early = self._transmission_starts < time
            active = self.active & early[:, 0, 0]
            counts = self._count(active, self._sent & early, self._heard & early)
            self._before[time] = counts.sum(axis=1).mean(axis=1)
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

    def _count(self, active: Array, sent: Array, heard: Array) -> Array:
        framing, charged = self.framing, self.framing.route.charged
        begun, delivered = _tally(active, 0), _tally(active & self.delivered, 0)
        frames, frames_heard = _tally(sent, (0, 2)) * charged, _tally(heard, (0, 2))
        acks = frames_heard.sum(axis=0) * (framing.attempts > 1)
        return np.array(
            [
                begun * charged,
                frames.sum(axis=0),
                np.einsum("f,flr->lr", framing.payload, frames),
                begun - delivered,
                delivered,
                frames_heard.sum(axis=0),
                np.einsum("f,flr->lr", framing.payload, frames_heard),
                acks,
            ]
        )


def _tally(flags: Array, axes: int | tuple[int, ...]) -> Array:
    return flags.view(np.uint8).sum(axis=axes, dtype=np.int32)
