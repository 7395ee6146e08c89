"""summary.tex: the summary as a booktabs table, with no more digits than were measured."""

import math
import numbers
from typing import Any

from simnet.engine.metrics import COSTS
from simnet.io.files import readable
from simnet.report.choose import ROUNDING
from simnet.report.labels import key_label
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
        return "" if value is None else str(value).translate(_ESCAPES)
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


def summary_table(record: Record) -> str:
    summary, names = record.summary, record.main_columns
    columns = []
    for name in names:
        values = summary[name].tolist()
        if f"{name}_high" in summary:
            highs = summary[f"{name}_high"].tolist()
            columns.append([with_margin(v, h - v) for v, h in zip(values, highs, strict=True)])
        else:
            digits = 12 if name in ("cell", *record.varied) else 4 if name in COSTS else 3
            columns.append([_entry(value, digits) for value in values])
    labels = [key_label(name) for name in names]
    headings = [
        (label if labels.count(label) == 1 else name).replace("_", " ").translate(_ESCAPES)
        for name, label in zip(names, labels, strict=True)
    ]
    head, *rows = (" & ".join(row) + r" \\" for row in [headings, *zip(*columns, strict=True)])
    alignment = "".join("l" if summary[name].dtype == object else "r" for name in names)
    lines = [
        r"% Needs \usepackage{booktabs}. Means over replicates; \pm gives the 95% interval.",
        *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule"),
        *(*rows, r"\bottomrule", r"\end{tabular}", ""),
    ]
    return readable("\n".join(lines))
