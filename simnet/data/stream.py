"""Samples and running sums of a chunk of replicates, in windows of bounded memory."""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np

from simnet.data.rows import Rows
from simnet.data.source import Samples, Source
from simnet.estimation.families import GAUSSIAN
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.packing import sum_products
from simnet.estimation.sums import Sums
from simnet.schema.base import Array

WINDOW_NUMBERS = 2**20
_KEPT_SUMS = 4


class _Window:
    """Consecutive steps. A step is not an event: samples are summed in blocks, on demand."""

    def __init__(self, steps: range, samples: Samples, sums: Array, count: Array) -> None:
        self.steps, self.samples = steps, samples
        self._opening_sums, self._opening_count = sums, count
        self._sums: dict[int, Array] = {}
        self.promised: WeakValueDictionary[int, Sums] = WeakValueDictionary()

    def packed(self, step: int) -> Array:
        if step not in self._sums:
            before = self.steps.start - 1
            known = max((other for other in self._sums if other < step), default=before)
            block = self.samples.values[known - before : step - before]
            total = sum_products(block, self.samples.features)
            total += self._sums.get(known, self._opening_sums)
            total.flags.writeable = False
            if len(self._sums) == _KEPT_SUMS:
                del self._sums[next(iter(self._sums))]
            self._sums[step] = total
        return self._sums[step]

    def count(self, step: int) -> Array:
        taken, present = step + 1 - self.steps.start, self.samples.present
        added = taken if present is None else present[:taken].sum(axis=0)
        return np.asarray(self._opening_count + added)


class Stream:
    """The data that all cells of a sweep share, readable at any step not yet released.

    `awake` gives, for some steps, where an agent is up to take its sample.
    """

    def __init__(
        self,
        source: Source,
        agents: int,
        replicates: range,
        steps: int,
        record_every: int,
        seed: int,
        awake: Callable[[range], Array] | None = None,
    ) -> None:
        self.outputs, self.features = source.theta.shape
        self.batch = (agents, len(replicates))
        self.steps, self.family = steps, source.family
        self._seed, self._replicates = seed, replicates
        self._rows: Rows | None = None
        self._likelihood: Likelihood | None = None
        self._theta = source.theta[..., None, None]
        self._read, self._awake = source.open(replicates), awake
        per_step = (self.outputs + self.features) * agents * len(replicates)
        length = max(1, WINDOW_NUMBERS // per_step, min(record_every, 8))
        # Windows that end on records need no sums of their own.
        self.window_steps = length // record_every * record_every or length
        self._windows: dict[int, _Window] = {}
        self._newest: _Window | None = None
        self._nothing = Sums.zeros(self.outputs, self.features, self.batch)
        if self.family != GAUSSIAN:
            self.keep_rows()

    def sums(self, step: int) -> Sums:
        """α and β of steps 1 to `step`, for every agent."""
        if step == 0:
            return self._nothing
        window = self._window(step)
        sums = window.promised.get(step)
        if sums is None:
            sums = Sums(lambda: window.packed(step), self.outputs, self.features)
            window.promised[step] = sums
        return sums

    def count(self, step: int) -> Array:
        """How many samples each agent has taken."""
        return self._window(step).count(step) if step else np.zeros(self.batch, int)

    def truth(self, step: int) -> Array:
        window = self._window(step)
        moving = window.samples.truth
        return self._theta if moving is None else np.asarray(moving[step - window.steps.start])

    def samples(self, steps: range, agents: slice, replicates: slice) -> Samples:
        values = np.empty((0, self.features + self.outputs, *self.batch))[..., agents, replicates]
        parts, presence = [values], [np.ones(values[:, 0].shape, bool)]
        step = steps.start
        while step < steps.stop:
            window = self._window(step)
            rows = slice(step - window.steps.start, steps.stop - window.steps.start)
            parts.append(window.samples.values[rows, :, agents, replicates])
            present = window.samples.present
            everyone = np.ones(parts[-1][:, 0].shape, bool)
            presence.append(everyone if present is None else present[rows, agents, replicates])
            step = window.steps.stop
        return Samples(np.concatenate(parts), self.features, np.concatenate(presence))

    def keep_rows(self) -> bool:
        """Keep every sample for `likelihood`. False if some have already gone by."""
        if self._rows is None and self._newest is None:
            self._rows = Rows(self.outputs + self.features, self.batch, self.steps)
        return self._rows is not None

    def likelihood(self) -> Likelihood:
        if self._likelihood is None:
            self.keep_rows()
            assert self._rows is not None
            self.reach(self.steps)
            self._likelihood = self._rows.shuffled(self.family, self._seed, self._replicates)
        return self._likelihood

    def reach(self, step: int) -> None:
        """Draw the samples up to `step`, even if nobody has asked for them."""
        self._window(step)

    def release(self, step: int) -> None:
        """Forget the samples before `step`, once the sums still promised from them are made."""
        for index in [i for i, window in self._windows.items() if window.steps.stop <= step]:
            for _, sums in sorted(self._windows.pop(index).promised.items()):
                sums.packed  # noqa: B018

    def _window(self, step: int) -> _Window:
        while self._newest is None or self._newest.steps.stop <= step:
            self._extend()
        return self._windows[(step - 1) // self.window_steps]

    def _extend(self) -> None:
        last = self._newest
        done = last.steps[-1] if last else 0
        steps = range(done + 1, min(done + self.window_steps, self.steps) + 1)
        samples = self._read(steps)
        if self._awake:
            awake = self._awake(steps)
            present = awake if samples.present is None else awake & samples.present
            samples = replace(samples, values=samples.values * present[:, None], present=present)
        if self._rows:
            self._rows.add(steps, samples)
        sums = last.packed(done) if last else self._nothing.packed
        count = last.count(done) if last else self.count(0)
        self._newest = self._windows[done // self.window_steps] = _Window(
            steps, samples, sums, count
        )
