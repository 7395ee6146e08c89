"""The table of what is measured. Columns, intervals, baselines, labels and units follow from it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from simnet.estimation.norms import spectral_norm, squared_frobenius
from simnet.schema.base import Array


class Metric(NamedTuple):
    """`norm` of each agent's estimate less a reference; then the agents' mean, or the `worst`."""

    label: str
    norm: Callable[[Array], Array]
    against: Literal["truth", "pooled"] = "truth"
    worst: bool = False
    #: Whether it has the columns NAME_low and NAME_high, and local_NAME and pooled_NAME.
    interval: bool = False
    baselines: bool = False


class Cost(NamedTuple):
    label: str
    unit: str


METRICS = {
    "error": Metric(
        "Error (spectral norm, mean over agents)", spectral_norm, interval=True, baselines=True
    ),
    "error_worst": Metric("Error of the worst agent", spectral_norm, worst=True),
    "mse": Metric("Mean squared error", squared_frobenius),
    "distance_to_pooled": Metric("Distance to the pooled estimate", spectral_norm, "pooled"),
}
#: Worked out from `error` once all replicates are in.
SUMMARIES = {
    "error_q95": "Error (95th percentile)",
    "pooled_ratio": "Worst error over time, relative to pooling",
}
#: What may pay for a metric.
COSTS = {
    "bytes": Cost("Communication (bytes)", "bytes"),
    "messages": Cost("Communication (messages)", "messages"),
    "frames": Cost("Communication (frames)", "frames"),
    "cost": Cost("Cost", "in cost"),
    "joules": Cost("Radio energy (J)", "J"),
    "time": Cost("Simulated time (s)", "s"),
    "lag": Cost("Longest wait for an estimate (s)", "s of lag"),
    "uplink_bytes": Cost("Uplink bytes", "uplink bytes"),
    "downlink_bytes": Cost("Downlink bytes", "downlink bytes"),
    "payload_bytes": Cost("Payload bytes", "payload bytes"),
}


def against(reference: str) -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.against == reference}


def with_intervals(metrics: dict[str, Metric]) -> list[str]:
    ends = "", "_low", "_high"
    return [name + end for name, each in metrics.items() for end in ends[: 1 + 2 * each.interval]]


def baseline_columns() -> list[str]:
    names = [name for name, metric in METRICS.items() if metric.baselines]
    return [f"{kind}_{name}" for name in names for kind in ("local", "pooled")]


def is_taken(name: str) -> bool:
    """Whether simnet's own tables have a column of this name."""
    others = (
        "delivered dropped header_bytes ack_bytes acks within_target no_local_fit no_pooled_fit "
        "standard_error pareto cell step round agent replicate replicates seed steps target x y"
    )
    return name in (
        *with_intervals(METRICS),
        *baseline_columns(),
        *SUMMARIES,
        *COSTS,
        *others.split(),
    )
