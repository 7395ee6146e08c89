"""Outages of agents and links, and random churn."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from simnet.network.topology import Topology
from simnet.schema.base import Array, KeyedProblem, Name, Section
from simnet.schema.errors import InputError, under
from simnet.schema.randomness import Purpose, stream_keys, uniform
from simnet.schema.units import NEVER, PositiveSeconds, Seconds, nanoseconds

MAX_SPELLS = 200_000_000


class Churn(Section):
    """Every agent alternates between exponential spells with these means."""

    up: PositiveSeconds
    down: PositiveSeconds


class Fault(Section):
    """An outage, or with `slow`, an agent all of whose messages take that much longer."""

    misnomers: ClassVar = {"start": "from", "to": "until", "end": "until", "node": "agent"}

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
    """Intervals [from, until) that each belong to one agent or link."""

    def __init__(self, count: int, spans: Sequence[tuple[int, int, int]]) -> None:
        filled = np.zeros(count, int)
        most = np.bincount([owner for owner, _, _ in spans], minlength=1).max()
        self._bounds = np.zeros((most, 2, count, 1), np.int64)
        for owner, start, until in spans:
            self._bounds[filled[owner], :, owner, 0] = start, until
            filled[owner] += 1

    def cover(self, owners: Array, times: Array) -> Array:
        covered = np.zeros(times.shape, bool)
        for start, until in self._bounds[:, :, owners]:
            covered |= (start <= times) & (times < until)
        return covered


class FaultPlan:
    """The `faults` of a scenario, checked against the graph."""

    def __init__(self, faults: Sequence[Fault], topology: Topology) -> None:
        self.topology = topology
        self.churns = [(fault.churn, fault.span()) for fault in faults if fault.churn]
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
        self.agent_spans = _Spans(topology.agents, of_agents)
        self.link_spans = _Spans(topology.links, of_links)
        self.stops_agents = bool(of_agents or self.churns)

    def spells(self, seconds: float) -> float:
        """About how many times agents go down or come up in one replicate."""
        each = sum(2 * seconds / (churn.up + churn.down) for churn, _ in self.churns)
        return each * self.topology.agents


class _Spells:
    """When each agent and replicate switches between up and down, drawn as far as is asked.

    Agents start in the steady state, so the share that is down is the same at all times.
    """

    def __init__(self, churn: Churn, keys: Array) -> None:
        self._keys = keys
        self._means = np.array([nanoseconds(churn.up), nanoseconds(churn.down)])
        self._starts_down = uniform(keys, 0) < churn.down / (churn.up + churn.down)
        self._switches = np.zeros((1, *keys.shape), np.int64)
        self._known_until = 0

    def down(self, agents: Array, times: Array) -> Array:
        while times.max(initial=0) >= self._known_until:
            self._double()
        columns = np.arange(self._keys.shape[1])
        # A bisection for every agent and replicate at once.
        passed = np.zeros(times.shape, np.intp)
        stride = len(self._switches)
        while stride := stride // 2:
            passed += stride * (self._switches[passed + stride, agents[:, None], columns] <= times)
        return np.asarray((passed % 2 == 1) ^ self._starts_down[agents])

    def _double(self) -> None:
        if 2 * self._switches.size > MAX_SPELLS:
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
        self._churns = [
            (_Spells(churn, keys[i * agents : (i + 1) * agents]), span)
            for i, (churn, span) in enumerate(plan.churns)
        ]

    def down(self, agents: Array, times: Array) -> Array:
        """`times` may have further axes in front."""
        down = self._plan.agent_spans.cover(agents, times)
        for spells, (start, until) in self._churns:
            each = np.broadcast_to(times, (*times.shape[:-1], self._replicates))
            down = down | (spells.down(agents, each) & (start <= each) & (each < until))
        return down

    def cut(self, links: Array, times: Array) -> Array:
        """Whether a message that starts then cannot be heard."""
        deaf = self.down(self._plan.topology.receiver[links], times)
        return np.asarray(deaf | self._plan.link_spans.cover(links, times))

    def awake(self, times: Array) -> Array:
        """Where agents are up, of shape (times, agents, replicates)."""
        agents = np.arange(self._plan.topology.agents)
        down = self.down(agents, times[:, None, None] + 0 * agents[:, None])
        return ~np.broadcast_to(down, (len(times), len(agents), self._replicates))
