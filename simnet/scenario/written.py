"""Scenarios as text: as given for scenario.yaml, settled for reports, brief for labels."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import ValidationError

from simnet.io.files import path_as_text, readable
from simnet.network.link import Link
from simnet.scenario.cells import Cell, Choice, part_of
from simnet.scenario.document import Document
from simnet.scenario.model import Scenario
from simnet.schema.base import Kind, Section, path_from_url
from simnet.schema.errors import InputError, Key
from simnet.schema.in_memory import InMemory, is_instance


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Scenarios are read as text, so a number that is held as text needs no quotes."""

    def represent_text(self, text: str) -> Any:
        tag = self.resolve(yaml.ScalarNode, text, (True, False))
        bare = tag.endswith((":int", ":float", ":bool"))
        return self.represent_scalar(tag, text) if bare else self.represent_str(text)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(Enum, lambda dumper, member: dumper.represent_data(member.value))


def _plain(value: Any, path_as: Callable[[Path], str] = str) -> Any:
    """Lists, mappings and scalars only."""
    if isinstance(value, Section):
        value = value.settings()
    if isinstance(value, dict):
        return {key: _plain(item, path_as) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, path_as) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_instance(value, "pandas", "DataFrame") or is_instance(value, "networkx", "Graph"):
        return type(value).__name__
    if isinstance(value, InMemory):
        return value.name
    return path_as(value) if isinstance(value, Path) else value


def brief(value: Any, without: Sequence[str] = ()) -> Any:
    """A varied setting as one cell of a table. A section shows what differs from its defaults."""
    if isinstance(value, Section):
        if label := getattr(value, "label", None):
            return label
        given = {key: item for key, item in value.given().items() if key not in without}
        usual = {
            info.alias or name: info.default for name, info in type(value).model_fields.items()
        }
        if preset := isinstance(value, Link) and value.preset:
            usual = dict(Link(preset=preset)) | {"preset": None}
        given = {key: item for key, item in given.items() if item != usual[key]}
        words = [value.kind] if isinstance(value, Kind) else []
        words += [f"{key}={brief(item)}".removeprefix("preset=") for key, item in given.items()]
        return " ".join(words) or "default"
    if isinstance(value, Enum):
        return brief(value.value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(str(brief(item)) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {brief(item)}' for key, item in value.items())}}}"
    return readable(value.name) if isinstance(value, Path | InMemory) else value


def scenario_text(document: Document, cells: Sequence[Cell]) -> str:
    """YAML that gives the same cells again, from any folder.

    It holds only what was given: a default that was written out would no longer follow the keys
    that decide it.
    """
    base, unswept = {name: part for name, part in document.data.items() if name != "sweep"}, None
    if any(cell.choices for cell in cells):  # It may be that no cell has a section as it was given.
        with suppress(ValidationError, InputError):
            unswept = Scenario.model_validate(base, context={"folder": document.folder})

    def given(name: str) -> Any:
        users = (cell for cell in cells if all(each.key != (name,) for each in cell.choices))
        scenario = unswept or next(users, cells[0]).scenario
        return _portable(base[name], part_of(scenario, name), document)

    def chosen(cell: Cell, choice: Choice) -> Any:
        return _portable(choice.value, cell.setting(choice.key), document)

    return _text({name: given(name) for name in base}, document, cells, chosen)


def settled_text(document: Document, cells: Sequence[Cell]) -> str:
    """With every default that the cells share filled in, and files by their names alone."""

    def plain(value: Any) -> Any:
        return _plain(value, lambda path: readable(path.name))

    full: dict[str, Any] = {}
    for name in type(cells[0].scenario).model_fields:
        versions = [{name: plain(value)} for value in _versions(cells, name)]
        if all(any(choice.key == (name,) for choice in cell.choices) for cell in cells):
            shared = versions[0]
        else:
            given = {name: plain(document.data[name])} if name in document.data else {}
            shared = _shared(given, versions)
        full |= {key: value for key, value in shared.items() if value is not None}
    return _text(full, document, cells, lambda cell, choice: plain(cell.setting(choice.key)))


def _versions(cells: Sequence[Cell], name: str) -> Iterable[Any]:
    """A section has one for each choice of the axes that touch it. A number may follow others."""
    versions = {}
    for cell in cells:
        value = getattr(cell.scenario, name)
        touching = [choice.at for choice in cell.choices if choice.key[0] == name]
        versions[value if isinstance(value, int) else tuple(touching)] = value
    return versions.values()


def _text(
    sections: dict[str, Any],
    document: Document,
    cells: Sequence[Cell],
    value_of: Callable[[Cell, Choice], Any],
) -> str:
    grids: dict[Key, dict[str, dict[Key, Any]]] = {}
    for cell in cells:
        for choice in cell.choices:
            axis = grids.setdefault(choice.at[:-2], {}).setdefault(choice.dotted, {})
            if choice.at not in axis:
                axis[choice.at] = value_of(cell, choice)
    if grids:
        sweep = [
            {dotted: list(axis.values()) for dotted, axis in grids.get(at, {}).items()}
            for at, grid in document.grids()
            if at in grids or not grid  # All of a grid's cells may have been set aside.
        ]
        sections = sections | {"sweep": sweep if len(sweep) > 1 else sweep[0]}
    return yaml.dump(
        sections, None, _Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


def _portable(given: Any, validated: Any, document: Document) -> Any:
    """What was given, as plain data with whole paths. `validated` tells which texts are paths."""
    if isinstance(given, Section):
        given = ({"kind": given.kind} if isinstance(given, Kind) else {}) | given.given()
    if isinstance(given, np.ndarray | np.generic):
        given = given.tolist()
    if isinstance(given, dict):
        return {k: _portable(item, part_of(validated, k), document) for k, item in given.items()}
    if isinstance(validated, list) and validated and all(map(_is_whole_path, validated)):
        return list(map(path_as_text, validated))  # A pattern has become its files.
    if isinstance(given, list | tuple):
        return [_portable(item, part_of(validated, i), document) for i, item in enumerate(given)]
    if isinstance(given, str | Path) and _is_whole_path(validated):
        return path_as_text((document.folder / path_from_url(Path(given))).resolve())
    is_plain = given is None or type(given) in (str, int, float, bool)
    return given if is_plain else _plain(given if isinstance(given, Path) else validated)


def _is_whole_path(value: Any) -> bool:
    return isinstance(value, Path) and value.is_absolute()


def _shared(given: dict[str, Any], versions: list[dict[str, Any]]) -> dict[str, Any]:
    """What the user gave, overlaid with each value on which all versions agree."""
    result = dict(given)
    for key, first in versions[0].items():
        if any(key not in version for version in versions):
            continue
        values = [version[key] for version in versions]
        if all(value == first for value in values):
            result[key] = first
        elif all(isinstance(value, dict) for value in values) and isinstance(
            given.get(key, {}), dict
        ):
            result[key] = _shared(given.get(key, {}), values)
    return {key: result[key] for key in [*versions[0], *result] if key in result}
