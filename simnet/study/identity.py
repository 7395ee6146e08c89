"""A cell's identity: its key, together with the version of simnet that runs it."""

import platform
import time
import uuid
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from simnet.scenario.cells import Cell
from simnet.scenario.keys import digest
from simnet.schema.base import FIRST_IMPORTED

_PACKAGE = Path(__file__).parent.parent
#: Rooms that only show numbers. A change in them leaves stored work valid.
_PRESENTATION = ("report", "cli.py")


@cache
def code_digest() -> str:
    """If a file was edited since imports began, what runs is unknown, and this never recurs."""
    sources = sorted((path.relative_to(_PACKAGE).parts, path) for path in _PACKAGE.rglob("*.py"))
    paths = [path for parts, path in sources if parts[0] not in _PRESENTATION]
    texts = [path.read_text("utf-8") for path in paths]
    edits = [max(status.st_mtime, status.st_ctime) for status in map(Path.stat, paths)]
    if any(FIRST_IMPORTED < edit <= time.time() for edit in edits):
        return uuid.uuid4().hex
    return digest(texts, np.__version__)


def versions() -> dict[str, str]:
    libraries = ("simnet-estimation", "numpy", "scipy", "simpy", "networkx")
    return {"python": platform.python_version(), **{n: metadata.version(n) for n in libraries}}


def identity(cell: Cell) -> str:
    """Cells with the same identity have the same replicates."""
    return digest(code_digest(), cell.run_key, cell.stop)
