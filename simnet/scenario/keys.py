"""The key of a section: two have the same one if they have the same settings, files and code.

What cells share, which of them run together and what is reused all follow from these keys.
"""

import hashlib
import json
import os
import uuid
from collections import defaultdict
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from simnet.agent.protocol import Protocol, Scheduled
from simnet.io.files import MAX_FILE_BYTES
from simnet.scenario.own_code import OwnCode
from simnet.schema.base import Section
from simnet.schema.errors import InputError
from simnet.schema.in_memory import InMemory

_MOST_FILES_IN_FOLDER = 10_000


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stamps_under(path: Path) -> list[Any]:
    """For what is too large to read: it is the same only while nothing in it has been touched."""
    walk = os.walk(path, followlinks=True)
    inside = (Path(folder, name) for folder, _, names in walk for name in ["", *names])
    paths = sorted(islice(inside, _MOST_FILES_IN_FOLDER))
    if len(paths) == _MOST_FILES_IN_FOLDER:
        return [uuid.uuid4().hex]
    return [(str(each), _stamp(each)) for each in [path, *paths]]


class Keys:
    """Makes keys, and remembers the files and the code that went into them."""

    def __init__(self) -> None:
        #: The SHA-256 of each input file.
        self.files: dict[str, str] = {}
        #: The inputs that Python gave in place of files, by name.
        self.in_memory: dict[str, list[InMemory]] = defaultdict(list)
        self.code = OwnCode()
        self._stamps: dict[Path, tuple[int, ...] | None] = {}
        self._classes: dict[type, str] = {}

    def of(self, setting: Any) -> str:
        """A protocol's key leaves out its `label`, and its `stop` if that only cuts a run short."""
        if isinstance(setting, Protocol):
            cut_short = isinstance(setting, Scheduled) and setting.stop_is_prefix()
            setting = self._of_section(setting, ("label", "stop") if cut_short else ("label",))
        return digest(json.dumps(setting, default=self._of_object))

    def check_files(self) -> None:
        """Files are digested before they are read, so none may have changed by the end."""
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise InputError(f"{path} changed while it was being read. Run the command again.")

    def _of_object(self, value: Any) -> Any:
        if type(value) in (type(None), bool, int, float, str):
            return value
        if type(value) in (list, tuple, dict):
            items = value.items() if type(value) is dict else value
            return [type(value).__name__, *map(self._of_object, items)]
        if isinstance(value, Section):
            return self._of_section(value)
        if isinstance(value, InMemory):
            self.in_memory[value.name].append(value)
            return value.name
        return self._of_path(value) if isinstance(value, Path) else self.code.digest(value)

    def _of_section(self, section: Section, without: Collection[str] = ()) -> list[Any]:
        kind = type(section)
        fields = {name: getattr(section, name) for name in kind.model_fields if name not in without}
        private = section.__pydantic_private__
        # JSON is quick, but refuses a plug-in's tuple keys, and takes its Enum for a mere string.
        plain = kind.__module__.startswith("simnet.")
        key = self._of_class(kind)
        return [
            key,
            fields if plain else self._of_object(fields),
            private and self.code.digest(private),
        ]

    def _of_class(self, kind: type[Section]) -> str:
        if kind not in self._classes:
            homes = [each.__module__ for each in kind.__mro__ if issubclass(each, Section)]
            own = {home.partition(".")[0] for home in homes} - {"simnet"}
            self.code.packages |= own
            self._classes[kind] = self.code.digest(kind) if own else f"{homes[0]}.{kind.__name__}"
        return self._classes[kind]

    def _of_path(self, path: Path) -> list[Any]:
        """The suffix can decide how a file is read. Its reader reports one that cannot be."""
        if str(path) not in self.files:
            try:
                if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
                    return _stamps_under(path)
                self._stamps[path] = _stamp(path)
                with path.open("rb") as file:
                    self.files[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError:
                return [str(path)]
        return [path.suffix, self.files[str(path)]]
