"""An agent's exchanges on a graph that changes. No protocol knows of it."""

from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from simnet.agent.message import Layout
from simnet.network.changes.changes import Existence
from simnet.schema.base import Array

if TYPE_CHECKING:
    from simnet.agent.neighbours import WithNeighbours


class Changing:
    """`exist` is for one's outgoing links. With `degree_bytes`, weights are found as it goes."""

    def __init__(
        self, agent: "WithNeighbours", exist: Existence, step_time: int, degree_bytes: int
    ) -> None:
        self._agent, self._exist, self._step_time = agent, exist, step_time
        self._degree_bytes, self._step, self._turn = degree_bytes, 0, 0

    def next_round(self, layout: Layout, numbers: Array) -> tuple[Layout, Array]:
        """Sets the `links` that exist, and adds their number to the message."""
        self._turn = self._turn + 1 if self._step == self._agent.step else 0
        self._step = self._agent.step
        self.links = self._exist(self._step * self._step_time, self._turn)
        if not self._degree_bytes:
            return layout, numbers
        self._degree, longer = self._agent.sum_over_links(1.0 * self.links), copy(layout)
        longer.count, longer.size = layout.count + 1, layout.size + self._degree_bytes
        return longer, np.concatenate([numbers, self._degree[None]])

    def without_degree(self, heard: Array) -> Array:
        """Sets Metropolis weights. Degrees from an earlier round would lose the network's total."""
        if not self._degree_bytes:
            return heard
        own = self._agent.on_links(self._degree)
        self._agent.link_weights = 1 / (1 + np.maximum(own, heard[-1]))
        return heard[:-1]
