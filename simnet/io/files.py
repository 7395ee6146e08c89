"""Reading the files that users name, and writing files safely."""

import gzip
import io
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from simnet.schema.errors import InputError, listed

MAX_FILE_BYTES = 2 * 10**9


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file whose name ends in .gz is unpacked."""
    if not path.is_file():
        raise InputError(f"there is no file {path}. Check the path.")
    try:
        if fits := path.stat().st_size <= limit:
            content = _unpacked(path, limit) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None
    if not fits or len(content) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 1e6:,.0f} MB.")
    return content


def _unpacked(path: Path, limit: int) -> bytes:
    with gzip.open(path) as file:
        return file.read(limit + 1)


def read_utf8(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """A text file in UTF-8. One that is valid as it stands is never taken for anything else."""
    content = read_bytes(path, limit)
    if content.isascii():
        return content
    from bs4 import UnicodeDammit

    return (
        UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    ).encode()


def composed(text: str) -> str:
    """So that names which look alike are equal."""
    return unicodedata.normalize("NFC", text)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return composed(read_utf8(path, limit).decode())


def read_workbook(path: Path, sheet: str | None) -> list[list[str]]:
    """Cells as text, numbers with a decimal point. Formulas give the values last saved."""
    import openpyxl

    content = io.BytesIO(read_bytes(path))
    try:
        pages = {}
        for page in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
            page.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
            if any(any(row) for row in page.values):
                pages[page.title] = page
        chosen = next(iter(pages)) if sheet is None and len(pages) == 1 else sheet
        rows = list(pages[chosen].values) if chosen in pages else None
    except Exception:  # Damage surfaces as whatever the zip, XML or cell reader raises.
        problem = "is not an xlsx workbook, or is damaged. Save it as xlsx, or as CSV."
        raise InputError(f"{path} {problem}") from None
    if rows is None:
        raise InputError(f"{path} has data on the sheets [{listed(pages)}]. Name one with `sheet`.")
    return [[_as_text(cell) for cell in row] for row in rows]


def _as_text(cell: object) -> str:
    """A true 1.125 gets a fourth decimal, so that only typed text can look like thousands."""
    text = "" if cell is None else str(cell)
    return (
        f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
    )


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
