"""What the two simulated transports have in common."""

from abc import abstractmethod

import simpy

from simnet.agent.transport import Transport, Wait
from simnet.network.air import Air
from simnet.schema.base import Array


class SimulatedTransport(Transport):
    def __init__(
        self, agents: slice, replicates: slice, env: simpy.Environment, air: Air, step_time: int
    ) -> None:
        super().__init__(agents, replicates)
        self.env, self.air, self._step_time = env, air, step_time
        self.is_single = agents.stop - agents.start == 1 == replicates.stop - replicates.start
        #: When the current phase was due.
        self.due = 0

    def wait_for(self, step: int) -> Wait[None]:
        due = step * self._step_time
        if due > self.env.now:
            yield self.env.timeout(due - self.env.now)
        self.due = due

    @abstractmethod
    def clocks(self) -> tuple[Array | int, int, int]:
        """Each agent's time (agents, replicates), the earliest, and the latest."""
