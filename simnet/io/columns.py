"""A table's numeric columns as numbers, and its column of labels as codes.

`sheet` and `numerals` say what a file means, and name its faults. In a long file pyarrow converts
the rows for them, and leaves to them any file with a cell that it might read differently.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from simnet.io.files import composed
from simnet.io.numerals import LARGEST, DecimalMark, decimal_mark, numbers
from simnet.io.sheet import WORKBOOK, Body
from simnet.schema.base import Array
from simnet.schema.errors import InputError

#: A shorter file is read in less time than pyarrow takes to start.
LONG_BYTES = 200_000
_BLOCK_BYTES = 2**20
#: The rows that must show the decimal mark.
_FIRST_ROWS = 1000
_NO_MARK = "\x01"
#: In labels, one to a line: what `sheet` translates or strips, and pyarrow keeps.
_READ_DIFFERENTLY = re.compile(r'[\r\0]|\n *"')


@dataclass(frozen=True)
class Columns:
    """`labels` are in the order of first mention, and `codes` gives each row's place among them."""

    values: list[Array]
    labels: list[str]
    codes: Array


def read_columns(
    body: Body, numeric: Sequence[str], label: str | None, decimal: DecimalMark | None
) -> Columns:
    is_long = len(body.grid.utf8) > LONG_BYTES and body.delimiter not in (" ", WORKBOOK)
    if is_long and label not in numeric and (read := _in_bulk(body, numeric, label, decimal)):
        return read
    sheet = body.sheet()
    values = list(numbers(sheet, numeric, decimal))
    known: dict[str, int] = {}
    codes = _codes(sheet.filled(label).tolist() if label else [], known)
    return Columns(values, list(known), codes)


def _codes(labels: Iterable[str], known: dict[str, int]) -> Array:
    return np.array([known.setdefault(label, len(known)) for label in labels], np.int32)


def _in_bulk(
    body: Body, numeric: Sequence[str], label: str | None, decimal: DecimalMark | None
) -> Columns | None:
    import pyarrow as pa
    from pyarrow import csv

    first_rows = list(islice(body.rows(), _FIRST_ROWS))
    first = body.grid.sheet(body.delimiter, iter(first_rows), body.positions, body.width)
    try:
        mark = decimal or decimal_mark(first, numeric)
    except InputError:
        return None  # A later row may settle it.
    marked = any((np.strings.find(first.columns[name], mark) >= 0).any() for name in numeric)
    if body.delimiter == ";" and not (decimal or marked):
        mark = _NO_MARK  # A later 1.234 would be ambiguous.

    # Rows may end in more delimiters than the header does.
    names = [str(i) for i in range(max(body.width, len(first_rows[0][1])))]
    types = {names[body.positions[name]]: pa.float64() for name in numeric}
    if label:
        types[names[body.positions[label]]] = pa.dictionary(pa.int32(), pa.string())
    if len(types) < len(body.positions):
        return None  # Two spellings of one column.
    types |= dict.fromkeys(names[body.width :], pa.null())

    utf8, (start, stop) = body.grid.utf8, _span(body)
    quoted = utf8.find(b'"', start) >= 0
    if quoted and _opens_after_spaces(utf8, start, body.delimiter):
        return None
    known: dict[str, int] = {}
    # These grow in place, so that the table is never held twice.
    grown, codes = [bytearray() for _ in numeric], bytearray()
    try:
        for batch in csv.open_csv(
            pa.py_buffer(utf8)[start:stop],
            csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            csv.ParseOptions(delimiter=body.delimiter, newlines_in_values=quoted),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                decimal_point=mark,
            ),
        ):
            for column, cells in zip(grown, batch.columns, strict=False):
                if cells.null_count or not (np.abs(_array(cells)) <= LARGEST).all():
                    return None
                column += _array(cells).data
            if label:
                cells = batch.column(len(numeric))
                written = cells.dictionary.to_pylist()
                labels = [composed(text).strip() for text in written]
                if not all(labels) or _READ_DIFFERENTLY.search("\n".join(["", *written])):
                    return None
                codes += _codes(labels, known).take(_array(cells.indices)).data
    except pa.ArrowException:
        return None
    columns = [np.frombuffer(column) for column in grown]
    may_have_lost_rows = quoted and len(columns[0]) != utf8.count(b"\n", start, stop)
    if may_have_lost_rows and not body.grid.is_well_quoted(body.delimiter):
        return None
    return Columns(columns, list(known), np.frombuffer(codes, np.int32))


def _opens_after_spaces(utf8: bytes, start: int, delimiter: str) -> bool:
    """Whether a quoted cell that pyarrow would take for plain text holds a delimiter or a break."""
    ends = rf"{re.escape(delimiter)}\r\n"
    cell = re.compile(rf'[{ends}] +"(?:[^"{ends}]|"")*+[{ends}]'.encode())
    return utf8.find(b' "', start) >= 0 and bool(cell.search(utf8, start))


def _array(cells: Any) -> Array:
    """pyarrow's own `to_numpy` imports pandas."""
    return np.from_dlpack(cells)


def _span(body: Body) -> tuple[int, int]:
    """From the header's line break, and without the empty rows that spreadsheets end with."""
    utf8 = body.grid.utf8
    *_, header_end = islice(re.finditer(rb"\r\n?|\n", utf8), body.header_line)
    tail = utf8[-_BLOCK_BYTES:]
    blank = tail[len(tail.rstrip(f"{body.delimiter} \r\n".encode())) :]
    return header_end.end() - 1, len(utf8) - len(blank.lstrip(f"{body.delimiter} ".encode()))
