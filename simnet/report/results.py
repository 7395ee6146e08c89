"""The results of a run or a sweep, in memory and in a folder."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simnet.engine.outcome import Columns, stack
from simnet.report.choose import View, best_of_each_protocol, best_row, finding
from simnet.report.csv_files import read_csv, write_csv
from simnet.report.labels import number, settings_label
from simnet.schema.errors import InputError, suggest
from simnet.schema.files import atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame, Series

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
TABLES = ("summary", "curves", "estimates", "replicates", "agents", "links", "trace", "bounds")
_RESULT_FILE = re.compile(
    rf"({'|'.join(TABLES)})\.csv|(scenario|planned)\.yaml|manifest\.json|report\.html"
    r"|((error\w*|mse|pooled_ratio|distance_to_pooled)_vs_\w+|heatmap|network|timeline)\.(png|pdf)"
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


def note_files(folder: Path, names: Iterable[str]) -> None:
    """Record further files as simnet's own."""
    manifest = read_manifest(folder, finished=False)
    write_manifest(folder, manifest | {"files": list(dict.fromkeys([*manifest["files"], *names]))})


def _frame(name: str) -> "cached_property[DataFrame]":
    def frame(self: "Results") -> "DataFrame":
        import pandas as pd

        return pd.DataFrame(self.tables.get(name, {}))

    frame.__doc__ = f"{name}.csv as a DataFrame."
    return cached_property(frame)


class Results:
    """Tables as DataFrames, `figures`, and the `finding`. docs/results.md explains each column."""

    summary, curves, estimates = _frame("summary"), _frame("curves"), _frame("estimates")
    replicates, agents = _frame("replicates"), _frame("agents")
    links, trace, bounds = _frame("links"), _frame("trace"), _frame("bounds")

    def __init__(
        self, tables: Mapping[str, Columns], manifest: dict[str, Any], scenario: str
    ) -> None:
        self.tables, self.manifest = tables, manifest
        #: The text of scenario.yaml.
        self.scenario = scenario
        self.view = View(**manifest["view"])
        self.varied: list[str] = manifest["varied"]
        self.notes: list[str] = manifest["notes"]
        self.folder: Path | None = None

    @property
    def finding(self) -> str:
        return finding(self.tables["summary"], self.varied, self.view)

    @property
    def best(self) -> "Series | None":
        """The summary's row for the target or budget, or the most accurate. None if none fits."""
        row = best_row(self.tables["summary"], self.view)
        return None if row is None else self.summary.iloc[row]

    @property
    def by_protocol(self) -> list[tuple[str, str, str, str]]:
        """Each protocol's answer to the target or budget: name, cost, metric and settings."""
        summary, view, answers = self.tables["summary"], self.view, []
        for name, row in best_of_each_protocol(summary, self.varied, view).items():
            if row is None:
                answers.append((name, "", "", "no cell qualifies"))
                continue
            others = {key: summary[key][row] for key in self.varied if summary[key][row] != name}
            cost, metric = (number(summary[column][row]) for column in (view.cost, view.metric))
            answers.append((name, cost, metric, settings_label(others)))
        return answers

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        from simnet.report.figures import draw_all

        return draw_all(self)

    def __repr__(self) -> str:
        return f"<Results of {self.manifest['name']}. {self.finding}>"

    def _repr_html_(self) -> str:
        from simnet.report.page import notebook_view

        return notebook_view(self)

    def viewed(self, metric: str | None = None, cost: str | None = None) -> "Results":
        """The same results with other columns on the axes."""
        numeric = [
            name for name, column in self.tables["summary"].items() if column.dtype.kind in "fi"
        ]
        for column in (metric, cost):
            if column and column not in numeric:
                raise InputError(f"there is no column {column!r}. {suggest(column, numeric)}")
        view = replace(self.view, metric=metric or self.view.metric, cost=cost or self.view.cost)
        view = view if view == self.view else View(view.metric, view.cost)
        results = Results(self.tables, {**self.manifest, "view": asdict(view)}, self.scenario)
        results.folder = self.folder
        return results

    def draw(self, folder: Path) -> list[str]:
        """Write the figures and the page, and return their names."""
        from simnet.report.figures import save_figure
        from simnet.report.page import page

        folder.mkdir(parents=True, exist_ok=True)
        names = [f"{name}.{kind}" for name in self.figures for kind in ("png", "pdf")]
        for name in names:
            with atomically(folder / name) as file:
                save_figure(self.figures[Path(name).stem], file, Path(name).suffix[1:])
        with atomically(folder / "report.html") as file:
            file.write(page(self).encode())
        if (folder / MANIFEST).exists():
            note_files(folder, [*names, "report.html"])
        return [*names, "report.html"]

    def save(self, folder: Path, plots: bool, replicates: Iterable[Columns]) -> None:
        """Into a claimed folder. The manifest says `finished` only if all files belong together."""
        earlier = read_manifest(folder, finished=False)
        write_manifest(folder, earlier | {"finished": False})
        for name in filter(is_result_file, earlier["files"]):
            (folder / name).unlink(missing_ok=True)
        pieces = {name: [table] for name, table in self.tables.items()} | {"replicates": replicates}
        types = {name: write_csv(folder / f"{name}.csv", each) for name, each in pieces.items()}
        with atomically(folder / "scenario.yaml") as file:
            file.write(self.scenario.encode())
        files = [*(f"{name}.csv" for name in types), "scenario.yaml"]
        self.manifest |= {"columns": types, "files": files, "finished": True}
        write_manifest(folder, self.manifest)
        self.folder = folder
        if plots:
            self.manifest["files"] += self.draw(folder)

    @classmethod
    def load(cls, folder: Path) -> "Results":
        manifest = read_manifest(folder)
        try:
            tables = {
                name: read_csv(folder / f"{name}.csv", manifest["columns"][name])
                for name in TABLES
                if name in manifest["columns"]
            }
            results = cls(tables, manifest, (folder / "scenario.yaml").read_text("utf-8"))
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{folder} is damaged ({error}). Run its command again.") from None
        results.folder = folder
        return results

    @classmethod
    def overlay(cls, several: Sequence["Results"]) -> "Results":
        """The summaries and curves of several results as one, told apart by a column `run`."""
        if len(several) == 1:
            return several[0]
        names = [each.manifest["label"] for each in several]
        if len(set(names)) < len(names):
            names = [each.folder.name if each.folder else each.manifest["name"] for each in several]
        if len(set(names)) < len(names):
            names = [f"{name} ({i + 1})" for i, name in enumerate(names)]
        offsets = np.cumsum([0, *(each.tables["summary"]["cell"].max() + 1 for each in several)])
        tables = {}
        for kind in ("summary", "curves"):
            parts = [each.tables[kind] for each in several]
            tables[kind] = stack(
                [
                    part
                    | {
                        "cell": part["cell"] + offset,
                        "run": np.full(len(part["cell"]), name, object),
                    }
                    for part, name, offset in zip(parts, names, offsets, strict=False)
                ]
            )
        manifest = several[0].manifest | {
            "name": ", ".join(names),
            "varied": ["run", *dict.fromkeys(key for each in several for key in each.varied)],
            "notes": [note for each in several for note in each.notes],
            "shown_scenario": "---\n".join(each.manifest["shown_scenario"] for each in several),
        }
        return cls(tables, manifest, "")
