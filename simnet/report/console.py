"""What a run prints when it ends."""

import shlex

import numpy as np

from simnet.report.choose import worth_having
from simnet.report.coefficients import shown_coefficients
from simnet.report.labels import number
from simnet.report.results import Results

_MOST_ROWS = 40


def _cells(results: Results) -> list[str]:
    summary, view = results.record.summary, results.record.view
    front = worth_having(summary, view)
    rows = np.arange(len(front)) if len(front) <= _MOST_ROWS else np.flatnonzero(front)[:_MOST_ROWS]
    columns = []
    for name in results.record.main_columns:
        values = [number(value)[:48] for value in summary[name][rows].tolist()]
        cells = [name.removeprefix("protocol."), *values]
        justify = str.ljust if summary[name].dtype == object else str.rjust
        columns.append([justify(cell, max(map(len, cells))) for cell in cells])
    columns.append(["", *("*" if front[row] and len(front) > 1 else "" for row in rows)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if len(front) > 1:
        lines.append(f"* on the Pareto front ({front.sum():,} of {len(front):,} cells)")
    return [*lines, ""]


def _answers(results: Results) -> list[str]:
    if not (answers := results.by_protocol):
        return []
    table = [("protocol", results.view.cost, results.view.metric, ""), *answers]
    widths = [max(len(row[i]) for row in table) for i in range(3)]
    template = "{{:{}}}  {{:>{}}}  {{:>{}}}  {{}}".format(*widths)
    return [*(template.format(*row).rstrip() for row in table), ""]


def _coefficients(results: Results) -> list[str]:
    if not (shown := shown_coefficients(results.record)):
        return []
    first, *widths = (max(map(len, column)) for column in zip(*shown.rows, strict=True))
    lines = [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
        for name, *cells in shown.rows
    ]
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
