"""The table of coefficients that the terminal and the page show."""

from typing import NamedTuple

import numpy as np

from simnet.engine.outcome import Columns
from simnet.estimation.families import OF_TABLES
from simnet.report.choose import shown_row
from simnet.report.record import Record

_MOST_ROWS = 60


class Shown(NamedTuple):
    """The first of the `rows` holds the headings."""

    caption: str
    rows: list[tuple[str, ...]]
    footnote: str


def of_shown_cell(record: Record) -> tuple[int, Columns] | None:
    """The row that the finding names, and its coefficients."""
    row = shown_row(record.summary, record.view)
    if row is None or "coefficients" not in record.tables:
        return None
    table = record.of_cell("coefficients", record.summary["cell"][row])
    return (row, table) if len(table["feature"]) else None


def ratio_of(table: Columns) -> str | None:
    ratios = (family.ratio for family in OF_TABLES.values())
    return next((k for k in ratios if k and k in table and not np.isnan(table[k]).all()), None)


def names_of(table: Columns) -> list[str]:
    several = len(set(table["output"])) > 1
    pairs = zip(table["output"], table["feature"], strict=True)
    return [f"{output}: {feature}" if several else feature for output, feature in pairs]


def shown_coefficients(record: Record) -> Shown | None:
    if not (found := of_shown_cell(record)):
        return None
    (row, table), ratio = found, ratio_of(found[1])
    columns = {"": names_of(table), "estimate": _figures(table, "estimate")}
    has_errors = not np.isnan(table["standard_error"]).all()
    if has_errors:
        columns["std. error"] = _figures(table, "standard_error")
    if ratio:
        columns[ratio.replace("_", " ")] = _figures(table, ratio)
    if has_errors:
        columns["95% interval"] = _ranges(table, f"{ratio}_" if ratio else "")
        columns["p"] = [
            "<0.0001" if p < 1e-4 else f"{p:.2g}".replace("nan", "") for p in table["p_value"]
        ]
    columns["pooled"] = _figures(table, "pooled")
    footnote = "Standard errors are the pooled fit's: the protocol gives none." * bool(
        table["borrowed_errors"][0]
    )
    if np.isnan(table["pooled_low"]).all():
        footnote = "With as many coefficients as rows, there are no standard errors."
    elif has_errors and np.isnan(table["standard_error"]).any():
        footnote = "A site that was left out has the mean of the other intercepts, and no interval."
    elif not has_errors:
        columns["its 95% interval"] = _ranges(table, "pooled_")
        footnote = "The estimate has not reached the pooled fit, so it has no standard errors."
    if (more := len(table["feature"]) - _MOST_ROWS) > 0:
        footnote = f"{footnote} The other {more:,} are in coefficients.csv.".strip()
    caption = f"Coefficients at agent {table['agent'][0]}"
    caption += f" in {record.name(row)}" * (len(record.summary["cell"]) > 1)
    caption += ", in the first replicate" * (record.value("replicates", row) > 1)
    rows = list(zip(*columns.values(), strict=True))[:_MOST_ROWS]
    return Shown(caption, [tuple(columns), *rows], footnote)


def _figures(table: Columns, column: str) -> list[str]:
    return [f"{value:#.4g}".removesuffix(".").replace("nan", "") for value in table[column]]


def _ranges(table: Columns, prefix: str) -> list[str]:
    ends = _figures(table, f"{prefix}low"), _figures(table, f"{prefix}high")
    return [low and f"{low} to {high}" for low, high in zip(*ends, strict=True)]
