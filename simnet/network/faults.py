"""Outages of agents and links, and random churn."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from simnet.network.lies import Lie
from simnet.network.timetable import Timetable
from simnet.network.topology import Topology
from simnet.schema.base import KeyedProblem, Name, Number, Section
from simnet.schema.errors import InputError, under
from simnet.schema.units import NANOSECONDS, NEVER, PositiveSeconds, Seconds, nanoseconds

MAX_SPELLS = 200_000_000


class Churn(Section):
    """Every agent alternates between exponential spells with these means."""

    up: PositiveSeconds
    down: PositiveSeconds


class Fault(Section):
    """An outage, or with `slow`, an agent all of whose messages take that much longer.

    Or an agent misbehaves: it `lies`, or its sensor reads `stuck`, or gain × y + offset.
    """

    mistaken_keys: ClassVar = {"start": "from", "to": "until", "end": "until", "node": "agent"}

    agent: Name | None = None
    link: tuple[Name, Name] | None = None
    churn: Churn | None = None
    start: Annotated[Seconds, Field(alias="from")] = 0.0
    until: Seconds | None = None
    slow: Seconds | None = None
    lies: Lie | None = None
    stuck: Number | None = None
    gain: Number | None = None
    offset: Number | None = None

    @property
    def misreads(self) -> bool:
        return [self.stuck, self.gain, self.offset] != [None] * 3

    @property
    def misbehaves(self) -> bool:
        return self.misreads or self.lies is not None

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        if [self.agent, self.link, self.churn].count(None) != 2:
            raise KeyedProblem("give exactly one of agent, link and churn.")
        if self.slow is not None and (self.agent is None or self.start or self.until):
            raise KeyedProblem("goes with `agent` alone, and lasts the whole run.", "slow")
        if self.misbehaves and (self.agent is None or self.slow is not None):
            raise KeyedProblem("lies, stuck, gain and offset go with `agent`, and without `slow`.")
        if self.stuck is not None and [self.gain, self.offset] != [None] * 2:
            raise KeyedProblem("leaves nothing for gain or offset to act on. Remove one.", "stuck")
        if self.until is not None and self.until < self.start:
            raise KeyedProblem("is before `from`. Make it later.", "until")
        return self

    def span(self) -> tuple[int, int]:
        return nanoseconds(self.start), NEVER if self.until is None else nanoseconds(self.until)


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
            if fault.agent is not None and not fault.misbehaves:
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
        #: Above 0 during an outage.
        self.agent_spans = Timetable.of_spans(of_agents)
        self.link_spans = Timetable.of_spans(of_links)
        self.stops_agents = bool(of_agents or self.churns)

    def spells(self, seconds: float) -> float:
        """About how many spells all agents go through in one replicate of this length."""
        ends = np.minimum(self.churn_until / NANOSECONDS, seconds)
        lengths = np.maximum(ends - self.churn_from / NANOSECONDS, 0)
        cycles = [churn.up + churn.down for churn in self.churns]
        return float(np.sum(1 + 2 * lengths / cycles)) * self.topology.agents
