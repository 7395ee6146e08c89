"""An agent's exchanges on a graph that changes. No protocol knows of it."""

from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from simnet.agent.message import Layout
from simnet.network.changes.changes import Changes, Existence
from simnet.schema.base import Array

if TYPE_CHECKING:
    from simnet.agent.agent import Agent

#: A degree is announced in one byte.
_LARGEST_DEGREE = 255


class Changing:
    """`exist` is for one's outgoing links."""

    def __init__(self, agent: "Agent", changes: Changes, exist: Existence, step_time: int) -> None:
        self._agent, self._exist, self._step_time = agent, exist, step_time
        self._announces, self._step, self._turn = changes.announces_degrees, 0, 0
        #: How many were heard in the last round.
        self._degree = np.zeros(agent.batch)

    def links(self) -> Array:
        """Those that exist in the next round."""
        self._turn = self._turn + 1 if self._step == self._agent.step else 0
        self._step = self._agent.step
        return self._exist(self._step * self._step_time, self._turn)

    def with_degree(self, layout: Layout, numbers: Array) -> tuple[Layout, Array]:
        if not self._announces:
            return layout, numbers
        longer = copy(layout)
        longer.count, longer.size = layout.count + 1, layout.size + 1
        return longer, np.concatenate([numbers, self._degree[None]])

    def without_degree(self, heard: Array, arrived: Array) -> Array:
        """Sets W_ij = 1 / (1 + max(both announced degrees, the number heard now)).

        The last term keeps one's own weight positive when the degrees are out of date.
        """
        if not self._announces:
            return heard
        agent = self._agent
        now = agent.sum_over_links(1.0 * arrived)
        own = agent.on_links(np.maximum(self._degree, now))
        agent.link_weights = 1 / (1 + np.maximum(own, heard[-1]))
        self._degree = np.minimum(now, _LARGEST_DEGREE) + np.zeros(agent.batch)
        return heard[:-1]
