"""Real data: each agent streams its own rows of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from simnet.data.pooled_fit import pooled_fit
from simnet.data.source import INTERCEPT, Data, Reader, Samples, Source, check_width
from simnet.estimation.families import OF_TABLES
from simnet.io.numerals import LARGEST, DecimalMark, numbers
from simnet.io.sheet import Grid
from simnet.schema.base import Array, FilePath, KeyedProblem, Name, also_accepts
from simnet.schema.errors import InputError, listed, under

_TOTAL = re.compile("(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[list[Name], BeforeValidator(_as_list), also_accepts("string")]


@dataclass(frozen=True)
class _Contents:
    values: Array
    agents: list[str] | None
    owner: Array | None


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
    def _contents(self) -> _Contents:
        check_width(len(self.response), len(self.feature_names), "features")
        with under("path"):
            grid = Grid(self.path, self.sheet)
            values, owners = self._read_tidy(grid) or self._read_carefully(grid)
        if owners is None:
            return _Contents(values, None, None)
        if _TOTAL.fullmatch(owners[-1]) and owners.index(owners[-1]) == len(owners) - 1:
            raise InputError(
                f"the last row of {self.path} is a {owners[-1]!r}, not a sample. Delete it.", "path"
            )
        index = {name: i for i, name in enumerate(dict.fromkeys(owners))}
        return _Contents(values, list(index), np.fromiter(map(index.__getitem__, owners), np.intp))

    def _with_intercept(self, columns: list[Array]) -> Array:
        return np.array([np.broadcast_to(1.0, len(columns[0]))] * self.intercept + columns)

    def _read_tidy(self, grid: Grid) -> tuple[Array, list[str] | None] | None:
        numeric = [*self.features, *self.response]
        text = [self.agent] if self.agent else []
        columns = None if self.decimal == "," else grid.tidy(numeric, text)
        if columns is None:
            return None
        values = self._with_intercept([columns[name] for name in numeric])
        owners = columns[self.agent].tolist() if self.agent else None
        in_range = max(-values.min(), values.max()) <= LARGEST
        admitted = in_range and OF_TABLES[self.family].admits(values[-1]).all()
        well_named = all(name and name == name.strip() for name in set(owners or ()))
        return (values, owners) if admitted and well_named else None

    def _read_carefully(self, grid: Grid) -> tuple[Array, list[str] | None]:
        numeric, family = [*self.features, *self.response], OF_TABLES[self.family]
        sheet = grid.named([*numeric, self.agent] if self.agent else numeric)
        values = numbers(sheet, numeric, self.decimal)
        if not (admitted := family.admits(values[-1])).all():
            row = admitted.argmin()
            problem = f"{numeric[-1]} is {values[-1, row]:g}, but {self.family} needs it"
            raise sheet.error(row, f"{problem} {family.responses}. Recode it.")
        owners = sheet.filled(self.agent).tolist() if self.agent else None
        return self._with_intercept(list(values)), owners

    def agents(self) -> Sequence[str] | None:
        return self._contents.agents

    def build(self, agents: Sequence[str], seed: int) -> Source:
        contents = self._contents
        if contents.agents is None or contents.owner is None:
            dealt = np.arange(contents.values.shape[1]) % len(agents)
            return TableSource(self, contents.values, dealt, len(agents), [])
        node = {name: i for i, name in enumerate(agents)}
        owner = np.array([node.get(name, -1) for name in contents.agents])[contents.owner]
        used = owner >= 0
        strays = [name for name in contents.agents if name not in node]
        idle = sorted(node.keys() - set(contents.agents), key=node.__getitem__)
        if (idle or strays) and not (self.only_in_graph and used.any()):
            raise InputError(_mismatch(strays, idle), "agent")
        values, notes = contents.values, []
        if strays:
            values, owner = values[:, used], owner[used]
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
        self, table: Table, values: Array, owner: Array, agents: int, notes: list[str]
    ) -> None:
        self.feature_names, self.output_names = table.feature_names, table.response
        self.notes, self.family = notes, OF_TABLES[table.family]
        with under("features"):
            self.theta, self.standard_error = pooled_fit(values, self.feature_names, self.family)
        narrow = owner.astype(np.min_scalar_type(agents))  # NumPy sorts these by radix.
        self._values = values.take(np.argsort(narrow, kind="stable"), axis=1)
        self.rows = self._rows = np.bincount(owner, minlength=agents)

    def open(self, replicates: range) -> Reader:
        first_row = np.cumsum(self._rows) - self._rows

        def read(steps: range) -> Samples:
            drawing = self._rows >= steps.start
            rows = first_row[drawing] + np.arange(steps.start - 1, steps.stop - 1)[:, None]
            values = self._values.take(rows, axis=1, mode="clip").swapaxes(0, 1)
            values = np.repeat(values[..., None], len(replicates), axis=-1)
            return Samples(values, len(self.feature_names), drawing=drawing)

        return read
