"""The agents that lie, or whose sensors are faulty. All others are honest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simnet.data.samples import Samples
from simnet.network.faults import Fault
from simnet.network.lies import Lie
from simnet.network.topology import Topology
from simnet.schema.base import Array
from simnet.schema.errors import InputError, under


class Story(NamedTuple):
    """A lie, and the nanoseconds between which it is told."""

    lie: Lie
    start: int
    until: int


class Misconduct:
    def __init__(self, faults: Sequence[Fault], topology: Topology) -> None:
        self.honest = np.ones(topology.agents, bool)
        #: Each with the numbers of the agents that tell it. A later one prevails.
        self.lies: list[tuple[Story, list[int]]] = []
        #: Each with its agent's number.
        self.sensors: list[tuple[int, Fault]] = []
        for number, fault in enumerate(faults):
            if fault.agent is not None and fault.misbehaves:
                with under(number, "agent"):
                    agent = topology.agent_named(fault.agent)
                self.honest[agent] = False
                if fault.lies is not None:
                    self._add(Story(fault.lies, *fault.span()), agent)
                self.sensors += [(agent, fault)] * fault.misreads
        if not self.honest.any():
            raise InputError("leave no honest agent, and only those are scored.")

    def _add(self, story: Story, agent: int) -> None:
        if self.lies and self.lies[-1][0] == story:
            self.lies[-1][1].append(agent)
        else:
            self.lies.append((story, [agent]))

    def misread(self, samples: Samples, times: Array) -> Samples:
        """With y as the sensors give it. `times` are those of the rows."""
        values, places = samples.held.copy(), np.cumsum(samples.drawing) - 1
        for agent, fault in self.sensors:
            if samples.drawing[agent]:
                y = values[
                    slice(*times.searchsorted(fault.span())), samples.features :, places[agent]
                ]
                gain = 1 if fault.gain is None else fault.gain
                y[...] = gain * y + (fault.offset or 0) if fault.stuck is None else fault.stuck
        present = samples.held_present
        values = values if present is None else values * present[:, None]
        rest = present, samples.truth, samples.drawing, samples.row_steps
        return Samples(values, samples.features, *rest)
