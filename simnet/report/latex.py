"""summary.tex: the summary as a booktabs table, with no more digits than were measured."""

import math
import numbers
from typing import Any

import numpy as np

from simnet.engine.metrics import COSTS, TRAFFIC, judges_own_rows
from simnet.engine.outcome import Columns
from simnet.io.files import readable
from simnet.report.choose import ROUNDING, rounding_floor, silence
from simnet.report.labels import METRICS, key_label
from simnet.report.record import Record
from simnet.schema.base import Array

#: A column with a longer text is wrapped.
_LONGEST_TEXT = 32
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
    """Its entries, if the cells are of one problem. Silence takes the best of their methods."""
    summary, entries = record.summary, []
    if not np.allclose(summary["pooled_error"], summary["pooled_error"][0], 1e-6, 0):
        return None
    row = int(silence(summary, record.view.metric).argmin())
    for name in names:
        value = record.value(f"{kind}_{name}", row)
        if name in METRICS and kind == "local":
            value = silence(summary, name)[row]
        elif name in METRICS and "standard_error" in summary and not judges_own_rows(name):
            value = np.nan  # A table's pooled fit is the truth.
        elif name in TRAFFIC and kind == "local" and np.isnan(value):
            value = 0
        elif len(set(summary.get(f"{kind}_{name}", ()))) > 1 and name not in METRICS:
            value = np.nan  # The cells have different radios.
        entries.append(_entry(value if np.isfinite(value) else np.nan, 4 if name in COSTS else 3))
    pairs = zip(names, entries, strict=True)
    return entries if any(name in METRICS and entry != "--" for name, entry in pairs) else None


def _shortfalls(record: Record) -> tuple[Array, str]:
    """After `tune`: the protocols whose best is beyond the limit, and a footnote for them."""
    view, summary = record.view, record.summary
    name, limit = (view.metric, view.target) if view.budget is None else (view.cost, view.budget)
    if "tried" not in record.tables or limit is None:
        return np.zeros(len(summary["cell"]), bool), ""
    goal = rf"{_entry(name.replace('_', ' '), 0)} $\le$ {_entry(limit, 4)}"
    if view.days:
        goal = rf"battery days $\ge$ {_entry(view.days, 4)}"
    return summary[name] > limit, rf"$^\dagger$ No setting was found with {goal}."


def _alignment(summary: Columns, name: str) -> str:
    if name in summary and summary[name].dtype != object:
        return "r"
    is_long = any(len(str(text)) > _LONGEST_TEXT for text in summary.get(name, ()))
    return r"p{0.35\linewidth}" if is_long else "l"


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
    short, footnote = _shortfalls(record)
    columns[0] = [
        text + r"$^\dagger$" * bool(each) for text, each in zip(columns[0], short, strict=True)
    ]
    alignment = [_alignment(summary, name) for name in names]
    for column, kind in zip(columns, alignment, strict=True):
        column[:] = [r"\raggedright " * kind.startswith("p") + text for text in column]
    lines = [
        r"% Needs \usepackage{booktabs}. Means over replicates; \pm gives the 95% interval.",
        rf"\begin{{tabular}}{{{''.join(alignment)}}}",
        r"\toprule",
    ]
    for rows in filter(None, [[headings], [*map(list, zip(*columns, strict=True))], baselines]):
        lines += [*(" & ".join(row) + r" \\" for row in rows), r"\midrule"]
    lines[-1] = r"\bottomrule"
    lines += [rf"\multicolumn{{{len(names)}}}{{l}}{{{footnote}}} \\"] * bool(short.any())
    return readable("\n".join([*lines, r"\end{tabular}", ""]))
