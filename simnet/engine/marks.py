"""The steps at which estimates are scored. Only the records among them depend on `record_every`.

An average over steps is taken in strata, each of which one step stands for. Strata are single steps
until scoring them all would cost much and tell little; then they grow in proportion to the step.
"""

import math
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.agent.world import World
from simnet.schema.base import MAX_STEPS, Array

#: A stratum's share of its step: for what a protocol that settles has published, and for a baseline
#: that settles, on a table and on random data with one parameter.
_PUBLISHED, _ON_A_TABLE, _BASELINE = 1 / 2000, 1 / 400, 1 / 100
#: For what keeps moving, with one parameter. An error of more parameters is steadier.
_MOVING = 1 / 100_000
_MOST_PARAMETERS, _MOST_ROOT_PARAMETERS = 50, 4
_MOST_PHASES, _FEWEST = 5000, 200
_GOLDEN = (math.sqrt(5) - 1) / 2


class Strata(NamedTuple):
    starts: Array
    lengths: Array
    #: One of each, at offsets that fall in step with no period.
    steps: Array


@lru_cache(maxsize=8)
def _strata(first: int, last: int, features: int, share: float, most: int) -> Strata:
    """A fit is wildest when it has as many samples as features, so lengths count from there."""
    regular = min(max(first, features + 1), last + 1)
    origin = min(features, regular - 1)
    low, high = regular - origin, last + 1 - origin
    count = min(math.ceil(max(math.log(high / low), 1) / share), 64 * (high - low), most)
    grown = origin + np.geomspace(low, high, count + 1).round().astype(int)
    edges = np.union1d(np.arange(first, regular), grown)
    lengths = np.diff(edges)
    offsets = lengths * (np.arange(len(lengths)) * _GOLDEN % 1)
    return Strata(edges[:-1], lengths, edges[:-1] + offsets.astype(int))


def strata(world: World, settles: bool, of_baseline: bool) -> Strata:
    model = world.model
    if world.source.drifts or model.ages or not settles:
        share = _MOVING * min(model.size, _MOST_PARAMETERS)
    elif not of_baseline:
        share = _PUBLISHED
    elif world.source.random:
        share = _BASELINE * min(math.sqrt(model.size), _MOST_ROOT_PARAMETERS)
    else:
        share = _ON_A_TABLE
    # Where most agents' rows end early, the work must follow the rows and not the longest run.
    mean_rows = world.rows // world.agents
    most = MAX_STEPS if 4 * mean_rows > world.steps else max(_FEWEST, mean_rows)
    most = _FEWEST if world.sketch else most
    return _strata(world.from_step, world.steps, model.features, share, most)


class Marks:
    """All `steps` at which an experiment is scored, in order.

    Each is a record, or has a weight in the averages, or is `watched` for `pooled_ratio`: the
    pooled baseline's own steps, the last, and those just before a phase that ends a long wait.
    A protocol whose curves run over rounds has only its record.
    """

    def __init__(self, experiment: Experiment, alone_settles: bool, pooled_settles: bool) -> None:
        world = experiment.world
        steps, self.watched, self.phase_after = world.records, *np.zeros((2, 0), int)
        weights = np.zeros_like(steps)
        if experiment.needs.last_round is None:
            published = strata(world, alone_settles, of_baseline=False)
            self._watch(experiment, strata(world, pooled_settles, of_baseline=True))
            steps = np.unique(np.concatenate([steps, published.steps, self.watched]))
            weights = np.zeros_like(steps)
            weights[np.searchsorted(steps, published.steps)] = published.lengths
        self.steps: list[int] = steps.tolist()
        self.records: list[int] = world.records.tolist()
        #: Mark j sees the times before boundaries[j]; one more bin holds all later times.
        self.boundaries = [world.end_of(step) for step in self.steps]
        #: How much weight, and how many records and watched steps, come before each mark.
        self.weight_before: list[int] = np.append(0, weights.cumsum()).tolist()
        #: The end of the run is one more mark, and one more record.
        self.records_before, self.watched_before = (
            [*np.searchsorted(some, steps).tolist(), len(some), len(some) + 1]
            for some in (world.records, self.watched)
        )

    def _watch(self, experiment: Experiment, pooled: Strata) -> None:
        world = experiment.world
        phases = [0, *islice(experiment.protocol.phases(world.steps), _MOST_PHASES)]
        phase, gap = np.array([(b, b - a) for a, b in pairwise(phases)], int).reshape(-1, 2).T
        stratum = np.searchsorted(pooled.starts, phase - 1, "right") - 1
        eves = phase[(stratum >= 0) & (gap > pooled.lengths[stratum])] - 1
        always = np.union1d(pooled.steps, [world.from_step, world.steps])
        self.watched = np.union1d(always, eves)
        #: A watched step counts only for the cells that stop at or after this one.
        self.phase_after = np.where(np.isin(self.watched, always), 0, self.watched + 1)
