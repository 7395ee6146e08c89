"""The forms that a table's keys may take."""

import glob
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from simnet.io.dataframes import HeldTable
from simnet.schema.base import KeyedProblem, Name, also_accepts, path_from_url
from simnet.schema.in_memory import is_instance
from simnet.schema.units import LONGEST_SECONDS, SECONDS, SHARES, quantity

_TEXTS = {"type": ["string", "array"], "items": {"type": "string"}}


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range | set) else [value]


def _natural(path: str) -> list[tuple[int, str]]:
    """So that site2 comes before site10."""
    return [(int(digits or 0), text) for digits, text in re.findall(r"([0-9]*)([^0-9]*)", path)]


def _files(given: Any, info: ValidationInfo) -> Path | list[Path] | HeldTable:
    """A list or a pattern becomes a list. Its files keep their names, even if they are links."""
    if isinstance(given, HeldTable):
        return given
    if is_instance(given, "pandas", "DataFrame"):
        return HeldTable(given)
    folder: Path = (info.context or {}).get("folder", Path())
    files: list[Path] = []
    for each in as_list(given) or [None]:
        if not isinstance(each, str | os.PathLike):
            raise ValueError(
                "expected the path of a file, a pattern, a list of them or a DataFrame"
            )
        path = path_from_url(Path(each))
        if (folder / path).exists() or glob.escape(str(path)) == str(path):
            if each is given:
                return (folder / path).resolve()
            files.append(folder / path)
        elif matches := glob.glob(str(path), root_dir=folder, recursive=True):
            files += [folder / match for match in sorted(matches, key=_natural)]
        else:
            raise KeyedProblem(f"no file matches {(folder / path).absolute()}. Check the pattern.")
    files = [path.parent.resolve() / path.name for path in files]
    if len(set(files)) < len(files):
        raise KeyedProblem(f"names {max(files, key=files.count)} twice. Remove one.")
    return files


def _share_or_time(given: Any) -> float | str:
    """A time stays as it is written."""
    amount = quantity(given, SHARES | SECONDS)
    is_time = isinstance(given, str) and given.strip()[-1].isalpha()
    if not isinstance(amount, int | float) or not 0 <= amount < (LONGEST_SECONDS if is_time else 1):
        raise ValueError("expected a share below 1, such as 0.2, or a time, such as 7 d")
    return given if is_time else float(amount)


def _as_texts(given: Any) -> Any:
    return ["" if each is None else str(each).strip() for each in as_list(given)]


Files = Annotated[
    Any,
    PlainValidator(_files),
    PlainSerializer(lambda files: files),
    WithJsonSchema(_TEXTS),
]
ShareOrTime = Annotated[
    float | str, PlainValidator(_share_or_time), WithJsonSchema({"type": ["number", "string"]})
]
Names = Annotated[list[Name], BeforeValidator(as_list), also_accepts("string")]
#: Cells as they are written.
Cells = Annotated[
    list[str],
    BeforeValidator(_as_texts),
    WithJsonSchema({"type": ["string", "number", "boolean", "array"]}),
]
