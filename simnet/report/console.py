"""What a run prints when it ends."""

import numpy as np

from simnet.report.choose import worth_having
from simnet.report.labels import number
from simnet.report.results import Results

_MOST_ROWS = 40


def closing_lines(results: Results) -> str:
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
    if answers := results.by_protocol:
        table = [("protocol", view.cost, view.metric, ""), *answers]
        widths = [max(len(row[i]) for row in table) for i in range(3)]
        template = "{{:{}}}  {{:>{}}}  {{:>{}}}  {{}}".format(*widths)
        lines += ["", *(template.format(*row).rstrip() for row in table)]
    engines = " and ".join(results.manifest["engines"])
    drawn = "report.html" in results.manifest["files"]
    where = f"{'Tables, figures and report.html' if drawn else 'Tables'} are in {results.folder}"
    return "\n".join([*lines, "", results.finding, f"Engine: {engines}. {where}"])
