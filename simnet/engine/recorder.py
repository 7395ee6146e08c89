"""What each agent holds at each mark. The recorder bins times; it is not a process."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.agent.transport import Observer, Transport
from simnet.engine.metrics import is_taken
from simnet.engine.simulated import SimulatedTransport
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError

_MOST_PENDING = 8


@dataclass(eq=False)
class Fixed:
    """A value that needs no solving. Like `Sums`, it is known again wherever it is still held."""

    array: Array

    def solve(self) -> Array:
        return self.array


Value = Sums | Fixed


@dataclass(eq=False)
class Publication:
    """A value of the phase of `step`, held from `times` (agents, replicates) on, `where` given.

    `lag` is each agent's longest wait so far from a phase's step to its estimate. `first` and
    `last` are the first marks that see any of it and all of it.
    """

    value: Value
    where: Array | None
    step: Array | int
    times: Array
    lag: Array
    first: int
    last: int


class State(NamedTuple):
    """What the agents of one cell hold: `value` where `covered`, or everywhere if that is None."""

    value: Value | None = None
    covered: Array | None = None
    step: Array | int = 0
    lag: Array = np.zeros((1, 1), np.int64)


class Held:
    """A cell's `state` as of the last mark that was passed, and the publications that follow."""

    def __init__(self, boundaries: list[int]) -> None:
        self.state, self._boundaries = State(), boundaries
        self._pending: list[Publication] = []
        self._mark = 0

    def copy(self) -> "Held":
        twin = copy(self)
        twin._pending = self._pending.copy()
        return twin

    def add(self, publication: Publication) -> None:
        pending = self._pending
        if publication.where is None:
            # What is replaced before any mark sees it is never computed.
            while pending and pending[-1].first >= publication.last:
                pending.pop()
        pending.append(publication)
        if len(pending) > _MOST_PENDING and pending[0].last <= self._mark:
            self._apply(pending.pop(0), self._mark)

    def spans(self, mark: int, stop: int) -> Iterator[tuple[int, int, State]]:
        """Pass the marks from this one until `stop`, in runs that see the same state."""
        waiting = deque(sorted(self._pending, key=lambda publication: publication.first))
        landing: list[Publication] = []
        while mark < stop:
            while waiting and waiting[0].first <= mark:
                landing.append(waiting.popleft())
            for publication in landing:
                self._apply(publication, mark)
            landing = [each for each in landing if each.last > mark]
            changes = [self._next_landing(each, mark) for each in landing]
            until = min(stop, waiting[0].first if waiting else stop, *changes)
            yield mark, until, self.state
            mark = until
        self._mark, self._pending = stop, [*landing, *waiting]

    def _next_landing(self, publication: Publication, mark: int) -> int:
        later = publication.times[publication.times >= self._boundaries[mark]]
        return bisect_right(self._boundaries, later.min()) if later.size else publication.last

    def _apply(self, publication: Publication, mark: int) -> None:
        seen, (value, covered, step, lag) = publication.where, self.state
        if publication.last > mark:
            in_time = publication.times < self._boundaries[mark]
            seen = in_time if seen is None else in_time & seen
        if seen is None:
            self.state = State(publication.value, None, publication.step, publication.lag)
            return
        if value is None:
            value, covered = publication.value, seen
        elif seen.any():
            value = Fixed(np.where(seen, publication.value.solve(), value.solve()))
            covered = None if covered is None else covered | seen
        self.state = State(
            value,
            None if covered is None or covered.all() else covered,
            np.where(seen, publication.step, step),
            np.where(seen, publication.lag, lag),
        )


class Recorder(Observer):
    """The estimates, curves and reported figures of an experiment, up to each checkpoint."""

    def __init__(self, experiment: Experiment, replicates: int, boundaries: list[int]) -> None:
        self._boundaries = boundaries
        self._batch = (experiment.world.agents, replicates)
        #: By name, one for each checkpoint begun so far. The last stands for all later ones too.
        self.held = {"": [Held(self._boundaries)]}
        self.finished = np.zeros((experiment.checkpoints, replicates), np.int64)
        self.errors_at_root: Array | None = None
        self.has_published = False
        self._lag: Array = np.zeros((experiment.world.agents, 1), np.int64)
        self._figures: dict[str, dict[int, Array]] = {}

    def publish(self, by: Transport, name: str, value: Sums | Array, where: Array | None) -> None:
        """An agent that is down publishes nothing."""
        assert isinstance(by, SimulatedTransport)
        self.has_published |= not name
        times, earliest, latest = by.clocks()
        if by.air.conditions:
            up = by.air.conditions.agent_up(
                np.arange(self._batch[0])[by.part[0]], np.atleast_2d(times)
            )
            where = up if where is None else where & up
        where = None if where is None or np.all(where) else np.array(where, bool)
        first = bisect_right(self._boundaries, earliest)
        last = first if latest == earliest else bisect_right(self._boundaries, latest)
        self._take(by, name, value, where, times, first, last)

    def _take(
        self,
        by: SimulatedTransport,
        name: str,
        value: Sums | Array,
        where: Array | None,
        times: Any,
        first: int,
        last: int,
    ) -> None:
        if not name:
            waited = times - by.due
            self._lag = np.maximum(self._lag, waited if where is None else waited * where)
        kept = value if isinstance(value, Sums) else Fixed(value)
        self._add(
            name, by.checkpoint, Publication(kept, where, by.step, times, self._lag, first, last)
        )

    def replace(self, by: SimulatedTransport, held: Sums, steps: Array, times: Array) -> None:
        """All hold these estimates, from phases at these `steps`, or nothing if that is −1.

        The new ones came at `times` with no mark between them. The others' times are 0.
        """
        self.has_published, self._lag = True, np.maximum(self._lag, times - by.due)
        where = None if steps.min() >= 0 else steps >= 0
        mark = bisect_right(self._boundaries, times.max())
        self._add("", by.checkpoint, Publication(held, where, steps, times, self._lag, mark, mark))

    def catch_up(self) -> None:
        """Make `held` know all that has been published."""

    def _add(self, name: str, checkpoint: int, publication: Publication) -> None:
        helds = self.held.get(name) or self.held.setdefault(name, [Held(self._boundaries)])
        while len(helds) <= checkpoint:
            helds.append(helds[-1].copy())
        for held in helds[checkpoint:]:
            held.add(publication)
        if not name and publication.last >= len(self._boundaries) - 1:
            times = publication.times * (True if publication.where is None else publication.where)
            finished = self.finished[checkpoint:]
            np.maximum(finished, times.max(axis=0), out=finished)

    def report(
        self, by: Transport, name: str, value: Array | float, where: Array | None, agents: slice
    ) -> None:
        if name not in self._figures and (not name or is_taken(name)):
            raise ProtocolError(f"The tables have a column {name!r} already. Report another name.")
        figures = self._figures.setdefault(name, {})
        if by.checkpoint not in figures:
            figures[by.checkpoint] = np.full(self._batch, np.nan)
        part = figures[by.checkpoint][agents, by.part[1]]
        np.copyto(part, value, where=True if where is None else where)

    def standard_errors(self, by: Transport, errors: Array) -> None:
        if by.part[1].start == 0:
            self.errors_at_root = np.array(errors[:, :, 0, 0])

    def figures(self, checkpoint: int) -> dict[str, Array]:
        """The last value that each agent reported under each name, or NaN."""
        figures = {}
        for name, checkpoints in self._figures.items():
            figures[name] = np.full(self._batch, np.nan)
            for earlier in sorted(each for each in checkpoints if each <= checkpoint):
                np.copyto(
                    figures[name], checkpoints[earlier], where=~np.isnan(checkpoints[earlier])
                )
        return figures
