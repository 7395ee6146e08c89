"""Outages of agents and links, and random churn."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from simnet.network.topology import Topology
from simnet.schema.base import Array, KeyedProblem, Name, Section
from simnet.schema.errors import InputError, under
from simnet.schema.randomness import Purpose, stream_keys, uniform
from simnet.schema.units import NANOSECONDS, NEVER, PositiveSeconds, Seconds, nanoseconds

MAX_SPELLS = 200_000_000


class Churn(Section):
    """Every agent alternates between exponential spells with these means."""

    up: PositiveSeconds
    down: PositiveSeconds


class Fault(Section):
    """An outage, or with `slow`, an agent all of whose messages take that much longer."""

    mistaken_keys: ClassVar = {"start": "from", "to": "until", "end": "until", "node": "agent"}

    agent: Name | None = None
    link: tuple[Name, Name] | None = None
    churn: Churn | None = None
    start: Annotated[Seconds, Field(alias="from")] = 0.0
    until: Seconds | None = None
    slow: Seconds | None = None

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if [self.agent, self.link, self.churn].count(None) != 2:
            raise KeyedProblem("give exactly one of agent, link and churn.")
        if self.slow is not None and (self.agent is None or self.start or self.until):
            raise KeyedProblem("goes with `agent` alone, and lasts the whole run.", "slow")
        if self.until is not None and self.until < self.start:
            raise KeyedProblem("is before `from`. Make it later.", "until")
        return self

    def span(self) -> tuple[int, int]:
        return nanoseconds(self.start), NEVER if self.until is None else nanoseconds(self.until)


class _Spans:
    """Intervals [from, until) that each belong to one agent or link, and may overlap.

    Their ends lie in one sorted list, by owner and then by time, with the number of intervals that
    are open after each. An owner and a time do not fit one integer, so a time goes by its rank.
    """

    def __init__(self, spans: Sequence[tuple[int, int, int]]) -> None:
        table = np.array(spans, np.int64).reshape(-1, 3)
        self._times = np.unique(table[:, 1:])
        ends = self._place(table[:, 0], table[:, 1:]).ravel()
        order = np.argsort(ends)
        self._ends = ends[order]
        self._open = np.append(False, np.cumsum(np.tile([1, -1], len(table))[order]) > 0)

    def _place(self, owners: Array, times: Array) -> Array:
        rank = self._times.searchsorted(times, "right")
        return owners[:, None] * (len(self._times) + 1) + rank

    def cover(self, owners: Array, times: Array) -> Array:
        if not len(self._ends):
            return np.zeros(times.shape, bool)
        return self._open[self._ends.searchsorted(self._place(owners, times), "right")]


class FaultPlan:
    """The `faults` of a scenario, checked against the graph."""

    def __init__(self, faults: Sequence[Fault], topology: Topology) -> None:
        self.topology = topology
        self.churns = [fault.churn for fault in faults if fault.churn]
        spans = [fault.span() for fault in faults if fault.churn]
        self.churn_from, self.churn_until = np.array(spans, np.int64).reshape(-1, 2).T
        self.slowness = np.zeros(topology.agents, np.int64)
        of_agents, of_links = [], []
        for number, fault in enumerate(faults):
            if fault.agent is not None:
                with under(number, "agent"):
                    agent = topology.agent_named(fault.agent)
                if fault.slow is None:
                    of_agents.append((agent, *fault.span()))
                else:
                    self.slowness[agent] = nanoseconds(fault.slow)
            if fault.link is not None:
                with under(number, "link"):
                    ends = np.array([topology.agent_named(name) for name in fault.link])
                    links = [link for link in topology.find(ends, ends[::-1]) if link >= 0]
                    if not links:
                        raise InputError(
                            "the graph has no link between {} and {}.".format(*fault.link)
                        )
                of_links += [(link, *fault.span()) for link in links]
        self.agent_spans = _Spans(of_agents)
        self.link_spans = _Spans(of_links)
        self.stops_agents = bool(of_agents or self.churns)

    def spells(self, seconds: float) -> float:
        """About how many spells all agents go through in one replicate of this length."""
        ends = np.minimum(self.churn_until / NANOSECONDS, seconds)
        lengths = np.maximum(ends - self.churn_from / NANOSECONDS, 0)
        cycles = [churn.up + churn.down for churn in self.churns]
        return float(np.sum(1 + 2 * lengths / cycles)) * self.topology.agents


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


class Outages:
    """Who is down when, for some replicates. Times have the shape (agents or links, replicates)."""

    def __init__(self, plan: FaultPlan, seed: int, replicates: range) -> None:
        self._plan, self._replicates = plan, len(replicates)
        agents, count = plan.topology.agents, len(plan.churns)
        keys = (
            stream_keys(seed, Purpose.CHURN, count * agents, replicates) if count else np.empty(0)
        )
        self._spells = [
            _Spells(churn, keys[i * agents : (i + 1) * agents])
            for i, churn in enumerate(plan.churns)
        ]

    def _churns_during(self, times: Array) -> Iterator[tuple[_Spells, int, int]]:
        if self._spells:
            start, until = self._plan.churn_from, self._plan.churn_until
            for i in np.flatnonzero((start <= times.max()) & (times.min() < until)):
                yield self._spells[i], start[i], until[i]

    def down(self, agents: Array, times: Array) -> Array:
        down = self._plan.agent_spans.cover(agents, times)
        for spells, start, until in self._churns_during(times):
            during = (start <= times) & (times < until)
            down = down | (during & spells.down(agents, during * (times - start)))
        return down

    def cut(self, links: Array, times: Array) -> Array:
        """Whether a message that starts then cannot be heard."""
        deaf = self.down(self._plan.topology.receiver[links], times)
        return deaf | self._plan.link_spans.cover(links, times)

    def awake(self, times: Array, agents: Array) -> Array:
        """Where agents are up at rising times, of shape (times, agents, replicates)."""
        column = times[:, None, None]
        down = np.empty((len(times), len(agents), self._replicates), bool)
        down[...] = self._plan.agent_spans.cover(agents, column)
        for spells, start, until in self._churns_during(times):
            during = slice(*times.searchsorted([start, until]))
            down[during] |= spells.down(agents, column[during] - start)
        return ~down
