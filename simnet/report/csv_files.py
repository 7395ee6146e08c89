"""Tables as CSV: numbers at full precision, and text that a spreadsheet will not run."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simnet.schema.base import Array
from simnet.schema.files import atomically

_BLOCK_ROWS = 50_000
#: Text that a spreadsheet takes for a formula is written after an apostrophe.
_FORMULA = re.compile(r"'*(?!-\d+(\.\d*)?$)\s*[-=+@]")


def _text(value: object) -> str:
    if value is None or value != value:
        return ""
    text = str(value)
    text = f"'{text}" if isinstance(value, str) and _FORMULA.match(text) else text
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[",;\t\r\n]', text) else text


def _cells(column: Array) -> list[str]:
    """Each distinct value is formatted once, since most columns repeat themselves."""
    if column.dtype == object:
        values: list[Any] = column.tolist()
        unlike = set(values)
        if all(isinstance(value, str) and value.isalnum() for value in unlike):
            return values
        return list(map({value: _text(value) for value in unlike}.__getitem__, values))
    starts = np.flatnonzero(np.append(True, column[1:] != column[:-1]))
    distinct, index = np.unique(column[starts], return_inverse=True)
    if column.dtype.kind == "f" and np.all(
        (np.abs(distinct) < 2**53) & (distinct == np.rint(distinct))
    ):
        distinct = distinct.astype(np.int64)
    formatted = np.array(list(map(repr, distinct.tolist())), object)
    formatted[distinct != distinct] = ""
    cells: list[str] = formatted[index].repeat(np.diff(starts, append=len(column))).tolist()
    return cells


def write_csv(path: Path, pieces: Iterable[Mapping[str, Array]]) -> dict[str, str]:
    """The pieces of a table, one below another. Returns the columns' types, for `read_csv`."""
    types: dict[str, str] = {}
    with atomically(path) as file:
        for piece in pieces:
            if not types:
                types = {name: column.dtype.name for name, column in piece.items()}
                file.write((",".join(map(_text, piece)) + "\n").encode())
            for first in range(0, len(piece["cell"]), _BLOCK_ROWS):
                columns = [_cells(piece[name][first : first + _BLOCK_ROWS]) for name in types]
                file.write(("\n".join(map(",".join, zip(*columns, strict=True))) + "\n").encode())
    return types


def read_csv(path: Path, types: Mapping[str, str]) -> dict[str, Array]:
    """`types` gives each column's NumPy type; text stays as written, even `007` and `NA`."""
    import pandas as pd

    frame = pd.read_csv(
        path,
        dtype=dict(types),
        keep_default_na=False,
        na_values={name: [""] for name, kind in types.items() if kind != "object"},
    )
    table = {name: frame[name].to_numpy(kind) for name, kind in types.items()}
    for name in (name for name, kind in types.items() if kind == "object"):
        plain = {t: t[1:] if t[:1] == "'" and _FORMULA.match(t) else t for t in set(table[name])}
        table[name] = np.array([plain[text] for text in table[name]], object)
    return table
