"""The transport of the `agents` engine: one simpy process for each agent.

A process for each message would cost more than all the rest. Instead, the messages that agents hand
over at one instant go on the air together, and a listener is woken once, when the last is due.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import simpy

from simnet.agent.message import Layout
from simnet.agent.transport import Heard, Letter, Mailbox, Wait
from simnet.engine.simulated import SimulatedTransport
from simnet.estimation.sums import Sums
from simnet.network.air import Air, Transmissions, check_time
from simnet.network.lone import Post
from simnet.network.routes import Hop, Route
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError
from simnet.schema.units import NEVER


class _Operation:
    """One collective operation, which agents join as they reach it."""

    # Set by the first agent that knows what the messages hold. `board` has what each agent said.
    layout: Layout
    board: Array

    def __init__(self, number: int, route: Route) -> None:
        self.number, self.route, self.absent = number, route, route.topology.agents
        self.sent: Transmissions | None = None
        #: For each agent: its incoming messages not yet on the air, and when it knows the others.
        self.awaited: list[int] = route.in_degree.copy()
        self.known = [0] * self.absent
        self.waiting: dict[int, simpy.Event] = {}
        self.spoken: list[Array] = []
        self.silent: list[Array] = []

    @cached_property
    def said(self) -> Array:
        """Where windows are placed whole: which links have been handed over, and which talk."""
        return np.zeros((2, len(self.route.links), 1), bool)


class Exchange:
    """What the agents of one simpy environment share."""

    def __init__(self, air: Air, post: Post) -> None:
        self.env, self.air, self.post = simpy.Environment(), air, post
        self.receivers = air.network.topology.receiver
        self.peers: list[EventTransport] = []
        #: Those that some agents have yet to join.
        self.operations: dict[int, _Operation] = {}
        self.spoken_in: dict[int, _Operation] = {}
        #: The windows that have yet to be placed, in order.
        self.windows: deque[tuple[_Operation, slice]] = deque()

    def speak(self, operation: _Operation, links: Any, talks: Array | None = None) -> None:
        if not self.spoken_in:
            self.env.timeout(0).callbacks.append(self.flush)
        self.spoken_in[operation.number] = operation
        operation.spoken.append(links)
        if talks is not None and not talks.all():
            operation.silent.append(links[~np.broadcast_to(talks.ravel(), links.shape)])

    def _ready_to_place(self) -> Iterator[tuple[_Operation, Array | slice, Array | None]]:
        """All senders of a window have spoken by the time that it opens."""
        for _, operation in sorted(self.spoken_in.items()):
            part, talks = np.concatenate(operation.spoken), None
            if operation.silent:
                talks = ~np.isin(part, np.concatenate(operation.silent))[:, None]
            operation.spoken, operation.silent = [], []
            if self.air.network.table.in_windows:
                operation.said[0, part], operation.said[1, part] = True, talks is None or talks
            else:
                yield operation, part, talks
        while self.windows and self.windows[0][0].said[0, self.windows[0][1]].all():
            operation, level = self.windows.popleft()
            yield operation, level, None if (talk := operation.said[1, level]).all() else talk

    def flush(self, _: object = None) -> None:
        now, alarms = int(self.env.now), {}
        for operation, part, talks in self._ready_to_place():
            assert operation.sent
            times = self.air.transmit(operation.sent, part, np.array(now), talks).ravel().tolist()
            check_time(max(times))
            awaited, known = operation.awaited, operation.known
            for receiver, time in zip(operation.route.receiver[part].tolist(), times, strict=True):
                awaited[receiver] -= 1
                if time > known[receiver]:
                    known[receiver] = time
                if not awaited[receiver] and receiver in operation.waiting:
                    if (time := known[receiver]) not in alarms:
                        alarms[time] = self.env.timeout(max(time - now, 0))
                    alarms[time].callbacks.append(operation.waiting[receiver].trigger)
        self.spoken_in.clear()


class EventTransport(SimulatedTransport, Mailbox):
    def __init__(self, exchange: Exchange, agent: int, replicates: slice, step_time: int) -> None:
        super().__init__(slice(agent, agent + 1), replicates, exchange.env, exchange.air, step_time)
        self._exchange, self._agent, self._opened = exchange, agent, 0
        self._replicates = replicates.stop - replicates.start
        self._letters: deque[Letter] = deque()
        self._listening: simpy.Event | None = None
        #: When the listening ends, and the times for which an alarm is set.
        self._until: int | None = None
        self._alarms: set[object] = set()
        exchange.peers.append(self)

    def clocks(self) -> tuple[int, int, int]:
        now = int(self.env.now)
        return now, now, now

    def open(self, route: Route, layout: Layout | None, masked: bool) -> Sequence[Hop]:
        operations, number = self._exchange.operations, self._opened
        self._opened += 1
        operation = operations.get(number) or operations.setdefault(
            number, _Operation(number, route)
        )
        if operation.route is not route:
            raise ProtocolError("All agents must call the collective operations in the same order.")
        operation.absent -= 1
        if not operation.absent:
            del operations[number]
        if layout and not operation.sent:
            framing = self.air.network.framing(route, layout.size)
            operation.sent = self.air.open(framing, self.step, self.due, self.checkpoint)
            operation.board = np.empty((len(operation.known), layout.count * self._replicates))
            operation.layout = layout
            if self.air.network.table.in_windows:
                self._exchange.windows.extend((operation, hop.incoming) for hop in route.hops)
        elif layout and layout.size != operation.layout.size:
            raise ProtocolError("All agents must send values of one shape in an operation.")
        self._operation = operation
        return route.hops_of[self._agent]

    def carry(self, hop: Hop, numbers: Array | None, talks: Array | None) -> Wait[Heard | None]:
        operation = self._operation
        if numbers is not None and len(hop.senders):
            operation.board[self._agent] = numbers.ravel()
            self._exchange.speak(operation, hop.outgoing, talks)
        if not len(hop.listeners):
            return None
        yield self._all_known(operation)
        sent, layout = operation.sent, operation.layout
        assert sent
        rows = operation.board.take(operation.route.sender[hop.incoming], axis=0)
        certain = sent.begins is None and sent.active is None
        arrived = None if certain else sent.arrival[hop.incoming] < NEVER
        heard = rows.reshape(len(rows), layout.count, self._replicates).swapaxes(0, 1)
        return Heard(layout, heard, arrived)

    def shortcut(
        self, value: Sums | Array, layout: Layout, rounds: int, talks: Array | None
    ) -> Wait[Sums | Array | None]:
        """If all arrives as it was sent, a round is one's row of W times the board."""
        network, route = self.air.network, self.air.network.everywhere
        if network.has_deadlines or not (layout.exact and route.hops) or talks is not None:
            return None
        state, (agents, weights) = layout.pack(value, (1, self._replicates)).ravel(), self._row
        for _ in range(rounds):
            (hop,), operation = self.open(route, layout, False), self._operation
            operation.board[self._agent] = state
            self._exchange.speak(operation, hop.outgoing)
            yield self._all_known(operation)
            if operation.sent and operation.sent.active is not None:
                raise ProtocolError("If one agent gives mix() a mask, all must.")
            state = weights.dot(operation.board.take(agents, 0))
        return layout.unpack(state.reshape(-1, 1, self._replicates))

    @cached_property
    def _row(self) -> tuple[Array, Array]:
        """The agents that this one averages, and their weights. 0 × ∞ is NaN, so none is 0."""
        weights = self.air.network.weights
        incoming = slice(*weights.topology.first_in[self._agent : self._agent + 2])
        agents = np.append(weights.topology.sender[incoming], self._agent)
        row = np.append(weights.on_links[incoming], weights.own[self._agent])
        return agents[row != 0], row[row != 0]

    def _all_known(self, operation: _Operation) -> simpy.Event:
        if operation.awaited[self._agent]:
            return operation.waiting.setdefault(self._agent, simpy.Event(self.env))
        return self.env.timeout(max(operation.known[self._agent] - self.now(), 0))

    def now(self) -> int:
        return int(self.env.now)

    def send(self, link: int, size: int, letter: Letter) -> None:
        exchange, now = self._exchange, int(self.env.now)
        if exchange.spoken_in:
            exchange.flush()  # What was handed over earlier is ahead in the queue.
        arrival = exchange.post.send(link, size, now, self.step, self.checkpoint)
        if arrival < NEVER:
            receiver = exchange.peers[exchange.receivers.item(link)]
            simpy.Timeout(self.env, arrival - now, letter).callbacks.append(receiver.deliver)

    def deliver(self, flight: simpy.Event) -> None:
        self._letters.append(flight.value)  # type: ignore[arg-type]
        self._wake(flight)

    def receive(self, until: int | None) -> Wait[Letter | None]:
        if not self._letters:
            self._listening, self._until = simpy.Event(self.env), until
            if until is not None and until not in self._alarms:
                self._alarms.add(until)
                alarm = simpy.Timeout(self.env, max(until - int(self.env.now), 0), until)
                alarm.callbacks.append(self._ring)
            yield self._listening
        return self._letters.popleft() if self._letters else None

    def _ring(self, alarm: simpy.Event) -> None:
        self._alarms.remove(until := alarm.value)
        if until == self._until:
            self._wake(alarm)

    def _wake(self, cause: simpy.Event) -> None:
        listening, self._listening = self._listening, None
        if listening and self.env.peek() > self.env.now:
            listening.callbacks[0](cause)  # Nothing else is due, so it need not queue.
        elif listening:
            listening.succeed()

    def sleep(self, nanoseconds: int) -> Wait[None]:
        yield self.env.timeout(nanoseconds)
