"""Marks of a missing value, and numbers that look like such marks."""

import re
from collections.abc import Collection

import numpy as np

from simnet.io.frame import Frame, Labels
from simnet.io.numerals import TRUTH, is_numeral, written_number
from simnet.schema.base import Array

_FEWEST_OTHER_VALUES = 4


def meaning(text: str) -> float | str:
    """Cells that spell one number, or one truth value, in different ways are equal in this."""
    if text.lower() in TRUTH:
        return text.capitalize()
    value = written_number(text) if is_numeral(text) else np.nan
    return text if np.isnan(value) else value + 0.0


def known_values(labels: Labels, marks: Collection[str]) -> list[float | str | None]:
    """What each of the texts means, or None if it is one of the marks."""
    absent = set(map(meaning, marks))
    return [None if value in absent else value for value in map(meaning, labels.texts)]


def without_codes(values: Array, marks: Collection[str]) -> Array:
    """NaN in place of the marks that are numbers."""
    codes = [code for code in map(meaning, marks) if isinstance(code, float)]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def refuse_codes(frame: Frame, column: str, values: Array) -> None:
    """A code is at an end of the range, and far from the rest. Zero never is one."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    for end in (low, high):
        count = int(np.count_nonzero(values == end))
        if end and count and _is_far(end, values, high if end == low else low, count > 1):
            code = str(end).removesuffix(".0")
            raise frame.error(
                np.argmax(values == end),
                f"column {column!r} holds {code} in {count:,} row{'s' * (count > 1)}, far from "
                "the rest, as a code for a missing value would be. If it is one, list it, as in "
                f"`missing: [{code}]`. If it is real, set `missing: []`, or "
                f"`missing: {{{column}: []}}` among the marks of other columns.",
            )


def _is_far(end: float, values: Array, other_end: float, is_repeated: bool) -> bool:
    """In ranges of the rest. Values that people choose as codes need not be as far.

    Only those count if they occur once, since any other may be an outlier.
    """
    is_nines = bool(re.fullmatch(r"(-9|-?99)9*\.(0|9+)", str(end)))
    is_round = end <= -9 and end % 1 == 0
    if not (is_repeated or is_nines or (is_round and other_end > 0)):
        return False
    # Surveys have 98 and 97, or 88 and 77, beside 99.
    akin = [end - 1, end - 2, end / 9 * 8, end / 9 * 7] if is_nines and end > 0 else []
    rest = values[~np.isin(values, [end, other_end, *akin]) & ~np.isnan(values)]
    if not len(rest):
        return False
    low, high = rest.min(), rest.max()
    gap = max(low - end, end - high)
    ranges = 0.1 if is_round and low >= 0 else 1 if is_round or is_nines else 10
    if not is_repeated:
        ranges = 3 if is_nines or low >= 0 else 10
    if gap <= ranges * (high - low):
        return False
    if len(levels := np.unique(rest)) < _FEWEST_OTHER_VALUES:
        return is_nines and bool(gap > 5 * np.ptp([low, high, other_end]))
    return bool(gap > 2 * np.median(np.diff(levels)))  # Or it is the next setting of a dial.
