"""What a run prints when it ends."""

import shlex

import numpy as np

from simnet.report.choose import worth_having
from simnet.report.coefficients import shown_coefficients
from simnet.report.labels import aligned, number
from simnet.report.results import Results

_MOST_ROWS = 40


def _cells(results: Results) -> list[str]:
    summary, view = results.record.summary, results.record.view
    front = worth_having(summary, view)
    rows = np.arange(len(front)) if len(front) <= _MOST_ROWS else np.flatnonzero(front)[:_MOST_ROWS]
    names = results.record.main_columns
    table = [[*(name.removeprefix("protocol.") for name in names), ""]]
    columns = ([number(value)[:48] for value in summary[name][rows].tolist()] for name in names)
    stars = ["*" * bool(front[row] and len(front) > 1) for row in rows]
    table += map(list, zip(*columns, stars, strict=True))
    lines = aligned(table, [i for i, name in enumerate(names) if summary[name].dtype == object])
    if len(front) > 1:
        lines.append(f"* on the Pareto front ({front.sum():,} of {len(front):,} cells)")
    return [*lines, ""]


def _answers(results: Results) -> list[str]:
    if not (answers := results.by_protocol):
        return []
    table = [("protocol", results.view.cost, results.view.metric, ""), *answers]
    return [*aligned(table, on_the_left=(0, 3)), ""]


def _coefficients(results: Results) -> list[str]:
    if not (shown := shown_coefficients(results.record)):
        return []
    lines = aligned(shown.rows, on_the_left=[0])
    return [f"{shown.caption}:", *lines, *filter(None, [shown.footnote]), ""]


def closing_lines(results: Results) -> str:
    engines = " and ".join(results.manifest["engines"])
    drawn = "report.html" in results.manifest["files"]
    where = f"{'Tables, figures and report.html' if drawn else 'Tables'} are in {results.folder}"
    ending = [results.finding, f"Engine: {engines}. {where}"]
    if results.tuned is None:
        return "\n".join([*_cells(results), *_answers(results), *_coefficients(results), *ending])
    tried = len(results.tables["tried"]["cell"])
    command = ["simnet", "run", f"{results.folder}/tuned.yaml"]
    for path in results.manifest.get("plugins", ()):
        command += ["--plugin", path]
    ending.insert(1, f"These figures are from a run of their own, after {tried:,} trials.")
    ending.append(f"To run the setting: {shlex.join(command)}")
    return "\n".join([*_answers(results), *_coefficients(results), *ending])
