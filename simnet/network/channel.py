"""What chance does to a message: losses, retries and jitter. Queues and outages come later."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simnet.network.framing import Framing, LinkTable
from simnet.schema.base import Array
from simnet.schema.randomness import Purpose, stream_keys, uniform
from simnet.schema.units import NEVER

FRAME, ACK, DELAY = range(3)
#: Fates are drawn together while they are few enough to stay in the cache.
_MESSAGES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Fate:
    """The course of one message on each link of a route, counted from when it starts.

    `sent` and `heard` have the axes (frames, attempts, links, replicates). `hold` is how long the
    link is busy, and `delay` how long until the last frame has arrived, or NEVER.
    """

    sent: Array
    heard: Array
    hold: Array
    delay: Array


#: What became of an attempt, for one receiver. The last two were heard.
UNSENT, NO_ACCESS, COLLIDED, LOST, HEARD, ANSWERED = range(6)
OUTCOMES = ("unsent", "no access", "collided", "lost", "heard", "acknowledged")


class Attempts(NamedTuple):
    """Where frames compete. Arrays are (frames, attempts, links, replicates).

    An attempt begins to back off at `waited_from`, and goes on the air or fails at `start`.
    """

    outcome: Array
    waited_from: Array
    start: Array


def position(message: int | Array, frame: int, attempt: int, purpose: int) -> int | Array:
    """Where in a link's random stream a draw sits; `message` counts from 0 on that link."""
    return (((message << 20) + frame) << 8) + (attempt << 2) + purpose


def _next_risk(loss: Array, burst: float | None) -> tuple[Array, Array]:
    if not burst:
        return loss, loss
    with np.errstate(divide="ignore"):
        # A very lossy link cannot have short bursts; it gets the shortest it can.
        length = np.maximum(burst, loss / (1 - loss))
    return np.minimum(1, loss / np.maximum(burst * (1 - loss), 1e-300)), 1 - 1 / length


class Channel:
    """The random side of all links, for some replicates.

    Losses are independent, or with `burst` follow Gilbert and Elliott: a link that lost its last
    attempt loses the next with probability 1 − 1/burst, and otherwise with probability
    loss / (burst (1 − loss)). Acknowledgements have a chain of their own, with the loss of the
    reverse link.
    """

    def __init__(self, table: LinkTable, seed: int, replicates: range) -> None:
        self._table = table
        self._certain: dict[Framing, Fate] = {}
        if not (table.random or table.link.medium.contended):
            return
        self._keys = stream_keys(seed, Purpose.LINKS, table.topology.links, replicates)
        reverse = table.topology.reverse
        losses = table.loss, np.where(reverse[:, None] < 0, 1, table.loss[reverse])
        #: For frames and for acknowledgements: the risk after one has passed, and after a loss.
        self.next_risk = [_next_risk(loss, table.link.burst) for loss in losses]
        #: The chance that a link's next frame, and its next acknowledgement, is lost.
        self.risk = [loss + np.zeros(self._keys.shape) for loss in losses]

    def fate(self, framing: Framing, message: int | Array) -> Fate:
        """The fate of the message with this number. Bursts need the numbers in rising order."""
        if self._table.random:
            return self._draw(framing, message)
        if framing not in self._certain:
            self._certain[framing] = self._draw(framing, message)
        return self._certain[framing]

    def fates(
        self, framing: Framing, first: int | Array, stride: int | Array, rounds: int
    ) -> Iterator[Fate]:
        """Those of several messages in a row, whose numbers rise by `stride`."""
        if rounds == 1 or not self._table.random or (self._table.lossy and self._table.link.burst):
            yield from (self.fate(framing, first + stride * k) for k in range(rounds))
            return
        attempts = len(framing.payload) * framing.attempts * self._keys.size
        at_once = -(-_MESSAGES_AT_ONCE // attempts)
        for done in range(0, rounds, at_once):
            numbers = np.arange(done, min(done + at_once, rounds))
            drawn = vars(self._draw(framing, first + stride * numbers[:, None, None])).values()
            for k in range(len(numbers)):
                # An axis over the messages comes before the links, wherever they differ.
                yield Fate(*(each[..., k, :, :] if each.ndim > 2 else each for each in drawn))

    def fate_where(self, framing: Framing, message: Array, where: Array | None) -> Fate:
        """Likewise. Bursts stand still except `where` (all links, replicates) a message is sent."""
        if where is None or not (self._table.lossy and self._table.link.burst):
            return self.fate(framing, message)
        before, fate = [each.copy() for each in self.risk], self.fate(framing, message)
        self.risk = [np.where(where, *each) for each in zip(self.risk, before, strict=True)]
        return fate

    def _draw(self, framing: Framing, message: int | Array) -> Fate:
        table, route = self._table, framing.route
        links = route.index
        keys = self._keys[links] if table.random else np.empty((len(route.links), 1))
        shape = (*getattr(message, "shape", ())[:-2], *keys.shape)
        sent, heard = np.zeros((2, len(framing.payload), framing.attempts, *shape), bool)
        hold: Array = np.zeros((len(keys), 1), np.int64)
        delay = arrival = hold
        for frame, (slot, flight) in enumerate(zip(framing.slot, framing.flight, strict=True)):
            flight = flight + self.jitter(links, message, frame) if table.jitter else flight
            trying = np.ones(shape, bool)
            for attempt in range(framing.attempts):
                at = position(message, frame, attempt, FRAME)
                sent[frame, attempt] = trying
                got = heard[frame, attempt] = self._passes(trying, keys, links, at, FRAME)
                lands = ~got * np.int64(NEVER)  # np.where is slow on a mask without pattern.
                np.maximum(lands, np.minimum(hold + flight, NEVER), out=lands)
                arrival = np.minimum(arrival, lands, out=lands) if attempt else lands
                hold = hold + (slot * trying if attempt else slot)
                if attempt + 1 < framing.attempts or (attempt and table.link.burst):
                    trying = trying & ~self._passes(got, keys, links, at + ACK, ACK)
                    if not trying.any():
                        break
            delay = np.maximum(delay, arrival) if frame else arrival
        return Fate(sent, heard, hold, delay)

    def jitter(self, links: Array | slice, message: int | Array, frame: int) -> Array:
        survival = 1 - uniform(self._keys[links], position(message, frame, 0, DELAY))
        return np.rint(-self._table.jitter * np.log(survival)).astype(np.int64)

    def _passes(
        self, tried: Array, keys: Array, links: Array | slice, at: int | Array, way: int
    ) -> Array:
        if not self._table.lossy:
            return tried
        risk, burst = self.risk[way][links], self._table.link.burst
        passed = uniform(keys, at) >= risk
        if burst:
            following = np.where(passed, *(each[links] for each in self.next_risk[way]))
            self.risk[way][links] = np.where(tried, following, risk)
        return tried & passed
