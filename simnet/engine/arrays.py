"""The transport of the `batched` engine: every agent's clock, as an array.

One simpy process stands for all agents. The environment's time is the step of the current phase;
the agents' own times differ, and may run far ahead of it.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Annotated

import numpy as np
import simpy

from simnet.agent.experiment import Experiment
from simnet.agent.message import Layout
from simnet.agent.transport import Heard, Wait
from simnet.engine.ledger import Ledger, stackable
from simnet.engine.mixing import Mixing
from simnet.engine.simulated import SimulatedTransport
from simnet.engine.traffic import Stack, Totals
from simnet.estimation.sums import Sums
from simnet.network.air import Air, Transmissions, check_time
from simnet.network.framing import Framing
from simnet.network.routes import Hop, Route
from simnet.schema.base import Array
from simnet.schema.kernels import Indices, kernel_for, lanes
from simnet.schema.units import NEVER

_REMEMBERED_NUMBERS = 5_000_000
#: The objects that hold a timing take as much memory as this many of those numbers.
_NUMBERS_IN_A_TIMING = 100
#: And the totals of any number of rounds as much as this many for each link.
_NUMBERS_IN_TOTALS = 4
#: Rounds wait to be mixed with a flag for each message, until they take this many bytes.
_UNMIXED_BYTES = 2**26


@dataclass(eq=False)
class _Timing:
    """When each agent is ready and each transmitter free, from the start of a phase.

    Without chance or masks, an idle network times every phase alike. So `following` remembers
    where each operation led, and what it sent.
    """

    ready: Array
    free: Array
    following: dict[Hashable, tuple["_Timing", list[Totals]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.earliest, self.latest = int(self.ready.min()), int(self.ready.max())
        self.idle_from = max(self.latest, int(self.free.max()))


class ArrayTransport(SimulatedTransport):
    def __init__(
        self, experiment: Experiment, replicates: range, ledger: Ledger, mixing: Mixing
    ) -> None:
        world, network, columns = experiment.world, experiment.network, slice(0, len(replicates))
        width = 1 if experiment.shares_events else len(replicates)
        air = Air(network, world.seed, replicates, width, partial(ledger.add, columns))
        super().__init__(slice(0, world.agents), columns, simpy.Environment(), air, world.step_time)
        self._network, self._ledger, self._mixing = network, ledger, mixing
        self._ready: Array = np.zeros((world.agents, width), np.int64)
        repeats = network.table.link.medium.repeats and not (
            network.has_deadlines or network.random
        )
        self._idle = _Timing(self._ready.copy(), air.free.copy()) if repeats else None
        #: While it is set, it stands for `_ready` and `air.free`, counted from `_origin`.
        self._timing, self._origin, self._room = self._idle, 0, _REMEMBERED_NUMBERS
        #: All that have been sent, in the order of first use.
        self.framings: dict[Framing, None] = {}

    def clocks(self) -> tuple[Array, int, int]:
        if timing := self._timing:
            origin = self._origin
            return timing.ready + origin, timing.earliest + origin, timing.latest + origin
        return self._ready.copy(), int(self._ready.min()), int(self._ready.max())

    def wait_for(self, step: int) -> Wait[None]:
        yield from super().wait_for(step)
        timing = self._timing or (self._idle and _Timing(self._ready, self.air.free))
        if timing and self._origin + timing.idle_from <= self.due:
            self._timing, self._origin = self._idle, self.due
        else:
            self._go_live(self._origin)
            self._ready = np.maximum(self._ready, self.due)

    def open(self, route: Route, layout: Layout | None, masked: bool) -> Sequence[Hop]:
        assert layout
        self._layout, self._certain = layout, not (masked or self._network.has_deadlines)
        self._sent = None
        if route.hops:
            framing = self._framing(route, layout)
            self._sent = None if not masked and self._replayed(framing, 1) else self._open(framing)
        return route.hops

    def carry(self, hop: Hop, numbers: Array | None, talks: Array | None) -> Wait[Heard]:
        yield from ()
        assert numbers is not None
        if self._sent is None:
            return Heard(self._layout, numbers, None)
        self._cross(self._sent, hop, None if self._certain else talks)
        arrived = None if self._certain else self._sent.arrival[hop.incoming] < NEVER
        return Heard(self._layout, numbers, arrived)

    def shortcut(
        self, value: Sums | Array, layout: Layout, rounds: int, talks: Array | None
    ) -> Wait[Sums | Array | None]:
        """Time the rounds now, and leave the numbers to a few matrix products."""
        yield from ()
        route = self._network.everywhere
        if not route.hops:
            return None
        framing, weights = self._framing(route, layout), self._network.weights
        if talks is None and not self._network.has_deadlines:
            if rounds and not self._replayed(framing, rounds):
                deque(self._rounds(framing, rounds, None), maxlen=0)
            return self._mixing.mixed(value, layout, weights, rounds)
        talks = None if talks is None else route.hops[0].of_senders(talks)
        most = max(1, _UNMIXED_BYTES // (len(route.links) * self._ready.shape[1] + 500))
        for done in range(0, rounds, most):
            count = min(most, rounds - done)
            arrived = np.array(
                [sent.arrival < NEVER for sent in self._rounds(framing, count, talks)]
            )
            value = self._mixing.mixed(value, layout, weights, count, arrived)
        return value

    def _framing(self, route: Route, layout: Layout) -> Framing:
        framing = self._network.framing(route, layout.size)
        self.framings[framing] = None
        return framing

    def _go_live(self, origin: int) -> None:
        if self._timing:
            self._ready, self.air.free = self._timing.ready + origin, self._timing.free + origin
            self._timing, self._origin = None, 0

    def _open(self, framing: Framing) -> Transmissions:
        self._go_live(self._origin)
        return self.air.open(framing, self.step, self.due, self.checkpoint, self.only)

    def _cross(self, sent: Transmissions, hop: Hop, talks: Array | None) -> None:
        known = self.air.transmit(sent, hop.outgoing, self._ready.take(hop.senders, axis=0), talks)
        if 1 < len(hop.starts) < len(known):
            latest = _greatest_of_each(np.ascontiguousarray(known, np.int64), hop.starts)
        else:
            latest = hop.by_listener(np.maximum, known)
        if sent.begins is None:
            check_time(int(latest.max()))
        latest = latest if self.only is None else latest * self.only
        self._ready[hop.listeners] = np.maximum(self._ready.take(hop.listeners, axis=0), latest)

    def _rounds(
        self, framing: Framing, rounds: int, talks: Array | None
    ) -> Iterator[Transmissions]:
        self._go_live(self._origin)
        phase = self.step, self.due, self.checkpoint
        for sent in self.air.open_rounds(framing, rounds, *phase, self.only):
            for hop in framing.route.hops:
                self._cross(sent, hop, talks)
            yield sent

    def _stacks(self, framing: Framing, rounds: int) -> Iterator[Stack]:
        """Rounds in which all talk."""
        size = stackable(framing, self._ready.shape[1]) or 1
        for done in range(0, rounds, size):
            yield Stack.of([*self._rounds(framing, min(size, rounds - done), None)])

    def _replayed(self, framing: Framing, rounds: int) -> bool:
        """Charge for operations in which all talk, if their timing is known or worth keeping."""
        timing, origin, key = self._timing, self._origin, (framing, rounds)
        if timing is None:
            return False
        if key not in timing.following:
            whole = rounds * framing.slot.size * framing.attempts * timing.ready.shape[1]
            brief = _NUMBERS_IN_TOTALS * len(framing.queue) * timing.ready.shape[1]
            keeps_times = whole + _NUMBERS_IN_A_TIMING < self._room
            self._room -= (whole if keeps_times else brief) + _NUMBERS_IN_A_TIMING
            if self._room <= 0:
                return False
            timing.following[key] = self._from_time_zero(framing, rounds, keeps_times)
            self._timing, self._origin = timing, origin
        following, stacks = timing.following[key]
        if not isinstance(stacks[0], Stack) and self._ledger.needs_times(stacks[0], origin):
            return False
        self._timing = following
        for stack in stacks:
            self._ledger.repeat(stack, origin, self.checkpoint)
        return True

    def _from_time_zero(
        self, framing: Framing, rounds: int, keeps_times: bool
    ) -> tuple[_Timing, list[Totals]]:
        self._go_live(0)
        log, step, self.air.log, self.step = self.air.log, self.step, lambda sent: None, 0
        timed = self._stacks(framing, rounds)
        stacks: list[Totals]
        stacks = [*timed] if keeps_times else [reduce(Totals.__add__, map(Stack.totals, timed))]
        self.air.log, self.step = log, step
        return _Timing(self._ready, self.air.free), stacks


@kernel_for(lambda times, starts: np.maximum.reduceat(times, starts))
def _greatest_of_each(times: Annotated[Array, "int64", 2, True], starts: Indices) -> Array:
    """Over the rows from each of `starts` to the next. No time is negative."""
    greatest = np.zeros((len(starts), times.shape[1]), np.int64)
    for run, first in enumerate(starts):
        for row in lanes(first, starts[run + 1] if run + 1 < len(starts) else len(times)):
            for b in lanes(0, times.shape[1]):
                greatest[run, b] = max(greatest[run, b], times[row, b])
    return greatest
