"""Converts the rows of a long file by pyarrow.

`sheet` and `numerals` say what a file means, and name its faults. This leaves to them any file with
a cell that pyarrow might read differently.
"""

import re
from collections import deque
from csv import reader as cells_of
from itertools import islice
from typing import Any

import numpy as np

from simnet.io.files import composed
from simnet.io.frame import Frame, Labels, Wanted
from simnet.io.numerals import LARGEST, decimal_mark
from simnet.io.sheet import END_MARK, Body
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


def read(body: Body, wanted: Wanted) -> Frame | None:
    import pyarrow as pa
    from pyarrow import csv

    first_rows = list(islice(body.rows(), _FIRST_ROWS))
    first = body.grid.sheet(body.delimiter, iter(first_rows), body.positions, body.width)
    try:
        mark = wanted.decimal or decimal_mark(first, list(wanted.numeric))
    except InputError:
        return None  # A later row may settle it.
    marked = any((np.strings.find(first.columns[k], mark) >= 0).any() for k in wanted.numeric)
    if body.delimiter == ";" and not (wanted.decimal or marked):
        mark = _NO_MARK  # A later 1.234 would be ambiguous.

    # Rows may end in more delimiters than the header does.
    names = [str(i) for i in range(max(body.width, len(first_rows[0][1])))]
    text = pa.dictionary(pa.int32(), pa.string())
    kinds = [*((k, pa.float64()) for k in wanted.numeric), *((k, text) for k in wanted.textual)]
    types = {names[body.positions[name]]: kind for name, kind in kinds}
    utf8, (start, stop) = body.grid.utf8, _span(body)
    quoted = utf8.find(b'"', start) >= 0
    if len(types) < len(kinds) or (quoted and _opens_after_spaces(utf8, start, body.delimiter)):
        return None
    types |= dict.fromkeys(names[body.width :], pa.null())
    marks = frozenset.intersection(*wanted.numeric.values() or [frozenset([""])])
    # These grow in place, so that the table is never held twice.
    grown = {name: bytearray() for name in wanted.numeric}
    labels: dict[str, list[Labels]] = {name: [] for name in wanted.textual}

    def odd_row(row: Any) -> str:
        is_lone = row.actual_columns == 1
        return (
            "skip"
            if is_lone and body.skips(next(cells_of([row.text], delimiter=body.delimiter)))
            else "error"
        )

    try:
        for batch in csv.open_csv(
            pa.py_buffer(utf8)[start:stop],
            csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            csv.ParseOptions(
                delimiter=body.delimiter, newlines_in_values=quoted, invalid_row_handler=odd_row
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=list(marks),
                decimal_point=mark,
            ),
        ):
            columns, blank = iter(batch.columns), np.ones(batch.num_rows, bool)
            for column, cells in zip(grown.values(), columns, strict=False):
                values = _array(cells)
                if np.count_nonzero(np.abs(values) <= LARGEST) + cells.null_count < len(values):
                    return None
                blank &= np.isnan(values)
                column += values.data
            for (name, parts), cells in zip(labels.items(), columns, strict=False):
                written, codes = cells.dictionary.to_pylist(), _array(cells.indices)
                if _READ_DIFFERENTLY.search("\n".join(["", *written])):
                    return None
                parts.append(Labels([composed(each).strip() for each in written], codes))
                if blank.any():
                    heading = body.header[body.positions[name]].strip()
                    blank &= np.isin(parts[-1].texts, ["", END_MARK, heading])[codes]
            if blank.any():  # It may be no row at all.
                return None
    except pa.ArrowException:
        return None
    numbers = {name: np.frombuffer(column) for name, column in grown.items()}
    joined = {name: Labels.joined(parts) for name, parts in labels.items()}
    rows = len([*numbers.values(), *(each.codes for each in joined.values())][0])
    if quoted and rows != utf8.count(b"\n", start, stop):
        deque(body.rows(), maxlen=0)  # They are checked for quotes that swallow rows.
    return Frame(rows, numbers, joined, body.place)


def _opens_after_spaces(utf8: bytes, start: int, delimiter: str) -> bool:
    """Whether a quoted cell that pyarrow would take for plain text holds a delimiter or a break."""
    ends = rf"{re.escape(delimiter)}\r\n"
    cell = re.compile(rf'[{ends}] +"(?:[^"{ends}]|"")*+[{ends}]'.encode())
    return utf8.find(b' "', start) >= 0 and bool(cell.search(utf8, start))


def _array(cells: Any) -> Array:
    """pyarrow's own `to_numpy` imports pandas, so it is kept for cells with gaps."""
    return cells.to_numpy(zero_copy_only=False) if cells.null_count else np.from_dlpack(cells)


def _span(body: Body) -> tuple[int, int]:
    """From the header's line break, and without the empty rows that spreadsheets end with."""
    utf8 = body.grid.utf8
    breaks = islice(re.finditer(rb"\r\n?|\n", utf8), body.header_line)
    tail = utf8[-_BLOCK_BYTES:]
    blank = tail[len(tail.rstrip(f"{body.delimiter} \r\n".encode())) :]
    stop = len(utf8) - len(blank.lstrip(f"{body.delimiter} ".encode()))
    return max((each.end() - 1 for each in breaks), default=0), stop
