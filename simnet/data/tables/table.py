"""The keys of `{kind: table}`, and the frame that they describe."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from simnet.data.source import Data, Source
from simnet.data.tables import missing
from simnet.data.tables.agents import check_names, named_after_files
from simnet.data.tables.keys import Cells, Files, Names, ShareOrTime, as_list
from simnet.io.dataframes import HeldTable, read_parquet
from simnet.io.frame import Frame, Labels, Wanted
from simnet.io.numerals import MISSING, DecimalMark
from simnet.io.table_files import read_frame
from simnet.schema.base import Count, KeyedProblem, Name, also_accepts
from simnet.schema.errors import suggest, under
from simnet.schema.units import NANOSECONDS

Lags = Annotated[
    list[Count], BeforeValidator(as_list), Field(max_length=2000), also_accepts("integer")
]
Marks = Annotated[
    Annotated[dict[Name, Cells], Tag("by column")] | Annotated[Cells, Tag("for all")],
    Discriminator(lambda given: "by column" if isinstance(given, dict) else "for all"),
]


class Table(Data):
    """Rows from files or a DataFrame. The truth is the pooled fit of all the rows that are used."""

    kind = "table"
    path: Files
    names: Names | None = None
    agent: Name | None = None
    features: Names
    response: Annotated[Names, Field(min_length=1)]
    categorical: Names = Field([])
    positive: Annotated[Cells, Field(min_length=1)] | None = None
    missing: Marks | None = None
    intercept: bool = True
    site_effects: bool = False
    family: Literal["gaussian", "logistic", "probit", "poisson"] = "gaussian"
    offset: Name | None = None
    exposure: Name | None = None
    time: Name | None = None
    time_format: Name | None = None
    lags: dict[Name, Lags] = Field({})
    holdout: ShareOrTime = 0.0
    only_in_graph: bool = False
    decimal: DecimalMark | None = None
    sheet: Name | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, problem in self._problems():
            raise KeyedProblem(problem, key)
        return self

    def _problems(self) -> Iterator[tuple[str, str]]:
        names = [*["intercept"] * self.intercept, *self.features, *self.response]
        names += [f"{name}[-{lag}]" for name, lags in self.lags.items() for lag in lags]
        if len(set(names)) < len(names):
            yield "features", f"{max(names, key=names.count)!r} is used twice. Remove one."
        if len(names) == len(self.response) and not self.site_effects:
            yield "features", "is empty. Name a column, or keep the intercept."
        if len(self.response) > 1 and (self.family != "gaussian" or self.positive):
            model = "`positive`" if self.positive else f"{self.family} regression"
            yield "response", f"must be one column for {model}."
        for name in self.categorical:
            if name not in self.features:
                yield "categorical", f"{name!r} is not among the features. Add it there too."
            if name in (self.offset, self.exposure):
                key = "offset" if name == self.offset else "exposure"
                yield key, f"{name!r} is categorical, and only numbers can be added."
            if name in self.lags:
                yield "lags", f"{name!r} is categorical, and only numbers can be lagged."
        for key in ("site_effects", "lags"):
            if getattr(self, key) and not (self.agent or isinstance(self.path, list)):
                yield key, "needs to know whose each row is. Name that column with `agent`."
        if self.site_effects and self.agent in self.features:
            yield "site_effects", f"already gives each {self.agent} a term. Remove that feature."
        if not self.time and (self.time_format or isinstance(self.holdout, str)):
            key = "time_format" if self.time_format else "holdout"
            yield key, "needs the rows' times. Name their column with `time`."
        known = self.names or self._wanted.columns
        for name in self.missing if isinstance(self.missing, dict) else ():
            if name not in known:
                yield "missing", f"{name!r} is not a column in use. {suggest(name, known)}"

    def listed_marks(self, column: str | None) -> list[str] | None:
        return self.missing.get(column or "") if isinstance(self.missing, dict) else self.missing

    def marks(self, column: str) -> frozenset[str]:
        """Of a missing value."""
        return MISSING.union(self.listed_marks(column) or ())

    @property
    def _wanted(self) -> Wanted:
        coded = [*self.categorical, *(self.response if self.positive else ())]
        used = [*self.features, *self.response, *self.lags, self.offset, self.exposure]
        numeric = {name: self.marks(name) for name in used if name and name not in coded}
        textual = list(dict.fromkeys(filter(None, [self.agent, self.time, *coded])))
        return Wanted(numeric, textual, self.names, self.decimal, self.sheet)

    def _read(self, path: Path | HeldTable) -> Frame:
        if isinstance(path, HeldTable):
            return path.read(self._wanted)
        return (read_parquet if path.suffix.lower() == ".parquet" else read_frame)(
            path, self._wanted
        )

    @cached_property
    def contents(self) -> tuple[Frame, Labels | None]:
        """The frame, with NaN for each code, and the agents that its rows name."""
        with under("path"):
            parts = [self._read(path) for path in as_list(self.path)]
            frame = Frame.joined(parts)
            agents = frame.labels[self.agent] if self.agent else None
            if agents is None and isinstance(self.path, list):
                agents = named_after_files(self.path, [part.rows for part in parts])
            if agents:
                check_names(frame, agents, self.agent, "" in (self.listed_marks(self.agent) or ()))
            for name, values in frame.numbers.items():
                frame.numbers[name] = missing.without_codes(values, self.marks(name))
                if self.listed_marks(name) != []:
                    missing.refuse_codes(frame, name, frame.numbers[name])
        return frame, agents

    def agents(self) -> Sequence[str] | None:
        named = self.contents[1]
        return [name for name in named.texts if name] if named else None

    def follows_clock(self) -> bool:
        return self.time is not None

    def build(self, agents: Sequence[str], seed: int) -> Source:
        return self.build_on_clock(agents, seed, NANOSECONDS)

    def build_on_clock(self, agents: Sequence[str], seed: int, step_time: int) -> Source:
        from simnet.data.tables.regression import Regression

        return Regression(self, list(agents), step_time).source()
