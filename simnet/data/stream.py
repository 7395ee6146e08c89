"""Samples and running sums of a chunk of replicates, in windows of bounded memory."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, partial
from heapq import heappop, heappush
from weakref import WeakValueDictionary

import numpy as np

from simnet.data.rows import Rows
from simnet.data.samples import Samples
from simnet.data.source import Source
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.packing import sum_products
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.errors import InputError

WINDOW_NUMBERS = 2**20
_KEPT_SUMS = 4


class _Window:
    """Consecutive steps. A step is not an event: samples are summed in blocks, on demand."""

    def __init__(self, steps: range, samples: Samples, sums: Array, count: Array) -> None:
        self.steps, self.samples = steps, samples
        self._opening_sums, self._opening_count = sums, count
        self._sums: dict[int, Array] = {}
        self._summed: list[int] = []
        self._most_kept = max(_KEPT_SUMS, WINDOW_NUMBERS // sums.size)
        self._latest_count = steps.start - 1, count
        self._promised: WeakValueDictionary[int, Sums] = WeakValueDictionary()
        #: A heap of the promised steps that may not have been summed yet.
        self._owed: list[int] = []

    def promise(self, step: int, like: Sums) -> Sums:
        sums = self._promised.get(step)
        if sums is None:
            sums = self._promised[step] = like.like(partial(self.packed, step))
            heappush(self._owed, step)
        return sums

    def keep_promises(self, before: int) -> None:
        """In order, so that each sample is added once."""
        while self._owed and self._owed[0] < before:
            if sums := self._promised.get(heappop(self._owed)):
                sums.packed  # noqa: B018

    def _rows(self, done: int, step: int) -> slice:
        """Of the samples after step `done`, up to `step`."""
        if (row_steps := self.samples.row_steps) is not None:
            return slice(*row_steps.searchsorted([done, step], "right"))
        return slice(max(0, done + 1 - self.steps.start), step + 1 - self.steps.start)

    def packed(self, step: int) -> Array:
        if step not in self._sums:
            self.keep_promises(step)
            before, place = self.steps.start - 1, bisect_right(self._summed, step)
            known = self._summed[place - 1] if place else before
            block = self.samples.held[self._rows(known, step)]
            samples, earlier = self.samples, self._sums.get(known, self._opening_sums)
            if earlier.shape[1] < len(samples.drawing):
                total = sum_products(_in_one_place(block), samples.features, earlier)
            else:
                total = sum_products(block, samples.features, samples.narrowed(earlier))
                total = samples.widened(total, earlier)
            total.flags.writeable = False
            self._sums[step] = total
            self._summed.insert(place, step)
            if len(self._sums) > self._most_kept:
                del self._sums[oldest := next(iter(self._sums))]
                del self._summed[bisect_right(self._summed, oldest) - 1]
        return self._sums[step]

    def count(self, step: int) -> Array:
        before, present = self.steps.start - 1, self.samples.held_present
        known, count = self._latest_count
        if known > step:
            known, count = before, self._opening_count
        if known < step:
            if present is None:
                count = count + (step - known) * self.samples.drawing[:, None]
            else:
                count = count + self.samples.widened(present[self._rows(known, step)].sum(0))
            self._latest_count = step, count
        return count

    def part(self, steps: range, agents: slice, replicates: slice) -> Samples:
        samples, (start, stop, _) = self.samples, agents.indices(len(self.samples.drawing))
        rows = self._rows(steps.start - 1, steps.stop - 1)
        at = rows, ..., slice(self._held_before[start], self._held_before[stop]), replicates
        present = None if samples.held_present is None else samples.held_present[at]
        drawing = samples.drawing[agents]
        row_steps = None if samples.row_steps is None else samples.row_steps[rows]
        return Samples(samples.held[at], samples.features, present, None, drawing, row_steps)

    @cached_property
    def _held_before(self) -> Array:
        return np.append(0, np.cumsum(self.samples.drawing))


def _in_one_place(samples: Array) -> Array:
    """All agents' samples as those of one."""
    steps, width, agents, replicates = samples.shape
    return samples.swapaxes(1, 2).reshape(steps * agents, width, 1, replicates)


class Stream:
    """The data that all cells of a sweep share, readable at any step not yet released.

    A window holds only the agents that still draw, so windows lengthen as their rows run out.
    `awake` gives, for some steps and agents, where an agent is up to take its sample. Without
    `own_sums`, the sums are those of all agents together. `misread` stands for faulty sensors.
    """

    def __init__(
        self,
        source: Source,
        agents: int,
        replicates: range,
        steps: int,
        record_every: int,
        seed: int,
        awake: Callable[[range, Array], Array] | None = None,
        own_sums: bool = True,
        misread: Callable[[Samples, range], Samples] | None = None,
    ) -> None:
        self.own_sums, self._misread = own_sums, misread
        self.outputs, self.features = source.theta.shape
        self.batch = (agents, len(replicates))
        self.steps, self.family, self.crowded = steps, source.family, source.crowded
        self._seed, self.replicates = seed, replicates
        self._rows: Rows | None = None
        self._likelihood: Likelihood | None = None
        self._source, self._theta = source, source.truth_in(replicates)
        self._first_theta = source.theta.copy()
        self._read, self._awake = source.open(replicates), awake
        self._record_every = record_every
        last_steps = source.runs_out_at
        self._last_steps = np.full(agents, steps).clip(
            0, steps if last_steps is None else last_steps
        )
        #: The length of the next window. Windows end on multiples of their length.
        self.window_steps = self._steps_that_fit(self.drawing(1))
        narrow = source.skips_finished
        self._steps_at_once = steps if narrow else self._steps_that_fit(self.drawing(0))
        self._windows: list[_Window] = []
        self._newest: _Window | None = None
        batch = agents if own_sums else 1, len(replicates)
        self._nothing = Sums.zeros(self.outputs + source.has_offset, self.features, batch)

    def sums(self, step: int) -> Sums:
        """α and β of steps 1 to `step`, for every agent."""
        return self._window(step).promise(step, self._nothing) if step else self._nothing

    def count(self, step: int) -> Array:
        """How many samples each agent has taken."""
        return self._window(step).count(step) if step else np.zeros(self.batch, int)

    def truth(self, step: int) -> Array:
        window = self._window(step)
        moving = window.samples.truth
        return self._theta if moving is None else np.asarray(moving[step - window.steps.start])

    def drawing(self, step: int, agents: slice = slice(None)) -> Array:
        """Whose rows last until `step`."""
        return self._last_steps[agents] >= step

    def samples(self, steps: range, agents: slice, replicates: slice, copy: bool = True) -> Samples:
        drawing = self.drawing(steps.start, agents)
        if not (steps and np.count_nonzero(drawing)):
            shape = len(steps), self.features + self.outputs, 0, len(self.replicates[replicates])
            return Samples(np.empty(shape), self.features, drawing=np.zeros_like(drawing))
        parts, step = [], steps.start
        while step < steps.stop:
            window = self._window(step)
            parts.append(window.part(steps, agents, replicates).held_for(drawing))
            step = window.steps.stop
        return Samples.joined(parts) if copy or len(parts) > 1 else parts[0]

    def keep_rows(self) -> bool:
        """Keep every sample for `likelihood`. False if some have already gone by."""
        if self._rows is None and self._newest is None:
            self._rows = Rows(self._source, self.steps, *self.batch)
        return self._rows is not None

    def likelihood(self, step: int | None = None) -> Likelihood:
        """Of the rows up to `step`. All of them, the default, are shuffled."""
        assert self._rows is not None
        self.reach(step or self.steps)
        if step and step < self.steps:
            return self._rows.first(step)
        if self._likelihood is None:
            self._likelihood = self._rows.shuffled(self._seed, self.replicates)
        return self._likelihood

    def window_end(self, done: int) -> int:
        """How far to go from this step before older samples are let go."""
        return (done // self.window_steps + 1) * self.window_steps

    def reach(self, step: int) -> None:
        """Draw the samples up to `step`, even if nobody has asked for them."""
        self._window(step)

    def release(self, step: int) -> None:
        """Forget the samples before `step`, once the sums still promised from them are made."""
        while self._windows and self._windows[0].steps.stop <= step:
            self._windows.pop(0).keep_promises(step)

    def _steps_that_fit(self, drawing: Array) -> int:
        per_step = (self.outputs + self.features) * max(1, int(drawing.sum())) * self.batch[1]
        per_step *= -(-self._source.most_rows_until(self.steps) // self.steps) or 1
        length = max(1, WINDOW_NUMBERS // per_step, min(self._record_every, 8))
        # Windows that end on records need no sums of their own.
        return length // self._record_every * self._record_every or length

    def _window(self, step: int) -> _Window:
        while self._newest is None or self._newest.steps.stop <= step:
            self._extend()
        window = self._windows[bisect_right(self._windows, step, key=lambda each: each.steps.stop)]
        assert step >= window.steps.start, "the step was released"
        return window

    def _extend(self) -> None:
        last = self._newest
        done = last.steps[-1] if last else 0
        end = min(self.window_end(done), self.steps)
        steps, drawing = range(done + 1, end + 1), self.drawing(done + 1)
        parts = [
            self._draw(steps[first : first + self._steps_at_once], drawing)
            for first in range(0, len(steps), self._steps_at_once)
        ]
        samples = parts[0] if len(parts) == 1 else Samples.joined(parts)
        if self._rows:
            self._rows.add(steps, samples)
        sums = last.packed(done) if last else self._nothing.packed
        count = last.count(done) if last else self.count(0)
        self._newest = _Window(steps, samples, sums, count)
        self._windows.append(self._newest)
        self.window_steps = self._steps_that_fit(self.drawing(end + 1))

    def _draw(self, steps: range, drawing: Array) -> Samples:
        samples, last_steps = self._read(steps).held_for(drawing), self._last_steps[drawing]
        samples = self._misread(samples, steps) if self._misread else samples
        moves = self._source.drifts or np.any(self._source.theta != self._first_theta)
        if moves and samples.truth is None:
            raise InputError("Θ moves, so the source must give Samples its `truth`.", "data")
        if np.any(last_steps < steps[-1]):
            samples = samples.where(
                (steps[-1] - samples.ages())[:, None, None] <= last_steps[:, None]
            )
        awake = self._awake and self._awake(steps, np.flatnonzero(samples.drawing))
        return samples if awake is None else samples.where(awake[-1 - samples.ages()])
