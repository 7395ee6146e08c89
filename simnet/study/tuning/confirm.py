"""Confirming each protocol's best setting on the scenario's own replicates, which no search saw."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simnet.engine.outcome import Columns
from simnet.report.choose import ROUNDING, View
from simnet.study.tuning.race import Race, earned, pooled_level
from simnet.study.tuning.search import TINY, Search, Trial
from simnet.study.tuning.space import Changes
from simnet.study.tuning.trials import Trials

_MOST_ATTEMPTS = 5
#: Estimated seconds for one attempt.
_SLOW = 2
#: A setting with less evidence is preferred only if it is cheaper by this factor, for each stage
#: that it missed and for having no margin to spare.
_DOUBT = 1.25
#: As factors of the metric: the worth of one more stage of evidence, and of a key at its default.
_EVIDENCE, _PLAINNESS = 1.02, 1.01
#: When settings are ranked by their metric, cost counts to this power, and so settles near ties.
_THRIFT = 0.001
#: How many of the nearest settings are confirmed when none has kept to the limit.
_NEAREST = 3
#: Below this share of the pooled level, a rounding has most likely hit the digits of Θ.
_LUCKY = 0.98
_SCHEDULE = ("period", "start", "stop", "growth")


@dataclass(frozen=True)
class Confirmed:
    """A setting on the scenario's own replicates. `excess` is its ratio to the limit."""

    trial: Trial
    metric: float
    cost: float
    excess: float

    def rank(self, view: View) -> tuple[float, ...]:
        misses = self.excess > 1
        if misses == (view.target is None):
            return misses, self.cost, self.metric
        return misses, self.metric * (1 + self.cost) ** _THRIFT, self.cost


def candidates(search: Search, replicates: Sequence[range]) -> list[Trial]:
    """The settings to confirm, in order, each with its mean over all stages.

    Those that did not keep to the limit come last, the nearest first.
    """
    by_point: dict[tuple[int, ...], list[Trial]] = defaultdict(list)
    for trial in search.trials:
        by_point[trial.point].append(trial)
    by_cost, ranked = search.view.target is not None, []
    for point, trials in by_point.items():
        weights = [len(replicates[each.stage]) for each in trials]
        figures = [(each.metric, each.cost, each.margin) for each in trials]
        last = max(trials, key=lambda each: each.stage)
        mean = Trial(point, last.stage, *np.average(figures, 0, weights).tolist())
        plainness = _PLAINNESS ** search.oddity(mean)
        if not search.keeps_to_limit(replace(last, margin=0)):
            rank = 1, (mean.metric if by_cost else mean.cost) / _EVIDENCE**mean.stage, 0.0
        elif by_cost:
            doubt = _DOUBT ** ((not search.keeps_to_limit(mean)) - mean.stage)
            rank = 0, mean.cost * doubt, mean.metric * plainness**2
        else:
            rank = 0, -mean.stage, mean.metric * plainness**0.1 * (1 + mean.cost) ** _THRIFT
        if math.isfinite(mean.metric):
            ranked.append((rank, mean))
    return [trial for _, trial in sorted(ranked, key=lambda it: it[0])]


def confirm(race: Race, trials: Trials, view: View) -> dict[Search, Changes]:
    """Each protocol's best setting that holds, or else its nearest. The best come first.

    After a miss, its search goes on towards a limit that is tighter by as much. One that was cut
    short and is slow has a single attempt: the run whose figures are reported.
    """
    tried: dict[Search, dict[tuple[int, ...], Confirmed | None]] = defaultdict(dict)

    def untried(search: Search) -> list[Trial]:
        return [t for t in candidates(search, race.replicates) if t.point not in tried[search]]

    def is_slow(search: Search, trial: Trial) -> bool:
        return trials.seconds(trials.cell(_changes(search, trial))) > _SLOW

    def run(entries: list[tuple[Search, Trial]]) -> None:
        summaries = trials.run([trials.cell(_changes(*entry)) for entry in entries])
        for (search, trial), summary in zip(entries, summaries, strict=True):
            tried[search][trial.point] = _judged(trial, summary, view)

    def best(search: Search) -> Confirmed | None:
        return min(filter(None, tried[search].values()), key=lambda c: c.rank(view), default=None)

    going = list(race.searches)
    for attempt in range(_MOST_ATTEMPTS):
        race.resume(going if attempt else [])
        entries = []
        for search, trial in [(each, first) for each in going for first in untried(each)[:1]]:
            if search in race.cut_short and is_slow(search, trial):
                tried[search][trial.point] = Confirmed(trial, math.inf, math.inf, excess=1)
            else:
                entries.append((search, trial))
        run(entries)
        going = [s for s, trial in entries if _tries_again(s, trial, tried[s][trial.point])]
    run(
        [
            (search, trial)
            for search in race.searches
            for trial in _last_resorts(search, best(search), untried(search))
            if not is_slow(search, trial)
        ]
    )
    winners = [(search, winner) for search in race.searches if (winner := best(search))]
    winners.sort(key=lambda each: each[1].rank(view))
    return {search: _changes(search, winner.trial) for search, winner in winners}


def _changes(search: Search, trial: Trial) -> Changes:
    return search.space.changes(np.array(trial.point, int))


def is_lucky(summary: Columns, metric: str) -> bool:
    """A table's pooled fit is its truth, so nothing is below that by luck."""
    is_below = summary[metric][0] < _LUCKY * pooled_level(summary, metric)
    return bool(is_below and "standard_error" not in summary)


def _judged(trial: Trial, summary: Columns | str, view: View) -> Confirmed | None:
    """None if it failed. A lucky one is judged by what the search saw with other Θ."""
    if isinstance(summary, str) or math.isnan(metric := earned(summary, view.metric)):
        return None
    if is_lucky(summary, view.metric):
        metric = max(trial.metric, pooled_level(summary, view.metric))
    cost = float(summary[view.cost][0])
    figure, limit = (metric, view.target) if view.budget is None else (cost, view.budget)
    return Confirmed(trial, metric, cost, figure / (limit or TINY))


def _tries_again(search: Search, trial: Trial, result: Confirmed | None) -> bool:
    """After a failure, or a miss that the search did not expect, which tightens its limit."""
    if result is None:
        return True
    expected_to_hold = search.keeps_to_limit(replace(trial, margin=-2 * trial.margin))
    if surprised := result.excess > 1 and expected_to_hold:
        search.tighten(trial, result.excess)
    return surprised


def _last_resorts(search: Search, best: Confirmed | None, untried: list[Trial]) -> list[Trial]:
    """The least of many noisy metrics may be worse than silence, or than plain plenty of talk."""
    plain = [trial for trial in untried if trial.point in search.ladder]
    if best is None or best.excess > 1:
        return untried[:_NEAREST] + plain
    return [trial for trial in plain if not trial.cost and search.view.target is None]


def without_idle_keys(settings: list[Changes], trials: Trials, view: View) -> list[Changes]:
    """Less each key of the protocol whose removal changes neither the metric nor the costs.

    The schedule is left alone, since without one of its keys a run may take far longer.
    """

    def without(setting: Changes, key: str) -> Changes:
        return setting | {"protocol": {k: v for k, v in setting["protocol"].items() if k != key}}

    def figures(setting: Changes) -> list[float]:
        (summary,) = trials.run([trials.cell(setting)])
        columns = view.metric, view.cost, "bytes"
        return [math.nan if isinstance(summary, str) else summary[c][0] for c in columns]

    removals = [
        (number, key)
        for number, setting in enumerate(settings)
        for key in setting["protocol"]
        if key not in ("kind", *_SCHEDULE)
        and max(trials.seconds(trials.cell(s)) for s in (setting, without(setting, key))) <= _SLOW
    ]
    # One batch shares its samples, and `trials` remembers it.
    batch = [each for n, key in removals for each in (settings[n], without(settings[n], key))]
    trials.run([trials.cell(each) for each in batch])
    plainest = list(settings)
    for number, key in removals:
        plainer = without(plainest[number], key)
        if np.allclose(figures(plainer), figures(settings[number]), ROUNDING, 0):
            plainest[number] = plainer
    return plainest
