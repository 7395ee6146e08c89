"""Reading the files that users name, and writing files safely."""

import io
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from simnet.schema.errors import InputError, listed

MAX_FILE_BYTES = 2 * 10**9


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    if not path.is_file():
        raise InputError(f"there is no file {path}. Check the path.")
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    text = charset_normalizer.from_bytes(
        read_bytes(path, limit), cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if text is None:
        raise InputError(f"{path} is not text. Save it as UTF-8.")
    return unicodedata.normalize("NFC", str(text))  # So that names which look alike are equal.


def read_workbook(path: Path, sheet: str | None) -> list[list[str]]:
    """Cells as text, numbers with a decimal point. Formulas give the values last saved."""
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


def readable(text: str) -> str:
    """Python keeps a path's bytes that are not valid in the locale as what UTF-8 cannot hold."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def path_as_text(path: Path) -> str:
    """For a scenario. YAML cannot hold bytes that are not valid in the locale, but a URL can."""
    return str(path) if readable(str(path)) == str(path) else path.as_uri()


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
