"""From the outcomes of cells to the tables that users read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from simnet.agent.experiment import replicates_differ
from simnet.agent.protocol import Protocol, Rooted, Scheduled
from simnet.data.tables.source import TableSource
from simnet.engine.metrics import (
    baseline_columns,
    metric_columns,
)
from simnet.engine.outcome import REPORTS, Columns, Outcome, merge, stack
from simnet.engine.prices import in_silence
from simnet.network.channel import OUTCOMES
from simnet.scenario.cells import Cell
from simnet.scenario.document import split_key
from simnet.scenario.written import brief
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS
from simnet.study.coefficients import coefficients
from simnet.study.intervals import with_intervals
from simnet.study.quantile import quantile

_TRAFFIC = ("messages", "frames", "bytes", "cost", "joules", "delivered", "dropped")
#: Columns come in this order, and then any others.
ORDER = (
    *(*metric_columns("truth"), "error_q95", *baseline_columns()),
    *metric_columns("pooled"),
    *(*_TRAFFIC, "uplink_bytes", "downlink_bytes", "time", "lag", "last_phase"),
)
_QUANTILE = 0.95
#: With more final errors than this, a cell's outcomes are read again for their quantile.
_MOST_ERRORS_HELD = 2**18

#: Reads a cell's outcomes, chunk by chunk.
Outcomes = Callable[[Cell], Iterable[Outcome]]


def varied_keys(cells: Sequence[Cell]) -> list[str]:
    return list(dict.fromkeys(choice.dotted for cell in cells for choice in cell.choices))


def varied_settings(cell: Cell, keys: Sequence[str]) -> dict[str, Any]:
    inner = {key: [k.removeprefix(f"{key}.") for k in keys] for key in keys}
    return {key: brief(cell.setting(split_key(key)), without=inner[key]) for key in keys}


def make_tables(
    cells: Sequence[Cell], outcomes: Outcomes, keys: Sequence[str]
) -> dict[str, Columns]:
    """All but the table of replicates. `keys` are the varied ones."""
    parts: dict[str, list[Columns]] = defaultdict(list)
    settings: dict[int, dict[str, Any]] = {}
    for cell in cells:
        settings[cell.number] = varied_settings(cell, keys)
        with np.errstate(all="ignore"):
            tables = _cell_tables(cell, *_merged(cell, outcomes))
        for name, table in tables.items():
            rows = len(next(iter(table.values())))
            parts[name].append({"cell": np.full(rows, cell.number), **table})
    tables = {name: stack(each) for name, each in parts.items()}
    for name in ("summary", "curves"):
        row = np.searchsorted(list(settings), tables[name]["cell"])
        varied = {key: as_column([each[key] for each in settings.values()])[row] for key in keys}
        # A varied key such as `replicates` is a column already.
        tables[name] = {"cell": tables[name]["cell"], **varied} | tables[name] | varied
    return tables


def as_column(values: list[Any]) -> Array:
    if all(type(value) in (int, float) or value is None for value in values):
        return np.array([np.nan if value is None else value for value in values])
    return np.array(values, object)


def _in_order(columns: Columns, *first: str) -> Columns:
    return {name: columns[name] for name in (*first, *ORDER, *columns) if name in columns}


def _merged(cell: Cell, outcomes: Outcomes) -> tuple[Outcome, float]:
    """The outcome of all replicates, and the upper quantile of their agents' errors."""
    count = cell.world.scored_agents * cell.replicates
    whole = merge(outcomes(cell), keeps_tail=count <= _MOST_ERRORS_HELD)
    if len(errors := np.sort(whole.tail["error"])):
        return whole, np.interp(_QUANTILE * (count - 1), np.arange(count), errors)
    return whole, quantile(lambda: (o.tail["error"] for o in outcomes(cell)), count, _QUANTILE)


def _means(totals: Columns, count: int) -> Columns:
    return {
        name: total / totals.get(f"{REPORTS}{name}", count)
        for name, total in totals.items()
        if not name.startswith(REPORTS)
    }


def summary_of(cell: Cell, outcomes: Sequence[Outcome]) -> Columns:
    with np.errstate(all="ignore"):
        return _summary_and_curves(cell, *_merged(cell, lambda cell: outcomes))[0]


def _summary_and_curves(cell: Cell, outcome: Outcome, error_q95: float) -> tuple[Columns, Columns]:
    world, count = cell.world, cell.replicates
    random = replicates_differ(world, cell.network, cell.scenario.protocol.needs())
    by_round = cell.scenario.protocol.last_round() is not None
    steps = world.steps if by_round else np.append(world.records, world.steps)
    spare = np.abs(steps - world.model.features)
    means = with_intervals(_means(outcome.curves, count), count, random, spare)
    overall = with_intervals(_means(outcome.overall, count), count, random, np.inf)
    errors, pooled = overall.pop("watched", (means["error"][-1:], means["pooled_error"][-1:]))
    summary = {name: values[-1:] for name, values in means.items()} | overall
    for name, totals in outcome.by_replicate.items():
        summary.setdefault(name, totals[:1] / totals[1:])
    resolution = world.source.standard_error or 0
    if world.source.standard_error is not None:
        summary["standard_error"] = np.array([resolution])
    if cell.network.table.link.spends_energy:
        silent = in_silence(cell.network.table, world.steps * cell.scenario.step_time)
        summary |= {name: np.array([value]) for name, value in silent.items()}
    if not world.pooling_is_best:
        summary["unlike_agents"] = np.ones(1)
    summary["error_q95"] = np.array([error_q95])
    # Messages that land after the last sample count too.
    ratios = np.r_[errors, summary["error"]] / np.maximum(np.r_[pooled, pooled[-1]], resolution)
    summary["pooled_ratio"] = np.where(np.isnan(errors).any(), np.inf, ratios.max(keepdims=True))
    summary["replicates"] = np.array([count])
    # Only agents with rows report whether those give a fit.
    summary["no_rows"] = np.mean(outcome.by_agent[f"{REPORTS}no_local_fit"] == 0, keepdims=True)
    if (last := _last_phase(cell.scenario.protocol, world.steps)) is not None:
        summary["last_phase"] = np.array([last])
    curves = {name: values[:-1] for name, values in means.items()}
    if not by_round:
        summary["from_step"] = np.array([world.from_step])
        curves |= {"step": world.records, "time": world.records * world.step_time / NANOSECONDS}
    else:
        rounds = np.arange(len(curves["error"]))
        curves |= {"round": rounds, "step": np.full_like(rounds, world.steps)}
    return summary, curves


def _cell_tables(cell: Cell, outcome: Outcome, error_q95: float) -> dict[str, Columns]:
    topology, count = cell.network.topology, cell.replicates
    names = np.array(topology.names, object)
    summary, curves = _summary_and_curves(cell, outcome, error_q95)
    agents = _means(outcome.by_agent, count)
    if cell.world.misconduct:
        agents["honest"] = 1.0 * cell.world.misconduct.honest
    if topology.positions is not None:
        agents["x"], agents["y"] = topology.positions.T
    tables = {
        "summary": _in_order(summary),
        "curves": _in_order(curves, "round", "step"),
        "agents": _in_order({"agent": names, **agents}, "agent"),
        "estimates": _estimates(cell, outcome.first, names),
    }
    if isinstance(source := cell.world.source, TableSource):
        tables["coefficients"] = coefficients(cell, source, outcome.first)
    # A row for each link of each cell would dwarf all else, and the picture shows one cell.
    if cell.number == 0 or topology.links <= 1000:
        ends = {"sender": names[topology.sender], "receiver": names[topology.receiver]}
        tables["links"] = {**ends, "bytes": outcome.by_link["bytes"] / count}
        if _uses_weights(cell.scenario.protocol) and not cell.network.degree_bytes:
            weights = cell.network.weights
            tables["weights"] = {end: np.append(each, names) for end, each in ends.items()}
            tables["weights"]["weight"] = np.append(weights.on_links, weights.own)
    for name in ("trace", "frames"):
        rows = {
            k.partition(".")[2]: v for k, v in outcome.first.items() if k.startswith(f"{name}.")
        }
        if rows:
            tables[name] = rows | {
                end: names[rows[end].astype(int)] for end in ("sender", "receiver")
            }
    if "frames" in tables:
        tables["frames"]["outcome"] = np.array(OUTCOMES, object)[
            tables["frames"]["outcome"].astype(int)
        ]
    return tables


def _last_phase(protocol: Protocol, steps: int) -> int | None:
    """0 if there is none. None if no schedule says when the talk ends."""
    by_data = protocol.certified_target() or getattr(protocol, "trigger", None)
    if by_data or not protocol.in_step or not isinstance(protocol, Scheduled):
        return None
    return protocol.step_of_last_phase(steps)


def _uses_weights(protocol: Protocol) -> bool:
    """W is for averaging with all neighbours at once, and not for trees, pushes or pairs."""
    return protocol.in_step and not (isinstance(protocol, Rooted) or protocol.one_way)


def _estimates(cell: Cell, first: Columns, agents: Array) -> Columns:
    source, values = cell.world.source, first["estimates"].transpose(2, 0, 1)
    agent, output, feature = np.indices(values.shape).reshape(3, -1)
    table = {
        "agent": agents[agent],
        "output": np.array(source.output_names, object)[output],
        "feature": np.array(source.feature_names, object)[feature],
        "value": values.ravel(),
    }
    if "standard_errors" in first:
        errors = first["standard_errors"][output, feature]
        table["standard_error"] = np.where(agent == cell.network.tree.root, errors, np.nan)
    return table
