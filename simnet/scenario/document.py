"""A scenario as the user wrote it, with overrides, and where each of its keys came from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from simnet.io.files import read_text
from simnet.scenario.model import explain
from simnet.scenario.yaml_text import parse_yaml
from simnet.schema.base import Section
from simnet.schema.errors import InputError, Key

MAX_SCENARIO_BYTES = 20_000_000

ScenarioLike = str | PathLike[str] | Mapping[str, Any]


def split_key(dotted: str, place: str = "") -> Key:
    """`faults[0].until` or `faults.0.until` as a path."""
    parts = re.split(r"[.\[]", str(dotted).replace("]", ""))
    if not all(parts):
        raise InputError(f"{dotted!r} is not a key. Write one like protocol.period.", place=place)
    return tuple(int(part) if part.isdecimal() else part for part in parts)


def replaced(tree: Any, key: Key, value: Any) -> Any:
    """A copy of `tree` with `value` at `key`; what is not on the way there is shared."""
    if not key:
        return value
    head, rest = key[0], key[1:]
    try:
        if isinstance(head, int):
            if not isinstance(tree, list | tuple) or head >= len(tree):
                raise InputError("there is no such item. Count from 0.")
            return [*tree[:head], replaced(tree[head], rest, value), *tree[head + 1 :]]
        if isinstance(tree, Section):
            return tree.changed(head, replaced(getattr(tree, head, None), rest, value))
        tree = {"kind": tree} if isinstance(tree, str) else tree or {}
        if not isinstance(tree, dict):
            raise InputError("its parent is not a mapping, so it has no keys.")
        return {**tree, head: replaced(tree.get(head), rest, value)}
    except InputError as error:
        error.key = (head, *error.key)
        raise
    except ValidationError as error:
        raise explain(error) from None


@dataclass
class Document:
    """`places` names the file and line, or the option, that gave each path of keys."""

    data: dict[str, Any]
    name: str = "scenario"
    folder: Path = field(default_factory=Path)
    places: dict[Key, str] = field(default_factory=dict)
    path: Path | None = None
    overrides: dict[Key, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, scenario: ScenarioLike) -> "Document":
        if isinstance(scenario, Mapping):
            return cls(dict(scenario))
        path = Path(scenario)
        data, lines = parse_yaml(read_text(path, MAX_SCENARIO_BYTES), str(path))
        if not isinstance(data, dict):
            problem = "is not a scenario. It needs the keys graph, data and protocol."
            raise InputError(problem, place=f"{path}:1")
        return cls(data, path.stem, path.parent, {k: f"{path}:{n}" for k, n in lines.items()}, path)

    def set(self, dotted: str, value: Any, origin: str) -> None:
        """Override a key. A sweep no longer varies it."""
        try:
            key = split_key(dotted)
            self.data = replaced(self.data, key, value)
        except InputError as error:
            error.place = origin
            raise
        self._came_from(key, origin)
        self.overrides[key] = value
        if key[0] != "sweep":
            self._change_grids(lambda grid: {k: v for k, v in grid.items() if split_key(k) != key})

    def vary(self, dotted: str, values: Any, origin: str) -> None:
        """Replace one axis of the sweep, or add it."""
        key = split_key(dotted)
        self._change_grids(
            lambda grid: (
                {dotted if split_key(k) == key else k: v for k, v in grid.items()}
                | {dotted: values}
            )
        )
        for at, _ in self.grids():
            self._came_from((*at, dotted), origin)

    def overridden(self, key: Key, value: Any) -> Any:
        """A value that the sweep gives to a whole section, with the overrides inside it."""
        for inner, override in self.overrides.items():
            if inner[: len(key)] == key:
                try:
                    value = replaced(value, inner[len(key) :], override)
                except InputError as error:
                    raise InputError(error.problem, *inner, place=self.place(inner)) from None
        return value

    def grids(self) -> list[tuple[Key, dict[str, Any]]]:
        """Each grid of the sweep, with its path."""
        sweep = self.data.get("sweep") or {}
        grids: list[tuple[Key, Any]] = [(("sweep",), sweep)]
        if isinstance(sweep, list):
            grids = [(("sweep", i), grid) for i, grid in enumerate(sweep)]
        for at, grid in grids:
            if not isinstance(grid, dict):
                problem = "expected keys with lists, such as {protocol.period: [5, 20]}."
                raise InputError(problem, *at, place=self.place(at))
        return grids

    def place(self, key: Key) -> str:
        """Where `key`, or the nearest section around it, was given."""
        known = (key[:length] for length in range(len(key), -1, -1))
        return next((self.places[each] for each in known if each in self.places), "")

    def _change_grids(self, change: Any) -> None:
        grids = [change(grid) for _, grid in self.grids()]
        self.data["sweep"] = grids if isinstance(self.data.get("sweep"), list) else grids[0]

    def _came_from(self, key: Key, origin: str) -> None:
        self.places = {k: place for k, place in self.places.items() if k[: len(key)] != key}
        self.places[key] = origin
