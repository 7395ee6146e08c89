"""Planned calls on the `batched` engine: their course first, then the turns of each step."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product
from typing import NoReturn

import numpy as np
import simpy

from simnet.agent.calls import Calls, Plan, Switchboard, Turns
from simnet.agent.experiment import Experiment
from simnet.agent.transport import Wait
from simnet.engine.ledger import Ledger
from simnet.engine.recorder import Recorder
from simnet.engine.simulated import SimulatedTransport
from simnet.estimation.sums import Sums
from simnet.network.air import Air
from simnet.network.calls import Course
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError

#: What is timed at once is limited by the cache, and by the numbers in its mail.
_CALLS_AT_ONCE, _MAIL_AT_ONCE = 2**15, 2**22


class CallTransport(SimulatedTransport, Switchboard, Calls):
    def __init__(
        self, experiment: Experiment, replicates: range, ledger: Ledger, recorder: Recorder
    ) -> None:
        world, columns = experiment.world, slice(0, len(replicates))
        log = partial(ledger.add, columns)
        air = Air(experiment.network, world.seed, replicates, len(replicates), log)
        super().__init__(slice(0, world.agents), columns, simpy.Environment(), air, world.step_time)
        self._steps, self._ledger, self._recorder = world.steps, ledger, recorder
        self._batch = world.agents, len(replicates)
        #: What each party published last, and in which step; −1 if nothing.
        self._latest: Array | None = None
        self._latest_step = np.full(self._batch, -1)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ProtocolError("A protocol that plans calls talks and publishes only through them.")

    open = carry = clocks = _refuse

    def connect(self, plan: Callable[[int, int], Plan], numbers: int, size: int) -> Calls:
        log, width = partial(self._ledger.add_lone, 0), self._batch[1]
        course = Course(self.air, size, log, self._step_time, self._steps)
        plans = [plan(*party) for party in product(*map(range, self._batch))]
        columns = np.repeat(np.arange(len(plans)) % width, [len(each.times) for each in plans])
        times, links = map(np.concatenate, zip(*plans, strict=True))
        del plans
        order = np.argsort(times, kind="stable")
        lanes = (links * width + columns)[order]
        used = np.zeros(len(course.reverse), bool)
        used[lanes] = True
        used |= used[course.reverse]
        self.contacts = int(used.sum())
        self._turns = self._all_turns(course, times[order], lanes, used.cumsum() - 1, numbers)
        return self

    def _all_turns(
        self, course: Course, times: Array, lanes: Array, contact: Array, numbers: int
    ) -> Iterator[Turns]:
        width, mail = self._batch[1], np.empty((0, numbers))
        party = (self.air.network.topology.sender[:, None] * width + np.arange(width)).ravel()
        at_once = max(1, min(max(_CALLS_AT_ONCE, len(party)), _MAIL_AT_ONCE // numbers))
        for stretch in course.stretches(times, lanes, at_once):
            in_flight, mail = mail[stretch.carried], np.zeros((stretch.exchanges, numbers))
            mail[: len(in_flight)] = in_flight
            columns = stretch.stage, party[stretch.lane], contact[stretch.lane], stretch.exchange
            table = np.stack(columns, axis=1)
            # What comes after the last step is kept apart, since the last mark does not see it.
            steps = np.minimum(stretch.time // self._step_time, self._steps + 1)
            for first, stop in pairwise([*np.flatnonzero(np.diff(steps, prepend=-1)), len(steps)]):
                self._last = columns[1][first:stop], stretch.time[first:stop]
                self._up = stretch.up[first:stop]
                yield Turns(min(int(steps[first]), self._steps), table[first:stop], mail)

    def next_turns(self) -> Wait[Turns | None]:
        yield from ()
        return next(self._turns, None)

    def publish(self, sums: Sums, where: Array) -> None:
        """No mark falls among the turns, so only each party's last counts."""
        (party, time), turns = self._last, (where & self._up).nonzero()[0]
        if not len(turns):
            return
        last = np.full(self._latest_step.size, -1)
        np.maximum.at(last, party[turns], turns)
        parties = (last >= 0).nonzero()[0]
        turns, times = last[parties], np.zeros(self._batch, np.int64)
        if self._latest is None:
            self._latest = np.zeros((len(last), sums.size))
        self._latest[parties] = sums.packed.T[turns]
        times.ravel()[parties], self._latest_step.ravel()[parties] = time[turns], self.step
        held = sums.like(self._latest.T.copy().reshape(-1, *self._batch))
        self._recorder.replace(self, held, self._latest_step.copy(), times)
