"""Which rows of a table are used, in what order, and with which x and y."""

from typing import TYPE_CHECKING

import numpy as np

from simnet.data.source import INTERCEPT, check_width
from simnet.data.tables import timing
from simnet.data.tables.agents import owners
from simnet.data.tables.design import Factor, dummies, left_out_note
from simnet.data.tables.source import Part, TableSource
from simnet.estimation.families import GAUSSIAN, OF_TABLES, Binary
from simnet.schema.base import Array
from simnet.schema.errors import InputError, listed
from simnet.schema.units import NANOSECONDS, SECONDS

if TYPE_CHECKING:
    from simnet.data.tables.table import Table

#: With so many steps between two rows, step_time was probably not chosen for them.
_SPARSE = 10
#: No two rates or odds differ by e to this power.
_WIDEST_OFFSET = 50


class Regression:
    """Holds one value a row in each of its `_columns`, with NaN where that is missing."""

    def __init__(self, table: "Table", agents: list[str], step_time: int) -> None:
        self._table, self._agents, self._step_time = table, agents, step_time
        self._family, (self._frame, named) = OF_TABLES[table.family], table.contents
        self._notes, self._columns = list(self._frame.notes), dict(self._frame.numbers)
        self._levels: dict[str, list[str]] = {}
        self._times: Array | None = None
        self._owner: Array | None = None
        self._lags: list[str] = []
        self._advice = ""
        self._recode()
        self._check_ranges()
        if table.time:
            marks = table.marks(table.time)
            self._times = timing.times_of(self._frame, table.time, table.time_format, marks)
        if named:
            self._owner, notes = owners(named, agents, table.only_in_graph)
            self._notes += notes
            if notes:
                self._keep(self._owner >= 0)
        if self._times is not None:
            self._put_in_order(self._times)

    def source(self) -> TableSource:
        table, agents = self._table, self._agents
        if table.lags:
            self._add_lags()
        self._leave_out_incomplete([*table.features, *self._lags, *table.response])
        rows = len(self._columns[table.response[0]])
        owner = np.arange(rows) % len(agents) if self._owner is None else self._owner
        held = timing.held_out(table.holdout, owner, self._times) if table.holdout else None
        if held is not None and (held.all() or not held.any()):
            problem = f"holds out {'every' if held.any() else 'no'} row. Change it."
            raise InputError(problem, "holdout")
        fitted = slice(None) if held is None else ~held
        sites = np.flatnonzero(np.bincount(owner[fitted]))
        if idle := [agents[i] for i in np.setdiff1d(np.arange(len(agents)), sites)]:
            self._notes.append(f"These agents have no rows, and only relay: {listed(idle)}.")
        if held is not None and table.site_effects:
            held &= np.isin(owner, sites)  # The others have no intercept to predict with.
            if not held.any():
                problem = "holds out only agents with no row to fit, and so no intercept."
                raise InputError(f"{problem} Change it, or remove site_effects.", "holdout")
        if table.site_effects:
            self._check_sites_vary(owner[fitted], self._columns[table.response[0]][fitted])
        features = self._features(owner, sites, fitted)
        columns = [*features.values(), *self._offset_and_responses()]
        steps = (
            None if self._times is None else timing.steps_at(self._times[fitted], self._step_time)
        )
        source = TableSource(
            Part([column[fitted] for column in columns], owner[fitted], len(agents)),
            None if held is None else Part([c[held] for c in columns], owner[held], len(agents)),
            steps,
            list(features),
            table.response,
            self._family,
            len(sites) if table.site_effects else 1,
            self._notes,
        )
        source.reuses_readings = bool(table.lags)
        return source

    def _keep(self, rows: Array) -> None:
        self._columns = {name: column[rows] for name, column in self._columns.items()}
        self._owner = None if self._owner is None else self._owner[rows]
        self._times = None if self._times is None else self._times[rows]

    def _recode(self) -> None:
        table, labels = self._table, self._frame.labels
        for name in table.categorical:
            self._levels[name], self._columns[name] = Factor.of(labels[name], table.marks(name))
        if table.positive:
            (name,) = table.response
            factor = Factor.of(labels[name], table.marks(name))
            self._columns[name], note = factor.among(table.positive)
            self._notes.append(note)

    def _check_ranges(self) -> None:
        table, family = self._table, self._family
        name, values = table.response[0], self._columns[table.response[0]]
        if (wrong := ~(family.admits(values) | np.isnan(values))).any():
            problem = (
                f"{name} is {values[wrong][0]:g}, but {table.family} needs it {family.responses}."
            )
            remedy = "List the values that count as 1 in `positive`."
            if table.family == "poisson":
                remedy = "For a rate, give the count, and its divisor as `exposure`."
            raise self._frame.error(wrong.argmax(), f"{problem} {remedy}", "response")
        offsets = (
            self._columns[table.offset] if table.offset and family != GAUSSIAN else np.zeros(1)
        )
        if (span := np.fmax.reduce(offsets) - np.fmin.reduce(offsets)) > _WIDEST_OFFSET:
            problem = f"spans {span:g}, and is added to the linear predictor as it is."
            raise InputError(f"{problem} To add its logarithm, give it as `exposure`.", "offset")
        if table.exposure and (wrong := self._columns[table.exposure] <= 0).any():
            value = self._columns[table.exposure][wrong][0]
            problem = f"{table.exposure} is {value:g}, which has no logarithm."
            remedy = f"Leave such rows out with `missing: {{{table.exposure}: [{value:g}]}}`."
            raise self._frame.error(wrong.argmax(), f"{problem} {remedy}", "exposure")

    def _check_sites_vary(self, owner: Array, y: Array) -> None:
        rows, totals = np.bincount(owner), np.bincount(owner, y)
        is_binary = isinstance(self._family, Binary)
        alike = (rows > 0) & ((totals == 0) | (totals == rows) & is_binary)
        if self._family != GAUSSIAN and alike.any():
            sites = listed(self._agents[i] for i in np.flatnonzero(alike))
            problem = f"{self._table.response[0]} never varies at {sites}, so no intercept fits."
            remedy = "Leave those rows out, or remove site_effects."
            raise InputError(f"{problem} {remedy}", "site_effects")

    def _put_in_order(self, times: Array) -> None:
        self._keep(np.argsort(times, kind="stable"))
        assert self._times is not None
        owner = np.zeros(len(self._times), int) if self._owner is None else self._owner
        (gap, repeats), step = timing.usual_gap(self._times, owner), self._step_time / NANOSECONDS
        if repeats and self._owner is not None:
            self._notes.append(f"Rows with the agent and time of another, all used: {repeats:,}.")
        self._advice = (
            f" An agent's rows are usually {_duration(gap)} apart, and step_time is "
            f"{_duration(step)}. For one row a step, set step_time: {_duration(gap)}."
        ) * (gap > step)
        if gap >= _SPARSE * step:
            self._notes.append(self._advice.strip())

    def _add_lags(self) -> None:
        """Before any row is left out, so that a lag never reaches across a gap."""
        owner, times = self._owner, self._times
        added: dict[str, Array] = {}
        assert owner is not None
        check_width(len(self._table.response), sum(map(len, self._table.lags.values())), "lags")
        steps = timing.ranks(owner) if times is None else timing.steps_at(times, self._step_time)
        for name, lags in self._table.lags.items():
            values = self._columns[name]
            values = values if times is None else np.where(times < 0, np.nan, values)
            added |= {f"{name}[-{lag}]": timing.lagged(values, owner, steps, lag) for lag in lags}
        self._columns |= added
        self._lags = list(added)

    def _leave_out_incomplete(self, names: list[str]) -> None:
        table = self._table
        gaps = {k: np.isnan(self._columns[k]) for k in [*names, table.offset, table.exposure] if k}
        if table.time and self._times is not None:
            gaps[table.time] = self._times < 0
        if gaps := {name: gap for name, gap in gaps.items() if gap.any()}:
            note = left_out_note(gaps, self._owner, self._agents)
            complete = ~np.logical_or.reduce(list(gaps.values()))
            if not complete.any():
                raise InputError(f"no row is complete. {note}{self._advice}", "features")
            self._notes.append(note)
            self._keep(complete)

    def _features(self, owner: Array, sites: Array, fitted: Array | slice) -> dict[str, Array]:
        table, features = self._table, {}
        if table.site_effects:
            check_width(len(table.response), len(sites), "site_effects")
            features = {f"{INTERCEPT}[{self._agents[site]}]": owner == site for site in sites}
        elif table.intercept:
            features = {INTERCEPT: np.broadcast_to(1.0, len(owner))}
        has_constant = bool(features)
        for name in [*table.features, *self._lags]:
            if name in self._levels:
                levels, codes = self._levels[name], self._columns[name]
                added = dict(dummies(name, levels, codes, fitted, with_first=not has_constant))
                has_constant = True
            else:
                added = {name: self._columns[name]}
            if twice := added.keys() & features.keys():
                problem = f"two features would be named {min(twice)}. Rename or remove the column."
                raise InputError(problem, "features")
            features |= added
            check_width(len(table.response), len(features), "features")
        return features

    def _offset_and_responses(self) -> list[Array]:
        """For least squares, an offset is simply taken off the responses."""
        table, responses = self._table, [self._columns[name] for name in self._table.response]
        terms = [self._columns[table.offset]] if table.offset else []
        terms += [np.log(self._columns[table.exposure])] if table.exposure else []
        if not terms:
            return responses
        offset = np.sum(terms, axis=0)
        return [y - offset for y in responses] if self._family == GAUSSIAN else [offset, *responses]


def _duration(seconds: float) -> str:
    whole = (unit for unit in ("d", "h", "min") if seconds and seconds % int(SECONDS[unit]) == 0)
    unit = next(whole, "s")
    return f"{seconds / int(SECONDS[unit]):.10g} {unit}"
