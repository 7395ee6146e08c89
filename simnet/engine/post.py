"""The agents engine's delivery: each message queues for its link and travels it.

A process for each message would cost more than all the rest. Instead a message is stamped with
its arrival time as it is sent, and its receiver is woken once, when the last stamp is due.
"""

from typing import Any

import numpy as np
import simpy
from simpy.events import NORMAL

from simnet.engine.ledger import Ledger
from simnet.engine.message import Layout, ProtocolError
from simnet.engine.setup import Experiment
from simnet.engine.simulation import check_time
from simnet.engine.traffic import Round
from simnet.network.channel import Channel, Fate
from simnet.network.faults import Outages
from simnet.network.framing import Framing
from simnet.network.routes import Route
from simnet.schema.units import NEVER

#: Lone messages are numbered from here, clear of the collective operations.
_FIRST_LETTER = 2**34


class Alarm(simpy.Event):
    """A timeout whose delay is set after a process has begun to wait for it."""

    def ring_after(self, delay: int) -> None:
        self._ok, self._value = True, None
        self.env.schedule(self, NORMAL, delay)


class Wiring:
    """A route as plain lists: each agent's outgoing (position, queue, receiver) and incoming."""

    def __init__(self, route: Route, queues: list[int]) -> None:
        agents = range(route.topology.agents)
        self.outgoing: list[list[tuple[int, int, int]]] = [[] for _ in agents]
        self.incoming: list[list[int]] = [[] for _ in agents]
        ends = zip(
            route.links.tolist(), route.sender.tolist(), route.receiver.tolist(), strict=True
        )
        for position, (link, sender, receiver) in enumerate(ends):
            self.outgoing[sender].append((position, queues[link], receiver))
            self.incoming[receiver].append(position)
        self.senders = [route.sender[positions] for positions in self.incoming]
        self.awaited = [len(positions) + 1 for positions in self.incoming]
        self.speakers = sum(map(bool, self.outgoing))
        self.level: list[int] = route.level.tolist()


class Messages:
    """The messages of one operation, with their fates and, once sent, their times."""

    def __init__(self, framing: Framing, fate: Fate, step: int) -> None:
        self.framing, self.fate, self.step = framing, fate, step
        self.hold: list[int] = fate.hold.ravel().tolist()
        self.delay: list[int] = fate.delay.ravel().tolist()
        self.start, self.arrival = [0] * len(self.delay), [NEVER] * len(self.delay)
        self.silent: list[int] = []
        self.blocked: list[int] = []

    def as_round(self) -> Round:
        start, arrival = np.array([self.start, self.arrival], np.int64)[..., None]
        round_ = Round(self.framing, self.fate, self.step, start, arrival)
        if self.silent:
            round_.active = np.ones(start.shape, bool)
            round_.active[self.silent] = False
        if self.blocked:
            round_.blocked = np.zeros(start.shape, bool)
            round_.blocked[self.blocked] = True
        return round_


class Operation:
    """One collective operation, which agents join as they reach it.

    `board` holds what each agent sent, a row each. `awaited` counts, for each agent, its incoming
    messages not yet stamped, and the agent itself until it waits.
    """

    def __init__(self, route: Route, wiring: Wiring) -> None:
        self.route, self.wiring = route, wiring
        self.awaited = wiring.awaited.copy()
        self.wake_at = [0] * len(self.awaited)
        self.alarms: dict[int, Alarm] = {}
        self.absent, self.unsent = len(self.awaited), wiring.speakers
        # Set by `Post.load`, once an agent knows what the messages hold.
        self.messages: Messages = None  # type: ignore[assignment]
        self.layout: Layout
        self.board: Any
        self.begins = self.checkpoint = 0


class Post:
    """The links of one environment."""

    def __init__(
        self,
        experiment: Experiment,
        env: simpy.Environment,
        replicates: range,
        columns: slice,
        ledger: Ledger,
    ) -> None:
        network, seed = experiment.network, experiment.world.seed
        self._network, self._env, self._ledger, self._columns = network, env, ledger, columns
        self._channel = Channel(network.table, seed, replicates)
        self.outages = Outages(network.faults, seed, replicates[:1]) if network.faults else None
        self._queues: list[int] = network.table.queue.tolist()
        self._free = [0] * max(network.topology.links, network.topology.agents)
        self._wirings: dict[Route, Wiring] = {}
        self._operations: dict[int, Operation] = {}
        self._letters: dict[int, tuple[Route, int]] = {}
        self._step_time = experiment.world.step_time
        self._deadline = self._loaded = 0

    @property
    def stuck(self) -> bool:
        return bool(self._operations)

    def join(self, number: int, route: Route) -> Operation:
        """An agent's operation with this number, which is the same for all agents."""
        operation = self._operations.get(number)
        if operation is None:
            if route not in self._wirings:
                self._wirings[route] = Wiring(route, self._queues)
            operation = self._operations[number] = Operation(route, self._wirings[route])
        elif operation.route is not route:
            raise ProtocolError("All agents must call the collective operations in the same order.")
        operation.absent -= 1
        if not operation.absent:
            del self._operations[number]
        return operation

    def load(self, operation: Operation, layout: Layout, step: int, checkpoint: int) -> None:
        """Fix an operation's fates and deadlines, or check that an agent agrees with them."""
        if operation.messages is not None:
            if layout.size != operation.layout.size:
                raise ProtocolError("All agents must send values of one shape in an operation.")
            return
        framing = self._network.framing(operation.route, layout.size)
        operation.messages = Messages(framing, self._channel.fate(framing, self._loaded), step)
        self._loaded += 1
        replicates = self._columns.stop - self._columns.start
        operation.board = np.zeros((len(operation.awaited), layout.count * replicates))
        operation.layout, operation.checkpoint = layout, checkpoint
        operation.begins = max(self._deadline, step * self._step_time)
        self._deadline = operation.begins + operation.route.depth * framing.timeout
        check_time(
            int(self._env.now) + framing.patience if self._network.reliable else self._deadline
        )

    def transmit(self, operation: Operation, sender: int, talks: bool) -> None:
        """Put one agent's messages on their links, and stamp them."""
        outgoing = operation.wiring.outgoing[sender]
        if not outgoing:
            return
        messages, awaited, wake_at = operation.messages, operation.awaited, operation.wake_at
        now: int = self._env.now  # type: ignore[assignment]
        free, starts, arrivals = self._free, messages.start, messages.arrival
        hold, delay, reliable = messages.hold, messages.delay, self._network.reliable
        level = operation.wiring.level[outgoing[0][0]]
        deadline = NEVER if reliable else operation.begins + level * messages.framing.timeout
        # Links that share a transmitter start together.
        together = max(now, free[outgoing[0][1]]) if operation.route.shared else None
        ordinary = talks and not self.outages
        for position, queue, receiver in outgoing:
            start = free[queue] if together is None else together
            if start < now:
                start = now
            starts[position] = start
            stamp = start + delay[position]
            if ordinary:
                free[queue] = start + hold[position]
            elif not self._attempt(messages, position, queue, start, talks):
                stamp = stamp if reliable else NEVER
            if stamp > deadline:
                stamp = deadline
            elif talks:
                arrivals[position] = stamp
            if stamp > wake_at[receiver]:
                wake_at[receiver] = stamp
            awaited[receiver] -= 1
            if not awaited[receiver]:
                operation.alarms[receiver].ring_after(max(wake_at[receiver] - now, 0))
        operation.unsent -= 1
        if not operation.unsent:
            self._ledger.add(messages.as_round(), operation.checkpoint, self._columns)

    def _attempt(
        self, messages: Messages, position: int, queue: int, start: int, talks: bool
    ) -> bool:
        """Hold the link if the sender is up and talks. Returns whether it can be heard."""
        route, at = messages.framing.route, np.array([[start]])
        here = slice(position, position + 1)
        if not talks or (self.outages and self.outages.down(route.sender[here], at).item()):
            messages.silent.append(position)
            return False
        if self.outages and self.outages.cut(route.links[here], at).item():
            messages.blocked.append(position)
            self._free[queue] = start + messages.framing.longest[position].item()
            return False
        self._free[queue] = start + messages.hold[position]
        return True

    def await_messages(self, operation: Operation, receiver: int) -> Alarm:
        """An event for when all of an agent's messages have come or are given up."""
        alarm = operation.alarms[receiver] = Alarm(self._env)
        operation.awaited[receiver] -= 1
        if not operation.awaited[receiver]:
            alarm.ring_after(max(operation.wake_at[receiver] - self._env.now, 0))  # type: ignore[arg-type]
        return alarm

    def send_alone(self, link: int, size: int, step: int, checkpoint: int) -> int:
        """Send one message outside any operation. Returns when it arrives, or NEVER."""
        route, number = self._letters.get(link) or (Route.single(self._network.topology, link), 0)
        self._letters[link] = route, number + 1
        framing = self._network.framing(route, size)
        messages = Messages(framing, self._channel.fate(framing, _FIRST_LETTER + number), step)
        queue = self._queues[link]
        start = messages.start[0] = max(int(self._env.now), self._free[queue])
        check_time(start + framing.patience)
        if self._attempt(messages, 0, queue, start, talks=True):
            messages.arrival[0] = min(start + messages.delay[0], NEVER)
        self._ledger.add(messages.as_round(), checkpoint, self._columns)
        return messages.arrival[0]
