import numpy as np

from simnet.estimation.sums import Sums
from simnet.protocols.agent import Process, SingleAgent
from simnet.protocols.base import Scheduled
from simnet.schema.base import Count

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

    def run(self, agent: SingleAgent) -> Process:
        purse = _Purse(agent, (yield from agent.observe_until(0)))
        for tick in self._ticks(agent):
            while letter := (yield from agent.receive(until=tick)):
                purse.add_samples((yield from agent.observe_until(agent.current_step)))
                purse.take(letter.sender, *letter.value)
            purse.add_samples((yield from agent.observe_until(agent.current_step)))
            purse.give(int(agent.rng.choice(agent.neighbours)), reply=False)

    def _ticks(self, agent: SingleAgent) -> list[float | None]:
        """Poisson times from each phase's step to the next's, then None: listen for ever."""
        steps = np.array([*self.phases(agent.steps)] if agent.neighbours else [], float)
        ends = np.append(steps[1:], steps[-1:] + self.period)
        count = agent.rng.poisson(self.rounds, len(steps))
        ticks = np.sort(agent.rng.uniform(np.repeat(steps, count), np.repeat(ends, count)))
        return [*ticks[ticks < self.last_step(agent.steps) + 1] * agent.step_time, None]


class _Purse:
    """An agent's z, and the running totals that it has given to and taken from each neighbour."""

    def __init__(self, agent: SingleAgent, nothing: Sums) -> None:
        self._agent = agent
        self._state = self._own = nothing
        self._given = dict.fromkeys(agent.neighbours, nothing)
        self._taken = dict.fromkeys(agent.neighbours, (0.0, nothing))
        self._serial = 0

    def add_samples(self, own: Sums) -> None:
        self._state, self._own = self._state + (own - self._own), own

    def give(self, neighbour: int, reply: bool) -> None:
        self._state = self._state / 2
        self._given[neighbour] += self._state
        self._serial += 1
        serial = np.full((1, 1), -self._serial if reply else self._serial, float)
        self._agent.send(neighbour, (self._given[neighbour], serial))

    def take(self, neighbour: int, total: Sums, serial: np.ndarray) -> None:
        if serial.item() > 0:
            self.give(neighbour, reply=True)
        last_serial, last_total = self._taken[neighbour]
        if abs(serial.item()) > last_serial:  # Otherwise a later message has overtaken it.
            self._taken[neighbour] = abs(serial.item()), total
            self._state += total - last_total
            if np.trace(self._state.beta) >= _FAINTEST * np.trace(total.beta):
                self._agent.publish(self._state)
