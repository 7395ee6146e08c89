"""Scenarios written back as text: in full for scenario.yaml, and in brief for labels."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from simnet.scenario.cells import Cell
from simnet.scenario.document import Document
from simnet.schema.base import Kind, Section
from simnet.schema.errors import Key


def plain_data(value: Any, path_as: Callable[[Path], str] = str) -> Any:
    """Lists, mappings and scalars only."""
    if isinstance(value, Section):
        return plain_data(value.settings(), path_as)
    if isinstance(value, dict):
        return {key: plain_data(item, path_as) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item, path_as) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return path_as(value) if isinstance(value, Path) else value


def brief(value: Any, without: Sequence[str] = ()) -> Any:
    """A varied setting as one cell of a table. A section shows what differs from its defaults."""
    if isinstance(value, Section):
        if label := getattr(value, "label", None):
            return label
        fields = type(value).model_fields
        given = {
            info.alias or name: getattr(value, name)
            for name, info in fields.items()
            if name in value.model_fields_set
            and getattr(value, name) != info.default
            and name not in without
        }
        if "preset" in given:
            preset = type(value).model_validate({"preset": given["preset"]})
            given = {k: v for k, v in given.items() if k == "preset" or v != getattr(preset, k)}
        words = [value.kind] if isinstance(value, Kind) else []
        words += [f"{key}={brief(item)}".removeprefix("preset=") for key, item in given.items()]
        return " ".join(words) or "default"
    if isinstance(value, list | tuple):
        return f"[{', '.join(str(brief(item)) for item in value)}]"
    return value.name if isinstance(value, Path) else value


def scenario_text(
    document: Document, cells: Sequence[Cell], path_as: Callable[[Path], str] = str
) -> str:
    """YAML that gives the same cells again, with every default that they share filled in."""
    full: dict[str, Any] = {}
    for name in type(cells[0].scenario).model_fields:
        distinct = {id(value): value for value in (getattr(cell.scenario, name) for cell in cells)}
        versions = [plain_data(value, path_as) for value in distinct.values()]
        if all(any(choice.key == (name,) for choice in cell.choices) for cell in cells):
            given = {name: versions[0]}
        else:
            given = (
                {name: _typed(plain_data(document.data[name], path_as))}
                if name in document.data
                else {}
            )
            given = _shared(given, [{name: version} for version in versions])
        full |= {key: value for key, value in given.items() if value is not None}
    grids: dict[Key, dict[str, dict[Key, Any]]] = {}
    for cell in cells:
        for choice in cell.choices:
            axis = grids.setdefault(choice.at[:-2], {}).setdefault(choice.dotted, {})
            if choice.at not in axis:
                axis[choice.at] = plain_data(cell.setting(choice.key), path_as)
    if grids:
        sweep = [
            {dotted: list(axis.values()) for dotted, axis in grids.get(at, {}).items()}
            for at, _ in document.grids()
        ]
        full["sweep"] = sweep if len(sweep) > 1 else sweep[0]
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(
        full, None, dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


def _typed(value: Any) -> Any:
    """Numbers that were read as text, as numbers again, so that they are written unquoted."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d{0,17}", value):
        return int(value)
    return (
        float(value) if isinstance(value, str) and re.fullmatch(r"\d\.\d*[1-9]", value) else value
    )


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
