"""Which cells are worth having, and which one answers the user's question."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simnet.report.labels import COSTS, METRICS, amount, number, settings_label
from simnet.schema.base import Array
from simnet.schema.errors import InputError, suggest


@dataclass(frozen=True)
class View:
    """The column to keep low, the column that pays for it, and a limit on either."""

    metric: str = "error"
    cost: str = "bytes"
    target: float | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        if self.target is not None and self.budget is not None:
            raise InputError("Give --target or --budget, not both.")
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
    front[order] = metric[order] < best_before * (1 - 1e-9)  # Rounding is no improvement.
    return front


def worth_having(summary: Mapping[str, Array], view: View) -> Array:
    """The Pareto front, without the cells that pay for an error that silence would beat."""
    front = pareto_front(summary[view.cost], summary[view.metric])
    if view.metric == "error" and view.cost in COSTS:
        front &= (summary["bytes"] == 0) | (summary["error"] < _silence(summary))
    return front


def _unfitted(summary: Mapping[str, Array]) -> Array:
    """The share of agents with no fit of their own. Stored results may not say."""
    return np.nan_to_num(summary.get("no_local_fit", np.zeros(len(summary["cell"]))))


def _silence(summary: Mapping[str, Array]) -> Array:
    """The error of no communication, which is no option if it leaves some agent without a fit."""
    local = summary["local_error"]
    return np.where((_unfitted(summary) > 0) | np.isnan(local), np.inf, local)


def best_row(summary: Mapping[str, Array], view: View) -> int | None:
    """The row that answers the view's target or budget; without either, the most accurate."""
    metric, cost = summary[view.metric], summary[view.cost]
    allowed = pareto_front(cost, metric)
    if view.target is not None:
        allowed &= metric <= view.target
    elif view.budget is not None:
        allowed &= cost <= view.budget
    rows = np.flatnonzero(allowed)
    if not len(rows):
        return None
    return int(rows[np.argmin((metric if view.target is None else cost)[rows])])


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
        own = {column: summary[column][rows] for column in (*varied, view.metric, view.cost)}
        row = best_row(own, view)
        if row is None:
            answers.append((name, "", "", "no cell qualifies"))
            continue
        others = settings_label({key: own[key][row] for key in varied if own[key][row] != name})
        answers.append((name, number(own[view.cost][row]), number(own[view.metric][row]), others))
    return answers


def finding(summary: Mapping[str, Array], varied: Sequence[str], view: View) -> str:
    """The answer in a sentence."""

    def result(row: int) -> str:
        value, cost = summary[view.metric][row], summary[view.cost][row]
        failed = summary["failed"][row] if "failed" in summary else 0
        warning = f", though it failed in {failed:.0%} of replicates" if failed > 0 else ""
        return f"{view.metric} {value:.3g} for {amount(cost, view.cost)}{warning}"

    def cell(row: int) -> str:
        settings = settings_label({key: summary[key][row] for key in varied})
        return f"cell {summary['cell'][row]}" + (f" ({settings})" if settings else "")

    row, local = best_row(summary, view), _silence(summary)
    alone = view.metric == "error" and local.max() <= (1 + 1e-9) * local.min() < np.inf
    if view.target is not None:
        goal = f"{view.metric} ≤ {view.target:g}"
        needed = " No agent can fit this model alone." * bool(np.all(_unfitted(summary) == 1))
        if alone and local[0] <= view.target and (row is None or summary["bytes"][row] > 0):
            return f"No communication is needed for {goal}: alone, agents reach {local[0]:.3g}."
        if row is not None:
            return f"The cheapest with {goal} is {cell(row)}: {result(row)}.{needed}"
        closest = best_row(summary, View(view.metric, view.cost))
        rest = "" if closest is None else f" The closest is {cell(closest)}: {result(closest)}."
        return f"No cell reaches {goal}.{rest}"
    if view.budget is not None:
        limit = amount(view.budget, view.cost)
        if alone and (row is None or local[0] < summary["error"][row]):
            return f"Within {limit}, no communication is best: error {local[0]:.3g}."
        return (
            f"No cell stays within {limit}."
            if row is None
            else f"The best within {limit} is {cell(row)}: {result(row)}."
        )
    if row is None:
        return f"No cell has a finite {view.metric}."
    subject = f"The most accurate is {cell(row)}:" if len(local) > 1 else "The run ends with"
    pooled = f"with all samples pooled {summary['pooled_error'][row]:.3g}"
    if "standard_error" in summary:
        pooled = f"the pooled fit's standard error is {summary['standard_error'][row]:.3g}"
    unfitted, error = _unfitted(summary)[row], summary["local_error"][row]
    silence = f"With no communication the error is {error:.3g}"
    if np.isnan(error):
        silence = "No agent can fit this model alone"
    elif unfitted:
        silence = f"{silence} ({100 * unfitted:.3g}% of agents then have no fit at all)"
    return f"{subject} {result(row)}. {silence}, and {pooled}."
