"""Reading the files that users name, and writing files safely."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from simnet.schema.errors import InputError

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
