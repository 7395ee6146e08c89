"""All protocols search side by side, on few replicates at first and on more later.

Each stage has replicates of its own, and a Θ that is nudged in its own way. Otherwise the search
would find the settings that suit one sample, or a rounding that happens to hit the digits of Θ.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import median_low

import numpy as np

from simnet.engine.metrics import AVERAGE, METRICS, with_averages
from simnet.engine.outcome import Columns
from simnet.report.choose import View, stranded
from simnet.scenario.cells import Cell
from simnet.scenario.document import Document, split_key
from simnet.schema.base import Array
from simnet.schema.randomness import Purpose, generator
from simnet.study.execute import Options
from simnet.study.tuning.search import Search, Trial
from simnet.study.tuning.space import Changes, Space
from simnet.study.tuning.trials import Trials, changed


@dataclass(frozen=True)
class Stage:
    """It retries the `survivors` of the stage before, and then tries `batches` of new settings."""

    share_of_replicates: float
    survivors: int
    batches: int
    batch: int


STAGES = (Stage(1 / 8, 0, 11, 8), Stage(1 / 2, 6, 3, 8), Stage(1, 4, 1, 4))
#: A search that is still gaining may have this many times a stage's batches.
_OVERTIME = 2
_FEWEST_REPLICATES = 8
#: No protocol may take more than this many times the median effort, and so many seconds more.
_LEEWAY, _SLACK_SECONDS = 3, 3
#: A target below this share of the pooled level is out of reach.
_HOPELESS = 0.9
#: The pooled level is measured on this many times the scenario's replicates.
_FLOOR_REPLICATES = 3
_DIVERGED = 1e100
#: The largest of many noisy ratios is too high by about so many standard errors.
_PEAK_BIAS = 1.3
#: Near the floor, that much to spare might cost any amount. So it is at most this
#: share of the way from the floor to the target.
_MOST_MARGIN = 0.25
#: In standard errors, the width of an interval; and a heavy tail's deviation, over its mean.
_INTERVAL, _HEAVY_SPREAD = 4, 2


class Race:
    def __init__(
        self, document: Document, cell: Cell, spaces: Sequence[Space], view: View, options: Options
    ) -> None:
        self._document, self._cell, self._view, self._options = document, cell, view, options
        most_rounds = 2 * cell.world.steps + 2000
        self.searches = [
            Search(space, view, generator(cell.scenario.seed, Purpose.SEARCH), most_rounds)
            for space in spaces
        ]
        self._effort = dict.fromkeys(self.searches, 0.0)
        #: The chosen keys that may change the samples, and the pooled level for each set of values.
        self._sampling = {
            key: values
            for key, values in spaces[0].outside.items()
            if split_key(key)[0] not in ("link", "weights")
        }
        self._floors: dict[str, float] = {}
        #: The protocols that could not afford to go on.
        self.cut_short: set[Search] = set()
        self._trials: list[Trials] = []
        #: The replicates of each stage so far.
        self.replicates: list[range] = []
        #: For each protocol, why its settings were refused or failed.
        self.problems: dict[Search, list[str]] = {search: [] for search in self.searches}

    def run(self) -> None:
        for values in product(*self._sampling.values()):
            changes = dict(zip(self._sampling, values, strict=True))
            self._floors[self._samples_of(changes)] = self._pooled_level(changes)
        for number, stage in enumerate(STAGES):
            self._trials.append(self._open(number, stage))
            self._search(self.searches, number, stage.batches)

    def resume(self, searches: Sequence[Search]) -> None:
        """The later stages again, for searches whose limit has been tightened."""
        for number, stage in enumerate(STAGES[1:] if searches else (), 1):
            self._search(searches, number, (stage.batches + 1) // 2)

    def _search(self, searches: Sequence[Search], number: int, batches: int) -> None:
        stage, going = STAGES[number], [each for each in searches if each not in self.cut_short]
        self._try(number, {each: each.entries(number, stage.survivors) for each in going})
        for batch in range(1 if self._is_hopeless() else _OVERTIME * batches):
            self._options.progress(
                (len(self._trials) - 1 + min((batch + 1) / batches, 1)) / len(STAGES)
            )
            if batch >= batches:
                going = [each for each in going if each.is_gaining(number, 2 * stage.batch)]
            self._try(number, {each: each.proposals(number, stage.batch) for each in going})

    def _samples_of(self, changes: Changes) -> str:
        return repr([changes[key] for key in self._sampling])

    def _pooled_level(self, changes: Changes) -> float:
        """The metric with all samples pooled, on more replicates than any stage has; or 0."""
        metric, count, space = self._view.metric, self._cell.replicates, self.searches[0].space
        if not self._cell.world.pooling_is_best:
            return 0
        if metric not in with_averages() or count == 1 or not self._cell.world.source.random:
            return float(metric == "pooled_ratio")
        silent = space.ladder(space.scan(np.random.default_rng(0))[0])[0]
        replicates = range(count, count + _FLOOR_REPLICATES * count)
        trials = Trials(self._document, replicates, self._options, sketch=True)
        (summary,) = trials.run([trials.cell(space.changes(silent) | changes)])
        return 0 if isinstance(summary, str) else float(summary[f"pooled_{metric}"][0])

    def _is_hopeless(self) -> bool:
        lowest = min(filter(None, self._floors.values()), default=0)
        return self._view.target is not None and self._view.target < _HOPELESS * lowest

    def _open(self, number: int, stage: Stage) -> Trials:
        scenario, whole = self._cell.scenario, self._cell.replicates
        count = min(whole, max(_FEWEST_REPLICATES, round(whole * stage.share_of_replicates)))
        first = self.replicates[-1].stop if number else whole
        self.replicates.append(range(first, first + count))
        data = scenario.data.nudged(scenario.seed, generator(scenario.seed, Purpose.SEARCH, number))
        return Trials(
            changed(self._document, {"data": data}), self.replicates[-1], self._options, sketch=True
        )

    def _try(self, stage: int, points: dict[Search, Array]) -> None:
        trials = self._trials[stage]
        wanted = {
            search: [(point, trials.cell(search.space.changes(point))) for point in some]
            for search, some in points.items()
        }
        entries = list(self._affordable(wanted, trials))
        summaries = trials.run([cell for _, _, cell in entries])
        for (search, point, _), summary in zip(entries, summaries, strict=True):
            figures = math.inf, 0.0, 0.0
            if isinstance(summary, str):
                self.problems[search].append(summary)
            else:
                floor = self._floors[self._samples_of(search.space.changes(point))]
                figures = self._figures(summary, len(trials.replicates), floor)
            search.trials.append(Trial(tuple(point.tolist()), stage, *figures))

    def _affordable(
        self, wanted: dict[Search, list[tuple[Array, Cell | str]]], trials: Trials
    ) -> Iterator[tuple[Search, Array, Cell | str]]:
        """What fits in the one allowance that all protocols have, the quickest first."""
        seconds = {
            search: [trials.seconds(cell) for _, cell in some] for search, some in wanted.items()
        }
        usual = median_low(
            self._effort[each] + sum(seconds.get(each, ())) for each in self.searches
        )
        for search, some in wanted.items():
            order = np.argsort(seconds[search], kind="stable")
            efforts = self._effort[search] + np.cumsum(np.take(seconds[search], order))
            count = int(np.sum(efforts <= _LEEWAY * usual + _SLACK_SECONDS))
            if some and not count and trials.replicates != self.replicates[0]:
                self.cut_short.add(search)
            self._effort[search] = efforts[count - 1] if count else self._effort[search]
            for number in order[:count].tolist():
                yield search, some[number][0], some[number][1]

    def _figures(
        self, summary: Columns, replicates: int, floor: float
    ) -> tuple[float, float, float]:
        """The metric, the cost, and half the metric's standard error in a run of the scenario."""
        name = self._view.metric
        metric, cost = earned(summary, name), float(summary[self._view.cost][0])
        if not metric < _DIVERGED:
            return math.inf, cost, 0
        noise = metric * _relative_error(summary, name, replicates)
        margin = noise * math.sqrt(replicates / self._cell.replicates)
        if self._cell.world.source.random:  # Only luck beats the pooled estimate.
            metric = max(metric, pooled_level(summary, name))
        if name == "pooled_ratio":
            metric = max(metric - _PEAK_BIAS * (noise - margin), min(metric, 1))
        elif floor:
            # In squares, an error is about the pooled one plus the rest. The luck of these
            # replicates with the first part is known, and is taken out.
            order = 2 / METRICS[name.removeprefix(AVERAGE)].power
            luck = float(summary[f"pooled_{name}"][0]) ** order - floor**order
            metric = max(metric**order - luck, 0) ** (1 / order)
        return (
            metric,
            cost,
            min(margin / 2, _MOST_MARGIN * abs((self._view.target or math.inf) - floor)),
        )


def earned(summary: Columns, metric: str) -> float:
    """No better than silence if nothing arrived, and infinite for silence that strands agents."""
    if stranded(summary, metric)[0]:
        return math.inf
    is_alone = "delivered" in summary and not summary["delivered"][0]
    local = summary.get(f"local_{metric}", [0])[0] if is_alone else 0
    return float(max(summary[metric][0], local))


def pooled_level(summary: Columns, metric: str) -> float:
    """The metric of the pooled estimate on the same replicates, or 0 if that is no floor."""
    if "unlike_agents" in summary:
        return 0
    return 1 if metric == "pooled_ratio" else float(summary.get(f"pooled_{metric}", [0])[0])


def _relative_error(summary: Columns, metric: str, replicates: int) -> float:
    """A metric with no interval is taken to be as steady as the error, and a ratio twice so."""
    like = metric if f"{metric}_low" in summary else "error"
    width = float((summary[f"{like}_high"] - summary[f"{like}_low"])[0] / (summary[like][0] or 1))
    if math.isnan(width):  # Heavy tails, or one replicate.
        width = _INTERVAL * _HEAVY_SPREAD / math.sqrt(replicates) * (replicates > 1)
    return width / _INTERVAL / (1 + (metric == "pooled_ratio"))
