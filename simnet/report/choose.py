"""Which cells are worth having, and which one answers the user's question."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simnet.engine import metrics
from simnet.report.labels import COSTS, METRICS, number, settings_label
from simnet.schema.base import Array
from simnet.schema.errors import InputError, suggest

#: Figures that differ by less than this share are equal.
ROUNDING = 1e-9
#: In standard errors. How much rounding there is below this depends on the columns' means.
FINEST_SHARE = 1e-6


@dataclass(frozen=True)
class View:
    """The column to keep low, the column that pays for it, and a limit on either."""

    metric: str = "error"
    cost: str = "bytes"
    target: float | None = None
    budget: float | None = None
    #: The battery life that the budget stands for, if it was given as one.
    days: float | None = None

    def __post_init__(self) -> None:
        if self.target is not None and self.budget is not None:
            raise InputError("Give --target or --budget, not both.")
        if self.cost == "battery_days":  # Nobody wants the shortest life.
            object.__setattr__(self, "cost", "joules_per_day")
        for name, limit in [("--target", self.target), ("--budget", self.budget)]:
            if limit is not None and not 0 <= limit < math.inf:
                raise InputError(f"got {limit}; make it a number of at least 0.", place=name)

    def check(self, numeric_keys: Sequence[str]) -> None:
        """A cost may also be one of the sweep's numeric keys."""
        for axis, column, choices in [
            ("y", self.metric, METRICS),
            ("x", self.cost, (*COSTS, *numeric_keys)),
        ]:
            if column not in choices:
                raise InputError(f"cannot be {column!r}. {suggest(column, choices)}", "plot", axis)


def pareto_front(cost: Array, metric: Array) -> Array:
    """Which cells no other beats, by being as cheap and better, or cheaper and as good."""
    metric = np.where(np.isnan(metric), np.inf, metric)
    order = np.lexsort((metric, cost))
    best_before = np.minimum.accumulate(np.append(np.inf, metric[order]))[:-1]
    front = np.empty(len(cost), bool)
    front[order] = metric[order] < best_before * (1 - ROUNDING)
    return front


def rounding_floor(summary: Mapping[str, Array], metric: str) -> float:
    """A distance below this, as from the pooled fit that a protocol reproduces, is rounding."""
    if metrics.metric_of(metric) == "error_in_se":
        return FINEST_SHARE
    if metrics.judges_own_rows(metric):
        return 0
    scales = [summary[name] for name in ("pooled_error", "standard_error") if name in summary]
    finest = np.fmin.reduce(np.fmax.reduce(scales)) if scales else 0
    name = metric.removeprefix(metrics.AVERAGE)
    power = metrics.METRICS[name].power if name in metrics.METRICS else 1
    return float(ROUNDING * np.nan_to_num(finest, posinf=0)) ** power


def comparable(summary: Mapping[str, Array], metric: str) -> Array:
    """Figures that differ by rounding alone are made equal."""
    floor = rounding_floor(summary, metric)
    values = np.maximum(summary[metric], floor)
    ordered = np.unique(values[np.isfinite(values)])
    firsts = ordered[np.diff(ordered, prepend=-np.inf) > floor / 10]
    lowered = np.append(firsts, 0)[firsts.searchsorted(values, "right") - 1]
    return np.where(np.isfinite(values), lowered, values)


def worth_having(summary: Mapping[str, Array], view: View) -> Array:
    """The Pareto front, without the cells that pay for an error that silence would beat."""
    front = pareto_front(summary[view.cost], comparable(summary, view.metric))
    if view.cost in COSTS:
        gains = summary[view.metric] < silence(summary, view.metric) * (1 - ROUNDING)
        front &= (summary["bytes"] == 0) | gains
    return front


def _share(summary: Mapping[str, Array], column: str) -> Array:
    """Stored results may not say."""
    return np.nan_to_num(summary.get(column, np.zeros(len(summary["bytes"]))))


def rowless(summary: Mapping[str, Array]) -> Array:
    return _share(summary, "no_rows")


def unfitted(summary: Mapping[str, Array], metric: str) -> Array:
    """The share of agents that lack a fit of their own, or any rows, if the metric needs one."""
    share = 1 - (1 - rowless(summary)) * (1 - _share(summary, "no_local_fit"))
    return share * (not metrics.judges_own_rows(metric))


def stranded(summary: Mapping[str, Array], metric: str) -> Array:
    """Which cells are silent, though some of their agents have no fit of their own."""
    return (summary["bytes"] == 0) & (unfitted(summary, metric) > 0)


def silence(summary: Mapping[str, Array], metric: str) -> Array:
    """With no communication. Infinite if that is unknown, or leaves some agent without a fit."""
    local = summary.get(f"local_{metric}", np.nan)
    return np.where((unfitted(summary, metric) > 0) | np.isnan(local), np.inf, local)


def best_row(summary: Mapping[str, Array], view: View) -> int | None:
    """The row that answers the view's target or budget; without either, the most accurate.

    Of rows that are as accurate but for rounding, it is the cheapest.
    """
    metric, cost = comparable(summary, view.metric), summary[view.cost]
    allowed = ~np.isnan(cost)
    if view.target is not None:
        allowed &= summary[view.metric] <= view.target
        if (served := allowed & ~stranded(summary, view.metric)).any():
            allowed = served
    elif view.budget is not None:
        allowed &= cost <= view.budget
    rows = np.flatnonzero(pareto_front(cost, np.where(allowed, metric, np.nan)))
    if not len(rows):
        return None
    return int(rows[np.argmin((metric if view.target is None else cost)[rows])])


def shown_row(summary: Mapping[str, Array], view: View) -> int | None:
    """The answer, or else the most accurate row."""
    row = best_row(summary, view)
    return best_row(summary, View(view.metric, view.cost)) if row is None else row


def by_protocol(
    summary: Mapping[str, Array], varied: Sequence[str], view: View
) -> list[tuple[str, str, str, str]]:
    """With a target or a budget, each protocol's answer: name, cost, metric and settings."""
    key = next((key for key in ("run", "protocol", "protocol.kind") if key in varied), None)
    if key is None or (view.target is None and view.budget is None):
        return []
    answers = []
    for name in dict.fromkeys(summary[key]):
        rows = summary[key] == name
        own = {name: column[rows] for name, column in summary.items()}
        row = best_row(own, view)
        if row is None and not ("settings" in varied and isinstance(own["settings"][0], str)):
            answers.append((name, "", "", "no cell qualifies"))
            continue
        verdict, row = ("falls short: ", shown_row(own, view) or 0) if row is None else ("", row)
        others = settings_label({key: own[key][row] for key in varied if own[key][row] != name})
        others = verdict + others
        answers.append((name, number(own[view.cost][row]), number(own[view.metric][row]), others))
    return answers
