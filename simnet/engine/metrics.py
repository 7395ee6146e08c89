"""The table of what is measured. Columns, intervals, baselines, labels and units follow from it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from simnet.data.source import Source
from simnet.estimation.norms import spectral_norm, squared_frobenius
from simnet.schema.base import Array


def _mean(values: Array) -> Array:
    return values.sum(axis=-2) / values.shape[-2]


def _largest(values: Array) -> Array:
    return values.max(axis=-2)


class Metric(NamedTuple):
    """`norm` of each agent's estimate less a reference; and then one figure `over_agents`."""

    label: str
    #: None if the data define it, in `Source.measures`. Without that there is no such column.
    norm: Callable[[Array], Array] | None
    against: Literal["truth", "pooled"] = "truth"
    #: From (..., agents, replicates).
    over_agents: Callable[[Array], Array] = _mean
    #: Whether single agents have a column of it.
    by_agent: bool = True
    #: A main metric M also has average_M. Each of the two has an interval, M_low to M_high, and the
    #: baselines local_M and pooled_M.
    main: bool = False
    #: It grows as this power of the estimate's distance.
    power: int = 1
    #: Whether it judges by the agent's own rows, so that an estimate need not be a full fit.
    by_own_rows: bool = False


class Cost(NamedTuple):
    label: str
    unit: str


METRICS = {
    "error": Metric("Error (spectral norm, mean over agents)", spectral_norm, main=True),
    "error_worst": Metric(
        "Error of the worst agent", spectral_norm, over_agents=_largest, by_agent=False
    ),
    "mse": Metric("Mean squared error", squared_frobenius, main=True, power=2),
    "error_in_se": Metric("Distance to the pooled fit (standard errors)", None, main=True),
    "prediction_error": Metric("Error on held-out rows", None, main=True, by_own_rows=True),
    "distance_to_pooled": Metric("Distance to the pooled estimate", spectral_norm, "pooled"),
}
AVERAGE = "average_"
#: Worked out from `error` once all replicates are in.
SUMMARIES = {
    "error_q95": "Error (95th percentile)",
    "pooled_ratio": "Worst error over time, relative to pooling",
}
#: Costs that only metered links have.
OF_RADIOS = {
    "joules_worst": Cost("The busiest agent's energy (J)", "J at the busiest agent"),
    "joules_per_day": Cost("The busiest agent's drain (J a day)", "J a day at the busiest agent"),
    "sleep_joules": Cost("Energy while asleep (J)", "J of sleep"),
    "collisions": Cost("Collisions", "collisions"),
    "access_failures": Cost("Frames dropped at a busy channel", "access failures"),
}
#: What may pay for a metric.
COSTS = {
    "bytes": Cost("Communication (bytes)", "bytes"),
    "messages": Cost("Communication (messages)", "messages"),
    "frames": Cost("Communication (frames)", "frames"),
    "cost": Cost("Cost", "in cost"),
    "joules": Cost("Radio energy (J)", "J"),
    **OF_RADIOS,
    "time": Cost("Simulated time (s)", "s"),
    "lag": Cost("Longest wait for an estimate (s)", "s of lag"),
    "uplink_bytes": Cost("Uplink bytes", "uplink bytes"),
    "downlink_bytes": Cost("Downlink bytes", "downlink bytes"),
    "payload_bytes": Cost("Payload bytes", "payload bytes"),
}
#: The costs that are 0 without messages, unless radios listen.
TRAFFIC = set(COSTS) - {"time", "joules_worst", "joules_per_day", "sleep_joules"}


def against(reference: str) -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.against == reference}


def measured(source: Source) -> dict[str, Metric]:
    """Those that these data have, each with its norm."""
    return {
        name: metric._replace(norm=own.of, over_agents=own.over_agents) if own else metric
        for name, metric in METRICS.items()
        if (own := source.measures.get(name)) or metric.norm
    }


def metric_of(column: str) -> str:
    """The metric behind an average, or behind an end of an interval."""
    return column.removeprefix(AVERAGE).removesuffix("_low").removesuffix("_high")


def judges_own_rows(column: str) -> bool:
    return metric_of(column) in METRICS and METRICS[metric_of(column)].by_own_rows


def over_the_run(column: str) -> bool:
    """Whether it counts all steps from `plot.from_step` on, and not only the last."""
    return column.startswith(AVERAGE) or column == "pooled_ratio"


def with_averages() -> list[str]:
    """The columns that have an interval and baselines."""
    main = [name for name, metric in METRICS.items() if metric.main]
    return [prefix + name for prefix in ("", AVERAGE) for name in main]


def metric_columns(reference: str) -> list[str]:
    """Of the metrics against this reference, in the order of the tables."""
    names = dict.fromkeys([*against(reference), *with_averages() * (reference == "truth")])
    ends = "", "_low", "_high"
    return [name + end for name in names for end in ends[: 1 + 2 * (name in with_averages())]]


def baseline_columns() -> list[str]:
    return [f"{kind}_{name}" for name in with_averages() for kind in ("local", "pooled")]


def is_taken(name: str) -> bool:
    """Whether simnet's own tables have a column of this name."""
    others = (
        "delivered dropped header_bytes ack_bytes acks within_target meets_target no_local_fit "
        "no_pooled_fit standard_error pareto cell step round agent replicate replicates seed "
        "steps target x y last_phase unheard no_rows unlike_agents battery_days transmit_seconds "
        "honest theory_mse theory_average_mse listen_seconds wake_seconds sleep_seconds "
        "from_step local_joules local_joules_worst local_joules_per_day local_battery_days"
    )
    return name in (
        *metric_columns("truth"),
        *metric_columns("pooled"),
        *baseline_columns(),
        *SUMMARIES,
        *COSTS,
        *others.split(),
    )
