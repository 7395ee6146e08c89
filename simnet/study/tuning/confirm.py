"""Confirming each protocol's best setting on the scenario's own replicates, which no search saw."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from simnet.report.choose import View
from simnet.study.tuning.search import Search, Trial
from simnet.study.tuning.space import Changes
from simnet.study.tuning.trials import Trials

_MOST_ATTEMPTS = 6
#: Estimated seconds for one attempt.
_SLOW = 2
#: A setting with less evidence is preferred only if it is cheaper by this factor, for each stage
#: that it missed and for having no standard error to spare.
_DOUBT = 1.25
#: About what `Space.safer` costs.
_SAFER = 1.2


def ladder(search: Search, replicates: Sequence[range], view: View) -> list[Trial]:
    """The settings to confirm, in order, each with its mean over all stages.

    If none kept to the limit, it is the one that came nearest.
    """
    by_point: dict[tuple[int, ...], list[Trial]] = defaultdict(list)
    for trial in search.trials:
        by_point[trial.point].append(trial)
    hopeful: list[Trial] = []
    others: list[Trial] = []
    for point, trials in by_point.items():
        weights = [len(replicates[each.stage]) for each in trials]
        figures = [(each.metric, each.cost, each.margin) for each in trials]
        mean = Trial(point, trials[-1].stage, *np.average(figures, 0, weights).tolist())
        if not math.isfinite(mean.metric):
            continue
        if view.target is not None and 0 < trials[-1].metric - view.target <= mean.margin:
            hopeful.append(_safer(search, replace(mean, metric=view.target)))
        else:
            kept = search.keeps_to_limit(replace(trials[-1], margin=0))
            (hopeful if kept else others).append(mean)

    def rank(trial: Trial) -> tuple[float, ...]:
        """A key leaves its default only for a gain."""
        if view.target is None:
            return -trial.stage, trial.metric * (
                1 + 1e-3 * (math.log1p(trial.cost) + search.oddity(trial))
            )
        doubt = _DOUBT ** ((not search.keeps_to_limit(trial)) - trial.stage)
        return trial.cost * doubt, trial.metric * 1.02 ** search.oddity(trial)

    def miss(trial: Trial) -> tuple[float, float]:
        return -trial.stage, trial.cost if view.target is None else trial.metric

    return sorted(hopeful, key=rank) or sorted(others, key=miss)[:1]


def _safer(search: Search, trial: Trial, times: int = 1) -> Trial:
    point = np.array(trial.point, int)
    for _ in range(times):
        point = search.space.safer(point)
    return replace(trial, point=tuple(point.tolist()), cost=_SAFER**times * trial.cost)


def confirm(
    ladders: dict[Search, list[Trial]], trials: Trials, view: View, cut_short: Collection[Search]
) -> dict[Search, Changes]:
    """Each protocol's first setting that holds, or else the last tried. The best come first.

    One that was `cut_short` and is slow has a single attempt: the run whose figures are reported.
    """
    firsts = {s: s.space.changes(np.array(ladders[s][0].point)) for s in cut_short if ladders[s]}
    chosen = {s: each for s, each in firsts.items() if trials.seconds(trials.cell(each)) > _SLOW}
    slow = set(chosen)
    places: dict[Search, tuple[float, ...]] = {
        search: (0.5,) for search in ladders if search in slow
    }
    for attempt in range(_MOST_ATTEMPTS):
        ladders = {
            search: rungs for search, rungs in ladders.items() if rungs and search not in slow
        }
        settings = [
            search.space.changes(np.array(rungs[0].point)) for search, rungs in ladders.items()
        ]
        results = trials.run([trials.cell(each) for each in settings])
        for search, changes, summary in zip(list(ladders), settings, results, strict=True):
            tried, *rest = ladders[search]
            if isinstance(summary, str):
                ladders[search] = rest
                continue
            chosen[search] = changes
            metric, cost = float(summary[view.metric][0]), float(summary[view.cost][0])
            holds = search.keeps_to_limit(Trial(tried.point, 0, metric, cost))
            by_cost = holds == (view.target is not None)
            places[search] = not holds, *((cost, metric) if by_cost else (metric, cost))
            if holds:
                rest = []
            elif view.target is not None and tried.metric <= view.target:
                # The next must have looked better by as much as this one missed. If that costs
                # far more, a little more talk is tried first.
                surest = sorted(rest, key=lambda each: each.metric)[:1]
                enough = tried.metric * view.target / metric
                rest = [each for each in rest if each.metric <= enough] or surest
                if not rest or (attempt < 3 and rest[0].cost > _SAFER * tried.cost):
                    rest.insert(0, _safer(search, tried, times=1 + attempt))
            ladders[search] = rest
    return {search: chosen[search] for search in sorted(places, key=places.__getitem__)}
