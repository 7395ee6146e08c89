"""Running a list of cells to the end: reuse what is stored, compute the rest, make the tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from simnet.engine.outcome import Columns, Outcome, stack
from simnet.report.choose import View, worth_having
from simnet.report.finding import replicates_needed
from simnet.report.results import Results
from simnet.scenario.cells import Cell
from simnet.scenario.document import Document
from simnet.scenario.keys import digest
from simnet.scenario.own_code import OwnCode
from simnet.scenario.written import scenario_text, settled_text
from simnet.schema.errors import InputError, SimnetError, suggest
from simnet.study.coefficients import site_fits
from simnet.study.folder import add_files, claimed, default_folder, earlier_versions
from simnet.study.guarantees import bound_curves
from simnet.study.identity import code_digest, identity, versions
from simnet.study.limits import check_study
from simnet.study.plugin_check import check_plugins
from simnet.study.remarks import notes_before, remarks
from simnet.study.replicates import replicate_blocks, replicate_excerpt, share_meeting
from simnet.study.store import Store
from simnet.study.tables import make_tables, varied_keys, varied_settings
from simnet.study.tasks import CellGroup, EngineChoice, make_groups, make_tasks
from simnet.study.theory import add_theory
from simnet.study.workers import run_tasks

#: Stands for the folder under results/ that is named after the scenario and its digest.
DEFAULT_FOLDER = "auto"
#: With more rows, the sites' own fits are made only for the figure.
_QUICK_TO_FIT = 100_000
_VALUES_COUNT = (
    "A plug-in also counts as other code once a global that it uses has another value, "
    "such as an unseeded generator or a dict that a run has filled (functools.cache is safe). "
)


class CellsFailed(SimnetError):
    """Some cells raised an error. `results` holds the others, if there are any."""

    def __init__(self, failures: Sequence[str], results: Results | None) -> None:
        super().__init__("\n".join(failures))
        self.failures, self.results = failures, results


@dataclass(frozen=True)
class Options:
    out: str | Path | None = None
    jobs: int | None = None
    engine: EngineChoice = "auto"
    plots: bool = True
    force: bool = False
    trace: bool = False
    cluster: str | None = None
    #: If not, that table is only written, and memory does not grow with the replicates.
    keeps_replicates: bool = True
    checks_plugins: bool = True
    #: Is told each note as it arises, and the share of the work that is done.
    say: Callable[[str], None] = lambda note: None
    progress: Callable[[float], None] = lambda share: None

    def __post_init__(self) -> None:
        if self.engine not in get_args(EngineChoice):
            remedy = suggest(self.engine, get_args(EngineChoice))
            raise InputError(f"got {self.engine!r}. {remedy}", "engine")
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"got {self.jobs}; make it at least 1, or None for all cores.", "jobs")


def _counts(cells: Sequence[Cell]) -> list[tuple[str, int]]:
    return [(identity(cell), cell.replicates) for cell in cells]


@contextmanager
def _folder(
    document: Document,
    cells: Sequence[Cell],
    counts: list[tuple[str, int]],
    options: Options,
    question: str | None = None,
) -> Iterator[Path | None]:
    """The study's own folder, locked, if it is to have one."""
    if options.out is None:
        yield None
        return
    by_default = options.out == DEFAULT_FOLDER
    decisive = [counts, question] if question else counts
    folder = default_folder(document.name, decisive) if by_default else Path(options.out)
    code = cells[0].keys.code
    why = _VALUES_COUNT if code.homes and not code.doubt else ""
    with claimed(folder, dict(sorted(counts)), options.force, options.say, why, question):
        held = cells[0].keys.in_memory
        add_files(folder, {name: twins[0].content(twins) for name, twins in held.items()})
        yield folder


def write_without_running(
    document: Document, cells: Sequence[Cell], options: Options, files: Mapping[str, str]
) -> Path | None:
    with _folder(document, cells, _counts(cells), options) as folder:
        if folder:
            add_files(folder, files)
        return folder


def execute(
    document: Document,
    cells: Sequence[Cell],
    options: Options,
    view: View,
    complete: Callable[[Results], Mapping[str, str]] = lambda results: {},
    question: str | None = None,
) -> Results:
    """`view` is what the figures and the finding should show.

    `complete` may add to the results before they are saved, and returns files to save beside them.
    `question` is the digest of the search that found the cells, if one did.
    """
    check_study(cells, document, view)
    if options.checks_plugins:
        check_plugins(cells)
    counts, varied, notes = _counts(cells), varied_keys(cells), notes_before(cells)
    keys = {cell: digest(counts[cell.number][0], options.engine, options.trace) for cell in cells}
    twins: dict[tuple[str, int], list[Cell]] = defaultdict(list)
    for cell in cells:
        twins[keys[cell], cell.replicates].append(cell)
    groups = make_groups([first for first, *_ in twins.values()], options.engine, options.trace)
    options = suited_to_code(options, cells[0].keys.code)
    for note in notes:
        options.say(note)
    _protect_source(document, cells, options)
    borrows = options.out == DEFAULT_FOLDER and not options.force
    with (
        _folder(document, cells, counts, options, question) as folder,
        closing(Store(folder, earlier_versions(folder) if folder and borrows else ())) as store,
    ):
        failures = _compute(groups, keys, twins, store, options, varied)
        good = [cell for cell in cells if cell not in failures]
        if not good:
            raise CellsFailed(list(failures.values()), None)

        def outcomes(cell: Cell) -> Iterator[Outcome]:
            return store.outcomes(keys[cell], cell.replicates)

        tables = make_tables(good, outcomes, varied)
        add_theory(good, tables)
        if view.target is not None:
            shares = share_meeting(good, outcomes, view.metric, view.target)
            tables["summary"] |= {} if np.isnan(shares).all() else {"meets_target": shares}
        tables["summary"]["pareto"] = worth_having(tables["summary"], view)
        replicates: Iterable[Columns] = replicate_blocks(good, outcomes, tables["summary"])
        if options.keeps_replicates:
            tables["replicates"] = stack(list(replicates))
            replicates = [tables["replicates"]]
        if options.plots and (curves := bound_curves(good, tables["summary"]["lag"])):
            tables["bounds"] = curves
        is_quick = all(cell.world.rows <= _QUICK_TO_FIT for cell in good)
        if (options.plots or is_quick) and (fits := site_fits(good)):
            tables["site_fits"] = fits
        for note in remarks(good, tables):
            notes.append(note)
            options.say(note)
        manifest = {
            "name": document.name,
            "varied": varied,
            "label": cells[0].scenario.protocol.label or cells[0].scenario.protocol.kind,
            "view": asdict(view),
            "look": cells[0].scenario.plot.model_dump(exclude={"from_step"}),
            "engines": sorted({group.experiment.engine for group in groups}),
            "notes": notes,
            "failures": list(failures.values()),
            "versions": versions(),
            "code": code_digest(),
            "inputs": cells[0].keys.files | dict.fromkeys(cells[0].keys.in_memory, "in memory"),
            "shown_scenario": settled_text(document, cells),
            "cells": dict(sorted(counts)),
            **({"question": question} if question else {}),
        }
        results = Results(tables, manifest, scenario_text(document, cells))
        if not options.keeps_replicates:
            excerpt = replicate_excerpt(good, outcomes, *replicates_needed(results.record))
            results.record = replace(results.record, excerpt=excerpt)
        files = complete(results)
        if folder:
            results.save(folder, replicates)
            add_files(folder, files)
            if options.plots:
                results.draw(folder)
    if failures:
        raise CellsFailed(list(failures.values()), results)
    return results


def suited_to_code(options: Options, code: OwnCode) -> Options:
    """Code that a worker might not get as it is here runs only here."""
    obstacle = code.doubt
    if obstacle and options.out is not None:
        options.say(
            f"This work will not be reused, since simnet cannot read a plug-in: {obstacle}."
        )
    if code.roots and not obstacle and (options.cluster or options.jobs != 1):
        from simnet.study.shipping import pack

        try:
            pack(code.roots, code)
        except Exception as error:
            obstacle = str(error)
    if not obstacle:
        return options
    problem = f"a plug-in cannot be sent to workers: {obstacle}."
    if options.cluster:
        raise InputError(f"{problem} Change that, or run on this machine.", place="--cluster")
    if options.jobs != 1:
        options.say(f"Running in one process, since {problem}")
    return replace(options, jobs=1)


def _protect_source(document: Document, cells: Sequence[Cell], options: Options) -> None:
    """The results' scenario.yaml must not replace a different text that is being run."""
    written = Path(options.out or "", "scenario.yaml").resolve()
    is_source = options.out and document.path and document.path.resolve() == written
    if is_source and written.read_bytes() != scenario_text(document, cells).encode():
        raise InputError(
            f"the results would overwrite {document.path}. Choose another folder.", place="--out"
        )


def _name(cell: Cell, varied: Sequence[str]) -> str:
    settings = [f"{key}={value}" for key, value in varied_settings(cell, varied).items()]
    return f"Cell {cell.number} ({', '.join(settings)})" if varied else "The run"


def _compute(
    groups: Sequence[CellGroup],
    keys: dict[Cell, str],
    twins: Mapping[tuple[str, int], Sequence[Cell]],
    store: Store,
    options: Options,
    varied: Sequence[str],
) -> dict[Cell, str]:
    """Fill the store. Returns what went wrong, by cell. `twins` are the cells of each entry."""
    cells = [cell for group in groups for cell in group.cells]
    stored = {cell: store.ranges(keys[cell], cell.replicates) for cell in cells}
    tasks = make_tasks(groups, stored)
    if reused := sum(len(chunk) for chunks in stored.values() for chunk in chunks):
        options.say(f"Reusing {reused:,} stored replicates.")
    failures: dict[Cell, str] = {}
    for task, finished in run_tasks(
        tasks, options.jobs, options.cluster, options.progress, options.say
    ):
        outcomes = {}
        for group, results in zip(task.groups, finished, strict=True):
            for first, result in zip(group.cells, results, strict=True):
                entry = keys[first], first.replicates
                if not isinstance(result, str):
                    outcomes[entry] = result
                elif first not in failures:
                    for cell in twins[entry]:
                        failures[cell] = f"{_name(cell, varied)} failed: {result}"
                        options.say(failures[cell])
        store.put(outcomes, task.replicates)
    return failures
