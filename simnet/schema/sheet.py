"""Finding named columns in a delimited file or a workbook, and keeping their cells as written."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from simnet.schema.base import Array
from simnet.schema.errors import InputError, listed
from simnet.schema.files import read_bytes, read_text

DELIMITERS = (",", ";", "\t", "|", " ")
WORKBOOK = "xlsx"
HEADER_SEARCH_ROWS = 100
_BATCH_ROWS = 2000

Row = tuple[int, list[str]]


def plain(name: str) -> str:
    """A header without the differences that people do not mean: case and spacing."""
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


@dataclass(frozen=True)
class Sheet:
    """Columns of text, with the line that each row came from."""

    path: Path
    delimiter: str
    columns: dict[str, Array]
    lines: Array

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def filled(self, column: str) -> Array:
        cells = self.columns[column]
        for row in np.flatnonzero(cells == "")[:1]:
            raise self.error(row, f"column {column!r} is empty. Fill it in, or delete the row.")
        return cells


class Grid:
    """A file as rows of cells, under each delimiter that it might use."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path = path
        self._workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        self._cells = _workbook_cells(path, sheet) if self._workbook else []
        self._utf8 = b"" if self._workbook else read_text(path).encode()
        self.delimiters = (WORKBOOK,) if self._workbook else DELIMITERS

    def _lines(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._utf8), "utf-8")

    def tidy(self, numeric: Sequence[str], text: Sequence[str]) -> dict[str, Array] | None:
        """The named columns at C speed, if every row is whole and every number plainly written.

        Otherwise None: `named` then reads the file cell by cell, and names any fault.
        """
        names = [*numeric, *text]
        found = self.find_header({plain(name) for name in names}.issubset)
        if found is None or found[0] not in (",", "\t", "|") or len(set(names)) < len(names):
            return None
        delimiter, header = found
        positions = {name: self._position(name, header) for name in names}
        kinds = {positions[name]: "f8" if name in numeric else "O" for name in names}
        row = [(str(i), kinds.get(i, "U1")) for i in range(len(header[1]))]
        try:
            with warnings.catch_warnings(action="error"):
                table = np.loadtxt(
                    self._lines(), row, None, delimiter, skiprows=header[0], quotechar='"', ndmin=1
                )
        except (ValueError, UserWarning):
            return None
        return {name: table[str(position)] for name, position in positions.items()}

    def rows(self, delimiter: str) -> Iterator[Row]:
        """The rows that are not blank, with their line numbers."""
        if self._workbook:
            yield from (row for row in enumerate(self._cells, 1) if "".join(row[1]).strip())
            return
        lines: Iterator[str] = self._lines()
        if delimiter == " ":
            lines = (line.strip().replace("\t", " ") for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield reader.line_num, cells
        except csv.Error as error:
            place = f"{self.path}, line {reader.line_num}"
            raise InputError(f"{place}: {error}. Look for an unclosed quotation mark.") from None

    def top(self, delimiter: str) -> list[Row]:
        return list(itertools.islice(self.rows(delimiter), HEADER_SEARCH_ROWS))

    def find_header(self, accepts: Callable[[set[str]], bool]) -> tuple[str, Row] | None:
        """The delimiter and the first row whose plain names `accepts` takes for the header."""
        for delimiter in self.delimiters:
            for row in self.top(delimiter):
                if accepts({plain(cell) for cell in row[1]}):
                    return delimiter, row
        return None

    def named(self, names: Sequence[str]) -> Sheet:
        """The columns called `names`, wherever the header is."""
        wanted = {plain(name) for name in names}
        found = self.find_header(wanted.issubset)
        if found is None:
            raise self.missing(names)
        return self.below(*found, names)

    def unnamed(self) -> tuple[str, list[Row]]:
        """The delimiter and rows of a file that may have no header, without titles and comments."""

        def data(rows: Iterable[Row]) -> list[Row]:
            return [row for row in rows if not row[1][0].lstrip().startswith(("#", "%"))]

        def splits(delimiter: str) -> bool:
            top = data(self.top(delimiter))
            return bool(top) and 2 * sum(len(cells) > 1 for _, cells in top) > len(top)

        # The comma comes last but one, because it may be a decimal mark.
        for delimiter in sorted(self.delimiters, key=lambda d: (d == " ", d == ",")):
            if splits(delimiter):
                rows = data(self.rows(delimiter))
                titled = itertools.dropwhile(lambda row: not "".join(row[1][1:]).strip(), rows)
                if rows := list(titled):
                    return delimiter, rows
        raise InputError(f"{self.path} has no rows of two or more columns.")

    def below(self, delimiter: str, header: Row, names: Sequence[str]) -> Sheet:
        line, cells = header
        positions = {name: self._position(name, header) for name in names}
        rows = itertools.dropwhile(lambda row: row[0] <= line, self.rows(delimiter))
        return self.sheet(delimiter, rows, positions, len(cells))

    def sheet(
        self, delimiter: str, rows: Iterator[Row], positions: dict[str, int], width: int
    ) -> Sheet:
        lines: list[Array] = []
        parts: dict[str, list[Array]] = {name: [] for name in positions}
        while batch := list(itertools.islice(rows, _BATCH_ROWS)):
            table = [c if len(c) == width else self._fit(line, c, width) for line, c in batch]
            lines.append(np.array([line for line, _ in batch]))
            for name, position in positions.items():
                parts[name].append(np.array([cells[position] for cells in table], StringDType()))
        if not lines:
            raise InputError(f"{self.path} has no rows of data.")
        columns = {name: np.strings.strip(np.concatenate(part)) for name, part in parts.items()}
        return Sheet(self.path, delimiter, columns, np.concatenate(lines))

    def _fit(self, line: int, cells: list[str], width: int) -> list[str]:
        if "".join(cells[width:]).strip():
            raise InputError(
                f"{self.path}, line {line}: {len(cells)} cells where {width} were expected. "
                "Put quotation marks around any value that holds the delimiter."
            )
        return [*cells, *[""] * width][:width]

    def _position(self, name: str, header: Row) -> int:
        line, cells = header
        exact = [i for i, cell in enumerate(cells) if cell.strip() == name]
        matches = exact or [i for i, cell in enumerate(cells) if plain(cell) == plain(name)]
        if len(matches) > 1:
            raise InputError(
                f"{self.path}, line {line}: {len(matches)} columns are called {name!r}. Rename one."
            )
        return matches[0]

    def missing(self, names: Sequence[str]) -> InputError:
        def absent(row: Row) -> list[str]:
            return [name for name in names if plain(name) not in map(plain, row[1])]

        rows = [row for delimiter in self.delimiters for row in self.top(delimiter)]
        if not rows:
            return InputError(f"{self.path} is empty.")
        header = min(rows, key=lambda row: (len(absent(row)), len(row[1]) == 1))
        return InputError(
            f"{self.path}, line {header[0]}: no column {listed(map(repr, absent(header)))}. "
            f"Choose from: {listed((cell.strip()[:40] for cell in header[1]), 24)}."
        )


def _workbook_cells(path: Path, sheet: str | None) -> list[list[str]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(read_bytes(path)), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError):
        raise InputError(f"{path} is not an xlsx workbook. Save it again, or as CSV.") from None
    used = [page.title for page in book.worksheets if any(any(row) for row in page.values)]
    if sheet is None and len(used) == 1:
        sheet = used[0]
    if sheet not in used:
        raise InputError(f"{path} has data on the sheets [{listed(used)}]. Name one with `sheet`.")
    book[sheet].reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    return [["" if cell is None else str(cell) for cell in row] for row in book[sheet].values]
