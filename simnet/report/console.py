"""What a run prints when it ends."""

import numpy as np

from simnet.report.choose import worth_having
from simnet.report.labels import number
from simnet.report.results import Results

_MOST_ROWS = 40


def shown_columns(results: Results) -> list[str]:
    """The columns of the summary that are worth a first look."""
    summary, view = results.tables["summary"], results.view
    always = ["cell", *results.varied, view.metric, "error", "messages", "bytes", view.cost]
    if_used = ["joules", "dropped", "coverage", "converged", "failed", "stop_step", "radius"]
    used = [
        name for name in if_used if name in summary and (name == "converged" or summary[name].any())
    ]
    return list(dict.fromkeys([*always, *used]))


def closing_lines(results: Results) -> str:
    summary, view = results.tables["summary"], results.view
    front = worth_having(summary, view)
    rows = np.arange(len(front)) if len(front) <= _MOST_ROWS else np.flatnonzero(front)[:_MOST_ROWS]
    columns = []
    for name in shown_columns(results):
        cells = [
            name.removeprefix("protocol."),
            *(number(v)[:48] for v in summary[name][rows].tolist()),
        ]
        justify = str.ljust if summary[name].dtype == object else str.rjust
        columns.append([justify(cell, max(map(len, cells))) for cell in cells])
    columns.append(["", *("*" if front[row] and len(front) > 1 else "" for row in rows)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if len(front) > 1:
        lines.append(f"* on the Pareto front ({front.sum():,} of {len(front):,} cells)")
    if answers := results.by_protocol:
        table = [("protocol", view.cost, view.metric, ""), *answers]
        widths = [max(len(row[i]) for row in table) for i in range(3)]
        template = "{{:{}}}  {{:>{}}}  {{:>{}}}  {{}}".format(*widths)
        lines += ["", *(template.format(*row).rstrip() for row in table)]
    engines = " and ".join(results.manifest["engines"])
    drawn = "report.html" in results.manifest["files"]
    where = f"{'Tables, figures and report.html' if drawn else 'Tables'} are in {results.folder}"
    return "\n".join([*lines, "", results.finding, f"Engine: {engines}. {where}"])
