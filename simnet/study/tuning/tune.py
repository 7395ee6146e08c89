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
from simnet.schema.errors import InputError
from simnet.study.execute import DEFAULT_FOLDER, CellsFailed, Options, execute
from simnet.study.folder import refuse_unless_free
from simnet.study.identity import identity
from simnet.study.limits import check_view
from simnet.study.opening import axes_of, open_document, refuse_repeats
from simnet.study.tuning import answer
from simnet.study.tuning.confirm import confirm
from simnet.study.tuning.field import Field, base_cell, kinds_of, listed_values
from simnet.study.tuning.race import Race
from simnet.study.tuning.trials import Trials, changed

_FIXED_DATA = (
    "The data are the same in every replicate, so the search has seen the rows that confirm it. "
    "A setting with few bits may suit only these rows."
)


def tune(
    scenario: ScenarioLike,
    *,
    target: float | None = None,
    budget: float | None = None,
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
    cell, run = base_cell(document), Options(**options)
    plot = cell.scenario.plot
    view = View(
        metric or plot.y, minimize or (plot.x if plot.x in COSTS else "bytes"), target, budget
    )
    check_view([cell], document, view)
    field = Field(document, cell, kinds_of(names, document, plugins), chosen, view.metric)
    if field.refusals and (names or not field.spaces):
        raise field.refusals[0]
    kinds = [space.kind.kind for space in field.spaces]
    question = digest(identity(cell), cell.replicates, repr(view), kinds, cell.keys.of(chosen))
    if run.out not in (None, DEFAULT_FOLDER) and not run.force:
        refuse_unless_free(Path(run.out or ""), question, run.say)
    return _search(
        changed(document, {"replicates": cell.replicates}), cell, field, view, run, question
    )


def _search(
    document: Document, cell: Cell, field: Field, view: View, options: Options, question: str
) -> Results:
    searching = replace(options, progress=lambda share: options.progress(0.9 * share))
    race = Race(field.lean, cell, field.spaces, view, searching)
    race.run()
    confirmed = confirm(race, Trials(field.lean, range(cell.replicates), searching), view)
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
    notes += [_FIXED_DATA] * (not cell.world.source.random)
    builder = Builder()
    settings = [
        answer.tidied(each, expand(changed(document, each), False, builder)[0])
        for each in confirmed.values()
    ]

    def complete(results: Results) -> Mapping[str, str]:
        for note in notes:
            results.notes.append(note)
            options.say(note)
        results.manifest["question"] = question
        return answer.complete(results, document, settings, race)

    sweep = answer.as_sweep(document, settings)
    ending = replace(options, progress=lambda share: options.progress(0.9 + 0.1 * share))
    return execute(sweep, expand(sweep, True, builder), ending, view, complete)
