"""summary.tex: the summary as a booktabs table, with no more digits than were measured."""

import math
import numbers
from typing import Any

import numpy as np

from simnet.engine.metrics import COSTS, judges_own_rows
from simnet.engine.outcome import Columns
from simnet.io.files import readable
from simnet.report.choose import ROUNDING, rounding_floor, silence
from simnet.report.labels import METRICS, key_label
from simnet.report.record import Record

_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "ζ": r"$\zeta$"}
    | dict.fromkeys(map(chr, range(32)), " ")
)


def _scientific(mantissa: str, exponent: int) -> str:
    return rf"{mantissa} \times 10^{{{exponent}}}"


def _entry(value: Any, digits: int) -> str:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        text = "" if value is None else str(value).translate(_ESCAPES)
        return f"{{{text}}}" if text.lstrip()[:1] in ("[", "*") else text  # \\ would take these.
    if not math.isfinite(value := float(value)):
        return "--" if math.isnan(value) else r"$\infty$"
    if min(10**digits, 1000) <= abs(value) < 1e15:
        return f"${value:,.0f}$".replace(",", "{,}")
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"${_scientific(mantissa, int(exponent)) if exponent else mantissa}$"


def with_margin(mean: float, margin: float) -> str:
    """The margin to two digits, and the mean to the same decimal place."""
    if not ROUNDING * mean < margin < math.inf:
        return _entry(mean, 3)
    last = int(f"{margin:.1e}".partition("e")[2]) - 1
    size = math.floor(math.log10(max(mean, margin)))
    exponent = 0 if -4 <= size < 5 else size
    both = r" \pm ".join(
        f"{round(each, -last) / 10.0**exponent:.{max(exponent - last, 0)}f}"
        for each in (mean, margin)
    )
    return f"${_scientific(f'({both})', exponent) if exponent else both}$"


def _measures(record: Record) -> list[str]:
    """The errors and what they cost. The other columns are for diagnosis, and would not fit."""
    errors = [record.view.metric] if "settings" in record.summary else METRICS  # Tuned for one.
    kept = *errors, "bytes", record.view.cost, "battery_days", "failed"
    return [name for name in record.main_columns if name in kept and name not in record.naming]


def _column(summary: Columns, name: str) -> list[str]:
    values = summary[name].tolist()
    if name not in METRICS:
        return [_entry(value, 4 if name in COSTS else 3) for value in values]
    highs = summary.get(f"{name}_high", np.nan * summary[name]).tolist()
    floor = rounding_floor(summary, name)
    return [
        r"$\approx 0$" if 0 < value <= floor else with_margin(value, high - value)
        for value, high in zip(values, highs, strict=True)
    ]


def _baseline(record: Record, kind: str, names: list[str]) -> list[str] | None:
    """Its entries, where all cells have the same; None if that leaves no error."""
    summary, entries = record.summary, []
    for name in names:
        values = summary.get(f"{kind}_{name}", np.nan * summary[name])
        if name in METRICS and kind == "local":
            values = silence(summary, name)
        elif name in METRICS and "standard_error" in summary and not judges_own_rows(name):
            values = np.nan * values  # A table's pooled fit is the truth.
        elif name == "bytes" and kind == "local":
            values = 0 * summary[name]
        is_common = np.isfinite(values[0]) and np.allclose(values, values[0], 1e-6, 0)
        entries.append(_entry(values[0] if is_common else np.nan, 4 if name in COSTS else 3))
    has_error = any(
        name in METRICS and entry != "--" for name, entry in zip(names, entries, strict=True)
    )
    return entries if has_error else None


def summary_table(record: Record) -> str:
    summary, keys, measures = record.summary, record.naming, _measures(record)
    columns = [[_entry(value, 12) for value in summary[key].tolist()] for key in keys]
    columns = columns or [[_entry(record.manifest["label"], 0)] * len(summary["cell"])]
    columns += [_column(summary, name) for name in measures]
    names = [*(keys or ["protocol"]), *measures]
    labels = [key_label(name) for name in names]
    headings = [
        (label if labels.count(label) == 1 else name).replace("_", " ").translate(_ESCAPES)
        for name, label in zip(names, labels, strict=True)
    ]
    baselines = [
        [rf"\multicolumn{{{len(keys) or 1}}}{{l}}{{{title}}}", *entries]
        for kind, title in [("local", "No communication"), ("pooled", "All samples pooled")]
        if (entries := _baseline(record, kind, measures))
    ]
    is_text = [name not in summary or summary[name].dtype == object for name in names]
    lines = [
        r"% Needs \usepackage{booktabs}. Means over replicates; \pm gives the 95% interval.",
        rf"\begin{{tabular}}{{{''.join('l' if each else 'r' for each in is_text)}}}",
        r"\toprule",
    ]
    for rows in filter(None, [[headings], [*map(list, zip(*columns, strict=True))], baselines]):
        lines += [*(" & ".join(row) + r" \\" for row in rows), r"\midrule"]
    return readable("\n".join([*lines[:-1], r"\bottomrule", r"\end{tabular}", ""]))
