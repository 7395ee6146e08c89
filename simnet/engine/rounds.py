"""The common case of `Air.transmit`, compiled for long jobs: dedicated links without faults.

It also moves the listeners' clocks, so that many rounds can be timed in one call.
"""

from typing import Annotated

import numpy as np

from simnet.engine.traffic import Stack
from simnet.network.air import Air, Transmissions, check_time
from simnet.network.channel import Fate
from simnet.network.framing import Framing
from simnet.network.medium import Dedicated
from simnet.schema.base import Array
from simnet.schema.kernels import Indices, compiles, kernel, lanes
from simnet.schema.units import NEVER

Clocks = Annotated[Array, "int64", 2, False]
Spans = Annotated[Array, "int64", 3, True]
Times = Annotated[Array, "int64", 3, False]
Mask = Annotated[Array, "boolean", 2, True]


class Timer:
    """Advances `ready`, which is (agents, replicates), and `air.free`.

    `talks` has a row for each link that is used, and `only` one row; None stands for all.
    """

    def __init__(self, air: Air) -> None:
        self._air, self._width = air, air.free.shape[1]
        self._all = np.ones((1, self._width), bool)
        self._last: tuple[Fate, Array, Array] | None = None

    @staticmethod
    def suits(air: Air) -> bool:
        medium = air.network.table.link.medium
        return compiles() and type(medium) is Dedicated and not air.conditions

    def hop(
        self,
        sent: Transmissions,
        part: slice,
        ready: Array,
        talks: Array | None,
        only: Array | None,
    ) -> None:
        """One level of an operation, which goes to the log with its last."""
        framing, deadline = sent.framing, NEVER
        if sent.begins is not None:
            deadline = sent.begins + framing.timeout * int(framing.route.level[part.start])
        if talks is not None:
            sent.silence(part, ~talks)
        talks = self._all if sent.active is None else sent.active[part]
        times = np.array([deadline]), ready, sent.start[None], sent.arrival[None]
        self._place(framing, sent.fate, part, talks, only, *times)
        sent.unplaced -= part.stop - part.start
        if not sent.unplaced:
            self._air.log(sent)

    def rounds(self, framing: Framing, rounds: int, ready: Array, step: int, due: int) -> Stack:
        """Exchanges in which all talk. The caller charges for them."""
        fate, deadlines = self._air.open_rounds(framing, due, rounds)
        shape = rounds, len(framing.queue), self._width
        start, arrival = np.empty(shape, np.int64), np.empty(shape, np.int64)
        everywhere = slice(0, shape[1])
        self._place(framing, fate, everywhere, self._all, None, deadlines, ready, start, arrival)

        def by_round(flags: Array) -> Array:
            if flags.ndim == 5:
                return flags.transpose(2, 0, 1, 3, 4)
            return np.broadcast_to(flags, (rounds, *flags.shape[:2], *shape[1:]))

        flags = np.ones(shape, bool), by_round(fate.sent), by_round(fate.heard)
        return Stack(framing, np.full(rounds, step), start, arrival, *flags)

    def _place(
        self,
        framing: Framing,
        fate: Fate,
        part: slice,
        talks: Array,
        only: Array | None,
        deadlines: Array,
        ready: Array,
        start: Array,
        arrival: Array,
    ) -> None:
        if not self._last or self._last[0] is not fate:
            self._last = fate, self._spans(fate.hold), self._spans(fate.delay)
        links = framing.route.sender, framing.route.receiver, framing.queue, part.start, part.stop
        masks = talks, self._all if only is None else self._all & only
        clocks = ready, self._air.free, start, arrival
        _advance(*links, self._last[1], self._last[2], deadlines, *masks, *clocks)
        if not self._air.network.has_deadlines:
            check_time(int(ready.take(framing.route.receiver[part], axis=0).max()))

    def _spans(self, given: Array) -> Array:
        given = given if given.ndim == 3 else given[None]
        full = given.shape[2] == self._width
        return np.ascontiguousarray(given) if full else given.repeat(self._width, axis=2)


@kernel
def _advance(
    sender: Indices,
    receiver: Indices,
    queue: Indices,
    first: int,
    stop: int,
    hold: Spans,
    delay: Spans,
    deadlines: Indices,
    talks: Mask,
    only: Mask,
    ready: Clocks,
    free: Clocks,
    start: Times,
    arrival: Times,
) -> None:
    """Only ever compiled. `hold`, `delay` and `talks` have one row if it stands for all."""
    width, by_link = ready.shape[1], np.uint64(len(talks) > 1)
    for turn, deadline in enumerate(deadlines):
        held, takes = hold[turn % len(hold)], delay[turn % len(delay)]
        for link in lanes(first, stop):
            agent, transmitter = np.uint64(sender[link]), np.uint64(queue[link])
            for b in lanes(0, width):
                start[turn, link, b] = max(ready[agent, b], free[transmitter, b])
        for link in lanes(first, stop):
            agent, transmitter = np.uint64(receiver[link]), np.uint64(queue[link])
            row = (link - np.uint64(first)) * by_link
            for b in lanes(0, width):
                begins, talking, idle = start[turn, link, b], talks[row, b], free[transmitter, b]
                ends, lands = begins + held[link, b], begins + takes[link, b]
                comes = talking & (lands <= deadline)
                free[transmitter, b] = ends if talking else idle
                arrival[turn, link, b] = lands if comes else NEVER
                # Without deadlines, silence is known when the message would have come.
                known = min(lands, deadline) if comes | (deadline == NEVER) else deadline
                ready[agent, b] = max(ready[agent, b], known if only[0, b] else 0)
