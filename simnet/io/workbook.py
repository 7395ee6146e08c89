"""A workbook's cells as text. Numbers always have a decimal point."""

import io
import zipfile
from pathlib import Path

from simnet.io.files import read_bytes
from simnet.schema.errors import InputError, listed

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def workbook_cells(path: Path, sheet: str | None) -> list[list[str]]:
    """Formulas give the values that were last saved with them."""
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(read_bytes(path)), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError):
        raise InputError(f"{path} is not an xlsx workbook. Save it as xlsx, or as CSV.") from None
    used = [page.title for page in book.worksheets if any(any(row) for row in page.values)]
    if sheet is None and len(used) == 1:
        sheet = used[0]
    if sheet not in used:
        raise InputError(f"{path} has data on the sheets [{listed(used)}]. Name one with `sheet`.")
    book[sheet].reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    return [["" if cell is None else str(cell) for cell in row] for row in book[sheet].values]
