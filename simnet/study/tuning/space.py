"""The settings that one protocol may take. A point has an index into each axis.

A schedule is searched as its number of phases, its first and last step, and whether it grows. Cost
and error follow those far more simply than they follow `period`, `start`, `stop` and `growth`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simnet.agent.protocol import Protocol, Scheduled
from simnet.agent.world import World
from simnet.protocols.parts.combining import Combining
from simnet.schema.base import Array
from simnet.schema.ranges import Values, between

#: Dotted keys of a scenario, and their values.
Changes = dict[str, Any]

_KEY = "protocol."
_ROUNDS = f"{_KEY}rounds"
_SCHEDULE = "phases", "first", "last", "grows"
_FULL_PRECISION = 64
#: By how much the logarithm of a number changes before the result is quite another.
_SCALES = {"bits": 0.4, "last": 0.6}
_USUAL_SCALE = 0.7
#: Phases, rounds and bits: from silence to much talk, and a plenty on which other keys are tried.
_LADDER = (
    *((0, 1, 64), (1, 1, 12), (1, 4, 24), (1, 24, 16), (2, 2, 8), (4, 8, 64)),
    *((6, 1, 16), (9, 3, 8), (12, 12, 24), (20, 1, 14), (50, 2, 14), (120, 2, 20)),
)
#: With so many phases they start early, as some protocols take several to get going.
_EARLY = 20
_PLENTY, _SCANNED = (20, 2, 64), 8


class Axis:
    """`positions` lie 1 apart where results are quite another. Without an order, all values are."""

    def __init__(self, name: str, values: Values) -> None:
        self.values = list(values)
        numbers = [value for value in self.values if type(value) in (int, float)]
        self.ordered = len(numbers) >= max(2, len(self.values) - 1)
        count = len(self.values)
        self.positions: Array = np.arange(count) * min(0.5, 6 / count)
        if (
            len(numbers) == count
            and numbers == sorted(numbers)
            and numbers[-1] > 3 * numbers[0] >= 0
        ):
            least = min(number for number in numbers if number)
            logs = np.log(np.maximum(numbers, least / 2)) / _SCALES.get(name, _USUAL_SCALE)
            self.positions = logs * min(1, 12 / np.ptp(logs))

    def nearest(self, value: Any) -> int:
        """The middle, for a value that is neither listed nor comparable."""
        if value in self.values:
            return self.values.index(value)
        if all(type(each) in (int, float) for each in [value, *self.values]):
            return int(np.abs(np.subtract(self.values, value)).argmin())
        return len(self.values) // 2 * self.ordered

    def moved(self, indices: Array, rng: np.random.Generator) -> Array:
        """To other values, mostly near."""
        count = len(self.values)
        if not self.ordered:
            return (indices + rng.integers(1, max(count, 2), len(indices))) % count
        steps = rng.choice([0.08, 0.3, 1.0], len(indices)) * rng.standard_normal(len(indices))
        wanted = np.interp(self.positions[indices] + steps, self.positions, np.arange(count))
        nearest = np.rint(wanted).astype(int)
        return np.clip(nearest + (nearest == indices) * np.sign(steps).astype(int), 0, count - 1)

    def features(self, indices: Array) -> Array:
        if self.ordered:
            return self.positions[indices, None]
        return np.eye(len(self.values))[indices] * 0.6


class Space:
    """`kept` are keys of the protocol that stay unless it declares them tunable.

    `chosen` gives the only values that the user allows for some dotted keys.
    """

    def __init__(
        self,
        kind: type[Protocol],
        world: World,
        kept: Mapping[str, Any],
        chosen: Mapping[str, Values],
    ) -> None:
        self.kind, self._steps, self._from_step = kind, world.steps, world.from_step
        fields, self._drifts = kind.model_fields, world.source.drifts
        self._kept = kept
        #: The keys of other sections that the user has chosen values for.
        self.outside = {key: each for key, each in chosen.items() if not key.startswith(_KEY)}
        values = {_KEY + key: each for key, each in kind.tunable_for(world.model).items()}
        if world.misconduct and issubclass(kind, Combining):
            values[f"{_KEY}rule"] = kind.rules_like(kept.get("rule"))
        values |= {
            key: each
            for key, each in chosen.items()
            if not key.startswith(_KEY) or key.split(".")[1] in fields
        }
        if "codec" in fields and f"{_KEY}codec" not in values:
            values["codec"] = ["shared_exponent", "significant"]
            values["bits"] = [*range(2, 25), *range(26, 50, 2), _FULL_PRECISION]
            if f"{_KEY}codec.bits" in values:
                values["bits"] = [_FULL_PRECISION - 1]
        if issubclass(kind, Scheduled):
            steps = sorted({*between(1, world.steps), world.from_step})
            values |= {"phases": [0, *between(1, world.steps)], "first": steps, "last": steps}
            values["grows"] = [True, False]
        self.axes = {name: Axis(name, each) for name, each in values.items()}
        self._column = {name: number for number, name in enumerate(self.axes)}
        defaults = {_KEY + key: field.default for key, field in fields.items() if key != "rounds"}
        self._usual = np.array([a.nearest(defaults.get(k)) for k, a in self.axes.items()], int)
        self._has_default = np.array(
            [defaults.get(k, ()) in a.values for k, a in self.axes.items()], bool
        )

    def scan(self, rng: np.random.Generator) -> Array:
        """With plenty of talk: the protocol's defaults, and then its own keys over their ranges."""
        points = np.tile(self._usual, (_SCANNED, 1))
        for column, axis in zip(points.T, self.axes.values(), strict=True):
            shares = (rng.permutation(_SCANNED - 1) + 0.5) / (_SCANNED - 1)
            column[1:] = shares * len(axis.values)
        return self._talking(points, [_PLENTY] * _SCANNED, [not self._drifts] * _SCANNED)

    def ladder(self, point: Array) -> Array:
        """This point's own keys, with ever more talk."""
        grows = [(number % 3 == 2) == self._drifts for number in range(len(_LADDER))]
        return self._talking(np.tile(point, (len(_LADDER), 1)), _LADDER, grows)

    def _talking(
        self, points: Array, amounts: Sequence[tuple[int, int, int]], grows: list[bool]
    ) -> Array:
        for point, (phases, rounds, bits), growing in zip(points, amounts, grows, strict=True):
            only_the_end_counts = self._from_step == self._steps
            first = self._steps // max(phases, 1) if only_the_end_counts else self._from_step
            if phases >= _EARLY and not only_the_end_counts:
                first //= 2
            wanted = {"phases": phases, "first": first, "last": self._steps, "grows": growing}
            self._set(point, wanted | {"bits": bits, "codec": "shared_exponent", _ROUNDS: rounds})
        return self._tidied(points)

    def _set(self, point: Array, values: Mapping[str, Any]) -> None:
        for name in values.keys() & self.axes.keys():
            point[self._column[name]] = self.axes[name].nearest(values[name])

    def oddities(self, point: Array) -> Array:
        """The axes on which a key of the protocol's own is not at its default."""
        return np.flatnonzero(self._has_default & (point != self._usual))

    def plainer(self, point: Array) -> Array:
        """With all such keys at their defaults, and with each."""
        odd = self.oddities(point)
        points = np.tile(point, (1 + len(odd), 1))
        points[0, odd] = points[1 + np.arange(len(odd)), odd] = self._usual[odd]
        return points

    def near(self, points: Array, rng: np.random.Generator) -> Array:
        """Each point moved along about two axes."""
        moved, free = points.copy(), sum(len(axis.values) > 1 for axis in self.axes.values())
        shares = rng.choice([1.2, 2.2, 3.5], len(points)) / max(free, 1)
        for number, axis in enumerate(self.axes.values()):
            rows = rng.random(len(points)) < shares
            moved[rows, number] = axis.moved(points[rows, number], rng)
        if (
            "first" in self.axes
        ):  # The first step that counts is often the best, and is easily missed.
            rows = rng.random(len(points)) < 0.1
            moved[rows, self._column["first"]] = self.axes["first"].nearest(self._from_step)
        return self._tidied(moved)

    def _tidied(self, points: Array) -> Array:
        """One point for each setting: axes that have no effect take fixed values."""
        if "codec" in self.axes:
            exact = self._values("bits", points) == _FULL_PRECISION
            points[exact, self._column["codec"]] = 0
        if "phases" in self.axes:
            phases, first, last, grows = (points[:, self._column[name]] for name in _SCHEDULE)
            last[phases < 2], grows[phases < 2] = len(self.axes["last"].values) - 1, 0
            first[phases < 1] = last[phases < 1]
            crowded = (phases > 1) & (first >= last)
            first[crowded] = np.maximum(last[crowded] - 12, 0)
        return points

    def features(self, points: Array) -> Array:
        columns = [axis.features(points[:, i]) for i, axis in enumerate(self.axes.values())]
        if "phases" in self.axes:  # Steps that count before the first phase change much at once.
            phases, first, last, grows = (self._values(name, points) for name in _SCHEDULE)
            start = np.where(
                grows | (phases < 2), first, _evenly(np.maximum(phases, 1), first, last)[1]
            )
            columns.append(np.c_[start > self._from_step, 3 * (phases == 0)])
        return np.hstack([np.zeros((len(points), 0)), *columns])

    def _values(self, name: str, points: Array) -> Array:
        numbers = [each if isinstance(each, int) else 0 for each in self.axes[name].values]
        return np.array(numbers)[points[:, self._column[name]]]

    def rounds_in_all(self, points: Array) -> Array:
        """What the time to simulate a point mostly follows."""
        names = {"phases", _ROUNDS} & set(self.axes)
        counts = [np.maximum(self._values(name, points), 1) for name in names]
        return np.prod([np.ones(len(points)), *counts], axis=0)

    def changes(self, point: Array) -> Changes:
        values = {
            name: axis.values[i] for (name, axis), i in zip(self.axes.items(), point, strict=True)
        }
        protocol = {"kind": self.kind.kind, **self._kept}
        if "phases" in values:
            protocol |= _schedule(values, self._steps)
        if "codec" in values:
            exact = values["bits"] == _FULL_PRECISION
            protocol["codec"] = (
                "float64" if exact else {"kind": values["codec"], "bits": values["bits"]}
            )
        keys = [key for key in values if key.startswith(_KEY) or key in self.outside]
        return {"protocol": protocol} | {key: values[key] for key in keys}


def _schedule(values: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """The keys that give these phases, as nearly as those that the user has chosen allow."""
    phases, first, last, grows = (values[name] for name in _SCHEDULE)
    valid: dict[str, Any] = {
        k: v for k, v in values.items() if isinstance(v, int | float) and v >= 0
    }
    period, start, stop, growth = (
        valid.get(_KEY + key) for key in ("period", "start", "stop", "growth")
    )
    last = max(1, min(steps if stop is None else stop, last))
    first = start or max(1, min(first, last - (phases > 1)))
    if period:
        first = max(first // period, 1) * period
    if phases < 2 or first >= last:
        return {"period": first, "start": first, "growth": 1, "stop": first * (phases > 0)}
    if grows if growth is None else growth > 1:
        rate, end = _growth(phases, first, last)
        return {
            "period": 1,
            "start": first,
            "growth": rate,
            "stop": last if period or growth else end,
        }
    every, first = map(int, _evenly(phases, first, last))
    return {
        "period": every,
        "start": first,
        "growth": 1,
        "stop": min(first + (phases - 1) * every, last),
    }


def _evenly(phases: Any, first: Any, last: Any) -> tuple[Any, Any]:
    """The period, and its multiple at which to start."""
    period = np.maximum(np.minimum((last - first) // np.maximum(phases - 1, 1), last // phases), 1)
    return period, np.maximum(first // period, 1) * period


def _growth(phases: int, first: int, last: int) -> tuple[float, int]:
    """A round growth whose phases end by `last`, and where they end. Each is rounded up a step."""
    excess = (last / first) ** (1 / (phases - 1)) - 1
    while excess * last >= 1:
        growth, step = float(f"{1 + float(f'{excess:.3g}'):.12g}"), first
        for _ in range(phases - 1):
            step = math.ceil(growth * step - 1e-9)
        if step <= last:
            return growth, step
        excess *= 1 - max(0.003, min(0.3, math.log(step / last) / math.log(step / first)))
    return 1, min(first + phases - 1, last)
