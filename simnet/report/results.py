"""The results of a run or a sweep, in memory and in a folder."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simnet.engine.outcome import Columns, stack
from simnet.io.files import atomically, readable
from simnet.report.choose import View, best_of_each_protocol, best_row, finding
from simnet.report.csv_files import read_csv, write_csv
from simnet.report.labels import number, settings_label
from simnet.report.manifest import (
    TABLES,
    damaged,
    note_files,
    read_manifest,
    remove_files,
    write_manifest,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame, Series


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
        view = replace(self.view, metric=metric or self.view.metric, cost=cost or self.view.cost)
        view.check([key for key in self.varied if self.tables["summary"][key].dtype != object])
        view = view if view == self.view else View(view.metric, view.cost)
        results = Results(self.tables, {**self.manifest, "view": asdict(view)}, self.scenario)
        results.folder = self.folder
        return results

    def draw(self, folder: Path) -> None:
        """Write the figures and the page."""
        from simnet.report.figures import save_figure
        from simnet.report.page import page

        names = [f"{name}.{kind}" for name in self.figures for kind in ("png", "pdf")]
        if self.folder == folder:
            self.manifest["files"] = note_files(folder, [*names, "report.html"])
        with atomically(folder / "report.html") as file:
            drawings = {name: io.BytesIO() for name in names}
            for name, drawing in drawings.items():
                save_figure(self.figures[Path(name).stem], drawing, Path(name).suffix[1:])
            file.write(page(self).encode())
        for name, drawing in drawings.items():
            with atomically(folder / name) as file:
                file.write(drawing.getvalue())

    def save(self, folder: Path, replicates: Iterable[Columns]) -> None:
        """Into a claimed folder. The manifest says `finished` only if all files belong together.

        Earlier figures and traces stay if they are of the same cells, and so does a plan.
        """
        earlier = read_manifest(folder, finished=False)
        same = earlier["cells"] == self.manifest["cells"] and "columns" in earlier
        pieces = {name: [table] for name, table in self.tables.items()} | {"replicates": replicates}
        kept = [name for name in earlier["files"] if same or name.endswith(".yaml")]
        files = list(dict.fromkeys([*kept, *(f"{name}.csv" for name in pieces), "scenario.yaml"]))
        write_manifest(
            folder, earlier | {"finished": False, "files": [*{*earlier["files"], *files}]}
        )
        remove_files(folder, set(earlier["files"]) - set(kept))
        types = {name: write_csv(folder / f"{name}.csv", each) for name, each in pieces.items()}
        with atomically(folder / "scenario.yaml") as file:
            file.write(self.scenario.encode())
        types = (earlier["columns"] if same else {}) | types
        self.manifest |= {"columns": types, "files": files, "finished": True}
        write_manifest(folder, self.manifest)
        self.folder = folder

    @classmethod
    def load(cls, folder: Path) -> "Results":
        manifest = read_manifest(folder)
        try:
            tables = {
                name: read_csv(folder / f"{name}.csv", manifest["columns"][name])
                for name in TABLES
                if name in manifest["columns"]
            }
            if not len(tables["summary"]["cell"]):
                raise ValueError("summary.csv has no rows")
            results = cls(tables, manifest, (folder / "scenario.yaml").read_text("utf-8"))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(folder, error) from None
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
        names = [readable(name) for name in names]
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
