"""The metrics of estimates. Those asked for are put off, and then worked out together."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from simnet.data.stream import Stream
from simnet.engine.metrics import Metric, measured
from simnet.engine.outcome import REPORTS, Columns, moments
from simnet.engine.recorder import Fixed, Value
from simnet.estimation.matrices import side_by_side
from simnet.estimation.norms import spectral_norm, squared_frobenius
from simnet.estimation.packing import packed_size
from simnet.estimation.sums import Sums, solve_together
from simnet.models.model import Model
from simnet.schema.base import Array

#: So many numbers of sums are solved and scored at once, so that they stay in the cache.
_TILE_NUMBERS = 2**16


def known_mean(values: Array) -> Array:
    """Over the agents whose value is not NaN."""
    known = ~np.isnan(values)
    return np.sum(values, axis=0, where=known) / known.sum(axis=0)


def known_totals(name: str, values: Array) -> dict[str, float]:
    """The sum of that mean over the replicates that have one, and their number."""
    means = known_mean(values)
    return {name: np.nansum(means), REPORTS + name: np.sum(~np.isnan(means))}


class _Tile:
    """The metrics of differences (l, n, scores, agents, replicates)."""

    def __init__(self, differences: Array, metrics: dict[str, Metric]) -> None:
        wanted = {each.norm for each in metrics.values()}
        is_vector = 1 in differences.shape[:2] and {spectral_norm, squared_frobenius} <= wanted
        norms: dict[object, Array] = {
            norm: norm(differences) for norm in wanted - {is_vector and spectral_norm} if norm
        }
        if is_vector:
            norms[spectral_norm] = np.sqrt(norms[squared_frobenius])
        self._metrics, self.by_agent = metrics, {k: norms[m.norm] for k, m in metrics.items()}

    @cached_property
    def by_replicate(self) -> Columns:
        return {name: self._metrics[name].over_agents(each) for name, each in self.by_agent.items()}

    @cached_property
    def totals(self) -> tuple[list[str], Array]:
        totals: Columns = {}
        for name, values in self.by_replicate.items():
            totals |= moments(name, values) if self._metrics[name].main else {name: values.sum(1)}
        return list(totals), np.array(list(totals.values())).T


class Score:
    """The metrics of one estimate. It is blank until the scorer has settled."""

    __slots__ = ("row", "tile")
    tile: _Tile
    row: int

    def by_agent(self, name: str) -> Array:
        return self.tile.by_agent[name][self.row]

    def by_replicate(self) -> Columns:
        return {name: each[self.row] for name, each in self.tile.by_replicate.items()}

    def total(self, name: str) -> float:
        return float(self.tile.by_replicate[name][self.row].sum())

    def totals(self) -> tuple[list[str], Array]:
        """The names and values of the sums over replicates."""
        names, table = self.tile.totals
        return names, table[self.row]


class Scorer:
    """Serves the cells of one world a block of steps at a time, and scores each estimate once."""

    def __init__(self, model: Model, stream: Stream, scored: Array | slice) -> None:
        self.model, self._stream, self.batch = model, stream, stream.batch
        self._scored = scored
        self.metrics = {
            name: metric._replace(over_agents=partial(self._over_scored, metric.over_agents))
            for name, metric in measured(model.source).items()
        }
        self.main = {name: metric for name, metric in self.metrics.items() if metric.main}
        self._against = {
            reference: {
                k: metric for k, metric in self.metrics.items() if metric.against == reference
            }
            for reference in ("truth", "pooled")
        }
        each = packed_size(*model.shape) if stream.own_sums else model.size
        #: That one estimate takes, with its sums.
        self.numbers = each * stream.batch[0] * stream.batch[1]
        self._tile_size = max(1, _TILE_NUMBERS // self.numbers)
        self._last_truth = Fixed(np.empty(0))
        self._truths: dict[int, Fixed] = {}
        self._scores: dict[tuple[Value, Value], Score] = {}
        self._blank: dict[str, list[tuple[Value, Value, Score]]] = defaultdict(list)
        #: Whether an estimate's score may change within the block, though the estimate does not.
        self.moves = False

    def of_scored(self, values: Array) -> Array:
        """From (..., agents or 1, replicates), the agents that count."""
        return values if values.shape[-2] == 1 else values[..., self._scored, :]

    def _over_scored(self, figure: Callable[[Array], Array], values: Array) -> Array:
        return figure(self.of_scored(values))

    def __len__(self) -> int:
        return len(self._scores)

    def begin(self, steps: list[int]) -> None:
        self._truths, self._scores = {}, {}
        for step in steps:
            truth = self.model.truth(self._stream, step)
            if truth is not self._last_truth.array:
                self._last_truth = Fixed(truth)
            self._truths[step] = self._last_truth
        self.moves = self.model.ages or self._truths[steps[0]] is not self._last_truth

    def truth(self, step: int) -> Fixed:
        """The same object for as long as Θ stays."""
        return self._truths[step]

    def score(self, value: Value, reference: Value, against: str = "truth") -> Score:
        score = self._scores.get((value, reference))
        if score is None:
            score = self._scores[value, reference] = Score()
            self._blank[against].append((value, reference, score))
        return score

    def settle(self) -> None:
        for against_what, blank in self._blank.items():
            for first in range(0, len(blank), self._tile_size):
                some = blank[first : first + self._tile_size]
                values, references, scores = zip(*some, strict=True)
                differences = _solved(values) - _solved(references)
                if differences.shape[2::2] != (whole := (len(scores), self.batch[1])):
                    differences = differences + np.zeros((whole[0], 1, whole[1]))
                tile = _Tile(differences, self._against[against_what])
                for row, score in enumerate(scores):
                    score.tile, score.row = tile, row
        self._blank.clear()


def _solved(values: tuple[Value, ...]) -> Array:
    """(l, n, values or 1, agents or 1, replicates or 1)."""
    distinct = dict.fromkeys(values)
    solve_together(each for each in distinct if isinstance(each, Sums))
    arrays = [each.solve() for each in (values[:1] if len(distinct) == 1 else values)]
    alike = len({each.shape for each in arrays}) == 1
    return side_by_side(arrays if alike else np.broadcast_arrays(*arrays), axis=2)
