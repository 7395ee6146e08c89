"""When rows arrive, what came before each, and which are the last."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from simnet.data.tables.missing import meaning
from simnet.io.frame import Frame, Labels
from simnet.schema.base import MAX_STEPS, Array
from simnet.schema.errors import InputError
from simnet.schema.units import LONGEST_SECONDS, NANOSECONDS, SECONDS, nanoseconds, quantity

#: The values of `time_format` for numbers, and the seconds in each.
_UNITS = {"seconds": 1.0, "milliseconds": 1e-3, "days": 86400.0}
#: Where a spreadsheet's days and Unix's milliseconds lie for recent dates.
_USUAL_RANGES = {"days": (25_000, 55_000), "milliseconds": (5e11, 3e12)}
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){0,2})?")
_COMPACT_FORMAT = "%Y%m%d%H%M%S"
#: Beyond so many seconds, a float no longer holds nanoseconds.
_EXACT_SECONDS = 1e6


def times_of(frame: Frame, column: str, form: str | None, marks: frozenset[str]) -> Array:
    """Nanoseconds since the earliest row, or −1 for a row without a time."""
    labels, absent = frame.labels[column], set(map(meaning, marks))
    values = list(map(meaning, labels.texts))
    known = np.array([value not in absent for value in values])
    texts = [text for text, is_known in zip(labels.texts, known, strict=True) if is_known]
    if not texts:
        raise InputError(f"column {column!r} is empty in every row.", "time")
    if form is None and all(map(_COMPACT_DATE.fullmatch, texts)):
        raise frame.error(
            labels.first_row(texts[0]),
            f"{texts[0]} looks like a date, and not like seconds. Set time_format to "
            f'"{_COMPACT_FORMAT[: len(texts[0]) - 2]}", or else to seconds.',
            "time",
        )
    numbers = [value for value in values if isinstance(value, float) and value not in absent]
    if form in (None, *_UNITS) and len(numbers) == len(texts):
        seconds, tick = _seconds_of_numbers(np.array(numbers), form)
    else:
        seconds, tick = _seconds_of_dates(frame, labels, texts, form), 1000
    if not (span := np.ptp(seconds)) < LONGEST_SECONDS:
        problem = f"runs from {texts[seconds.argmin()]} to {texts[seconds.argmax()]}"
        raise InputError(f"{problem}, which is {span:.3g} s; the limit is 100 years.", "time")
    times = np.full(len(known), -1)
    times[known] = np.rint((seconds - seconds.min()) * (NANOSECONDS // tick)).astype(int) * tick
    return times[labels.codes]


def _seconds_of_numbers(numbers: Array, form: str | None) -> tuple[Array, int]:
    """And the nanoseconds to which they are exact."""
    for unit, (low, high) in _USUAL_RANGES.items() if form is None else ():
        if low < numbers.min() and numbers.max() < high:
            problem = (
                f"runs from {numbers.min():.15g} to {numbers.max():.15g}, as dates in {unit} do."
            )
            raise InputError(f"{problem} Set time_format to {unit} or to seconds.", "time")
    seconds = numbers * _UNITS[form or "seconds"]
    if form == "days":
        return seconds, NANOSECONDS
    return seconds, 1 if np.abs(seconds).max() < _EXACT_SECONDS else 1000


def _seconds_of_dates(frame: Frame, labels: Labels, texts: list[str], form: str | None) -> Array:
    dates: list[datetime] = []
    for text in texts:
        try:
            dates.append(datetime.strptime(text, form) if form else datetime.fromisoformat(text))
        except (ValueError, re.error):
            expected = f"does not fit {form}" if form else "is not an ISO date"
            remedy = (
                'Set a time_format that fits, such as "%d/%m/%Y %H:%M", or list it in `missing`.'
            )
            raise frame.error(
                labels.first_row(text), f"{text!r} {expected}. {remedy}", "time"
            ) from None
        if (dates[-1].tzinfo is None) != (dates[0].tzinfo is None):
            problem = f"of {text!r} and {texts[0]!r}, only one has a time zone. Write them alike."
            raise frame.error(labels.first_row(text), problem, "time")
    aware = [date if date.tzinfo else date.replace(tzinfo=UTC) for date in dates]
    return np.array([(date - aware[0]) / timedelta(seconds=1) for date in aware])


def steps_at(times: Array, step_time: int) -> Array:
    """The first step that is not before each time, where step 1 is at time 0."""
    steps = 1 - (-times // step_time)
    if steps.max() > MAX_STEPS:
        problem = f"spans {steps.max():,} steps; the limit is {MAX_STEPS:,}. Raise step_time."
        raise InputError(problem, "time")
    return steps


def usual_gap(times: Array, owner: Array) -> tuple[float, int]:
    """The median of the seconds between two rows of one agent, and how often there are none."""
    order = np.lexsort((times, owner))
    gaps = np.diff(times[order])[(np.diff(owner[order]) == 0) & (times[order][1:] >= 0)]
    median = float(np.median(gaps[gaps > 0])) / NANOSECONDS if gaps.any() else 0.0
    return median, int(np.sum(gaps == 0))


def ranks(groups: Array) -> Array:
    """How many earlier rows are in each row's group."""
    order = np.argsort(groups, kind="stable")
    ordered, result = groups[order], np.empty(len(groups), int)
    result[order] = np.arange(len(groups)) - ordered.searchsorted(ordered)
    return result


def lagged(values: Array, owner: Array, steps: Array, lag: int) -> Array:
    """The agent's last known value in the step that is `lag` earlier, or NaN. Rows are in order."""
    places = owner.astype(int) * (steps.max() + lag + 1) + steps
    known = np.flatnonzero(~np.isnan(values))
    known = known[np.argsort(places[known], kind="stable")]
    if not len(known):
        return values
    earlier = known[places[known].searchsorted(places - lag, "right") - 1]
    return np.where(places[earlier] == places - lag, values[earlier], np.nan)


def held_out(holdout: float | str, owner: Array, times: Array | None) -> Array:
    """Of rows that are in order: the table's last time, or a share that leaves each agent one."""
    if isinstance(holdout, str):
        assert times is not None
        return times > times.max() - nanoseconds(quantity(holdout, SECONDS))
    rows = np.bincount(owner)
    kept = np.maximum(rows - np.floor(holdout * rows + 0.5), 1)
    return ranks(owner) >= kept[owner]
