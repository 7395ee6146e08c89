"""From the confirmed settings to results: a cell for each protocol, and tuned.yaml."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simnet.agent.protocol import Protocol, Scheduled
from simnet.engine.outcome import Columns
from simnet.report.choose import View, best_row, shown_row
from simnet.report.labels import settings_label
from simnet.report.results import Results
from simnet.scenario.cells import Cell, expand
from simnet.scenario.document import Document, split_key
from simnet.scenario.written import brief, scenario_text
from simnet.study.tables import as_column
from simnet.study.tuning.race import Race
from simnet.study.tuning.space import Changes
from simnet.study.tuning.trials import changed


def tidied(changes: Changes, cell: Cell) -> Changes:
    """With the protocol as one section, and without its keys that change nothing."""
    protocol, steps = cell.scenario.protocol, cell.world.steps
    fields = type(protocol).model_fields
    keys = {key: value for key, value in protocol.given().items() if value != fields[key].default}
    if isinstance(protocol, Scheduled) and protocol.in_step:
        phases = list(protocol.phases(steps))
        for key in [key for key in ("period", "growth", "start", "stop") if key in keys]:
            simpler = protocol.model_copy(update={key: fields[key].default})
            if simpler.phase_count(steps) == len(phases) and list(simpler.phases(steps)) == phases:
                if key == "period" and len(phases) == 1:
                    continue
                protocol = simpler
                del keys[key]
    others = {key: value for key, value in changes.items() if split_key(key)[0] != "protocol"}
    return {"protocol": {"kind": protocol.kind, **keys}, **others}


def as_sweep(document: Document, settings: Sequence[Changes]) -> Document:
    grids = [
        {key: [value] for key, value in each.items()}
        | {"protocol": [each["protocol"] | {"label": each["protocol"]["kind"]}]}
        for each in settings
    ]
    return replace(document, data=document.data | {"sweep": grids}, overrides={})


def _flat(changes: Changes) -> dict[str, Any]:
    own = {f"protocol.{key}": value for key, value in changes["protocol"].items()}
    return own | {key: value for key, value in changes.items() if key != "protocol"}


def _words(changes: Changes) -> str:
    """Such as `ζ = 20, shared_exponent bits=9`."""
    flat = _flat(changes)
    defaults = Protocol.kinds[flat.pop("protocol.kind")].model_fields
    shown = {}
    for key, value in flat.items():
        field = defaults.get(key.removeprefix("protocol."))
        if field is None or value != field.default:
            parts = (
                [f"{k}={v}".removeprefix("kind=") for k, v in value.items()]
                if isinstance(value, dict)
                else []
            )
            shown[key] = " ".join(parts) or brief(value)
    return settings_label(shown)


def complete(
    results: Results,
    document: Document,
    settings: Sequence[Changes],
    race: Race,
    plugins: Sequence[str | Path],
) -> Mapping[str, str]:
    """Adds the settings to the summary, and the table of all that was tried."""
    summary, view = results.record.summary, results.view
    rows = [settings[cell] for cell in summary["cell"]]
    keys = dict.fromkeys(key for row in rows for key in _flat(row) if key not in summary)
    # Keys of other sections are varied ones, and so are named already.
    columns = {"settings": np.array([_words({"protocol": r["protocol"]}) for r in rows], object)}
    columns |= {key: as_column([brief(_flat(row).get(key)) for row in rows]) for key in keys}
    front = {name: summary[name] for name in ("cell", *results.varied)}
    results.tables["summary"] = front | columns | summary
    results.tables["tried"] = _tried(
        race, view, dict(zip(summary["protocol"], summary["cell"], strict=True))
    )
    winner = changed(document, {"plot.y": view.metric} | rows[shown_row(summary, view) or 0])
    cells = expand(winner, sweep=False)
    if view.target is not None:
        limit = f"{view.metric} ≤ {view.target:g}"
    else:
        limit = f"battery_days ≥ {view.days:g}" if view.days else f"{view.cost} ≤ {view.budget:g}"
    verdict = (
        f"No setting was found with {limit}. This came near."
        if best_row(summary, view) is None
        else f"The best setting found with {limit}."
    )
    results.manifest["tuned"] = f"# {verdict}\n{scenario_text(winner, cells)}"
    results.manifest["label"] = "tuned"
    results.manifest["plugins"] = [str(path) for path in plugins if cells[0].keys.code.packages]
    return {"tuned.yaml": results.manifest["tuned"]}


def _tried(race: Race, view: View, cells: Mapping[str, int]) -> Columns:
    rows = [
        (
            cells[kind],
            kind,
            _words(search.space.changes(np.array(trial.point, int))),
            len(race.replicates[trial.stage]),
            trial.metric,
            trial.cost,
        )
        for search in race.searches
        if (kind := search.space.kind.kind) in cells
        for trial in search.trials
        if math.isfinite(trial.metric)
    ]
    names = "cell", "protocol", "settings", "replicates", view.metric, view.cost
    return {
        name: as_column(list(column))
        for name, column in zip(names, zip(*rows, strict=True), strict=True)
    }
