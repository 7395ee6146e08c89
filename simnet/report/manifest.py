"""manifest.json: the format of a results folder, and which of its files are simnet's."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from simnet.io.files import atomically
from simnet.report.labels import METRICS
from simnet.schema.errors import InputError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
TABLES = (
    *("summary", "curves", "estimates", "replicates", "agents"),
    *("links", "weights", "trace", "frames", "bounds", "tried", "coefficients", "site_fits"),
)
_INPUT_FILE = re.compile(r"(scenario|planned|tuned)\.yaml|table-\w{16}\.parquet|graph-\w{16}\.json")
_RESULT_FILE = re.compile(
    rf"({'|'.join(TABLES)})\.csv|{_INPUT_FILE.pattern}"
    r"|manifest\.json|report\.html|summary\.tex"
    rf"|(({'|'.join(METRICS)})_(vs_\w+|by_agent)|heatmap|forest|network|timeline)\.(png|pdf)"
)


class _Begun(BaseModel):
    cells: dict[str, int]
    files: list[str]
    finished: bool


class _Finished(_Begun):
    name: str
    label: str
    varied: list[str]
    view: dict[str, Any]
    engines: list[str]
    notes: list[str]
    versions: dict[str, str]
    shown_scenario: str
    columns: dict[str, dict[str, str]]


def is_result_file(name: str) -> bool:
    return bool(_RESULT_FILE.fullmatch(name))


def is_input_file(name: str) -> bool:
    """Whether a command may be reading it: a scenario, or what Python gave to one."""
    return bool(_INPUT_FILE.fullmatch(name))


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    with atomically(folder / MANIFEST) as file:
        whole = {"program": "simnet", "format_version": FORMAT_VERSION, **manifest}
        file.write(json.dumps(whole, indent=1).encode())


def has_manifest(folder: Path) -> bool:
    """Whether one of simnet's is there, if only as what a power cut left of it."""
    if not (folder / MANIFEST).is_file():
        return False
    text, mark = re.sub(rb"[\s\0]", b"", (folder / MANIFEST).read_bytes()), b'"program":"simnet"'
    return mark in text or (b"{" + mark).startswith(text)


def damaged(folder: Path, cause: object) -> InputError:
    return InputError(f"{folder} is damaged ({cause}). Run its command again with --force.")


def read_manifest(folder: Path, finished: bool = True) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format_version"] if manifest["program"] == "simnet" else None
    except (OSError, ValueError, KeyError, TypeError):
        version = None
    if not isinstance(version, int):
        if has_manifest(folder):
            raise damaged(folder, f"{MANIFEST} cannot be read")
        raise InputError(f"{folder} holds no simnet results. Name the folder that a run printed.")
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has results in format {version}. Upgrade simnet to read them.")
    try:
        (_Finished if manifest.get("finished") else _Begun).model_validate(manifest, strict=True)
    except ValidationError as error:
        raise damaged(folder, f"{MANIFEST} has no valid {error.errors()[0]['loc'][0]}") from None
    if finished and not manifest["finished"]:
        raise InputError(f"The run in {folder} has not finished. Run its command again.")
    return manifest


def note_files(folder: Path, names: Iterable[str]) -> list[str]:
    """Record further files as simnet's own, before they are written. Returns all of them."""
    manifest = read_manifest(folder, finished=False)
    files = list(dict.fromkeys([*manifest["files"], *names]))
    write_manifest(folder, manifest | {"files": files})
    return files


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Only names that simnet writes are taken from a manifest, which anyone may have edited."""
    for name in names:
        if is_result_file(name) and name != MANIFEST:
            (folder / name).unlink(missing_ok=True)


def foreign_files(folder: Path, own: Iterable[str]) -> list[str]:
    """Files that results could overwrite, and that are not among simnet's `own`."""
    return sorted(filter(is_result_file, {path.name for path in folder.iterdir()} - set(own)))


def refuse_foreign_files(folder: Path, own: Iterable[str]) -> None:
    if foreign := foreign_files(folder, own):
        problem = f"{folder} has a {foreign[0]} that this simnet did not write."
        raise InputError(f"{problem} Move it, or choose another folder.", place="--out")
