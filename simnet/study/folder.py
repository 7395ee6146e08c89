"""Claiming a results folder without ever losing what is in it."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from simnet.report.manifest import (
    MANIFEST,
    note_files,
    read_manifest,
    refuse_foreign_files,
    remove_files,
    write_manifest,
)
from simnet.schema.errors import InputError
from simnet.schema.files import atomically
from simnet.study.identity import digest
from simnet.study.store import PARTS


def default_folder(name: str, decisive: object) -> Path:
    return Path("results") / f"{name}-{digest(decisive)[:8]}"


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
        note_files(folder, [name])
        with atomically(folder / name) as file:
            file.write(text.encode())


def _make_room(folder: Path, cells: Mapping[str, int], force: bool) -> None:
    try:
        manifest = read_manifest(folder, finished=False)
    except InputError:
        refuse_foreign_files(folder, own=())
        if (folder / PARTS).exists():
            raise InputError(
                f"{folder} has a {PARTS} that this simnet did not write.", place="--out"
            ) from None
        plans = []
    else:
        refuse_foreign_files(folder, own=[MANIFEST, *manifest["files"]])
        if not force and all(
            cells.get(cell, 0) >= count for cell, count in manifest["cells"].items()
        ):
            return
        if not force:
            raise InputError(
                f"{folder} holds results of other settings, data or code. "
                "Choose another folder, or replace them with --force.",
                place="--out",
            )
        # One of these may be the scenario that is being run.
        plans = [name for name in manifest["files"] if name.endswith(".yaml")]
        remove_files(folder, set(manifest["files"]) - set(plans))
        shutil.rmtree(folder / PARTS, ignore_errors=True)
    write_manifest(folder, {"cells": dict(cells), "files": plans, "finished": False})


def make_room_for_figures(folder: Path) -> None:
    """For a folder without results of its own, in which only earlier figures may be replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    page, names = folder / "report.html", [path.name for path in folder.iterdir()]
    drawn_before = page.is_file() and " · simnet</title>".encode() in page.read_bytes()
    figures = [name for name in names if drawn_before and name.endswith((".png", ".pdf", ".html"))]
    if MANIFEST in names:
        raise InputError(f"{folder} holds other results. Choose another folder.", place="--out")
    refuse_foreign_files(
        folder, own=[*figures, *(n for n in names if n.endswith((".csv", ".yaml")))]
    )
    remove_files(folder, figures)
