"""Digests of all that decides a cell's numbers: settings, input files and code."""

import hashlib
import json
import platform
import sys
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from simnet.scenario.cells import Cell
from simnet.scenario.written import plain_data
from simnet.schema.base import Section

_PACKAGE = Path(__file__).parent.parent
#: Rooms that only show numbers. A change in them leaves stored work valid.
_PRESENTATION = ("report", "cli.py")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_digest() -> str:
    sources = sorted((path.relative_to(_PACKAGE).parts, path) for path in _PACKAGE.rglob("*.py"))
    texts = [path.read_text("utf-8") for parts, path in sources if parts[0] not in _PRESENTATION]
    return digest(texts, np.__version__)


def versions() -> dict[str, str]:
    libraries = ("simnet-estimation", "numpy", "scipy", "simpy", "networkx")
    return {"python": platform.python_version(), **{n: metadata.version(n) for n in libraries}}


class Identities:
    """`of_cells[i]` leaves out what cannot change a replicate: `replicates`, `label` and `plot`."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        #: The SHA-256 of each input file.
        self.inputs: dict[str, str] = {}
        self._sections: dict[int, str] = {}
        self.of_cells = [self._of_cell(cell) for cell in cells]

    def _of_cell(self, cell: Cell) -> str:
        parts = [
            self._of(value) for name, value in cell.scenario if name not in ("replicates", "plot")
        ]
        return digest(code_digest(), parts)

    def _of(self, section: Any) -> str:
        if id(section) not in self._sections:
            settings = plain_data(section, self._of_file)
            if isinstance(settings, dict):
                settings.pop("label", None)
            self._sections[id(section)] = digest(settings, _foreign_code(section))
        return self._sections[id(section)]

    def _of_file(self, path: Path) -> str:
        if str(path) not in self.inputs:
            self.inputs[str(path)] = file_digest(path)
        return self.inputs[str(path)]


def _foreign_code(section: Any) -> list[str]:
    """Digests of the files that define the user's own classes in a section."""
    if not isinstance(section, Section):
        return []
    own = [kind for kind in type(section).__mro__ if issubclass(kind, Section)]
    found = [_class_digest(kind) for kind in own if not kind.__module__.startswith("simnet.")]
    return found + [code for _, value in section for code in _foreign_code(value)]


def _class_digest(kind: type) -> str:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if path and Path(path).is_file():
        return file_digest(Path(path))
    # Typed into a notebook, where code can change unseen: such work is never reused.
    import uuid

    return uuid.uuid4().hex
