"""The Python twin of `simnet tune`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simnet.report.choose import View
from simnet.report.labels import COSTS
from simnet.report.results import Results
from simnet.scenario.build import Builder
from simnet.scenario.cells import Cell, expand
from simnet.scenario.document import Document, ScenarioLike
from simnet.scenario.keys import digest
from simnet.schema.errors import InputError, listed
from simnet.study.execute import DEFAULT_FOLDER, CellsFailed, Options, execute
from simnet.study.folder import refuse_unless_free
from simnet.study.identity import identity
from simnet.study.opening import axes_of, open_document, refuse_repeats
from simnet.study.tuning import answer
from simnet.study.tuning.confirm import confirm, is_lucky, without_idle_keys
from simnet.study.tuning.entrants import (
    Entrants,
    base_cell,
    kinds_of,
    listed_values,
    radios_in_range,
)
from simnet.study.tuning.race import Race
from simnet.study.tuning.trials import Trials, changed
from simnet.study.views import asked, check_view

_FIXED_DATA = (
    "The data are the same in every replicate, so the search has seen the rows that confirm it. "
    "A setting with few bits may suit only these rows."
)
_LUCKY_DIGITS = (
    "With {}, the {} is below the pooled one, which few bits can do by hitting the digits of Θ. "
    "The search chose on other values of Θ; tried.csv has the figures to expect there."
)
#: The search's part of the progress bar.
_SEARCHING = 0.9


def tune(
    scenario: ScenarioLike,
    *,
    target: float | None = None,
    budget: float | str | None = None,
    metric: str | None = None,
    minimize: str | None = None,
    protocols: Sequence[str] | str | None = None,
    zeta: Iterable[Any] | None = None,
    stop: Iterable[Any] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
    **options: Any,
) -> Results:
    """Search for the cheapest protocol and setting that meet `target`, or the best within `budget`.

    The results have a cell for each protocol's best setting, run on replicates that the search
    never saw; `tuned` is the winner's scenario. `set` fixes a key, and `zeta`, `stop` and `vary`
    give the only values that one may take. The rest is as for `sweep`.
    """
    if target is None and budget is None:
        raise InputError("Give --target or --budget.")
    axes = axes_of(zeta, stop, vary)
    fixed = [(key, [value], "--set") for key, value in (set or {}).items()]
    refuse_repeats([*fixed, *axes])
    axes += [each for each in fixed if each[0].startswith("protocol.")]
    chosen = {key: listed_values(key, values, option) for key, values, option in axes}
    document = open_document(
        scenario, {k: v for k, v in (set or {}).items() if k not in chosen}, plugins
    )
    document.data.pop("sweep", None)
    names = chosen.pop("protocol.kind", None)
    if protocols is not None:
        names = (
            protocols.replace(",", " ").split()
            if isinstance(protocols, str)
            else listed_values("protocols", protocols, "--protocols")
        )
    document, set_aside = radios_in_range(document, chosen)
    cell, run = base_cell(document), Options(**options)
    plot = cell.scenario.plot
    cost = minimize or (plot.x if plot.x in (*COSTS, "battery_days") else "bytes")
    check_view([cell], document, view := View(metric or plot.y, cost))
    entrants = Entrants(document, cell, kinds_of(names, document, plugins), chosen, view.metric)
    if entrants.refusals and (names or not entrants.spaces):
        raise entrants.refusals[0]
    view = asked(entrants.cells(), view.metric, cost, target, budget)
    kinds = [space.kind.kind for space in entrants.spaces]
    if entrants.refusals and (
        entrants.is_private or cell.network.misconduct or cell.network.changes
    ):
        set_aside.append(f"Only {listed(kinds, 20)} can run in this scenario, and were compared.")
    entrants.check_cost(view.cost, cell.replicates, run)
    question = digest(identity(cell), cell.replicates, repr(view), kinds, cell.keys.of(chosen))
    if run.out not in (None, DEFAULT_FOLDER) and not run.force:
        refuse_unless_free(Path(run.out or ""), question, run.say)
    return _search(
        changed(document, {"replicates": cell.replicates}),
        cell,
        entrants,
        view,
        run,
        question,
        plugins,
        set_aside,
    )


def _search(
    document: Document,
    cell: Cell,
    entrants: Entrants,
    view: View,
    options: Options,
    question: str,
    plugins: Sequence[str | Path],
    set_aside: Sequence[str],
) -> Results:
    searching = replace(options, progress=lambda share: options.progress(_SEARCHING * share))
    race = Race(entrants.lean, cell, entrants.spaces, view, searching)
    race.run()
    trials = Trials(entrants.lean, range(cell.replicates), searching)
    confirmed = confirm(race, trials, view)
    notes = [
        f"Left out {search.space.kind.kind}, of which no setting ran: {race.problems[search][0]}"
        for search in race.searches
        if search not in confirmed and race.problems[search]
    ]
    if not confirmed:
        raise CellsFailed(notes or [f"No setting has a finite {view.metric}."], None)
    notes += [
        f"{search.space.kind.kind} is slow to simulate, so its share of the effort gave only "
        f"{len(search.trials)} trials. Tuned by itself, it may do better."
        for search in confirmed
        if search in race.cut_short
    ]
    notes += set_aside
    notes += [_FIXED_DATA] * (not cell.world.source.random)
    builder = Builder()
    settings = [
        answer.tidied(each, expand(changed(document, each), False, builder)[0])
        for each in confirmed.values()
    ]
    settings = without_idle_keys(settings, trials, view)

    def complete(results: Results) -> Mapping[str, str]:
        summary = results.record.summary
        lucky = [
            kind
            for row, kind in enumerate(summary["protocol"])
            if is_lucky({name: each[[row]] for name, each in summary.items()}, view.metric)
        ]
        for note in notes + [_LUCKY_DIGITS.format(listed(lucky), view.metric)] * bool(lucky):
            results.notes.append(note)
            options.say(note)
        return answer.complete(results, document, settings, race, plugins)

    sweep = answer.as_sweep(document, settings)
    ending = replace(
        options, progress=lambda share: options.progress(_SEARCHING + (1 - _SEARCHING) * share)
    )
    return execute(sweep, expand(sweep, True, builder), ending, view, complete, question)
