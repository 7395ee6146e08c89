"""The finding: what is wrong with the chosen cell, what it achieves, and how sure that is."""

from collections.abc import Iterator

import numpy as np

from simnet.engine.metrics import TRAFFIC, over_the_run
from simnet.report.caveats import caveats, rivals
from simnet.report.choose import (
    ROUNDING,
    View,
    best_row,
    rounding_floor,
    rowless,
    shown_row,
    silence,
    unfitted,
)
from simnet.report.labels import amount, price
from simnet.report.paired import beyond_noise
from simnet.report.prediction import on_prediction
from simnet.report.record import Record
from simnet.schema.base import Array

_CLEARLY = 1.05
_TEN_YEARS = 3652.5


def finding(record: Record) -> str:
    if record.varied == ["seed"] and len(record.summary["cell"]) > 1:
        return _over_seeds(record)
    row = shown_row(record.summary, record.view)
    further = [] if row is None else [*_pooling_hurts(record, row), *on_prediction(record, row)]
    return " ".join([_answer(record), *further])


def _over_seeds(record: Record) -> str:
    """Seeds repeat one setting, so none of them is an answer."""
    view, values = record.view, record.summary[record.view.metric]
    costs, seeds = record.summary[view.cost], len(values)
    text = (
        f"Over {seeds:,} seeds, the {view.metric} is {values.mean():.3g} on average "
        f"({values.min():.3g} to {values.max():.3g}), {price(costs.mean(), view.cost)}."
    )
    if view.target is not None:
        text += f" {np.sum(values <= view.target):,} of them have {_goal(view)}."
    elif view.budget is not None:
        text += f" {np.sum(costs <= view.budget):,} of them stay within {_budget(view)}."
    name = _basis(record, 0)
    local = silence(record.summary, name).mean()
    if record.summary["bytes"].any() and record.summary[name].mean() >= local * (1 - ROUNDING):
        text += f" That is no better than silence, whose {name} is {local:.3g}."
    return " ".join([*_undelivered(record, 0), text, *_uncounted(record, 0)])


def _pooling_hurts(record: Record, row: int) -> Iterator[str]:
    name = _basis(record, row)
    pooled, alone = record.value(f"pooled_{name}", row), silence(record.summary, name)[row]
    if record.value("unlike_agents", row) > 0 and pooled > alone * _CLEARLY:
        yield (
            f"Pooling hurts here, since the agents differ: one fit of all samples has {name} "
            f"{pooled:.3g}, and each agent's own {alone:.3g}."
        )


def _answer(record: Record) -> str:
    view, row = record.view, best_row(record.summary, record.view)
    if advice := _silence_answers(record, row):
        return advice
    if row is not None:
        return " ".join(_sentences(record, row, _subject(record, row)))
    if view.budget is not None:
        return f"No cell stays within {_budget(view)}.{_silence_would(record)}"
    if (closest := shown_row(record.summary, record.view)) is None:
        return f"No cell has a finite {view.metric}."
    subject = f"No cell reaches {_goal(view)}. The closest is {record.name(closest)}:"
    return " ".join(_sentences(record, closest, subject))


def replicates_needed(record: Record) -> tuple[list[int], list[str]]:
    """The cells and the columns of the table of replicates that the finding reads."""
    if (row := shown_row(record.summary, record.view)) is None:
        return [], []
    rows, basis = [row, *(rival for rival, _ in rivals(record, row))], _basis(record, row)
    return (
        record.summary["cell"][rows].tolist(),
        [record.view.metric, record.view.cost, basis, f"local_{basis}"],
    )


def _budget(view: View) -> str:
    joules = amount(view.budget or 0, view.cost)
    return f"a battery life of {amount(view.days, 'days')} ({joules})" if view.days else joules


def _silence_costs(record: Record) -> Array:
    """In each cell; NaN if that is unknown. A radio spends energy even with nothing to say."""
    summary, cost = record.summary, record.view.cost
    if f"local_{cost}" in summary:
        return summary[f"local_{cost}"]
    return np.full(len(summary["cell"]), 0 if cost in TRAFFIC else np.nan)


def _silence_would(record: Record) -> str:
    """Whether it keeps to the budget, also where the metric has no local baseline."""
    view, costs = record.view, _silence_costs(record)
    if (least := np.fmin.reduce(costs)) > (view.budget or 0):
        days = record.value("local_battery_days", int(np.nanargmin(costs)))
        life = f", and batteries last {amount(days, 'days')}" if view.days else ""
        return f" Nor does silence: the radio alone then takes {amount(least, view.cost)}{life}."
    local = silence(record.summary, "error").min()
    if np.isinf(local) or np.isnan(least) or f"local_{view.metric}" in record.summary:
        return ""
    return f" Silence does, with error {local:.3g}; its {view.metric} was not measured."


def _basis(record: Record, row: int) -> str:
    """The metric on which cells are set against silence. Not all have a local baseline."""
    metric = record.view.metric
    return "error" if np.isnan(record.value(f"local_{metric}", row)) else metric


def _goal(view: View) -> str:
    return f"{view.metric} ≤ {view.target:g}"


def _subject(record: Record, row: int) -> str:
    view = record.view
    if view.target is not None:
        return f"The cheapest with {_goal(view)} is {record.name(row)}:"
    if view.budget is not None:
        return f"The best within {_budget(view)} is {record.name(row)}:"
    if len(record.summary["cell"]) > 1:
        return f"The most accurate is {record.name(row)}:"
    return "The run ends with" if view.metric in ("error", "error_in_se") else "The run has"


def _silence_answers(record: Record, row: int | None) -> str | None:
    """If the cells are of one problem, the best of their silences may settle the question."""
    summary, view = record.summary, record.view
    local = silence(summary, view.metric)
    is_a_cell = row is not None and not summary["bytes"][row] and "tried" not in record.tables
    if not (known := np.isfinite(local)).any() or is_a_cell:
        return None
    pooled = summary[f"pooled_{view.metric}"][known]
    if not np.allclose(pooled, pooled[0], ROUNDING, 0) or unfitted(summary, view.metric).any():
        return None
    differing = "settings" if np.allclose(local[known], local.min(), ROUNDING, 0) else "method"
    if view.budget is not None:
        local = np.where(_silence_costs(record) <= view.budget, local, np.inf)
    if np.isinf(local[quiet := int(local.argmin())]):
        return None
    alike = np.allclose(local[known], local[quiet], ROUNDING, 0)
    how = "" if alike else f" with the {differing} of {record.name(quiet)}"
    if alike and "tried" in record.tables:
        chosen = record.label(quiet, [key for key in record.varied if key != "protocol"])
        how = f" with {chosen}" * bool(chosen)
    if view.target is not None and local[quiet] <= view.target:
        reached = f"alone, agents reach {local[quiet]:.3g}{how}"
        return f"No communication is needed for {_goal(view)}: {reached}."
    is_best = row is None or local[quiet] <= summary[view.metric][row]
    if view.budget is not None and is_best:
        best = f"no communication is {'the best found' if 'tried' in record.tables else 'best'}"
        return f"Within {_budget(view)}, {best}: {view.metric} {local[quiet]:.3g}{how}."
    return None


def _sentences(record: Record, row: int, subject: str) -> Iterator[str]:
    verdict = _against_silence(record, row)
    yield from filter(None, [verdict])
    yield from _undelivered(record, row)
    yield f"{subject} {_result(record, row)}."
    yield from _target(record, row)
    yield from _uncounted(record, row)
    yield from _battery(record, row)
    if record.view.target is None and record.view.budget is None:
        yield from _baselines(record, row, with_silence=not verdict)
    if share := rowless(record.summary)[row]:
        yield (
            f"{_percent(share).capitalize()} of agents have no rows, and so no estimate of their "
            "own: they need communication."
        )
    yield from caveats(record, row, beats_silence=not verdict)
    if record.view.target is not None and np.all(unfitted(record.summary, record.view.metric) == 1):
        yield "No agent can fit this model alone."


def _uncounted(record: Record, row: int) -> Iterator[str]:
    if over_the_run(record.view.metric) and (first := record.value("from_step", row)) > 1:
        yield f"Steps before {first:,.0f} do not count in it; plot.from_step sets that."


def _against_silence(record: Record, row: int) -> str | None:
    name = _basis(record, row)
    value, local = record.value(name, row), silence(record.summary, name)[row]
    if not record.value("bytes", row) or np.isinf(local):
        return None
    gaps = record.gaps(row, row, name, f"local_{name}")
    if np.isclose(value, local, ROUNDING, rounding_floor(record.summary, name)):
        differs = False
    elif len(gaps) > 1:
        differs = beyond_noise(gaps)
    else:
        differs = not record.value(f"{name}_low", row) <= local <= record.value(f"{name}_high", row)
    if differs and value < local:
        return None
    verdict = "Worse than silence" if differs else "No better than silence, so not worth its cost"
    if differs and record.value("replicates", row) == 1 and not record.has_interval(name, row):
        verdict += " in this one replicate"
    noise = ", which is within noise" * bool(not differs and f"{value:.3g}" != f"{local:.3g}")
    digits = next((n for n in range(3, 10) if differs and f"{value:.{n}g}" != f"{local:.{n}g}"), 3)
    figures = f"{value:.{digits}g}, against {local:.{digits}g}"
    return f"{verdict}: {name} {figures} with no communication{noise}."


def _percent(share: float) -> str:
    """Never 100% or 0% unless it is."""
    return "over 99.9%" if 0.999 < share < 1 else f"{100 * share:.3g}%"


def _undelivered(record: Record, row: int) -> Iterator[str]:
    dropped, delivered = record.value("dropped", row), record.value("delivered", row)
    if dropped > delivered:
        yield f"Most messages were dropped ({_percent(dropped / (dropped + delivered))})."
    if record.value("bytes", row) and (unheard := record.value("unheard", row)) > 0:
        yield f"{_percent(unheard).capitalize()} of agents never heard from the root."


def _result(record: Record, row: int) -> str:
    view = record.view
    value, low, high = (record.value(view.metric + end, row) for end in ("", "_low", "_high"))
    text = f"{view.metric} {value:.3g}"
    if record.at_rounding(row) and view.metric.endswith("_in_se"):
        text = f"{view.metric} under {rounding_floor(record.summary, view.metric):g}"
    elif high - low > ROUNDING * value:
        digits = max(3, int(np.log10(value / (high - low))) + 2)
        text = f"{view.metric} {value:.{digits}g} "
        text += f"(95% interval {low:.{digits}g} to {high:.{digits}g})"
    text += f" {price(record.value(view.cost, row), view.cost)}"
    last = record.value("last_phase", row)
    if not record.value("bytes", row):
        text += ", as no phase took place" if last == 0 else ", as no message was sent"
    elif (rounds := record.value("rounds_used", row)) > 0:
        text += f", in {rounds:.3g} round{'s' * (rounds != 1)} after the pilot"
    elif last > 0:
        text += f", with the last phase at step {last:,.0f}"
    elif (last := record.value("stop_step", row)) > 0:
        text += f"; agents that stop do so at step {last:,.0f} on average"
    if (failed := record.value("failed", row)) > 0:
        text += f", though it failed in {_percent(failed)} of replicates"
    return text


def _target(record: Record, row: int) -> Iterator[str]:
    metric, target = record.view.metric, record.view.target
    if target is None:
        return
    if record.value(metric, row) > target:
        if record.value(f"{metric}_low", row) <= target:
            yield "It misses the target only within noise."
        elif (pooled := record.value(f"pooled_{metric}", row)) > target:
            yield f"Even with all samples pooled, the {metric} is {pooled:.3g}."
        return
    share, unsure = record.value("meets_target", row), record.value(f"{metric}_high", row) > target
    agents = "" if np.isnan(share) else f", and {_percent(share)} of single agents meet it"
    if unsure or agents:
        yield f"The mean meets the target{' only within noise' if unsure else ''}{agents}."


def _days(days: float) -> str:
    return "over ten years" if days > _TEN_YEARS else amount(float(f"{days:.3g}"), "days")


def _battery(record: Record, row: int) -> Iterator[str]:
    if np.isnan(days := record.value("battery_days", row)):
        return
    share = record.value("local_joules_per_day", row) / (record.value("joules_per_day", row) or 1)
    silent = ""
    if share > 0.5 and record.value("bytes", row):
        silent = f"; {_percent(min(share, 1))} of its drain would go on with no communication"
    elif share <= 0.5 and days <= _TEN_YEARS:
        silent = f", against {_days(record.value('local_battery_days', row))} with no communication"
    yield f"If this run repeats, the first battery lasts {_days(days)}{silent}."


def _baselines(record: Record, row: int, with_silence: bool) -> Iterator[str]:
    """In the view's own metric, or not at all."""
    metric, clauses = record.view.metric, []
    local, share = record.value(f"local_{metric}", row), unfitted(record.summary, metric)[row]
    if share == 1:
        clauses.append("no agent can fit this model alone")
    elif with_silence and not np.isnan(local) and not rowless(record.summary)[row]:
        some = f" ({_percent(share)} of agents then have no fit at all)" if share else ""
        clauses.append(f"with no communication the {metric} is {local:.3g}{some}")
    pooled, resolution = record.value(f"pooled_{metric}", row), record.value("standard_error", row)
    if metric in ("error", "distance_to_pooled") and not np.isnan(resolution):
        clauses.append(f"the pooled fit's standard error is {resolution:.3g}")
    elif not np.isnan(pooled) and metric != "error_in_se":
        named = "" if clauses and share < 1 else f"the {metric} is "
        clauses.append(f"with all samples pooled {named}{pooled:.3g}")
    if text := ", and ".join(clauses):
        yield f"{text[0].upper()}{text[1:]}."
