"""Finding named columns in a delimited file or a workbook, and keeping their cells as written."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.dtypes import StringDType

from simnet.io.files import MAX_FILE_BYTES, composed, read_utf8, read_workbook
from simnet.schema.base import Array
from simnet.schema.errors import InputError, listed

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = (",", ";", "\t", "|", " ")
WORKBOOK = "xlsx"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
END_MARK = "EOF"
HEADER_SEARCH_ROWS = 100
_BATCH_ROWS = 2000
_SPACED_DECIMAL_COMMAS = r"\s*[\w-]+(\s+-?\d+(,\d+)?){2,}\s*"

Row = tuple[int, list[str]]


def plain(name: str) -> str:
    """A header without the differences that people do not mean: case and spacing."""
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a quoted cell of several lines holds a line with as many cells as a row."""
    later_lines = (line for cell in cells for line in cell.split("\n")[1:])
    return any(line.count(delimiter) >= max(1, len(cells) - 1) for line in later_lines)


def _is_row_in_one_cell(cells: list[str], width: int) -> bool:
    """Whether another delimiter would give a whole row, with a number at its end."""
    splits = (cells[0].strip().split(delimiter) for delimiter in DELIMITERS)
    return len(cells) == 1 < width and any(
        len(row) == width and re.fullmatch(r"[-+]?[\d.,]+", row[-1]) and row[0][-1:] != ":"
        for row in splits
    )


def _uncommented(header: list[str], delimiter: str) -> list[str]:
    first = header[0].lstrip("#")
    return header[1:] if delimiter == " " and not first else [first, *header[1:]]


@dataclass(frozen=True)
class Sheet:
    """Columns of text, with the line that each row came from."""

    path: Path | str
    delimiter: str
    columns: dict[str, Array]
    lines: Array
    counted_in: str = "line"

    def place(self, row: int) -> str:
        return f"{self.path}, {self.counted_in} {self.lines[row]}"

    def error(self, row: int | np.integer, problem: str) -> InputError:
        return InputError(f"{self.place(int(row))}: {problem}")

    def filled(self, column: str) -> Array:
        cells = self.columns[column]
        if (empty := cells == "").any():
            formula = " (or is a formula saved without its value)" * (self.delimiter == WORKBOOK)
            problem = f"column {column!r} is empty{formula}. Fill it in, or delete the row."
            raise self.error(empty.argmax(), problem)
        return cells


@dataclass(frozen=True)
class Body:
    """The rows below a header, not yet read, and the places of the wanted columns in them."""

    grid: "Grid"
    delimiter: str
    header_line: int
    header: list[str]
    positions: dict[str, int]
    #: Whether a line of one cell is passed over. Among edges it may be a node.
    has_footers: bool = False
    #: The lines that were passed over, as no samples.
    skipped: dict[str, None] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.header)

    def skips(self, cells: list[str]) -> bool:
        first = cells[0].strip()
        is_lone = len(cells) == 1 < self.width and not first.isdecimal()
        is_footer = self.has_footers and is_lone and not _is_row_in_one_cell(cells, self.width)
        is_end = first in ("\x1a", END_MARK) and not "".join(cells[1:]).strip()
        # Joined files repeat their header, but one of numbers could be a sample.
        is_header = cells == self.header and any(map(str.isalpha, "".join(cells)))
        if skipped := is_footer or is_end or is_header:
            self.skipped[" ".join(cells).strip()] = None
        return skipped

    def notes(self) -> list[str]:
        skipped = listed((repr(text[:40]) for text in self.skipped), 4)
        return [
            *[f"Skipped lines that are not samples: {skipped}."] * bool(skipped),
            *self.grid.notes,
        ]

    def rows(self) -> Iterator[Row]:
        below = dropwhile(lambda row: row[0] <= self.header_line, self.grid.rows(self.delimiter))
        for line, cells in below:
            if (cells[-1] and len(cells) > 1 and cells != self.header) or not self.skips(cells):
                yield line, cells

    def top(self) -> list[Row]:
        return list(islice(self.rows(), HEADER_SEARCH_ROWS))

    def sheet(self) -> Sheet:
        return self.grid.sheet(self.delimiter, self.rows(), self.positions, self.width)

    def place(self, row: int) -> str:
        line, _ = next(islice(self.rows(), row, None))
        return f"{self.grid.path}, line {line}"


class Grid:
    """A file as rows of cells, under each delimiter that it might use."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self.path = path
        self._workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
        self._cells = read_workbook(path, sheet) if self._workbook else []
        self.utf8 = b"" if self._workbook else read_utf8(path)
        self.delimiters = (WORKBOOK,) if self._workbook else DELIMITERS
        self.notes: dict[str, None] = {}

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def _lines(self) -> Iterator[str]:
        return map(composed, io.TextIOWrapper(io.BytesIO(self.utf8), "utf-8"))

    def _reader(self, delimiter: str, strict: bool = False) -> "Reader":
        lines = self._lines()
        if delimiter == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        csv.field_size_limit(MAX_FILE_BYTES)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def is_well_quoted(self, delimiter: str) -> bool:
        """Whether every quoted cell is closed, and ends where it is closed, as RFC 4180 asks."""
        try:
            deque(self._reader(delimiter, strict=True), maxlen=0)
        except csv.Error:
            return False
        return True

    def rows(self, delimiter: str, checked: bool = True) -> Iterator[Row]:
        """The rows that are not blank, with their line numbers."""
        if self._workbook:
            yield from (row for row in enumerate(self._cells, 1) if "".join(row[1]).strip())
            return
        reader, before = self._reader(delimiter), 0
        for cells in reader:
            if checked and reader.line_num > before + 1 and _swallows_rows(cells, delimiter):
                if not self.is_well_quoted(delimiter):
                    problem = "a quotation mark opens a cell that runs over the rows below."
                    raise self.error(before + 1, f"{problem} Close it, or remove it.")
                note = f"line {before + 1}: a quoted cell holds lines that look like rows"
                self.notes[f"{self.path.name}, {note}. They were read as its text."] = None
                checked = False
            before = reader.line_num
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield before, cells

    def top(self, delimiter: str) -> list[Row]:
        return list(islice(self.rows(delimiter, checked=False), HEADER_SEARCH_ROWS))

    def find_header(self, names: Sequence[str]) -> tuple[str, Row] | None:
        """The delimiter and the first row that has all these names."""
        wanted = set(map(plain, names))
        for delimiter in self.delimiters:
            top = self.top(delimiter)
            for (line, cells), below in zip(top, [*top[1:], *top[-1:]], strict=True):
                row = line, cells if wanted & {plain(cells[0])} else _uncommented(cells, delimiter)
                # Spaces also split a title into words, which are then too many.
                is_title = delimiter == " " and len(row[1]) > len(below[1])
                if not is_title and wanted.issubset(map(plain, row[1])):
                    return delimiter, row
        return None

    def drop_comments(self, headers: Sequence[Sequence[str]]) -> None:
        """Blank the lines that begin with # or %, but uncomment a header just above the data."""
        if not re.search(rb"(?m)^[ \t]*[#%]", self.utf8):
            return
        lines = "".join(self._lines()).split("\n")
        comments = [line.lstrip().startswith(("#", "%")) for line in lines]
        kept = ["" if comment else line for line, comment in zip(lines, comments, strict=True)]
        marked = set(re.findall(r"[,;|\s]([#%]\w+)(?=[,;|\s])", "\n".join([*kept, ""])))
        for number, line in enumerate(lines if marked else (), 1):
            if (name := re.split(r"[,;|\s]", line.lstrip())[0]) in marked:
                problem = f"this could be a comment, or begin with the name {name}."
                raise self.error(number, f"{problem} Delete it, or put quotation marks around it.")
        first = next((i for i, line in enumerate(kept) if line.strip()), 0)
        above = lines[first - 1].lstrip("#% \t") if first else ""
        words = set(map(plain, re.split(r"[,;|\s]+", above)))
        if any(words.issuperset(map(plain, names)) for names in headers):
            kept[first - 1] = above
        self.utf8 = "\n".join(kept).encode()

    def named(self, names: Sequence[str]) -> Body:
        """The columns called `names`, wherever the header is."""
        found = self.find_header(names)
        if found is None:
            raise self.missing(names)
        return self.below(*found, names)

    def unnamed(self) -> tuple[str, list[Row]]:
        """The delimiter and the rows, without titles, of a file that may have no header."""

        def splits(delimiter: str) -> bool:
            top = self.top(delimiter)
            if delimiter == "," and all(
                re.fullmatch(_SPACED_DECIMAL_COMMAS, ",".join(c)) for _, c in top[-3:]
            ):
                return False
            return 2 * sum(len(cells) > 1 for _, cells in top) > len(top)

        # The comma comes last but one, because it may be a decimal mark.
        for delimiter in sorted(self.delimiters, key=lambda d: (d == " ", d == ",")):
            if splits(delimiter):
                rows = self.rows(delimiter)
                if kept := list(dropwhile(lambda row: not "".join(row[1][1:]).strip(), rows)):
                    return delimiter, kept
        raise InputError(f"{self.path} has no rows of two or more columns.")

    def below(self, delimiter: str, header: Row, names: Sequence[str]) -> Body:
        positions = {name: self._position(name, header) for name in names}
        return Body(self, delimiter, *header, positions)

    def sheet(
        self, delimiter: str, rows: Iterator[Row], positions: dict[str, int], width: int
    ) -> Sheet:
        lines: list[Array] = []
        parts: dict[str, list[Array]] = {name: [] for name in positions}
        while batch := list(islice(rows, _BATCH_ROWS)):
            table = [c if len(c) == width else self._fit(n, c, width, delimiter) for n, c in batch]
            lines.append(np.array([line for line, _ in batch]))
            for name, position in positions.items():
                parts[name].append(np.array([cells[position] for cells in table], StringDType()))
        if not lines:
            raise InputError(f"{self.path} has no rows of data.")
        columns = {name: np.strings.strip(np.concatenate(part)) for name, part in parts.items()}
        return Sheet(self.path, delimiter, columns, np.concatenate(lines))

    def _fit(self, line: int, cells: list[str], width: int, delimiter: str) -> list[str]:
        if _is_row_in_one_cell(cells, width):
            remedy = "Give it the other rows' delimiter, and no quotation marks around it all."
            raise self.error(line, f"this row is all in one cell. {remedy}")
        if delimiter == " " and len(cells) < width:
            remedy = (
                "Spaces do not show which is missing. Write NA in its place, or delete the row."
            )
            raise self.error(line, f"only {len(cells)} cells where {width} were expected. {remedy}")
        if "".join(cells[width:]).strip():
            remedy = "Put quotation marks around any value that holds the delimiter."
            raise self.error(line, f"{len(cells)} cells where {width} were expected. {remedy}")
        return [*cells, *[""] * width][:width]

    def _position(self, name: str, header: Row) -> int:
        line, cells = header
        if len(matches := places_of(name, cells)) > 1:
            raise self.error(line, f"{len(matches)} columns are called {name!r}. Rename one.")
        return matches[0]

    def likeliest_header(self, names: Sequence[str]) -> Row:
        rows = [row for delimiter in self.delimiters for row in self.top(delimiter)]
        if not rows:
            raise InputError(f"{self.path} is empty.")
        return min(rows, key=lambda row: (len(_absent(names, row[1])), len(row[1]) == 1))

    def missing(self, names: Sequence[str]) -> InputError:
        line, header = self.likeliest_header(names)
        return self.error(line, no_column(names, header))


def _absent(names: Sequence[str], header: Sequence[str]) -> list[str]:
    return [name for name in names if plain(name) not in map(plain, header)]


def no_column(names: Sequence[str], header: Sequence[str]) -> str:
    choices = listed((cell.strip()[:40] for cell in header), 24)
    return f"no column {listed(map(repr, _absent(names, header)))}. Choose from: {choices}."


def places_of(name: str, header: Sequence[str]) -> list[int]:
    """Of the columns called exactly so, or else but for case and spacing."""
    exact = [i for i, cell in enumerate(header) if cell.strip() == name]
    return exact or [i for i, cell in enumerate(header) if plain(cell) == plain(name)]
