"""Which agents are up and which links work, at any time."""

from collections.abc import Iterator

import numpy as np

from simnet.network.faults import MAX_SPELLS, Churn, FaultPlan
from simnet.schema.base import Array
from simnet.schema.errors import InputError
from simnet.schema.randomness import Purpose, stream_keys, uniform
from simnet.schema.units import NEVER, nanoseconds


class _Spells:
    """When each agent and replicate switches between up and down, drawn as far as is asked.

    Times count from the start of the churn. Agents start in the steady state, so the share that is
    down is the same at all times.
    """

    def __init__(self, churn: Churn, keys: Array) -> None:
        self._keys = keys
        self._means = np.array([nanoseconds(churn.up), nanoseconds(churn.down)])
        self._starts_down = uniform(keys, 0) < churn.down / (churn.up + churn.down)
        self._switches = np.zeros((1, *keys.shape), np.int64)
        self._known_until = 0

    def down(self, agents: Array, times: Array) -> Array:
        latest = int(times.max(initial=0))
        while latest >= self._known_until:
            self._double(expected=latest / self._means.mean())
        columns = np.arange(self._keys.shape[1])
        # A bisection for every agent and replicate at once.
        passed = np.zeros((*times.shape[:-2], len(agents), len(columns)), np.intp)
        stride = len(self._switches)
        while stride := stride // 2:
            passed += stride * (self._switches[passed + stride, agents[:, None], columns] <= times)
        return (passed % 2 == 1) ^ self._starts_down[agents]

    def _double(self, expected: float) -> None:
        if max(2 * len(self._switches), expected) * self._keys.size > MAX_SPELLS:
            raise InputError(
                "churn this fast needs too much memory. Lengthen up or down.", "faults"
            )
        spell = np.arange(len(self._switches), 2 * len(self._switches))[:, None, None]
        means = self._means[(spell - 1 + self._starts_down) % 2]
        lengths = np.ceil(-means * np.log1p(-uniform(self._keys, spell)))
        ends = np.minimum(self._switches[-1] + np.cumsum(lengths, axis=0), NEVER)
        self._switches = np.concatenate([self._switches, ends.astype(np.int64)])
        self._known_until = int(self._switches[-1].min())


class Conditions:
    """For some replicates. Times have the shape (agents or links, replicates)."""

    def __init__(self, plan: FaultPlan, seed: int, replicates: range) -> None:
        self._plan, self._replicates = plan, len(replicates)
        self._spells: list[_Spells] = []
        if count := len(plan.churns):
            keys = stream_keys(seed, Purpose.CHURN, count * plan.topology.agents, replicates)
            self._spells = list(map(_Spells, plan.churns, np.split(keys, count)))

    def _churns_during(self, times: Array) -> Iterator[tuple[_Spells, int, int]]:
        if self._spells:
            start, until = self._plan.churn_from, self._plan.churn_until
            for i in np.flatnonzero((start <= times.max()) & (times.min() < until)):
                yield self._spells[i], start[i], until[i]

    def agent_up(self, agents: Array, times: Array) -> Array:
        down = self._plan.agent_spans.at(agents[:, None], times) > 0
        for spells, start, until in self._churns_during(times):
            during = (start <= times) & (times < until)
            down = down | (during & spells.down(agents, during * (times - start)))
        return ~down

    def link_works(self, links: Array, times: Array) -> Array:
        """Whether a message that starts then can be heard."""
        listens = self.agent_up(self._plan.topology.receiver[links], times)
        return listens & (self._plan.link_spans.at(links[:, None], times) == 0)

    def awake(self, times: Array, agents: Array) -> Array:
        """Where agents are up at rising times, of shape (times, agents, replicates)."""
        column = times[:, None, None]
        down = np.empty((len(times), len(agents), self._replicates), bool)
        down[...] = self._plan.agent_spans.at(agents[:, None], column) > 0
        for spells, start, until in self._churns_during(times):
            during = slice(*times.searchsorted([start, until]))
            down[during] |= spells.down(agents, column[during] - start)
        return ~down
