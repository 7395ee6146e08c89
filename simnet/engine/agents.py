"""The agents engine: one simpy process for each agent. It defines what a scenario means."""

from collections import deque
from functools import cached_property

import numpy as np
import simpy

from simnet.agent.agent import (
    Codecs,
    Letter,
    Mixable,
    Payload,
    Received,
    Reduced,
    SingleAgent,
    Wait,
)
from simnet.agent.codecs import FLOAT64, Codec
from simnet.data.stream import Stream
from simnet.engine.message import Layout, ProtocolError, layout_of
from simnet.engine.noticeboard import Noticeboard
from simnet.engine.post import Operation, Post
from simnet.engine.setup import Experiment
from simnet.engine.simulation import SimulatedAgent, Simulation
from simnet.estimation.sums import Sums
from simnet.network.routes import Route
from simnet.schema.base import Array
from simnet.schema.randomness import Purpose, generator
from simnet.schema.units import NANOSECONDS, NEVER


class AgentsSimulation(Simulation):
    def __init__(self, experiment: Experiment, stream: Stream, replicates: range) -> None:
        super().__init__(experiment, stream, replicates)
        self.noticeboard = Noticeboard(self.recorder, stream)
        width = len(replicates) if experiment.shares_events else 1
        self._groups: list[tuple[simpy.Environment, Post, list[OneAgent]]] = []
        for first in range(0, len(replicates), width):
            env, columns = simpy.Environment(), slice(first, first + width)
            post = Post(experiment, env, replicates[columns], columns, self.ledger)
            peers: list[OneAgent] = []
            peers += (OneAgent(self, env, post, peers, i, columns) for i in range(stream.batch[0]))
            self._groups.append((env, post, peers))

    def advance(self, step: int | None) -> None:
        until = NEVER if step is None else self.experiment.world.end_of(step)
        for env, post, peers in self._groups:
            while env.peek() < until:
                env.step()
            if step is None and post.stuck:
                raise ProtocolError("Some agents wait in an operation that others never called.")
            # Work off a backlog now, so that its samples need not be kept.
            for agent in () if step is None or self.experiment.protocol.branches else peers:
                while agent.wanted_step < (step or 0) and env.peek() < NEVER:
                    env.step()
        self.noticeboard.hand_over()

    def oldest_step_needed(self) -> int:
        live = (peers for env, _, peers in self._groups if env.peek() < NEVER)
        return min((agent.needs_from for peers in live for agent in peers), default=NEVER)


def _wake(listening: simpy.Event | None) -> None:
    if listening and not listening.triggered:
        listening.succeed()


class OneAgent(SimulatedAgent, SingleAgent):
    def __init__(
        self,
        simulation: AgentsSimulation,
        env: simpy.Environment,
        post: Post,
        peers: list["OneAgent"],
        index: int,
        columns: slice,
    ) -> None:
        super().__init__(simulation, env, (slice(index, index + 1), columns))
        self._post, self._peers, self._noticeboard = post, peers, simulation.noticeboard
        self.index, self._replicate = index, simulation.replicates[columns.start]
        self.step_time = self._step_time / NANOSECONDS
        self._due = self._operations = 0
        self._letters: deque[Letter] = deque()
        self._listening: simpy.Event | None = None

    def _own(self, sums: Sums) -> Sums:
        return sums.like(sums.packed[:, *self._part])

    def _begin_phase(self, due: int) -> None:
        self._due = due

    def _join(self, route: Route, layout: Layout | None) -> Operation:
        operation = self._post.join(self._operations, route)
        self._operations += 1
        if layout and (operation.messages is None or operation.layout.size != layout.size):
            self._post.load(operation, layout, self.step, self._checkpoint)
        return operation

    def _talks(self, where: Array | None) -> bool:
        where = self._checked_mask(where)
        return where is None or bool(np.all(where))

    def _heard(self, operation: Operation) -> tuple[Array, Array]:
        """The numbers (count, links, replicates) on incoming links, and which arrived."""
        wiring, arrival = operation.wiring, operation.messages.arrival
        arrived = np.array([arrival[at] < NEVER for at in wiring.incoming[self.index]], bool)
        rows = operation.board.take(wiring.senders[self.index], axis=0)
        rows[~arrived] = 0
        shape = len(rows), operation.layout.count, self.batch[1]
        return rows.reshape(shape).swapaxes(0, 1), arrived[:, None]

    def exchange(
        self, value: Payload, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Payload]]:
        layout = layout_of(value, codec)
        operation = self._join(self._network.everywhere, layout)
        operation.board[self.index] = layout.round(layout.pack(value, self.batch)).ravel()
        self._post.transmit(operation, self.index, self._talks(where))
        yield self._post.await_messages(operation, self.index)
        numbers, arrived = self._heard(operation)
        return Received(layout.unpack(numbers), arrived)

    def _on_links(self, own: Array) -> Array:
        return own.repeat(self._incoming.stop - self._incoming.start, axis=-2)

    def _sum_over_links(self, per_link: Array) -> Array:
        return per_link.sum(axis=-2, keepdims=True)

    @cached_property
    def _row_of_weights(self) -> tuple[Array, Array]:
        """The agents that this one averages, itself last, and their weights."""
        weights = self._network.weights
        agents = np.append(weights.topology.sender[self._incoming], self.index)
        return agents, np.append(weights.on_links[self._incoming], weights.own[self.index])

    def mix(
        self, value: Mixable, rounds: int = 1, codec: Codec = FLOAT64, where: Array | None = None
    ) -> Wait[Mixable]:
        if not codec.exact or where is not None:
            return (yield from super().mix(value, rounds, codec, where))
        layout, post, index = layout_of(value, codec), self._post, self.index
        route, (agents, full_weights) = self._network.everywhere, self._row_of_weights
        state, has_zeros = layout.pack(value, self.batch).ravel(), not full_weights.all()
        for _ in range(rounds):
            operation: Operation = self._join(route, layout)
            operation.board[index] = state
            post.transmit(operation, index, True)
            yield post.await_messages(operation, index)
            weights, rows = full_weights, operation.board.take(agents, 0)
            if not self.reliable and NEVER in operation.messages.arrival[self._incoming]:
                heard = np.array([*operation.messages.arrival[self._incoming], NEVER]) < NEVER
                weights = full_weights * heard
                weights[-1] = 1 - weights.sum()
            if has_zeros or weights is not full_weights:
                rows[weights == 0] = 0  # 0 × ∞ is NaN.
            state = weights.dot(rows)
        mixed: Mixable = layout.unpack(state.reshape(layout.count, *self.batch))
        return mixed

    def reduce(
        self, value: Payload, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Reduced[Payload]]:
        layout, talks = layout_of(value, codec), self._talks(where)
        operation = self._join(self._network.up, layout)
        total = layout.pack(value, self.batch) if talks else np.zeros((layout.count, *self.batch))
        yield self._post.await_messages(operation, self.index)
        numbers, arrived = self._heard(operation)
        total += numbers.sum(axis=1, keepdims=True)
        if self.is_root:
            return Reduced(layout.unpack(total), layout.unpack(np.zeros_like(total)))
        passed = layout.round(total)
        operation.board[self.index] = passed.ravel()
        self._post.transmit(operation, self.index, talks or bool(arrived.any()))
        return Reduced(None, layout.unpack(total - passed))

    def broadcast(
        self, value: Payload | None, codec: Codecs = FLOAT64, where: Array | None = None
    ) -> Wait[Received[Payload]]:
        operation = self._join(
            self._network.down, layout_of(value, codec) if self.is_root else None
        )
        yield self._post.await_messages(operation, self.index)
        layout = operation.layout
        if self.is_root:
            arrived = np.full((1, 1), self._talks(where))
            numbers = np.where(arrived, layout.round(layout.pack(value, self.batch)), 0)
        else:
            numbers, arrived = self._heard(operation)
        operation.board[self.index] = numbers.ravel()
        self._post.transmit(operation, self.index, arrived.item())
        return Received(layout.unpack(numbers), np.broadcast_to(arrived, self.batch))

    def publish(self, estimate: Sums | Array, where: Array | None = None) -> None:
        now, outages = int(self._env.now), self._post.outages
        if outages and outages.down(np.array([self.index]), np.array([[now]])).item():
            return
        self._noticeboard.pin(
            self._check_estimate(estimate),
            where,
            self._part,
            now,
            now - self._due,
            self._checkpoint,
        )

    @cached_property
    def _links_out(self) -> dict[int, int]:
        topology = self._network.topology
        links = topology.links_out[self.index]
        return dict(zip(topology.receiver[links].tolist(), links.tolist(), strict=True))

    @cached_property
    def neighbours(self) -> list[int]:  # type: ignore[override]
        return list(self._links_out)

    @property
    def now(self) -> float:
        return self._env.now / NANOSECONDS

    @property
    def current_step(self) -> int:
        return min(int(self._env.now) // self._step_time, self.steps)

    @cached_property
    def rng(self) -> np.random.Generator:
        return generator(self._experiment.world.seed, Purpose.PROTOCOL, self._replicate, self.index)

    def send(self, neighbour: int, value: Payload, codec: Codecs = FLOAT64) -> None:
        if not self._experiment.protocol.branches:
            raise ProtocolError("A protocol that calls send must set branches = True.")
        if neighbour not in self._links_out:
            raise ProtocolError(f"Agent {self.index} has no link to agent {neighbour}.")
        layout = layout_of(value, codec)
        arrival = self._post.send_alone(
            self._links_out[neighbour], layout.size, self.step, self._checkpoint
        )
        if arrival < NEVER:
            letter = Letter(self.index, layout.unpack(layout.round(layout.pack(value, self.batch))))
            flight = self._env.timeout(arrival - self._env.now, letter)
            flight.callbacks.append(self._peers[neighbour]._deliver)

    def _deliver(self, flight: simpy.Event) -> None:
        self._letters.append(flight.value)  # type: ignore[arg-type]
        _wake(self._listening)

    def receive(self, until: float | None = None) -> Wait[Letter | None]:
        if not self._letters:
            listening = self._listening = self._env.event()
            if until is not None:
                wait = max(round(until * NANOSECONDS) - int(self._env.now), 0)
                self._env.timeout(wait).callbacks.append(lambda _: _wake(listening))
            yield listening
        return self._letters.popleft() if self._letters else None

    def sleep(self, seconds: float) -> Wait[None]:
        yield self._env.timeout(round(seconds * NANOSECONDS))
