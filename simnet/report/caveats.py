"""What a sweep leaves open: a close rival, a key with no effect, a winner on the grid's edge."""

import math
from collections.abc import Iterator

import numpy as np

from simnet.engine.metrics import AVERAGE, METRICS
from simnet.report.choose import ROUNDING, View, best_row, comparable
from simnet.report.labels import key_label, price
from simnet.report.paired import beyond_noise
from simnet.report.record import Record
from simnet.schema.base import Array

#: A smaller relative gain is not worth a search.
_WORTHWHILE = 0.01
_FLOAT_BITS, _HIGHEST_PILOT_ORDER = 53, 6


def caveats(record: Record, row: int, beats_silence: bool) -> Iterator[str]:
    if "seed" in record.varied and len(set(record.summary["seed"])) > 1:
        yield "It was chosen among seeds too, and so by luck; raise replicates instead."
    yield from _close_rival(record, row)
    yield from _idle_keys(record, row)
    if beats_silence:
        yield from _edges(record, row)


def rivals(record: Record, row: int) -> Iterator[tuple[int, str]]:
    """The most accurate cheaper row, and the runner-up. Each with the column that it lost on."""
    summary, view = record.summary, record.view
    metric, cost = comparable(summary, view.metric), summary[view.cost]
    same_metric = np.isclose(metric, metric[row], ROUNDING, 0)
    for among, question in [(cost < cost[row], View(view.metric, view.cost)), (True, view)]:
        others = np.where(among & ~same_metric, metric, np.nan)
        rival = best_row(summary | {view.metric: others}, question)
        if rival is not None:
            by_cost = question.target is not None and cost[rival] != cost[row]
            yield rival, view.cost if by_cost else view.metric


def _close_rival(record: Record, row: int) -> Iterator[str]:
    view = record.view
    for rival, column in rivals(record, row):
        gaps, name = record.gaps(rival, row, column, column), record.name(rival)
        value, cost = record.value(view.metric, rival), record.value(view.cost, rival)
        result = f"{view.metric} {value:.3g} {price(cost, view.cost)}"
        if len(gaps) > 1 and not beyond_noise(gaps):
            yield f"The paired difference in {column} cannot tell it from {name}: {result}."
            return
        low, target = record.value(f"{view.metric}_low", rival), view.target
        if target is not None and low <= target < value:
            yield f"The cheaper {name} misses the target only within noise: {result}."
            return


def _line(record: Record, row: int, key: str) -> Array:
    """The rows that differ from this one in `key` alone, itself included."""
    summary, chosen = record.summary, ~np.isnan(record.summary[record.view.metric])
    for column in (summary[other] for other in record.varied if other != key):
        chosen &= column == column[row] if column[row] == column[row] else column != column
    return np.flatnonzero(chosen & (summary[key] == summary[key]))


def _is_flat(values: Array) -> bool:
    return bool(np.allclose(values, values[0], ROUNDING, 0))


def _idle_keys(record: Record, row: int) -> Iterator[str]:
    summary, metric = record.summary, record.view.metric
    values, idle, where = comparable(summary, metric), {}, "Here"
    for key in record.varied if record.value("bytes", row) else ():
        line = _line(record, row, key)
        if len(set(summary[key][line])) > 1 and _is_flat(values[line]):
            idle["the protocol" if key in ("protocol", "protocol.kind") else key_label(key)] = line
            lines = record.grouped([other for other in record.varied if other != key]).values()
            if not all(_is_flat(values[rows]) for rows in lines):
                where = "With its other settings,"
    if not idle:
        return
    keys = f"{' and '.join(idle)} {'have' if len(idle) > 1 else 'has'}"
    averages = summary.get(AVERAGE + metric, np.zeros(len(values)))
    if all(np.isnan(averages[line]).any() or _is_flat(averages[line]) for line in idle.values()):
        yield f"{where} {keys} no effect on the {metric}."
    else:
        yield f"{where} {keys} no effect on the final {metric}; judge by {AVERAGE}{metric}."


def _room(record: Record, row: int, key: str) -> tuple[float, float]:
    """The values of a protocol's key past which nothing new can be tried."""
    steps = record.of_cell("curves", record.summary["cell"][row])["step"].max()
    last = np.nan_to_num(record.value("last_phase", row), nan=steps)
    return {
        "period": (1, last),
        "start": (1, last),
        "stop": (np.nan_to_num(record.value("protocol.period", row)), steps),
        "rounds": (1, math.inf),
        "growth": (1, math.inf),
        "forgetting": (0, 1),
        "bits": (2, _FLOAT_BITS),
        "pilot_order": (1, _HIGHEST_PILOT_ORDER),
    }.get(key.rpartition(".")[2], (0, math.inf))


def _promising(record: Record, row: int, inner: int) -> bool:
    """Whether the step from the `inner` row to this one is worth taking again."""
    view, metric = record.view, comparable(record.summary, record.view.metric)
    cost = record.summary[view.cost]
    cheaper = cost[row] < cost[inner] * (1 - ROUNDING)
    if view.target is not None and metric[row] <= view.target:
        return bool(cheaper)
    if cheaper and view.target is None:
        return True
    pooled = 1 if view.metric == "pooled_ratio" else record.value(f"pooled_{view.metric}", row)
    spent = metric[row] <= (1 + _WORTHWHILE) * pooled or record.at_rounding(row)
    affordable = view.budget is None or cost[row] < view.budget
    return bool(not spent and affordable and (1 + _WORTHWHILE) * metric[row] < metric[inner])


def _only_ends_later(record: Record, row: int, other: int) -> bool:
    is_final = record.view.metric in METRICS
    return is_final and record.value("last_phase", row) > record.value("last_phase", other)


def _edges(record: Record, row: int) -> Iterator[str]:
    """Only the protocol's keys are the user's to choose; the others describe the problem."""
    if "tried" in record.tables or not record.value("bytes", row):
        return
    edges = []
    for key in record.varied:
        values = record.summary[key]
        if not key.startswith("protocol.") or values.dtype.kind not in "if":
            continue
        line = _line(record, row, key)
        if row not in line or not len(others := line[values[line] != values[row]]):
            continue
        if _is_flat(comparable(record.summary, record.view.metric)[line]):
            continue
        least, most = _room(record, row, key)
        inner = others[np.argmin(np.abs(values[others] - values[row]))]
        smallest = least < values[row] < values[others].min()
        largest = values[others].max() < values[row] < most
        if smallest and key == "protocol.period" and _only_ends_later(record, row, inner):
            yield "Its last phase is later; a larger ζ that divides S may do as well for less."
        elif (smallest or largest) and _promising(record, row, inner):
            edges.append(f"{'smallest' if smallest else 'largest'} {key_label(key)}")
    if edges:
        yield f"It lies on the edge of the grid ({', '.join(edges)}); simnet tune searches further."
