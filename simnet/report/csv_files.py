"""Tables as CSV: numbers at full precision, and text that a spreadsheet will not run."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from simnet.io.files import atomically
from simnet.schema.base import Array

_BLOCK_ROWS = 5_000
#: Stands for infinity, which JSON lacks.
_LARGEST = float(np.finfo(float).max)
#: Text that a spreadsheet takes for a formula is written after an apostrophe.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d*)?$)\s*[-=+@]")


def _text(value: object) -> str:
    if value is None or value != value:
        return ""
    text = str(value)
    if text.isalnum():
        return text
    text = f"'{text}" if isinstance(value, str) and _FORMULA.match(text) else text
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[",;\t\r\n]', text) else text


def _is_numeric(column: Array) -> bool:
    """Whether float64 holds it exactly."""
    return column.dtype.kind == "f" or (column.dtype.kind == "i" and np.abs(column).max() < 2**53)


def _numbers(columns: Sequence[Array]) -> bytes:
    """Lines of the shortest digits that read back exactly. orjson is ten times as fast as repr."""
    table = np.clip(np.stack(columns, axis=1, dtype=float), -_LARGEST, _LARGEST).ravel()
    listed = orjson.dumps(table, option=orjson.OPT_SERIALIZE_NUMPY)
    text = np.frombuffer(listed, np.uint8)[1:].copy()
    ends = np.append(np.flatnonzero(text == ord(",")), len(text) - 1)
    text[ends[len(columns) - 1 :: len(columns)]] = ord("\n")
    whole = ends[(text[ends - 2] == ord(".")) & (text[ends - 1] == ord("0"))]
    missing = ends[np.isnan(table)]
    kept = np.ones(len(text), bool)
    kept[whole[:, None] - [1, 2]] = kept[missing[:, None] - [1, 2, 3, 4]] = False  # .0 and null
    lines = text[kept].tobytes()
    infinite = np.any(np.abs(table) == _LARGEST)
    return lines.replace(orjson.dumps(_LARGEST), b"inf") if infinite else lines


def _numbers_with_repeats(columns: Sequence[Array]) -> bytes:
    """The last columns, of costs, are often the same in every row, and are then formatted once."""
    varying = len(columns)
    while varying > 1 and (last := columns[varying - 1]).tobytes() == last[:1].tobytes() * len(
        last
    ):
        varying -= 1
    lines = _numbers(columns[:varying])
    if varying == len(columns):
        return lines
    return lines.replace(b"\n", b"," + _numbers([column[:1] for column in columns[varying:]]))


def _lines(columns: Iterable[Array]) -> bytes:
    runs = [(numeric, list(run)) for numeric, run in groupby(columns, _is_numeric)]
    if len(runs) == 1 and runs[0][0]:
        return _numbers_with_repeats(runs[0][1])
    fields: list[Iterable[bytes]] = []
    for numeric, run in runs:
        if numeric:
            fields.append(_numbers_with_repeats(run).splitlines())
        for values in () if numeric else (column.tolist() for column in run):
            fields.append(
                map({value: _text(value).encode() for value in set(values)}.__getitem__, values)
            )
    return b"\n".join(map(b",".join, zip(*fields, strict=True))) + b"\n"


def write_csv(path: Path, pieces: Iterable[Mapping[str, Array]]) -> dict[str, str]:
    """The pieces of a table, one below another. Returns the columns' types, for `read_csv`."""
    types: dict[str, str] = {}
    with atomically(path) as file:
        for piece in pieces:
            if not types:
                types = {name: column.dtype.name for name, column in piece.items()}
                file.write((",".join(map(_text, piece)) + "\n").encode())
            for first in range(0, len(piece["cell"]), _BLOCK_ROWS):
                file.write(_lines(piece[name][first : first + _BLOCK_ROWS] for name in types))
    return types


def read_csv(path: Path, types: Mapping[str, str]) -> dict[str, Array]:
    """`types` gives each column's NumPy type; text stays as written, even `007` and `NA`."""
    import pandas as pd

    # Before 3.1, pandas misreads the last digit unless asked not to. Since then, asking warns.
    inexact = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    exactly: dict[str, Any] = {"float_precision": "round_trip"} if inexact else {}
    frame = pd.read_csv(
        path,
        dtype=dict(types),
        keep_default_na=False,
        na_values={name: [""] for name, kind in types.items() if kind != "object"},
        **exactly,
    )
    table = {name: frame[name].to_numpy(kind) for name, kind in types.items()}
    for name in (name for name, kind in types.items() if kind == "object"):
        plain = {t: t[1:] if t[:1] == "'" and _FORMULA.match(t) else t for t in set(table[name])}
        table[name] = np.array([plain[text] for text in table[name]], object)
    return table
