"""Finished work, kept so that an interrupted or enlarged sweep need not repeat it.

Each task leaves one zip file, written atomically. A member is one cell's outcome on one chunk of
replicates: a line of JSON that gives the arrays' names and shapes, then their float64 bytes.
"""

import json
import math
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from simnet.engine.outcome import Outcome
from simnet.io.files import atomically
from simnet.scenario.keys import digest

PARTS = "parts"
_WORTH_TESTING = 200
_PART = re.compile(r"[0-9a-f]{24}\.zip|\.[0-9a-f]{24}\.zip\.partial")


def parts_in(folder: Path) -> list[Path]:
    """The store's own files, whole or half written. Any others beside them are the user's."""
    return sorted(path for path in (folder / PARTS).glob("*") if _PART.fullmatch(path.name))


class Store:
    """Without a `folder` it keeps outcomes in memory. It may borrow from `neighbours`."""

    def __init__(self, folder: Path | None, neighbours: Sequence[Path] = ()) -> None:
        self._folder = folder / PARTS if folder else None
        self._index: dict[str, list[tuple[range, Path]]] = defaultdict(list)
        self._chosen: dict[tuple[str, int], dict[range, Path | Outcome]] = {}
        self._open = lru_cache(maxsize=64)(zipfile.ZipFile)
        self._checked: dict[Path, Path | None] = {}
        if folder:
            (folder / PARTS).mkdir(exist_ok=True)
            for path in (path for each in [folder, *neighbours] for path in parts_in(each)):
                for member in self._members(path):
                    key, first, stop = member.split("_")
                    self._index[key].append((range(int(first), int(stop)), path))

    def _members(self, path: Path, verify: bool = False) -> list[str]:
        """None of them if the file is damaged, as by a power cut: that work is done again."""
        try:
            archive = self._open(path)
            whole = _part_name(archive.namelist()) == path.name
            return archive.namelist() if whole and not (verify and archive.testzip()) else []
        except Exception:  # Damage can pass for encryption, any compression, or a later zip format.
            return []

    def _usable(self, path: Path) -> Path | None:
        """The file's place in this store, once its checksums hold."""
        if path not in self._checked and self._folder:
            own = self._folder / path.name
            self._checked[path] = own if self._members(path, verify=True) else None
            if self._checked[path] and path != own:
                self._open.cache_clear()
                with path.open("rb") as source, atomically(own) as copy:
                    shutil.copyfileobj(source, copy)
        return self._checked[path]

    def ranges(self, key: str, replicates: int) -> list[range]:
        """Stored chunks below `replicates`, in order and without overlap."""
        chosen = self._chosen[key, replicates] = {}
        reached = 0
        for chunk, path in sorted(self._index[key], key=lambda it: (it[0].start, -it[0].stop)):
            if reached <= chunk.start and chunk.stop <= replicates and (own := self._usable(path)):
                chosen[chunk], reached = own, chunk.stop
        return list(chosen)

    def put(self, outcomes: Mapping[tuple[str, int], Outcome], chunk: range) -> None:
        """Keep a task's outcomes, each under its cell's key and number of replicates."""
        path = None
        if self._folder and outcomes:
            members = {_member(key, chunk): outcome for (key, _), outcome in outcomes.items()}
            path = self._folder / _part_name(list(members))
            self._open.cache_clear()
            with atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
                for member, outcome in members.items():
                    archive.writestr(member, _encode(outcome))
        for cell, outcome in outcomes.items():
            self._chosen[cell][chunk] = path or outcome

    def outcomes(self, key: str, replicates: int) -> Iterator[Outcome]:
        chosen = self._chosen[key, replicates]
        for chunk, kept in sorted(chosen.items(), key=lambda it: it[0].start):
            if isinstance(kept, Path):
                kept = _decode(self._open(kept).read(_member(key, chunk)))
            yield kept

    def close(self) -> None:
        self._open.cache_clear()


def _part_name(members: list[str]) -> str:
    """Also the checksum of the list of members, for which zip has none."""
    return f"{digest(members)}.zip"


def _member(key: str, chunk: range) -> str:
    return f"{key}_{chunk.start}_{chunk.stop}"


def _encode(outcome: Outcome) -> bytes:
    """A column that never changes, as traffic often does not, is kept as its one value."""
    header: dict[str, Any] = {group: {} for group in vars(outcome)}
    arrays = []
    for group, columns in vars(outcome).items():
        for name, array in columns.items():
            flat = array.ravel()
            is_level = (
                len(flat) > _WORTH_TESTING and flat[0] == flat[-1] and np.all(flat == flat[0])
            )
            arrays.append(flat[:1] if is_level else flat)
            header[group][name] = array.shape, len(arrays[-1])
    return json.dumps(header).encode() + b"\n" + np.concatenate(arrays, dtype="<f8").tobytes()


def _decode(member: bytes) -> Outcome:
    end = member.index(b"\n")
    numbers, groups = np.frombuffer(member, "<f8", offset=end + 1).copy(), json.loads(member[:end])
    for columns in groups.values():
        for name, (shape, size) in columns.items():
            kept, numbers = numbers[:size], numbers[size:]
            columns[name] = (
                kept.reshape(shape) if size == math.prod(shape) else np.full(shape, kept[0])
            )
    return Outcome(**groups)
