"""A table's rows, laid on steps: one a step in the file's order, or each at its own time."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simnet.data.pooled_fit import pooled_fit
from simnet.data.source import Reader, Samples, Source
from simnet.data.tables.timing import ranks
from simnet.estimation.families import GAUSSIAN, Family
from simnet.estimation.judging import MeanDeviance, Measure, RootMeanSquare, StandardErrors
from simnet.estimation.likelihood import Likelihood
from simnet.schema.base import Array
from simnet.schema.errors import InputError, under

_MAX_STEP_BYTES = 2 * 10**9
#: As a share of a response's spread, or of its one value: rounding is no error in a perfect fit.
_LEAST_NOISE = 1e-7


class Part(NamedTuple):
    """Some of the rows: x, any offset, and y, and whose each is, among so many agents."""

    columns: list[Array]
    owner: Array
    agents: int

    def counts(self) -> Array:
        return np.bincount(self.owner, minlength=self.agents)

    def by_agent(self) -> Array:
        narrow = self.owner.astype(np.min_scalar_type(self.agents))  # NumPy sorts these by radix.
        return np.argsort(narrow, kind="stable")


class TableSource(Source):
    """`steps` gives that of each fitted row, in rising order, if rows have times."""

    random, skips_finished = False, True

    def __init__(
        self,
        fitted: Part,
        held_out: Part | None,
        steps: Array | None,
        feature_names: Sequence[str],
        output_names: Sequence[str],
        family: Family,
        intercepts: int,
        notes: Sequence[str],
    ) -> None:
        self.feature_names, self.output_names = feature_names, output_names
        self.notes, self.family, self._fitted, self._steps = notes, family, fitted, steps
        self.has_offset = len(fitted.columns) > len(feature_names) + len(output_names)
        self.rows = self._rows = fitted.counts()
        self.intercepts = intercepts
        with under("features"):
            self.fit = fit = pooled_fit(fitted.columns, feature_names, family, self.has_offset)
        self.theta, self.standard_error = fit.theta, float(np.linalg.norm(fit.standard_errors))
        spreads = np.array(
            [y.std() if np.ptp(y) else abs(y[0]) for y in fitted.columns[-len(output_names) :]]
        )
        noise = np.maximum(fit.noise, _LEAST_NOISE * spreads * family.has_noise)
        measures: dict[str, Measure] = {"error_in_se": StandardErrors(fit.root, noise)}
        if held_out:
            own = [self.likelihood(held_out, output) for output in range(len(output_names))]
            measures["prediction_error"] = (
                RootMeanSquare(own, fit.theta, fit.root)
                if family == GAUSSIAN
                else MeanDeviance(own[0], fit.theta[0])
            )
        self.measures = measures
        if steps is not None:
            self._lay_on(steps)

    @cached_property
    def feature_squares(self) -> Array:
        features = self._fitted.columns[: len(self.feature_names)]
        return np.array([np.mean(np.square(column, dtype=float)) for column in features])

    def likelihood(self, part: Part | None = None, output: int = 0) -> Likelihood:
        """Of each agent's rows, by default those that are fitted."""
        part = part or self._fitted
        order, count, first_y = part.by_agent(), part.counts()[None], -len(self.output_names)
        columns = [*part.columns[:first_y], part.columns[first_y + output]]
        values = np.array([column[order] for column in columns], float)
        return self.likelihood_of(values, count.cumsum(axis=1) - count, count)

    def _lay_on(self, steps: Array) -> None:
        """A step has as many slots as any agent has rows in it, and at least one."""
        columns, owner, agents = self._fitted
        self.last_steps = np.zeros(agents, int)
        np.maximum.at(self.last_steps, owner, steps)
        self._slots = ranks(steps * agents + owner)
        self._most_rows = np.append(0, np.maximum.accumulate(ranks(owner) + 1))
        self.crowded = bool(deepest := self._slots.max())
        if 8 * deepest * agents * len(columns) > _MAX_STEP_BYTES:
            problem = f"puts {deepest + 1:,} rows of one agent in one step, which for all agents"
            raise InputError(f"{problem} would take over 2 GB. Lower step_time.", "time")

    def most_rows_until(self, step: int) -> int:
        if self._steps is None:
            return step
        return int(self._most_rows[self._steps.searchsorted(step, "right")])

    def open(self, replicates: range) -> Reader:
        def read(steps: range) -> Samples:
            if self._steps is None:
                return self._one_a_step(steps, len(replicates))
            return self._at_their_times(steps, self._steps, len(replicates))

        return read

    @cached_property
    def _by_agent(self) -> Array:
        return self._fitted.by_agent()

    def _one_a_step(self, steps: range, replicates: int) -> Samples:
        columns, drawing = self._fitted.columns, self._rows >= steps.start
        first_row = np.cumsum(self._rows) - self._rows
        places = first_row[drawing] + np.arange(steps.start - 1, steps.stop - 1)[:, None]
        rows = self._by_agent.take(places, mode="clip")
        values = np.empty((len(steps), len(columns), rows.shape[1], replicates))
        for entry, column in enumerate(columns):
            values[:, entry] = column[rows][..., None]
        return Samples(values, len(self.feature_names), drawing=drawing)

    def _at_their_times(self, steps: range, step_of_row: Array, replicates: int) -> Samples:
        assert self.last_steps is not None
        (columns, owner, _), drawing = self._fitted, self.last_steps >= steps.start
        rows = slice(*step_of_row.searchsorted([steps.start, steps.stop]))
        step, slot, depths = (
            step_of_row[rows] - steps.start,
            self._slots[rows],
            np.ones(len(steps), int),
        )
        np.maximum.at(depths, step, slot + 1)
        at, agent = (depths.cumsum() - depths)[step] + slot, (drawing.cumsum() - 1)[owner[rows]]
        values = np.zeros((depths.sum(), len(columns), drawing.sum(), replicates))
        present = np.zeros(values[:, 0].shape, bool)
        present[at, agent] = True
        for entry, column in enumerate(columns):
            values[at, entry, agent] = column[rows, None]
        row_steps = np.arange(steps.start, steps.stop).repeat(depths) if self.crowded else None
        return Samples(values, len(self.feature_names), present, None, drawing, row_steps)
