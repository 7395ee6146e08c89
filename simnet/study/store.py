"""Finished work, kept so that an interrupted or enlarged sweep need not repeat it.

Each task leaves one zip file, written atomically. A member is one cell's outcome on one chunk of
replicates: a line of JSON that gives the arrays' names and shapes, then their float64 bytes.
"""

import json
import math
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from simnet.engine.outcome import Outcome
from simnet.schema.files import atomically
from simnet.study.identity import digest

PARTS = "parts"


class Store:
    """Without a `folder` it keeps outcomes in memory. It may borrow from `neighbours`."""

    def __init__(self, folder: Path | None, neighbours: Sequence[Path] = ()) -> None:
        self._folder = folder / PARTS if folder else None
        self._index: dict[str, dict[range, Path]] = defaultdict(dict)
        self._chosen: dict[tuple[str, int], dict[range, Path | Outcome]] = {}
        self._open = lru_cache(maxsize=64)(zipfile.ZipFile)
        self._checked: dict[Path, Path | None] = {}
        if self._folder:
            self._folder.mkdir(exist_ok=True)
            for parent in [*(each / PARTS for each in neighbours), self._folder]:
                for path in sorted(parent.glob("*.zip")):
                    self._list(path)

    def _list(self, path: Path) -> None:
        try:
            for name in self._open(path).namelist():
                key, first, stop = name.split("_")
                self._index[key][range(int(first), int(stop))] = path
        except (OSError, ValueError, zipfile.BadZipFile):
            pass  # Damaged, as by a power cut: that work is done again.

    def _usable(self, path: Path) -> Path | None:
        """The file's place in this store, once its checksums hold."""
        if path not in self._checked and self._folder:
            own = self._folder / path.name
            self._checked[path] = None if self._open(path).testzip() else own
            if self._checked[path] and path != own:
                with path.open("rb") as source, atomically(own) as copy:
                    shutil.copyfileobj(source, copy)
        return self._checked[path]

    def ranges(self, key: str, replicates: int) -> list[range]:
        """Stored chunks below `replicates`, in order and without overlap."""
        chosen = self._chosen[key, replicates] = {}
        reached = 0
        for chunk, path in sorted(
            self._index[key].items(), key=lambda it: (it[0].start, -it[0].stop)
        ):
            if reached <= chunk.start and chunk.stop <= replicates and (own := self._usable(path)):
                chosen[chunk], reached = own, chunk.stop
        return list(chosen)

    def put(self, outcomes: Mapping[tuple[str, int], Outcome], chunk: range) -> None:
        """Keep a task's outcomes, each under its cell's key and number of replicates."""
        path = None
        if self._folder and outcomes:
            members = {_member(key, chunk): outcome for (key, _), outcome in outcomes.items()}
            path = self._folder / f"{digest(list(members))}.zip"
            self._open.cache_clear()
            with atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
                for member, outcome in members.items():
                    archive.writestr(member, _encode(outcome))
        for cell, outcome in outcomes.items():
            self._chosen[cell][chunk] = path or outcome

    def outcomes(self, key: str, replicates: int) -> Iterator[Outcome]:
        for chunk, kept in sorted(
            self._chosen[key, replicates].items(), key=lambda it: it[0].start
        ):
            if isinstance(kept, Path):
                kept = _decode(self._open(kept).read(_member(key, chunk)))
            yield kept

    def close(self) -> None:
        self._open.cache_clear()


def _member(key: str, chunk: range) -> str:
    return f"{key}_{chunk.start}_{chunk.stop}"


def _encode(outcome: Outcome) -> bytes:
    groups = vars(outcome)
    shapes = {
        group: {name: a.shape for name, a in columns.items()} for group, columns in groups.items()
    }
    arrays = [array.ravel() for columns in groups.values() for array in columns.values()]
    return json.dumps(shapes).encode() + b"\n" + np.concatenate(arrays, dtype="<f8").tobytes()


def _decode(member: bytes) -> Outcome:
    header, _, body = member.partition(b"\n")
    numbers, groups = np.frombuffer(body, "<f8"), json.loads(header)
    for columns in groups.values():
        for name, shape in columns.items():
            size = math.prod(shape)
            columns[name], numbers = numbers[:size].reshape(shape), numbers[size:]
    return Outcome(**groups)
