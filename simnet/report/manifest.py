"""manifest.json: the format of a results folder, and which of its files are simnet's."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from simnet.report.labels import METRICS
from simnet.schema.errors import InputError
from simnet.schema.files import atomically

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
TABLES = ("summary", "curves", "estimates", "replicates", "agents", "links", "trace", "bounds")
_RESULT_FILE = re.compile(
    rf"({'|'.join(TABLES)})\.csv|(scenario|planned)\.yaml|manifest\.json|report\.html"
    rf"|(({'|'.join(METRICS)})_vs_\w+|heatmap|network|timeline)\.(png|pdf)"
)


def is_result_file(name: str) -> bool:
    return bool(_RESULT_FILE.fullmatch(name))


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    with atomically(folder / MANIFEST) as file:
        whole = {"program": "simnet", "format_version": FORMAT_VERSION, **manifest}
        file.write(json.dumps(whole, indent=1).encode())


def read_manifest(folder: Path, finished: bool = True) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["format_version"] if manifest["program"] == "simnet" else None
    except (OSError, ValueError, KeyError, TypeError):
        version = None
    if not isinstance(version, int):
        raise InputError(f"{folder} holds no simnet results. Name the folder that a run printed.")
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has results in format {version}. Upgrade simnet to read them.")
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


def refuse_foreign_files(folder: Path, own: Iterable[str]) -> None:
    """If results could overwrite a file that is not among simnet's `own`."""
    for name in sorted({path.name for path in folder.iterdir()} - set(own)):
        if is_result_file(name):
            problem = f"{folder} has a {name} that this simnet did not write."
            raise InputError(f"{problem} Move it, or choose another folder.", place="--out")
