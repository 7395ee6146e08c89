from functools import partial
from typing import Annotated

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.protocol import Scheduled
from simnet.agent.transport import Process
from simnet.estimation.packing import positions
from simnet.network.calls import CALLS, IS_ANSWERED
from simnet.schema.base import Array, Count
from simnet.schema.kernels import Flags, In2, Indices, Out2, Out3, kernel, lanes

#: A share below this part of a running total is mostly that total's rounding error.
_FAINTEST = 1e-6


class Gossip(Scheduled):
    """Randomised gossip (Boyd, Ghosh, Prabhakar and Shah), with no rounds in step.

    Each agent has a Poisson clock that ticks `rounds` times between phases on average. At a tick
    it hands half of its z = (α, β) to a random neighbour, which hands back half of its own, so both
    hold the mean. New samples are added to z as they come.

    Handing over halves, rather than overwriting, keeps the network's total when exchanges overlap.
    As in push_sum, a message carries the running total handed over on its link, so a later one
    repairs a lost one. It also carries a serial number.
    """

    kind = "gossip"
    plans_calls = True
    random = True

    rounds: Count = 1

    def run(self, agent: Agent) -> Process:
        own = yield from agent.observe_until(0)
        steps = np.fromiter(self.phases(agent.steps), float)
        gaps = np.diff(steps, append=steps[-1:] + self.period)
        calls = agent.plan_calls(partial(self._ticks, agent, steps, gaps), own.size + 1)
        states = np.zeros((agent.batch[0] * agent.batch[1], 2, own.size))
        totals = np.zeros((calls.contacts, 2, own.size + 1))
        diagonal = positions(agent.outputs, agent.features).diagonal().astype(np.int64)
        while turns := (yield from calls.next_turns()):
            own = yield from agent.observe_until(turns.step)
            sums = np.ascontiguousarray(own.packed).reshape(own.size, -1)
            after, sound = np.empty((len(turns.table), own.size)), np.zeros(len(turns.table), bool)
            _take_turns(turns.table, turns.mail, sums, states, totals, diagonal, after, sound)
            calls.publish(own.like(after.T), where=sound)

    def _ticks(
        self, agent: Agent, steps: Array, gaps: Array, rng: np.random.Generator, neighbours: int
    ) -> tuple[Array, Array]:
        """Poisson times from each phase's step to the next's, and a random neighbour for each."""
        count = rng.poisson(self.rounds, len(steps))
        ticks = steps.repeat(count)
        ticks += gaps.repeat(count) * rng.random(len(ticks))
        ticks.sort()
        ticks = ticks[: ticks.searchsorted(self.last_step(agent.steps) + 1)]
        return ticks * agent.step_time, (rng.random(len(ticks)) * neighbours).astype(int)


@kernel
def _take_turns(
    turns: Annotated[Array, "int64", 2, True],
    mail: Out2,
    own: In2,
    states: Out3,
    totals: Out3,
    diagonal: Indices,
    after: Out2,
    sound: Flags,
) -> None:
    """Gives z `after` each turn that brought something, if it is `sound` enough to publish.

    A party keeps z and the own sums that are counted in it. For each contact it keeps the running
    totals given and taken, which end in a serial number as messages do.
    """
    size, heard = len(own), np.empty(len(own) + 1)
    for turn in range(len(turns)):
        stage, me, contact, row = turns[turn, 0], turns[turn, 1], turns[turn, 2], turns[turn, 3]
        z, counted = states[me, 0], states[me, 1]
        given, taken = totals[contact, 0], totals[contact, 1]
        for k in lanes(0, size):
            z[k] += own[k, me] - counted[k]
            counted[k] = own[k, me]
        for k in lanes(0, size + 1):
            heard[k] = mail[row, k]
        if stage != IS_ANSWERED:
            given[size] += 1
            for k in lanes(0, size):
                z[k] *= 0.5
                given[k] += z[k]
            for k in lanes(0, size + 1):
                mail[row, k] = given[k]
        if stage != CALLS and heard[size] > taken[size]:  # Otherwise a later one has overtaken it.
            taken[size], margin = heard[size], 0.0
            for k in lanes(0, size):
                z[k] += heard[k] - taken[k]
                taken[k], after[turn, k] = heard[k], z[k]
            for entry in diagonal:
                margin += z[entry] - _FAINTEST * heard[entry]
            sound[turn] = margin >= 0
