from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.protocol import Scheduled
from simnet.agent.transport import Process
from simnet.estimation.packing import positions
from simnet.estimation.sums import Sums
from simnet.schema.base import Array, Count

#: A share below this part of a running total is mostly that total's rounding error.
_FAINTEST = 1e-6


class Gossip(Scheduled):
    """Randomised gossip (Boyd, Ghosh, Prabhakar and Shah), with no rounds in step.

    Each agent has a Poisson clock that ticks `rounds` times between phases on average. At a tick
    it hands half of its z = (α, β) to a random neighbour, which hands back half of its own, so both
    hold the mean. New samples are added to z as they come.

    Handing over halves, rather than overwriting, keeps the network's total when exchanges overlap.
    As in push_sum, a message carries the running total handed over on its link, so a later one
    repairs a lost one. It also carries a serial number, negative in a reply.
    """

    kind = "gossip"
    branches = True
    random = True

    rounds: Count = 1

    def run(self, agent: Agent) -> Process:
        shares = _Shares(agent, (yield from agent.observe_until(0)))
        for tick in self._ticks(agent):
            while True:
                letter = yield from agent.receive(until=tick)
                if agent.current_step > agent.step:
                    shares.add_samples((yield from agent.observe_until(agent.current_step)))
                if letter is None:
                    break
                shares.take(letter.sender, letter.value)
            shares.give(
                agent.neighbours[int(agent.rng.random() * len(agent.neighbours))], reply=False
            )

    def _ticks(self, agent: Agent) -> Iterable[float | None]:
        """Poisson times from each phase's step to the next's, then None: listen for ever."""
        steps = np.fromiter(self.phases(agent.steps) if agent.neighbours else [], float)
        ends = np.append(steps[1:], steps[-1:] + self.period)
        count = agent.rng.poisson(self.rounds, len(steps))
        ticks = np.sort(agent.rng.uniform(np.repeat(steps, count), np.repeat(ends, count)))
        times = ticks[ticks < self.last_step(agent.steps) + 1] * agent.step_time
        return chain(map(float, times), [None])


class _Shares:
    """An agent's z, and the running totals that it has given to and taken from each neighbour."""

    def __init__(self, agent: Agent, nothing: Sums) -> None:
        self._agent, self._own = agent, nothing
        self._state = nothing.packed.copy()
        # A message is a running total, followed by its serial number.
        self._given: dict[int, Array] = defaultdict(lambda: np.zeros((nothing.size + 1, 1, 1)))
        self._taken = dict.fromkeys(agent.neighbours, np.zeros((nothing.size + 1, 1, 1)))
        self._serial = 0
        self._diagonal = np.zeros(nothing.size)
        self._diagonal[positions(agent.outputs, agent.features).diagonal()] = 1

    def add_samples(self, own: Sums) -> None:
        self._state += own.packed - self._own.packed
        self._own = own

    def give(self, neighbour: int, reply: bool) -> None:
        self._state *= 0.5
        self._serial += 1
        message = self._given[neighbour]
        message[:-1] += self._state
        message[-1] = -self._serial if reply else self._serial
        self._agent.send(neighbour, message)

    def take(self, neighbour: int, message: Array) -> None:
        serial, last = message.item(-1), self._taken[neighbour]
        if serial > 0:
            self.give(neighbour, reply=True)
        if abs(serial) > abs(last.item(-1)):  # Otherwise a later message has overtaken it.
            self._taken[neighbour] = message
            self._state += (message - last)[:-1]
            if self._diagonal.dot((self._state - _FAINTEST * message[:-1]).ravel()) >= 0:
                self._agent.publish(self._own.like(self._state.copy()))
