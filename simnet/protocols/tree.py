from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS, FLAG, FLOAT64, Codec
from simnet.agent.protocol import Rooted, Situation
from simnet.agent.transport import Process, Wait
from simnet.estimation.matrices import log_determinant
from simnet.estimation.sums import Sums
from simnet.protocols.parts.memory import Memory
from simnet.protocols.parts.private import Private
from simnet.schema.base import Array, Number
from simnet.schema.errors import InputError


class Tree(Private, Rooted):
    """Add (α, β) up a spanning tree, and send α β⁺ down: the pooled estimate in 2(m − 1) messages.

    Where messages can be lost, a count of samples travels up too, and gives `coverage`.

    With `trigger` γ, a phase takes place only if some agent's det β has grown γ-fold since the last
    estimate reached it (after Abbasi-Yadkori, Pál and Szepesvári's rarely switching rule). Such an
    agent sends an alarm up, and the root sends a call down. A quiet phase costs nothing.
    """

    kind = "tree"

    codec: Codec = FLOAT64
    trigger: Annotated[Number, Field(gt=1)] | None = None

    #: A trigger is another kind of schedule, and searching both finds the best of neither.
    tunable: ClassVar = {"trigger": [None]}

    def run(self, agent: Agent) -> Process:
        memory = self.memory(agent)
        last_volume = np.full(agent.batch, -np.inf)
        for step in self.phases(agent.steps):
            own = yield from memory.until(step)
            if self.trigger is None:
                yield from self._pool(agent, memory, own, None)
                continue
            volume = log_determinant(own.beta)
            alarmed = volume > last_volume + np.log(self.trigger)
            alarms = yield from agent.reduce(alarmed, COUNTS, where=alarmed)
            wanted = None if alarms.total is None else alarms.total > 0
            called = (yield from agent.broadcast(wanted, FLAG, where=wanted)).arrived
            answered = yield from agent.when(called, self._pool(agent, memory, own, called))
            if answered is not None:
                last_volume = np.where(answered, volume, last_volume)

    def _pool(self, agent: Agent, memory: Memory, own: Sums, called: Array | None) -> Wait[Array]:
        count = None if agent.reliable else agent.sample_count()
        up = yield from agent.reduce((own, count), (self.codec, FLOAT64), called)
        estimate = wanted = None
        if up.total is not None:
            pooled, covered = up.total
            fit = memory.estimate(pooled, lambda: agent.network_size)
            estimate = fit.solve() if isinstance(fit, Sums) else fit
            wanted = None if called is None else agent.at_root(called)
            if covered is not None:
                agent.report_coverage(covered, wanted)
        down = yield from agent.broadcast(estimate, self.codec, wanted)
        agent.publish(down.value, where=down.arrived)
        memory.centre_on(down.value, down.arrived)
        return down.arrived

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if self.trigger and self.privacy:
            raise InputError("reveals the raw sums by when it fires. Remove it.", "trigger")
        if self.trigger and self.forgetting < 1:
            raise InputError(
                "never fires under forgetting, where det β levels off. Remove one.", "trigger"
            )

    def uses_masks(self) -> bool:
        return self.trigger is not None

    def obstacles_to_bounds(self, situation: Situation) -> Iterator[str]:
        yield from self.obstacles_to_sums(situation, self.codec)
        if self.trigger:
            yield "a trigger's phases are not known in advance"
