"""The words that figures, the page and the command line use for columns and settings."""

import math
import numbers
from collections.abc import Container, Mapping, Sequence
from typing import Any

from simnet.engine import metrics
from simnet.engine.metrics import COSTS as COSTS

#: The columns that a question may keep low.
METRICS = (*metrics.metric_columns("truth"), *metrics.metric_columns("pooled"), *metrics.SUMMARIES)

_SYMBOLS = {"protocol.period": "ζ", "protocol.stop": "S"}
_IN_SECONDS = (
    "latency",
    "jitter",
    "timeout",
    "stagger",
    "step_time",
    "from",
    "until",
    "up",
    "down",
)
_AXES = {
    **{name: each.label for name, each in (metrics.METRICS | COSTS).items()},
    **metrics.SUMMARIES,
    "average_error": "Error, averaged over the steps",
    "average_mse": "Mean squared error, averaged over the steps",
    "average_error_in_se": "Distance to the pooled fit (standard errors), averaged over the steps",
    "average_prediction_error": "Error on held-out rows, averaged over the steps",
    "graph.agents": "Agents",
    "protocol.bits": "Significant bits b",
    "protocol.rounds": "Rounds",
    "protocol.period": "Period ζ (steps)",
    "protocol.stop": "Stopping time S (steps)",
}


def axis_label(column: str) -> str:
    return _AXES.get(column, column.replace("_", " ").capitalize() if "." not in column else column)


def number(value: Any) -> str:
    """Whole numbers in full, and others to four digits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return "" if value is None else str(value)
    value = float(value)
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def amount(value: float, column: str) -> str:
    if "." in column:
        return settings_label({column: value})
    unit = COSTS[column].unit if column in COSTS else column.replace("_", " ")
    is_one = number(value) == "1" and unit != "s"
    return f"{number(value)} {unit.removesuffix('s') if is_one else unit}"


def price(value: float, column: str) -> str:
    return f"{'at' if '.' in column else 'for'} {amount(value, column)}"


def key_label(key: str) -> str:
    return _SYMBOLS.get(key, key.rpartition(".")[2])


def settings_label(settings: Mapping[str, Any]) -> str:
    """Such as `ζ = 20, S = 400`. Text, such as a protocol's label, speaks for itself."""
    words = []
    for key, value in settings.items():
        name, text = key_label(key), number(value)
        if isinstance(value, bool) or value in ("True", "False"):
            words.append(name if text == "True" else f"not {name}")
        elif isinstance(value, str) and not value.startswith("["):
            words.append(value)
        elif text:
            words.append(f"{name} = {text}{' s' if name in _IN_SECONDS else ''}")
    return ", ".join(word for word in words if word)


def aligned(rows: Sequence[Sequence[str]], on_the_left: Container[int] = ()) -> list[str]:
    """The lines of a table for the terminal. Columns are flush right, unless they are listed."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = ["<" if number in on_the_left else ">" for number in range(len(widths))]
    template = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return [template.format(*row).rstrip() for row in rows]
