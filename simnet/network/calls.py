"""The course of calls at planned times, each of which is answered at once if it arrives.

It needs no numbers, so it is worked out ahead, for all agents and replicates. The messages go to
the medium in waves: the next one of every queue, unless a reply might still get in before it.
"""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from simnet.network.air import Air, check_time
from simnet.network.lone import LoneLog, Posted
from simnet.network.routes import Route
from simnet.schema.base import Array
from simnet.schema.kernels import Indices, inlined, kernel
from simnet.schema.units import NEVER

#: The moments of an exchange: one calls, the other is called and replies, the reply comes.
CALLS, IS_CALLED, IS_ANSWERED = range(3)
_UNKNOWN = -1
_Wholes = Annotated[Array, "int64", 1, False]


class Stretch(NamedTuple):
    """The moments of a span of time, in order. `lane` is the link to the other party.

    Exchanges are numbered afresh: first those `carried` over, by their numbers in the last stretch.
    """

    carried: Array
    exchanges: int
    exchange: Array
    stage: Array
    time: Array
    lane: Array
    #: Whether the agent is up.
    up: Array


class Course:
    """A lane is a link in one replicate: link × replicates + replicate."""

    def __init__(self, air: Air, size: int, log: LoneLog, step_time: int, steps: int) -> None:
        self._air, self._log, self._step_time, self._steps = air, log, step_time, steps
        table, topology = air.network.table, air.network.topology
        links, self._width = np.arange(topology.links), air.free.shape[1]
        self._route, self._size = Route(topology, links, np.ones_like(links)), size
        self._numbers = np.zeros((topology.links, self._width), np.int64)
        columns = np.arange(self._width)
        self.reverse = (topology.reverse[:, None] * self._width + columns).ravel()
        # Where links may wait for each other, all messages must come in the order of time.
        queue = 0 * links if table.link.medium.waits else table.queue
        queues = (queue[:, None] * self._width + columns).ravel()
        self._queue = queues.astype(np.min_scalar_type(len(queues)))  # Narrow numbers sort faster.

    def stretches(self, times: Array, lanes: Array, at_once: int) -> Iterator[Stretch]:
        """For calls at rising `times`, about so many at once."""
        moments, ways = np.empty((2, 0, 3), np.int64)
        up, carried, first, since = np.empty((0, 3), bool), np.empty(0, int), 0, 0
        while first < len(times):
            last = min(first + max(at_once, len(carried)), len(times)) - 1
            stop = int(times.searchsorted(times[last], "right"))
            until = int(times[stop]) if stop < len(times) else NEVER
            new, lane = np.full((stop - first, 3), _UNKNOWN), lanes[first:stop]
            new[:, CALLS] = times[first:stop]
            moments = np.concatenate([moments[carried], new])
            ways = np.concatenate([ways[carried], np.stack([lane, self.reverse[lane], lane], 1)])
            up = np.concatenate([up[carried], np.ones(new.shape, bool)])
            self._time(moments, ways.ravel(), up.ravel(), until)
            at = np.flatnonzero((since <= moments) & (moments < until))
            exchange, stage = np.divmod(at, 3)
            # Of messages that arrive together, the one sent first is taken first.
            order = np.lexsort((moments.take(at - (stage > CALLS)), moments.take(at)))
            at = at[order]
            yield Stretch(
                carried,
                len(moments),
                exchange[order],
                stage[order],
                *(each.take(at) for each in (moments, ways, up)),
            )
            carried = np.unique(np.flatnonzero((until <= moments) & (moments < NEVER)) // 3)
            first, since = stop, until

    def _time(self, moments: Array, lanes: Array, up: Array, until: int) -> None:
        """Send all that is ready before `until`. A message leaves at a moment and ends the next."""
        flat, unsent = moments.ravel(), np.zeros(moments.shape, bool)
        unsent[:, :2] = moments[:, 1:] == _UNKNOWN
        messages = np.flatnonzero(unsent)
        soonest = flat[messages]
        soonest = np.where(soonest == _UNKNOWN, flat[messages - 1], soonest)
        queues = self._queue[lanes[messages]]
        order = np.lexsort((soonest, queues))
        messages, soonest, queues = messages[order], soonest[order], queues[order]
        stops = np.append(np.flatnonzero(queues[1:] != queues[:-1]) + 1, len(queues))
        firsts, wave = np.append(0, stops[:-1]), np.empty_like(stops)
        while count := _next_wave(messages, soonest, firsts, stops, flat, until, wave):
            self._send(wave[:count], flat, lanes, up)

    def _send(self, messages: Array, moments: Array, lanes: Array, up: Array) -> None:
        air, lane, times = self._air, lanes[messages], moments[messages]
        ready, talks = np.zeros_like(self._numbers), np.zeros(self._numbers.shape, bool)
        ready.ravel()[lane], talks.ravel()[lane] = times, True
        framing = air.network.framing(self._route, self._size)
        sent = air.open_lone(framing, self._numbers, 0, talks)
        self._numbers += talks
        links, columns = np.divmod(lane, self._width)
        part = np.unique(links) if 8 * len(links) < len(talks) else slice(None)
        air.place(sent, part, ready[part], talks[part])
        check_time(int(sent.start.take(lane).max()) + framing.patience)
        moments[messages + 1] = arrival = sent.arrival.take(lane)
        if air.conditions:
            ready.ravel()[lane] = np.where(arrival < NEVER, arrival, times)
            talks[part] = air.conditions.agent_up(self._route.receiver[part], ready[part])
            up[messages + 1] = talks.take(lane)
        steps = np.minimum(times // self._step_time, self._steps)
        self._log(Posted.of(sent, links, columns, steps), self._size, 0)


@inlined
def _replace_top(
    messages: Array, soonest: Array, first: int, stop: int, message: int, time: int
) -> None:
    """In the heap from `first` to `stop`. numba's heapq takes only lists."""
    at = first
    while 2 * at - first + 1 < stop:
        child = 2 * at - first + 1
        other = min(child + 1, stop - 1)
        if (soonest[other], messages[other]) < (soonest[child], messages[child]):
            child = other
        if (time, message) < (soonest[child], messages[child]):
            break
        soonest[at], messages[at], at = soonest[child], messages[child], child
    soonest[at], messages[at] = time, message


@kernel
def _next_wave(
    messages: _Wholes,
    soonest: _Wholes,
    firsts: Indices,
    stops: _Wholes,
    moments: Indices,
    until: int,
    wave: _Wholes,
) -> int:
    """Take the next message from each queue, where it is known. Returns how many there are.

    Each queue is a heap, by the `soonest` that a message can be ready. Until a call has been sent,
    its reply stands at the time of the call, and holds up what is behind it.
    """
    count = 0
    for queue in range(len(firsts)):
        first = firsts[queue]
        while stops[queue] > first and moments[messages[first]] != _UNKNOWN:
            message, time = messages[first], moments[messages[first]]
            is_next = time == soonest[first] and time < until
            if is_next:
                wave[count] = message
                count += 1
            if is_next or time >= until:
                stops[queue] -= 1
                message, time = messages[stops[queue]], soonest[stops[queue]]
            _replace_top(messages, soonest, first, stops[queue], message, time)
            if is_next:
                break
    return count
