"""What `csma` and `aloha` share: agents start at random within a window, and frames compete."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from simnet.network.air import Air, Transmissions
from simnet.network.channel import COLLIDED, HEARD, UNSENT, Attempts
from simnet.network.framing import Framing
from simnet.network.media.contention import Rules, contend
from simnet.network.media.hearing import Arena
from simnet.network.media.windows import Window, Windowed
from simnet.schema.base import Array
from simnet.schema.randomness import substreams
from simnet.schema.units import NEVER, nanoseconds

#: As `harm`: any overlap destroys a frame.
NO_CAPTURE = np.array([0, 1e3])


class Contended(Windowed):
    loses = contended = True
    #: The default `stagger`, in airtimes of all that an agent and those it hears have queued.
    sparseness: ClassVar[int]

    @abstractmethod
    def time_to_finish(self, framing: Framing, arena: Arena, stagger: int) -> int:
        """What the default window allows after the last start, apart from the duty cycle."""

    @abstractmethod
    def rules(self, framing: Framing, common: Rules) -> Rules: ...

    def harm(self, framing: Framing) -> Array:
        """By the number of interferers: −log of a frame's chance to survive a nanosecond."""
        return NO_CAPTURE

    def spacing(self, framing: Framing) -> Array:
        """The pause after each frame of a message, once it has succeeded."""
        return np.zeros(len(framing.payload), int)

    def crowd(self, framing: Framing) -> int:
        """The airtime of the most that an agent and those it hears have to send in a window."""
        load = max(arena.load for arena in Arena.all_of(framing.table, framing.route))
        return load * int(framing.airtime.sum(axis=0).max())

    def stagger(self, framing: Framing) -> int:
        """The default gives way to a short timeout."""
        link = framing.table.link
        if link.stagger is not None:
            return nanoseconds(link.stagger)
        wished = self.sparseness * self.crowd(framing)
        if link.timeout is None:
            return wished
        timeout = nanoseconds(link.timeout)
        return min(wished, max(timeout - self._margin(framing, wished), timeout // 2))

    def timeout(self, framing: Framing) -> int:
        if (given := framing.table.link.timeout) is not None:
            return nanoseconds(given)
        return self.stagger(framing) + self._margin(framing, self.stagger(framing))

    def _margin(self, framing: Framing, stagger: int) -> int:
        """Under a duty cycle, all can rest before the next window."""
        arenas, duty_cycle = (
            Arena.all_of(framing.table, framing.route),
            framing.table.link.duty_cycle,
        )
        sending = framing.attempts * framing.airtime.sum(axis=0).max()
        answering = len(framing.payload) * framing.ack_airtime.max()
        busiest = max(np.max(sending * each.sends + answering * each.is_sent) for each in arenas)
        rest = math.ceil(busiest / duty_cycle) * (duty_cycle < 1)
        return (
            max(self.time_to_finish(framing, each, stagger) for each in arenas)
            + rest
            + framing.travel
        )

    def _settings(self, framing: Framing) -> tuple[Array, Array, Array]:
        shared, acknowledged = int(framing.route.shared), int(framing.acknowledged)
        common = Rules(framing.timeout, self.stagger(framing), shared, acknowledged)
        return np.array(self.rules(framing, common)), self.harm(framing), self.spacing(framing)

    def play(
        self, air: Air, sent: Transmissions, window: Window, talks: Array, works: Array
    ) -> Array:
        framing, arena, channel, (links, width) = (
            sent.framing,
            window.arena,
            air.channel,
            talks.shape,
        )
        settings = framing.table.once((Contended, framing), lambda: self._settings(framing))
        part, (rules, harm, spacing) = arena.part, settings
        on = framing.route.links[part]
        risk = np.array([each[on] for each in channel.risk])
        rested = air.free[arena.agents] - window.opens
        shape = len(framing.payload), framing.attempts, links, width
        attempts = Attempts(np.zeros(shape, np.int8), *np.zeros((2, *shape), np.int64))
        with np.errstate(over="ignore"):  # The random numbers wrap round.
            contend(
                rules,
                framing.table.link.duty_cycle,
                harm,
                *arena.hearers,
                arena.first_queued,
                arena.queue,
                arena.receiver,
                np.ascontiguousarray(framing.airtime[:, part, 0]),
                np.ascontiguousarray(framing.ack_airtime[part, 0]),
                spacing,
                np.ascontiguousarray(talks),
                works,
                np.array([[each[on, 0] for each in way] for way in channel.next_risk]),
                risk,
                substreams(substreams(air.keys, sent.number), window.level)[0],
                rested,
                *attempts,
            )
        air.free[arena.agents] = rested + window.opens
        for way, each in zip(channel.risk, risk, strict=True):
            way[on] = each
        return _enter(air, sent, part, attempts, window.opens)


def _enter(air: Air, sent: Transmissions, part: slice, own: Attempts, opens: Array) -> Array:
    """Into the operation's log. Returns when each message has arrived whole, or NEVER."""
    framing, outcome, start = sent.framing, own.outcome, own.start + opens
    if sent.attempts is None:
        sent.attempts = Attempts(*(np.full(sent.fate.sent.shape, UNSENT, a.dtype) for a in own))
    for whole, some in zip(sent.attempts, (outcome, own.waited_from + opens, start), strict=True):
        whole[:, :, part] = some
    sent.fate.sent[:, :, part], heard = outcome >= COLLIDED, outcome >= HEARD
    sent.fate.heard[:, :, part], sent.start[part] = heard, start[0, 0]
    flight = framing.flight[:, part]
    if framing.table.jitter:
        links = framing.route.links[part]
        flight = flight + [air.channel.jitter(links, sent.number, k) for k in range(len(flight))]
    return np.where(heard, start + flight[:, None], NEVER).min(axis=1).max(axis=0)
