"""Claiming a results folder without ever losing what is in it."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from simnet.report.results import (
    MANIFEST,
    is_result_file,
    note_files,
    read_manifest,
    write_manifest,
)
from simnet.schema.errors import InputError
from simnet.schema.files import atomically
from simnet.study.identity import digest
from simnet.study.store import PARTS


def default_folder(name: str, cells: list[tuple[str, int]]) -> Path:
    return Path("results") / f"{name}-{digest(cells)[:8]}"


def earlier_versions(folder: Path) -> list[Path]:
    """Default folders of the same scenario, which may hold some of the work."""
    pattern = re.compile(re.escape(folder.name[:-8]) + "[0-9a-f]{8}")
    return sorted(p for p in folder.parent.iterdir() if pattern.fullmatch(p.name) and p != folder)


@contextmanager
def claimed(
    folder: Path, cells: Mapping[str, int], force: bool, say: Callable[[str], None]
) -> Iterator[None]:
    """Lock the folder for a study whose cells have these digests and replicates."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another simnet command to finish with {folder}.")
            lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.", place="--out") from None
    try:
        _make_room(folder, cells, force)
        yield
    finally:
        lock.release()


def add_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Write further files into a claimed folder, as simnet's own."""
    for name, text in texts.items():
        with atomically(folder / name) as file:
            file.write(text.encode())
        note_files(folder, [name])


def _make_room(folder: Path, cells: Mapping[str, int], force: bool) -> None:
    try:
        manifest = read_manifest(folder, finished=False)
    except InputError:
        taken = [p.name for p in folder.iterdir() if is_result_file(p.name) or p.name == PARTS]
        if taken:
            raise InputError(
                f"{folder} has a {taken[0]} that this simnet did not write. Choose another folder.",
                place="--out",
            ) from None
    else:
        if force:
            for name in manifest["files"]:
                if is_result_file(name) and name != MANIFEST:
                    (folder / name).unlink(missing_ok=True)
            shutil.rmtree(folder / PARTS, ignore_errors=True)
        elif all(cells.get(cell, 0) >= count for cell, count in manifest["cells"].items()):
            return
        else:
            raise InputError(
                f"{folder} holds results of other settings, data or code. "
                "Choose another folder, or replace them with --force.",
                place="--out",
            )
    write_manifest(folder, {"cells": dict(cells), "files": [], "finished": False})
