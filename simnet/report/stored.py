"""The tables of a results folder, written so that an interruption leaves no mixture."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from simnet.engine.outcome import Columns
from simnet.io.files import atomically
from simnet.report.csv_files import read_csv, write_csv
from simnet.report.latex import summary_table
from simnet.report.manifest import TABLES, read_manifest, remove_files, write_manifest
from simnet.report.record import Record


def write_tables(
    folder: Path, record: Record, scenario: str, replicates: Iterable[Columns]
) -> None:
    """Into a claimed folder. The manifest says `finished` only if all files belong together.

    Earlier figures and traces stay if they are of the same cells, and so does a plan.
    """
    earlier = read_manifest(folder, finished=False)
    same = earlier["cells"] == record.manifest["cells"] and "columns" in earlier
    pieces = {name: [table] for name, table in record.tables.items()} | {"replicates": replicates}
    inputs = {Path(path).name for path in record.manifest.get("inputs", ())}
    kept = [name for name in earlier["files"] if same or name.endswith(".yaml") or name in inputs]
    texts = {"summary.tex": summary_table(record), "scenario.yaml": scenario}
    files = list(dict.fromkeys([*kept, *(f"{name}.csv" for name in pieces), *texts]))
    write_manifest(folder, earlier | {"finished": False, "files": [*{*earlier["files"], *files}]})
    remove_files(folder, set(earlier["files"]) - set(kept))
    types = {name: write_csv(folder / f"{name}.csv", each) for name, each in pieces.items()}
    for name, text in texts.items():
        with atomically(folder / name) as file:
            file.write(text.encode())
    types = (earlier["columns"] if same else {}) | types
    record.manifest.update(columns=types, files=files, finished=True)
    write_manifest(folder, record.manifest)


def read_tables(folder: Path, manifest: Mapping[str, Any]) -> dict[str, Columns]:
    types = manifest["columns"]
    tables = {
        name: read_csv(folder / f"{name}.csv", types[name]) for name in TABLES if name in types
    }
    if not len(tables["summary"]["cell"]):
        raise ValueError("summary.csv has no rows")
    return tables
