"""Strict conversion of a sheet's columns to numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from simnet.io.sheet import WORKBOOK, Sheet
from simnet.schema.base import Array

DecimalMark = Literal[".", ","]
LARGEST = 1e100

_OTHER = {".": ",", ",": "."}
#: The cells that always stand for a missing value.
MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL"])
TRUTH = {"true": "1", "false": "0"}
_REMEDY = (
    "If it marks a missing value, list it in `missing`. "
    "If the column holds categories, list it in `categorical`, or for a response set `positive`."
)
_SPACES = " \u00a0\u202f'’"
_GROUPED = {
    mark: re.compile(
        rf"[-+]?[1-9]\d{{0,2}}([{mark}{_SPACES}]\d{{3}})+({re.escape(_OTHER[mark])}\d*)?"
    )
    for mark in _OTHER
}


def is_numeral(cell: str) -> bool:
    return bool(
        re.fullmatch(r"\s*[-+−]?(\d[\d., \u00a0\u202f\u2019]*|[.,]\d+)([eE][-+]?\d+)?\s*", cell)
    )


def is_value(cell: str) -> bool:
    return is_numeral(cell) or cell.strip().lower() in TRUTH


def numbers(sheet: Sheet, columns: Sequence[str], decimal: DecimalMark | None = None) -> Array:
    """The values (columns, rows). Any cell that is not a finite number is an error."""
    mark = decimal or decimal_mark(sheet, columns)
    return np.array([column_of_numbers(sheet, column, mark) for column in columns])


def decimal_mark(sheet: Sheet, columns: Sequence[str]) -> str:
    """The mark that some cell proves to be decimal, as 0,5 does and 1,234 does not."""
    unproven: dict[str, tuple[int, str]] = {}
    in_workbook = sheet.delimiter == WORKBOOK
    for mark in _OTHER:
        for column in columns:
            cells, doubt = sheet.columns[column], None
            for row in np.flatnonzero(np.strings.find(cells, mark) >= 0):
                if _GROUPED[mark].fullmatch(cells[row]):
                    if _OTHER[mark] in cells[row] or cells[row].count(mark) > 1:
                        return _OTHER[mark]
                    doubt = doubt or (int(row), cells[row])
                elif is_numeral(cells[row]):
                    if not (in_workbook and mark == "."):
                        return mark
                    break  # A true number says nothing of what was typed in other columns.
            else:
                unproven |= {mark: unproven.get(mark, doubt)} if doubt else {}
    if sheet.delimiter not in (";", WORKBOOK):  # Only there might 1.234 mean 1234.
        unproven.pop(".", None)
    if unproven:
        at, cell = next(iter(unproven.values()))
        raise sheet.error(
            at,
            f"{cell!r} could hold a decimal mark or a thousands separator. "
            'Set decimal: "," or decimal: "." beside the path.',
        )
    return "."


def column_of_numbers(
    sheet: Sheet, column: str, mark: str, missing: Collection[str] | None = None
) -> Array:
    """NaN for a cell that is one of the `missing` marks. Without them, none may be empty."""
    cells = sheet.filled(column) if missing is None else sheet.columns[column]
    absent = np.zeros(len(cells), bool)
    for text in missing or ():
        absent |= cells == text
    cells = np.where(absent, "0", cells)
    values = None
    if not any((np.strings.find(cells, sign) >= 0).any() for sign in (_OTHER[mark], "_")):
        with suppress(ValueError):
            pointed = cells if mark == "." else np.strings.replace(cells, ",", ".")
            values = pointed.astype(np.float64)
    if values is None:
        values = np.array([sheet_number(sheet, cell, mark) for cell in cells])
    if (wrong := ~(np.abs(values) <= LARGEST)).any():
        row = wrong.argmax()
        remedy = "Correct it, or delete the row." if missing is None else _REMEDY
        raise sheet.error(
            row,
            f"column {column!r} holds {cells[row]!r}, which is not a number within ±1e100 "
            f"with the decimal mark {mark!r}. {remedy}",
        )
    return np.where(absent, np.nan, values)


def sheet_number(sheet: Sheet, cell: str, mark: str) -> float:
    """In a workbook the mark applies only to numbers that were typed as text."""
    is_typed = sheet.delimiter != WORKBOOK or "," in cell or _GROUPED["."].fullmatch(cell)
    return written_number(TRUTH.get(cell.lower(), cell), mark if is_typed else ".")


def written_number(cell: str, mark: str | None = None) -> float:
    """NaN if it is none. Unless a mark is given, any comma is the decimal one."""
    mark = mark or ("," if "," in cell else ".")
    cell = cell.replace("−", "-")
    if _GROUPED[_OTHER[mark]].fullmatch(cell):
        cell = re.sub(f"[{_OTHER[mark]}{_SPACES}]", "", cell)
    if _OTHER[mark] in cell or "_" in cell:
        return np.nan
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan
