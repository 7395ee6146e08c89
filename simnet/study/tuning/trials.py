"""Simulating many settings of one scenario at once, for their summaries alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from simnet.agent.experiment import Engine
from simnet.engine.outcome import Columns, Outcome
from simnet.scenario.build import Builder
from simnet.scenario.cells import Cell, expand
from simnet.scenario.document import Document, replaced, split_key
from simnet.schema.errors import InputError
from simnet.study.execute import Options, suited_to_code
from simnet.study.identity import identity
from simnet.study.tables import summary_of
from simnet.study.tasks import CellGroup, make_groups, make_tasks, seconds_needed
from simnet.study.tuning.space import Changes
from simnet.study.workers import run_tasks

#: About how many a search has.
_BATCHES = 20


def changed(document: Document, changes: Changes) -> Document:
    data = document.data
    for dotted in sorted(changes, key=lambda dotted: dotted.count(".")):
        data = replaced(data, split_key(dotted), changes[dotted])
    return replace(document, data=data)


class Trials:
    """Runs settings on these `replicates` of a scenario. It remembers them."""

    def __init__(
        self, document: Document, replicates: range, options: Options, sketch: bool = False
    ) -> None:
        self._document = changed(document, {"replicates": len(replicates)})
        self.replicates, self._options, self._builder = replicates, options, Builder(sketch)
        self._known: dict[str, Columns | str] = {}

    def cell(self, changes: Changes) -> Cell | str:
        """Or why the setting is refused."""
        try:
            return expand(changed(self._document, changes), False, self._builder)[0]
        except InputError as error:
            return str(InputError(error.problem, *error.key))

    def seconds(self, cell: Cell | str) -> float:
        """An estimate, so that the search does not depend on the machine."""
        if isinstance(cell, str) or identity(cell) in self._known:
            return 0
        engine: Engine = "agents" if cell.scenario.protocol.branches else "batched"
        return seconds_needed(CellGroup.of([cell], engine, False).experiment, cell.replicates)

    def run(self, cells: Sequence[Cell | str]) -> list[Columns | str]:
        """The summary of each, or why it has none."""
        valid = {identity(cell): cell for cell in cells if isinstance(cell, Cell)}
        self._simulate({key: cell for key, cell in valid.items() if key not in self._known})
        return [cell if isinstance(cell, str) else self._known[identity(cell)] for cell in cells]

    def _simulate(self, cells: dict[str, Cell]) -> None:
        options = suited_to_code(
            replace(self._options, say=lambda note: None), self._builder.keys.code
        )
        first = self.replicates.start
        groups = make_groups(list(cells.values()), options.engine, False, _BATCHES)
        tasks = [
            replace(
                task, replicates=range(first + task.replicates.start, first + task.replicates.stop)
            )
            for task in make_tasks(groups, defaultdict(list))
        ]
        chunks: dict[Cell, dict[int, Outcome | str]] = defaultdict(dict)
        for task, finished in run_tasks(
            tasks, options.jobs, options.cluster, lambda share: None, self._options.say
        ):
            for group, results in zip(task.groups, finished, strict=True):
                for cell, result in zip(group.cells, results, strict=True):
                    chunks[cell][task.replicates.start] = result
        for key, cell in cells.items():
            results = [chunks[cell][start] for start in sorted(chunks[cell])]
            failure = next((each for each in results if isinstance(each, str)), None)
            outcomes = [each for each in results if isinstance(each, Outcome)]
            self._known[key] = failure or summary_of(cell, outcomes)
