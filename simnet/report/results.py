"""The results of a run or a sweep, as the user handles them."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from simnet.engine.outcome import Columns, stack
from simnet.io.files import atomically, readable
from simnet.report.choose import View, best_row, by_protocol
from simnet.report.finding import finding
from simnet.report.latex import summary_table
from simnet.report.manifest import damaged, note_files, read_manifest
from simnet.report.paired import Comparison, student
from simnet.report.record import Record
from simnet.report.stored import read_tables, write_tables
from simnet.scenario.model import explain
from simnet.schema.errors import InputError, listed, suggest
from simnet.schema.look import STEP, Look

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
    weights, tried = _frame("weights"), _frame("tried")
    frames = _frame("frames")
    coefficients, site_fits = _frame("coefficients"), _frame("site_fits")

    def __init__(self, tables: dict[str, Columns], manifest: dict[str, Any], scenario: str) -> None:
        self.tables, self.manifest = tables, manifest
        #: The text of scenario.yaml.
        self.scenario = scenario
        self.view = View(**manifest["view"])
        self.varied: list[str] = manifest["varied"]
        self.notes: list[str] = manifest["notes"]
        self.folder: Path | None = None
        self.record = Record(tables, manifest, self.view)

    @property
    def finding(self) -> str:
        return finding(self.record)

    @property
    def tuned(self) -> str | None:
        """After `tune`, the text of tuned.yaml."""
        return self.manifest.get("tuned")

    @property
    def best(self) -> "Series | None":
        """The summary's row for the target or budget, or the most accurate. None if none fits."""
        row = best_row(self.tables["summary"], self.view)
        return None if row is None else self.summary.iloc[row]

    @property
    def by_protocol(self) -> list[tuple[str, str, str, str]]:
        """Each protocol's answer to the target or budget: name, cost, metric and settings."""
        return by_protocol(self.tables["summary"], self.record.naming, self.view)

    @cached_property
    def figures(self) -> "dict[str, Figure]":
        from simnet.report.figures import draw_all

        return draw_all(self.record)

    def compare(self, a: int, b: int, metric: str | None = None) -> Comparison:
        """Cell `a` less cell `b` on the same samples: the difference, its interval and p value.

        `metric` is a column of `replicates`, by default the one that the finding is about.
        """
        record, metric = self.record, metric or self.view.metric
        if "replicates" not in self.tables:
            raise InputError(
                "These results hold no replicates to pair, as after an overlay. "
                "Compare cells of one sweep, or of its folder after simnet.load."
            )
        cells = record.summary["cell"].tolist()
        for cell in (a, b):
            if not isinstance(cell, Real) or cell not in cells:
                raise InputError(f"There is no cell {cell!r}. The cells are {listed(cells)}.")
        columns = [name for name in self.tables["replicates"] if name not in ("cell", "replicate")]
        if metric not in columns:
            problem = f"single replicates have no {metric!r}. {suggest(metric, columns)}"
            raise InputError(problem, "metric")
        rows = cells.index(a), cells.index(b)
        for cell, row in zip((a, b), rows, strict=True):
            if np.isnan(record.value(metric, row)):
                raise InputError(f"cell {cell} has no {metric}. Choose another.", "metric")
        if len(gaps := record.gaps(*rows, metric, metric)) < 2:
            raise InputError("A paired difference needs at least 2 replicates. Raise replicates.")
        hidden = not all(record.has_interval(metric, row) for row in rows)
        heavy = hidden and f"{metric}_high" in record.summary
        return Comparison(metric, int(a), int(b), len(gaps), *student(gaps), heavy)

    def to_latex(self) -> str:
        """The errors, costs and baselines as a booktabs table, as in summary.tex."""
        return summary_table(self.record)

    def __repr__(self) -> str:
        return f"<Results of {self.manifest['name']}. {self.finding}>"

    def _repr_html_(self) -> str:
        from simnet.report.page import page

        return page(self.record, self.figures, whole=False)

    def viewed(self, **changes: Any) -> "Results":
        """The same results with other keys of `plot`, such as other columns on the axes."""
        changes = {key: value for key, value in changes.items() if value is not None}
        shown = {"x": STEP if self.record.look.x == STEP else self.view.cost, "y": self.view.metric}
        try:
            look = Look.model_validate(self.record.look.settings() | shown | changes)
        except ValidationError as error:
            raise explain(error) from None
        view = replace(self.view, metric=look.y, cost=self.view.cost if look.x == STEP else look.x)
        view.check([key for key in self.varied if self.tables["summary"][key].dtype != object])
        for axis, column in [("y", view.metric), ("x", view.cost)]:
            if column not in self.tables["summary"]:
                raise InputError(
                    f"these results have no {column}: their protocol has none, or an earlier "
                    "simnet stored them. Choose another column, or run the scenario again.",
                    "plot",
                    axis,
                )
        view = view if view == self.view else View(view.metric, view.cost)
        manifest = {**self.manifest, "view": asdict(view), "look": look.settings()}
        results = Results(self.tables, manifest, self.scenario)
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
            file.write(page(self.record, self.figures).encode())
        for name, drawing in drawings.items():
            with atomically(folder / name) as file:
                file.write(drawing.getvalue())

    def save(self, folder: Path, replicates: Iterable[Columns]) -> None:
        write_tables(folder, self.record, self.scenario, replicates)
        self.folder = folder

    @classmethod
    def load(cls, folder: Path) -> "Results":
        manifest = read_manifest(folder)
        try:
            tables = read_tables(folder, manifest)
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
        parts: dict[str, list[Columns]] = {"summary": [], "curves": []}
        varied = ["run", *dict.fromkeys(key for each in several for key in each.varied)]
        first_cell = 0
        for each, name in zip(several, names, strict=True):
            for kind in parts:
                cells = each.tables[kind]["cell"] + first_cell
                run = np.full(len(cells), name, object)
                parts[kind].append(each.tables[kind] | {"cell": cells, "run": run})
            if each.view != several[0].view:  # Its share is of another target.
                parts["summary"][-1].pop("meets_target", None)
            for key in set(varied[1:]) - set(each.varied) if each.tuned else ():
                if key.startswith("protocol."):  # Its `settings` name that already.
                    parts["summary"][-1].pop(key, None)
            first_cell += each.tables["summary"]["cell"].max() + 1
        manifest = several[0].manifest | {
            "name": ", ".join(names),
            "varied": varied,
            "tuned": None,
            "notes": [note for each in several for note in each.notes],
            "shown_scenario": "---\n".join(each.manifest["shown_scenario"] for each in several),
        }
        return cls({kind: stack(tables) for kind, tables in parts.items()}, manifest, "")
