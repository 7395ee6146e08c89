"""Confirming each protocol's best setting on the scenario's own replicates, which no search saw."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simnet.report.choose import View
from simnet.study.tuning.race import Race
from simnet.study.tuning.search import Search, Trial
from simnet.study.tuning.space import Changes
from simnet.study.tuning.trials import Trials

_MOST_ATTEMPTS = 5
#: Estimated seconds for one attempt.
_SLOW = 2
#: A setting with less evidence is preferred only if it is cheaper by this factor, for each stage
#: that it missed and for having no standard error to spare.
_DOUBT = 1.25


def ladder(search: Search, replicates: Sequence[range]) -> list[Trial]:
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
        plainness = 1.01 ** search.oddity(mean)  # A key leaves its default only for a gain.
        if not search.keeps_to_limit(replace(last, margin=0)):
            rank = 1, (mean.metric if by_cost else mean.cost) / 1.02**mean.stage, 0.0
        elif by_cost:
            doubt = _DOUBT ** ((not search.keeps_to_limit(mean)) - mean.stage)
            rank = 0, mean.cost * doubt, mean.metric * plainness**2
        else:
            rank = 0, -mean.stage, mean.metric * (plainness * (1 + mean.cost) ** 0.01) ** 0.1
        if math.isfinite(mean.metric):
            ranked.append((rank, mean))
    return [trial for _, trial in sorted(ranked, key=lambda it: it[0])]


def confirm(race: Race, trials: Trials, view: View) -> dict[Search, Changes]:
    """Each protocol's first setting that holds, or else the last tried. The best come first.

    After a miss, its search goes on towards a limit that is tighter by as much. One that was cut
    short and is slow has a single attempt: the run whose figures are reported.
    """
    chosen: dict[Search, Changes] = {}
    places: dict[Search, tuple[float, ...]] = {}
    missed: set[tuple[Search, tuple[int, ...]]] = set()
    going = list(race.searches)
    for attempt in range(_MOST_ATTEMPTS):
        race.resume(going if attempt else [])
        entries = []
        for search in going:
            rungs = (t for t in ladder(search, race.replicates) if (search, t.point) not in missed)
            if rung := next(rungs, None):
                cell = trials.cell(changes := search.space.changes(np.array(rung.point, int)))
                if search in race.cut_short and trials.seconds(cell) > _SLOW:
                    chosen[search], places[search] = changes, (0.5,)
                else:
                    entries.append((search, rung, changes, cell))
        summaries, going = trials.run([cell for *_, cell in entries]), []
        for (search, rung, changes, _), summary in zip(entries, summaries, strict=True):
            missed.add((search, rung.point))
            if isinstance(summary, str):
                going.append(search)
                continue
            metric, cost = float(summary[view.metric][0]), float(summary[view.cost][0])
            over = (
                metric / (view.target or 1e-300)
                if view.budget is None
                else cost / (view.budget or 1e-300)
            )
            place = (
                over > 1,
                *((cost, metric) if (over <= 1) == (view.budget is None) else (metric, cost)),
            )
            if place < places.get(search, (2,)):
                chosen[search], places[search] = changes, place
            if over > 1 and search.keeps_to_limit(replace(rung, margin=-rung.margin)):
                search.tighten(rung, over)
                going.append(search)
    return {search: chosen[search] for search in sorted(places, key=places.__getitem__)}
