"""Talking to one neighbour at a time, outside any round."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from simnet.agent.base import BaseAgent
from simnet.agent.calls import Calls, CallsByMail, Plan, Switchboard
from simnet.agent.codecs import FLOAT64
from simnet.agent.message import Codings, Message
from simnet.agent.slips import operation
from simnet.agent.transport import Letter, Mailbox, Wait
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError
from simnet.schema.randomness import Purpose, generator
from simnet.schema.units import NANOSECONDS


class OutOfStep(BaseAgent):
    # For a protocol that plans its calls.

    def plan_calls(
        self, draw: Callable[[np.random.Generator, int], tuple[Array, Array]], numbers: int
    ) -> Calls:
        """Fix all of one's calls. Each call and each reply holds so many `numbers`.

        `draw` is given one agent's own generator and its count of neighbours. It returns rising
        times in seconds, and for each which of the neighbours is called.
        """
        transport, topology, size = self._transport, self._network.topology, FLOAT64.size(numbers)
        needs = self._experiment.needs
        if not (needs.calls and needs.random) or np.any(topology.reverse < 0):
            raise ProtocolError("plan_calls() needs plans_calls = random = True and two-way links.")
        if numbers < 1:
            raise ProtocolError("plan_calls() needs `numbers` of at least 1.")

        def plan(agent: int, column: int) -> Plan:
            if not len(links := topology.links_out[agent]):
                return Plan(links, links)
            return Plan.of(*draw(self._generator_of(agent, column), len(links)), links)

        if isinstance(transport, Switchboard):
            return transport.connect(plan, numbers, size)
        own = plan(self.index, self._part[1].start)
        return CallsByMail(
            self._mailbox, self._observer, topology, own, numbers, size, lambda: self.current_step
        )

    # For a protocol that branches: one agent, in one replicate.

    @cached_property
    def _mailbox(self) -> Mailbox:
        if self._experiment.protocol.in_step or not isinstance(self._transport, Mailbox):
            raise ProtocolError(
                "A protocol that reads the clock, or has one index or lone messages, must set "
                "branches = True. Any protocol has agent.ids and agent.rng."
            )
        return self._transport

    @cached_property
    def index(self) -> int:
        return int(self._mailbox.part[0].start)

    @cached_property
    def _links_out(self) -> dict[int, int]:
        links = self._network.topology.links_out[self.index]
        return dict(
            zip(self._network.topology.receiver[links].tolist(), links.tolist(), strict=True)
        )

    @cached_property
    def neighbours(self) -> list[int]:
        """The agents that this one can send to."""
        return list(self._links_out)

    @property
    def now(self) -> float:
        """Simulated seconds."""
        return self._mailbox.now() / NANOSECONDS

    @property
    def current_step(self) -> int:
        """The latest step whose sample has arrived."""
        return min(self._mailbox.now() // self._experiment.world.step_time, self.steps)

    def send(self, neighbour: int, value: Message, codec: Codings = FLOAT64) -> None:
        """Queue a message on the link to a neighbour, and go on at once. It has no deadline."""
        if neighbour not in self._links_out:
            raise ProtocolError(f"Agent {self.index} has no link to agent {neighbour}.")
        layout = self._layout(value, codec)
        if layout.has_filters:
            raise ProtocolError("A lone message takes codecs only, and no filters.")
        if layout.exact and layout.is_single:
            value = layout.copy_of_single(value)
        else:
            numbers = layout.round(layout.pack(value, self.batch), self._dither(layout))
            value = layout.unpack(numbers)
        self._mailbox.send(self._links_out[neighbour], layout.size, Letter(self.index, value))

    @operation
    def receive(self, until: float | None = None) -> Wait[Letter | None]:
        """The next message that `send` brought, or None if the time `until` comes first."""
        return self._mailbox.receive(None if until is None else round(until * NANOSECONDS))

    @operation
    def sleep(self, seconds: float) -> Wait[None]:
        return self._mailbox.sleep(round(seconds * NANOSECONDS))

    @cached_property
    def _generator(self) -> np.random.Generator:
        return self._generator_of(self.index, self._part[1].start)

    def _generator_of(self, agent: int, column: int) -> np.random.Generator:
        replicate = self._stream.replicates[column]
        return generator(self._experiment.world.seed, Purpose.PROTOCOL, replicate, agent)
