"""What decides the samples and the records. Cells in one world share both baselines."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from simnet.data.of_some import OfSome
from simnet.data.samples import Samples
from simnet.data.source import Source
from simnet.data.stream import Stream
from simnet.models.estimator import Estimator
from simnet.models.model import Model
from simnet.network.conditions import Conditions
from simnet.network.faults import FaultPlan
from simnet.network.misconduct import Misconduct
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array


@dataclass(frozen=True, eq=False)
class World:
    model: Model
    agents: int
    seed: int
    steps: int
    step_time: int
    record_every: int
    #: The first step that averages count.
    from_step: int
    #: Only if agents go down, and so miss samples.
    faults: FaultPlan | None
    assume: Assume
    #: For a search: fewer steps are scored, and a local baseline only where a cell holds it.
    sketch: bool = False
    misconduct: Misconduct | None = None

    @cached_property
    def scored(self) -> Array | slice:
        """The agents that errors and baselines cover: the honest ones."""
        return self.misconduct.honest if self.misconduct else slice(None)

    @property
    def scored_agents(self) -> int:
        return int(self.misconduct.honest.sum()) if self.misconduct else self.agents

    @property
    def pooling_is_best(self) -> bool:
        """The baseline leaves out a faulty agent's samples, which may still be of use."""
        return self.source.pooling_is_best and not self.misconduct

    @property
    def source(self) -> Source:
        return self.model.source

    @cached_property
    def rows(self) -> int:
        """How many samples all agents draw in one replicate, if none is down."""
        own, most = self.source.rows, self.source.most_rows_until(self.steps)
        return self.agents * most if own is None else int(own.clip(0, most).sum())

    @cached_property
    def records(self) -> Array:
        """The recorded steps."""
        return np.append(np.arange(self.record_every, self.steps, self.record_every), self.steps)

    @cached_property
    def boundaries(self) -> list[int]:
        """Record j covers the times before boundaries[j]; one more bin holds all later times."""
        return [self.end_of(step) for step in self.records.tolist()]

    def cut_to(self, steps: int, step_time: int | None = None) -> "World":
        """A shorter run, of which only the end is scored."""
        step_time = step_time or self.step_time
        return replace(self, steps=steps, record_every=steps, from_step=steps, step_time=step_time)

    def end_of(self, step: int) -> int:
        return (step + 1) * self.step_time

    def pooled(self, stream: Stream) -> Estimator:
        return self.model.pooled(
            OfSome.of(stream, self.misconduct.honest) if self.misconduct else stream
        )

    def open(self, replicates: range, own_sums: bool = True) -> Stream:
        awake = None
        if self.faults:
            conditions = Conditions(self.faults, self.seed, replicates)

            def awake(steps: range, agents: Array) -> Array:
                return conditions.awake(np.array(steps) * self.step_time, agents)

        misread = None
        if (plan := self.misconduct) and plan.sensors:

            def misread(samples: Samples, steps: range) -> Samples:
                return plan.misread(samples, (steps[-1] - samples.ages()) * self.step_time)

        sizes = self.agents, replicates, self.steps, self.record_every
        stream = Stream(self.source, *sizes, self.seed, awake, own_sums or bool(plan), misread)
        if not self.model.has_sums:
            stream.keep_rows()
        return stream
