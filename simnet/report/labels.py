"""The words that figures, the page and the command line use for columns and settings."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

#: The columns that a question may keep low, and those that may pay for it.
METRICS = (
    "error",
    "error_low",
    "error_high",
    "error_worst",
    "error_q95",
    "mse",
    "pooled_ratio",
    "distance_to_pooled",
)
COSTS = (
    "bytes",
    "messages",
    "frames",
    "cost",
    "joules",
    "time",
    "lag",
    "uplink_bytes",
    "downlink_bytes",
    "payload_bytes",
)

_SYMBOLS = {"protocol.period": "ζ", "protocol.stop": "S"}
_IN_SECONDS = ("latency", "jitter", "timeout", "step_time", "from", "until", "up", "down")
_AXES = {
    "error": "Error (spectral norm, mean over agents)",
    "error_worst": "Error of the worst agent",
    "error_q95": "Error (95th percentile)",
    "pooled_ratio": "Worst error over time, relative to pooling",
    "mse": "Mean squared error",
    "distance_to_pooled": "Distance to the pooled estimate",
    "bytes": "Communication (bytes)",
    "messages": "Communication (messages)",
    "frames": "Communication (frames)",
    "joules": "Radio energy (J)",
    "time": "Simulated time (s)",
    "lag": "Longest wait for an estimate (s)",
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
    unit = {"joules": "J", "time": "s", "lag": "s of lag", "cost": "in cost"}.get(column, column)
    return f"{number(value)} {unit.replace('_', ' ')}"


def settings_label(settings: Mapping[str, Any]) -> str:
    """Such as `ζ = 20, S = 400`. Text, such as a protocol's label, speaks for itself."""
    words = []
    for key, value in settings.items():
        name, text = _SYMBOLS.get(key, key.rpartition(".")[2]), number(value)
        if isinstance(value, bool) or value in ("True", "False"):
            words.append(name if text == "True" else f"not {name}")
        elif isinstance(value, str):
            words.append(value)
        elif text:
            words.append(f"{name} = {text}{' s' if name in _IN_SECONDS else ''}")
    return ", ".join(word for word in words if word)
