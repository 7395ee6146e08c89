"""The batched engine's delivery: every agent's clock and every link's queue, as arrays."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from simnet.engine.ledger import Ledger, stackable
from simnet.engine.setup import Experiment
from simnet.engine.simulation import check_time
from simnet.engine.traffic import Burst, Round
from simnet.network.channel import Channel, Fate
from simnet.network.faults import Outages
from simnet.network.framing import Framing
from simnet.network.routes import Hop
from simnet.schema.base import Array
from simnet.schema.units import NEVER

_REMEMBERED_NUMBERS = 5_000_000
#: The objects that hold a state take as much memory as this many of those numbers.
_NUMBERS_IN_A_STATE = 100


@dataclass(eq=False)
class _State:
    """When each agent is ready and each queue is free, counted from some origin.

    A state reached from an idle network without chance or masks is `reusable`: `following`
    remembers where each operation led, so that later phases need no timing of their own.
    """

    ready: Array
    free: Array
    reusable: bool
    following: dict[Hashable, tuple["_State", list[Burst]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.earliest, self.latest = int(self.ready.min()), int(self.ready.max())
        self.idle_from = max(self.latest, int(self.free.max(initial=0)))


class Clocks:
    def __init__(self, experiment: Experiment, replicates: range, ledger: Ledger) -> None:
        network, seed = experiment.network, experiment.world.seed
        self._network, self._ledger = network, ledger
        self._channel = Channel(network.table, seed, replicates)
        self.outages = Outages(network.faults, seed, replicates) if network.faults else None
        self._columns = slice(0, len(replicates))
        width = 1 if experiment.shares_events else len(replicates)
        self._reusable = network.reliable and not network.random
        self._room = _REMEMBERED_NUMBERS
        queues = network.topology.agents if network.table.link.broadcast else network.topology.links
        ready, free = (np.zeros((n, width), np.int64) for n in (network.topology.agents, queues))
        self._idle = self._state = _State(ready, free, self._reusable)
        self._step_time = experiment.world.step_time
        self._origin = self._due = self.deadline = 0
        self._messages = np.zeros(width, np.int64)
        #: If set, the replicates (1, replicates) that take part; time stands still in the others.
        self.only: Array | None = None
        #: All that have been sent, in the order of first use.
        self.framings: dict[Framing, None] = {}

    @property
    def ready(self) -> Array:
        return self._state.ready + self._origin

    @property
    def span(self) -> tuple[int, int]:
        """The earliest and the latest clock."""
        return self._origin + self._state.earliest, self._origin + self._state.latest

    def begin_phase(self, due: int) -> None:
        self._due, self.deadline = due, max(self.deadline, due)
        if self._reusable and self._origin + self._state.idle_from <= due:
            self._origin, self._state = due, self._idle
        else:
            free = self._state.free + self._origin
            self._origin, self._state = 0, _State(np.maximum(self.ready, due), free, False)

    def send(
        self, framing: Framing, rounds: int, checkpoint: int, talks: Array | None = None
    ) -> list[Array] | None:
        """Time `rounds` operations on a route. `talks` marks the agents with something to say.

        Returns which messages (links, replicates) arrived in each, or None if all did.
        """
        state, route = self._state, framing.route
        if not len(route.links):
            return None
        self.framings[framing] = None
        if self.only is not None:
            speaks = (
                route.direction != "downlink"
                or np.arange(len(state.ready))[:, None] == self._network.tree.root
            )
            talks = self.only & (speaks if talks is None else talks)
        reuse = state.reusable and talks is None
        if reuse and (framing, rounds) not in state.following:
            self._room -= rounds * framing.slot.size * framing.attempts * state.ready.shape[1]
            self._room -= _NUMBERS_IN_A_STATE
            if reuse := self._room > 0:
                ready, free = state.ready.copy(), state.free.copy()
                timed = (self._operate(framing, 0, ready, free, None) for _ in range(rounds))
                size = max(1, stackable(framing, 1))
                bursts = [Burst(list(islice(timed, size))) for _ in range(0, rounds, size)]
                state.following[framing, rounds] = _State(ready, free, True), bursts
        if reuse:
            self._state, bursts = state.following[framing, rounds]
            for burst in bursts:
                self._ledger.repeat(burst, self._origin, checkpoint)
            return None
        ready, free = state.ready + self._origin, state.free + self._origin
        arrived: list[Array] | None = None if self._network.reliable and talks is None else []
        for _ in range(rounds):
            round_ = self._operate(framing, self._due // self._step_time, ready, free, talks)
            self._ledger.add(round_, checkpoint, self._columns)
            if arrived is not None:
                arrived.append(round_.arrival < NEVER)
        if self.only is not None:
            ready = np.where(self.only, ready, self.ready)
        self._origin, self._state = 0, _State(ready, free, False)
        return arrived

    def _operate(
        self, framing: Framing, step: int, ready: Array, free: Array, talks: Array | None
    ) -> Round:
        """One message on each link of the route, level by level. Updates `ready` and `free`."""
        route, reliable = framing.route, self._network.reliable
        fate = self._channel.fate(framing, self._messages)
        self._messages = self._messages + (1 if self.only is None else self.only[0])
        shape = (len(route.links), ready.shape[1])
        round_ = Round(framing, fate, step, np.empty(shape, np.int64), np.empty(shape, np.int64))
        relays = route.direction != "peer"
        if talks is not None or (relays and not reliable) or self.outages:
            round_.active = np.empty(shape, bool)
            everyone = route.direction != "downlink"
            talks = np.broadcast_to(everyone if talks is None else talks, ready.shape).copy()
        if self.outages:
            round_.blocked = np.empty(shape, bool)
        for hop in route.hops:
            self.deadline += framing.timeout
            self._hop(round_, fate, hop, ready, free, talks)
            if relays and talks is not None:
                arrived = round_.arrival[hop.part] < NEVER
                talks[hop.listeners] |= np.logical_or.reduceat(arrived, hop.starts)
        check_time(int(ready.max()) + framing.patience if reliable else self.deadline)
        return round_

    def _hop(
        self, round_: Round, fate: Fate, hop: Hop, ready: Array, free: Array, talks: Array | None
    ) -> None:
        part, queue = hop.part, self._network.table.queue[hop.links]
        was_free = free.take(queue, axis=0)
        start = np.maximum(ready.take(hop.sender, axis=0), was_free, out=round_.start[part])
        hold, arrival = fate.hold[part], start + fate.delay[part]
        delivered: Array | bool = True
        if round_.active is not None and talks is not None:
            delivered = active = round_.active[part]
            active[...] = talks[hop.sender]
            if self.outages and round_.blocked is not None:
                active &= ~self.outages.down(hop.sender, start)
                blocked = round_.blocked[part] = self.outages.cut(hop.links, start)
                hold = np.where(blocked, round_.framing.longest[part], hold)
                delivered = active & ~blocked
            free[queue] = np.where(active, start + hold, was_free)
        else:
            free[queue] = start + hold
        if self._network.reliable:
            # Silence is known when the message would have come.
            round_.arrival[part] = np.where(delivered, arrival, NEVER)
        else:
            round_.arrival[part] = np.where(delivered & (arrival <= self.deadline), arrival, NEVER)
            arrival = np.minimum(round_.arrival[part], self.deadline)
        heard_all = np.maximum.reduceat(arrival, hop.starts)
        ready[hop.listeners] = np.maximum(ready.take(hop.listeners, axis=0), heard_all)
