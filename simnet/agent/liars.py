"""What happens to an agent's messages if it lies. No protocol knows of it."""

from typing import TYPE_CHECKING

import numpy as np

from simnet.agent.chance import Chance
from simnet.agent.message import Layout
from simnet.network.lies import Knowledge
from simnet.network.misconduct import Misconduct
from simnet.schema.base import Array

if TYPE_CHECKING:
    from simnet.agent.neighbours import WithNeighbours


class Liars:
    """All agents go through each lie, so that both engines draw the same numbers."""

    def __init__(
        self, agent: "WithNeighbours", plan: Misconduct, chance: Chance, step_time: int
    ) -> None:
        self._agent, self._plan, self._chance, self._step_time = agent, plan, chance, step_time
        #: By the count of its numbers: the latest message on each link, and where it came.
        self._heard: dict[int, tuple[Array, Array]] = {}

    def told(self, layout: Layout, truth: Array) -> Array:
        """What the neighbours get. A lie is rounded by the codec, like any message."""
        agent, numbers = self._agent, truth
        known = Knowledge(
            truth,
            layout.estimate_rows,
            lambda: self._chance.standard_normal(truth.shape),
            lambda: self._neighbours(truth),
        )
        for liar, fault in self._plan.lies:
            start, until = fault.span()
            if fault.lies and start <= agent.step * self._step_time < until:
                numbers = np.where(agent.ids == liar, layout.round(fault.lies.tell(known)), numbers)
        return numbers

    def overhear(self, heard: Array, arrived: Array) -> None:
        self._heard[len(heard)] = heard.copy(), arrived

    def _neighbours(self, truth: Array) -> tuple[Array, Array]:
        """Until it has heard an honest neighbour, a liar knows only its own message."""
        if len(truth) not in self._heard:
            return truth, np.zeros(1)
        agent, (heard, arrived) = self._agent, self._heard[len(truth)]
        counts = arrived & self._plan.honest[agent.link_senders, None]
        total = agent.sum_over_links(1.0 * counts)
        shares = counts / agent.on_links(np.maximum(total, 1))
        heard = np.where(counts, heard, 0)
        mean = agent.sum_over_links(shares * heard)
        variance = agent.sum_over_links(shares * (heard - agent.on_links(mean)) ** 2)
        return np.where(total > 0, mean, truth), np.sqrt(variance)
