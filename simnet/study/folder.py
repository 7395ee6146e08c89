"""Claiming a results folder without ever losing what is in it."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from simnet.io.files import atomically
from simnet.report.manifest import (
    MANIFEST,
    foreign_files,
    has_manifest,
    is_input_file,
    is_result_file,
    note_files,
    read_manifest,
    refuse_foreign_files,
    remove_files,
    write_manifest,
)
from simnet.scenario.keys import digest
from simnet.schema.errors import InputError
from simnet.study.store import PARTS, parts_in


def default_folder(name: str, decisive: object) -> Path:
    return Path("results") / f"{name}-{digest(decisive)[:8]}"


def earlier_versions(folder: Path) -> list[Path]:
    """Default folders of the same scenario, which may hold some of the work."""
    pattern = re.compile(re.escape(folder.name[:-8]) + "[0-9a-f]{8}")
    return sorted(p for p in folder.parent.iterdir() if pattern.fullmatch(p.name) and p != folder)


@contextmanager
def claimed(
    folder: Path,
    cells: Mapping[str, int],
    force: bool,
    say: Callable[[str], None],
    why: str = "",
    question: str | None = None,
) -> Iterator[None]:
    """Lock the folder for a study whose cells have these digests and replicates.

    `why` is a reason that they may differ from the folder's though the user has changed nothing.
    `question` is the digest of the search that found them, if one did.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".simnet.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            say(f"Waiting for another simnet command to finish with {folder}.")
            lock.acquire()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}.", place="--out") from None
    try:
        answered = (_trusted_manifest(folder) or {}).get("question")
        if answered not in (None, question) and not force:
            raise InputError(
                f"{folder} holds the results of an earlier search by tune. "
                "Choose another folder, or replace them with --force.",
                place="--out",
            )
        _make_room(folder, cells, force, say, why)
        yield
    finally:
        lock.release()


def refuse_unless_free(folder: Path, question: str, say: Callable[[str], None]) -> None:
    """Before a search, whose cells are not yet known. The same question gives the same cells."""
    if (_trusted_manifest(folder) or {}).get("question") != question:
        with claimed(folder, {}, force=False, say=say):
            pass


def add_files(folder: Path, texts: Mapping[str, str | bytes]) -> None:
    """Write further files into a claimed folder, as simnet's own."""
    for name, text in texts.items():
        note_files(folder, [name])
        with atomically(folder / name) as file:
            file.write(text.encode() if isinstance(text, str) else text)


def _make_room(
    folder: Path, cells: Mapping[str, int], force: bool, say: Callable[[str], None], why: str
) -> None:
    if manifest := _trusted_manifest(folder):
        files = manifest["files"]
        refuse_foreign_files(folder, own=[MANIFEST, *files])
        if not force:
            if all(cells.get(cell, 0) >= had for cell, had in manifest["cells"].items()):
                return
            raise InputError(
                f"{folder} holds results of other settings, data or code. {why}"
                "Choose another folder, or replace them with --force.",
                place="--out",
            )
        remove_files(folder, set(files) - set(_scenarios(files)))
    elif has_manifest(folder) or parts_in(folder):
        if not force:
            raise InputError(
                f"{folder} holds results whose {MANIFEST} is damaged, missing or from a later "
                "simnet. Choose another folder, or set them aside with --force.",
                place="--out",
            )
        files = _set_aside(folder, say)
    else:
        files = []
        refuse_foreign_files(folder, own=())
        if (folder / PARTS).exists():
            raise InputError(
                f"{folder} has a {PARTS} that this simnet did not write.", place="--out"
            )
    write_manifest(folder, {"cells": dict(cells), "files": _scenarios(files), "finished": False})
    for part in parts_in(folder):
        part.unlink()


def _scenarios(names: Iterable[str]) -> list[str]:
    """These stay under --force, since the scenario that is being run may be among them."""
    return list(filter(is_input_file, names))


def _trusted_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = read_manifest(folder, finished=False)
    except InputError:
        return None
    files = [MANIFEST, *manifest["files"]]
    # A damaged name shows as one that simnet never writes, beside a file that is not listed.
    garbled = foreign_files(folder, files) and not all(map(is_result_file, files))
    return None if garbled else manifest


def _set_aside(folder: Path, say: Callable[[str], None]) -> list[str]:
    """Without a manifest, any file with a result's name may be the user's, so none is deleted."""
    names = foreign_files(folder, own=())
    if names:
        aside = next(path for n in count(1) if not (path := folder / f"set-aside-{n}").exists())
        aside.mkdir()
        for name in names:
            (shutil.copy2 if name in _scenarios(names) else shutil.move)(folder / name, aside)
        say(f"{folder} had no usable {MANIFEST}. Its earlier results are now in {aside}.")
    return names


def make_room_for_figures(folder: Path) -> None:
    """For a folder without results of its own, in which only earlier figures may be replaced."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds other results. Choose another folder.", place="--out")
    names, page = foreign_files(folder, own=()), folder / "report.html"
    text = page.read_text("utf-8", "replace") if page.is_file() else ""
    untouched = [name for name in names if name.endswith(".csv") or is_input_file(name)]
    drawn = set(names) - set(untouched) if " · simnet</title>" in text else set()
    if shown := re.findall(r'<figure data-name="(\w+)">', text):
        drawn = {name for name in drawn if Path(name).stem in [*shown, page.stem]}
    refuse_foreign_files(folder, own=[*untouched, *drawn])
    remove_files(folder, drawn)
