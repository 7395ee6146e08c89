"""Real data: each agent streams its own rows of a table."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from simnet.data.pooled_fit import pooled_fit
from simnet.data.source import INTERCEPT, Data, Reader, Samples, Source, check_width
from simnet.estimation.families import OF_TABLES
from simnet.io.columns import Columns, read_columns
from simnet.io.numerals import DecimalMark
from simnet.io.sheet import Grid
from simnet.schema.base import Array, FilePath, KeyedProblem, Name, also_accepts
from simnet.schema.errors import InputError, listed, under

_TOTAL = re.compile("(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[Name], BeforeValidator(_as_list), also_accepts("string")]


class Table(Data):
    """A CSV file or workbook. The truth is the pooled fit of all the rows that are used."""

    kind = "table"
    path: FilePath
    agent: Name | None = None
    features: Names
    response: Annotated[Names, Field(min_length=1)]
    intercept: bool = True
    family: Literal["gaussian", "logistic", "probit", "poisson"] = "gaussian"
    only_in_graph: bool = False
    decimal: DecimalMark | None = None
    sheet: Name | None = None

    @model_validator(mode="after")
    def _distinct_columns(self) -> Self:
        names = [*self.feature_names, *self.response]
        for name in names:
            if names.count(name) > 1:
                raise KeyedProblem(f"{name!r} is used twice. Remove one.", "features")
        if len(self.response) > 1 and self.family != "gaussian":
            raise KeyedProblem(f"must be one column for {self.family} regression.", "response")
        if not self.feature_names:
            raise KeyedProblem("is empty. Name a column, or keep the intercept.", "features")
        return self

    @property
    def feature_names(self) -> list[str]:
        return [INTERCEPT] * self.intercept + self.features

    @cached_property
    def _columns(self) -> Columns:
        check_width(len(self.response), len(self.feature_names), "features")
        numeric, family = [*self.features, *self.response], OF_TABLES[self.family]
        with under("path"):
            grid = Grid(self.path, self.sheet)
            body = grid.named([*numeric, self.agent] if self.agent else numeric)
            columns = read_columns(body, numeric, self.agent, self.decimal)
            if not (admitted := family.admits(columns.values[-1])).all():
                row = int(admitted.argmin())
                problem = f"{numeric[-1]} is {columns.values[-1][row]:g}, but {self.family} needs"
                raise body.error(row, f"{problem} it {family.responses}. Recode it.")
        last = columns.labels[columns.codes[-1]] if self.agent else ""
        if _TOTAL.fullmatch(last) and columns.codes[-1] not in columns.codes[:-1]:
            raise InputError(
                f"the last row of {self.path} is a {last!r}, not a sample. Delete it.", "path"
            )
        return columns

    def agents(self) -> Sequence[str] | None:
        return self._columns.labels or None

    def build(self, agents: Sequence[str], seed: int) -> Source:
        values, labels = self._columns.values, self._columns.labels
        if not labels:
            dealt = np.arange(len(values[0])) % len(agents)
            return TableSource(self, values, dealt, len(agents), [])
        node = {name: i for i, name in enumerate(agents)}
        owner = np.array([node.get(name, -1) for name in labels], np.int32)[self._columns.codes]
        used = owner >= 0
        strays = [name for name in labels if name not in node]
        idle = sorted(node.keys() - set(labels), key=node.__getitem__)
        if (idle or strays) and not (self.only_in_graph and used.any()):
            raise InputError(_mismatch(strays, idle), "agent")
        notes = []
        if strays:
            values, owner = [column[used] for column in values], owner[used]
            notes.append(
                f"Set aside {np.sum(~used):,} rows of agents not in the graph: {listed(strays)}."
            )
        if idle:
            notes.append(f"These agents have no rows, and only relay: {listed(idle)}.")
        return TableSource(self, values, owner, len(agents), notes)


def _mismatch(strays: list[str], idle: list[str]) -> str:
    sides = [(strays, "table"), (idle, "graph")]
    lists = "".join(f" Only in the {side}: {listed(names)}." for names, side in sides if names)
    return (
        f"the table and the graph name different agents.{lists} Make the names match, or take "
        "the graph's agents as they are with only_in_graph: true."
    )


class TableSource(Source):
    random, skips_finished = False, True

    def __init__(
        self, table: Table, values: list[Array], owner: Array, agents: int, notes: list[str]
    ) -> None:
        self.feature_names, self.output_names = table.feature_names, table.response
        self.notes, self.family = notes, OF_TABLES[table.family]
        self._columns = [np.broadcast_to(1.0, len(owner))] * table.intercept + values
        with under("features"):
            fit = pooled_fit(self._columns, self.feature_names, self.family)
        self.theta, self.standard_error = fit
        self.rows = self._rows = np.bincount(owner, minlength=agents)
        narrow = owner.astype(np.min_scalar_type(agents))  # NumPy sorts these by radix.
        self._by_agent = np.argsort(narrow, kind="stable")

    def open(self, replicates: range) -> Reader:
        first_row = np.cumsum(self._rows) - self._rows

        def read(steps: range) -> Samples:
            drawing = self._rows >= steps.start
            places = first_row[drawing] + np.arange(steps.start - 1, steps.stop - 1)[:, None]
            rows = self._by_agent.take(places, mode="clip")
            values = np.empty((len(steps), len(self._columns), rows.shape[1], len(replicates)))
            for entry, column in enumerate(self._columns):
                values[:, entry] = column[rows][..., None]
            return Samples(values, len(self.feature_names), drawing=drawing)

        return read
