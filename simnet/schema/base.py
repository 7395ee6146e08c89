"""The base of every scenario section, and the registry that turns `kind:` into a class."""

import numbers
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import unquote_to_bytes

import numpy as np
from annotated_types import Interval
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)
from pydantic_core import core_schema

from simnet.schema.errors import InputError, suggest

Array = NDArray[Any]

#: Nearly every module needs this one, so simnet's files were read from about then on.
FIRST_IMPORTED = time.time()

MAX_AGENTS = 1_000_000
MAX_STEPS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class also_accepts:
    """Tells the JSON Schema of further forms: a JSON type, a schema, a section, or a family."""

    form: Any

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> dict[str, Any]:
        form = {"type": self.form} if isinstance(self.form, str) else self.form
        form = {"section": form.__name__} if isinstance(form, type) else form
        return {"anyOf": [handler(core), form]}


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, numbers.Integral) else value


def _whole(value: Any) -> Any:
    """Let `1e6` count as a whole number."""
    if isinstance(value, str) and "e" in value.lower() and value[0].isdigit():
        return float(value) if value.lower().replace(".", "").replace("e", "").isdigit() else value
    return _not_boolean(value)


def _beside_scenario(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path_from_url(path)).resolve()


def path_from_url(path: Path) -> Path:
    """A path that the locale cannot spell is saved as a URL."""
    if not str(path).startswith("file:/"):
        return path
    return Path(os.fsdecode(unquote_to_bytes(str(path).removeprefix("file:"))))


# Squares of numbers, summed over a long run, have to stay finite.
Number = Annotated[float, Interval(ge=-1e100, le=1e100), BeforeValidator(_not_boolean)]
NonNegative = Annotated[float, Interval(ge=0, le=1e100), BeforeValidator(_not_boolean)]
Positive = Annotated[float, Interval(gt=0, le=1e100), BeforeValidator(_not_boolean)]
Whole = Annotated[int, Interval(ge=0), BeforeValidator(_whole)]
Count = Annotated[int, Interval(ge=1, le=MAX_STEPS), BeforeValidator(_whole)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_as_text), also_accepts("integer")]
FilePath = Annotated[Path, AfterValidator(_beside_scenario)]


def _rectangular(rows: list[list[float]]) -> list[list[float]]:
    if not rows or not rows[0] or any(len(row) != len(rows[0]) for row in rows):
        raise ValueError("expected rows of equal length, such as [[1, 2], [3, 4]]")
    return rows


def _as_rows(value: Any) -> Any:
    """A lone number or a flat list is a matrix of one row."""
    if not isinstance(value, list | tuple):
        return [[value]]
    return value if any(isinstance(row, list | tuple) for row in value) else [value]


Matrix = Annotated[
    list[list[Number]],
    AfterValidator(_rectangular),
    BeforeValidator(_as_rows),
    also_accepts({"type": ["number", "array"], "items": {"type": "number"}}),
]


class Section(BaseModel):
    """A frozen group of settings that refuses unknown keys, NaN, and `true` as a number."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, protected_namespaces=()
    )

    #: Keys that people try, such as a paper's symbols, and the key that each should be.
    mistaken_keys: ClassVar[dict[str, str]] = {}
    #: Keys that only some kinds of a family have, and why the others cannot.
    keys_of_some: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in given.items():
            if key not in fields and key in cls.keys_of_some and issubclass(cls, Kind):
                raise KeyedProblem(f"{cls.kind} cannot take it. {cls.keys_of_some[key]}", key)
            if key not in fields:
                right = cls.mistaken_keys.get(key)
                remedy = f"Write it as {right}." if right else suggest(key, fields)
                owner = f" of {cls.kind}" if issubclass(cls, Kind) and "Choose" in remedy else ""
                raise KeyedProblem(f"unknown key{owner}. {remedy}", key)
            if isinstance(value, bool) and fields[key].annotation in (int, float):
                raise KeyedProblem(f"expected a number, got {value}.", key)
        return {key: v.tolist() if isinstance(v, np.ndarray) else v for key, v in given.items()}

    def settings(self) -> dict[str, Any]:
        """Plain data, defaults included, from which this section can be built again."""
        return self.model_dump(by_alias=True, exclude_none=True)

    def given(self) -> dict[str, Any]:
        """The keys that were not left to a default or a preset, with their values."""
        fields = type(self).model_fields
        return {
            field.alias or name: getattr(self, name)
            for name, field in fields.items()
            if name in self.model_fields_set
        }

    def changed(self, key: str, value: Any) -> Self:
        """A validated copy with one other value."""
        return self.model_validate({**self.given(), key: value})


class KeyedProblem(InputError, ValueError):
    """An input error raised during validation; pydantic adds the path that leads to its key."""


class Kind(Section):
    """A section that is one of several kinds.

    A direct subclass starts a family, such as graphs. Each class below it that sets `kind` can be
    named in a scenario.
    """

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type[Any]]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if Kind in cls.__bases__:
            cls.kinds = {}
        if "kind" in vars(cls):
            taken = cls.kinds.get(cls.kind, cls)
            if taken.__module__ != cls.__module__ and taken.__module__.startswith("simnet."):
                raise InputError(f"the kind {cls.kind} is built in. Give {cls.__name__} another.")
            cls.kinds[cls.kind] = cls

    @classmethod
    def parse(cls, given: Any, info: ValidationInfo) -> Self:
        """The member of this family that a name, a mapping or a ready object stands for."""
        if isinstance(given, cls):
            return given
        given = {"kind": given} if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise ValueError(f"expected a mapping such as {{kind: {next(iter(cls.kinds))}, ...}}")
        options = dict(given)
        kind = options.pop("kind", None)
        if not isinstance(kind, str) or kind not in cls.kinds:
            problem = "is missing" if kind is None else f"unknown kind {kind!r}"
            raise KeyedProblem(f"{problem}. {suggest(kind or '', cls.kinds)}", "kind")
        return cls.kinds[kind].model_validate(options, context=info.context)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """A field whose type is a family holds any of its kinds."""
        if Kind not in cls.__bases__:
            return handler(source)
        return core_schema.with_info_plain_validator_function(
            cls.parse, serialization=core_schema.plain_serializer_function_ser_schema(_plain)
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return {"section": cls.__name__} if Kind in cls.__bases__ else handler(core)

    def settings(self) -> dict[str, Any]:
        return {"kind": self.kind, **super().settings()}


def _plain(value: Any) -> Any:
    return value.settings() if isinstance(value, Section) else value


#: Annotates a field whose value may be a section of a class chosen at run time.
AS_SETTINGS = PlainSerializer(_plain)
