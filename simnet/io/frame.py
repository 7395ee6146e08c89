"""The wanted columns of a table, as numbers and as labels, whatever they were read from."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from simnet.io.numerals import DecimalMark
from simnet.schema.base import Array
from simnet.schema.errors import InputError

TOTAL = re.compile("(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


@dataclass(frozen=True)
class Wanted:
    """`numeric` gives each such column's marks of a missing value. `names` stand for a header."""

    numeric: Mapping[str, frozenset[str]]
    textual: Sequence[str]
    names: Sequence[str] | None = None
    decimal: DecimalMark | None = None
    sheet: str | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.numeric, *self.textual]))


class Labels(NamedTuple):
    """The distinct `texts` in the order of first mention, and each row's place among them."""

    texts: list[str]
    codes: Array

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Labels":
        known: dict[str, int] = {}
        codes = np.array([known.setdefault(cell, len(known)) for cell in cells], np.int32)
        return cls(list(known), codes)

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """Texts that are equal become one."""
        texts, places = cls.of(text for part in parts for text in part.texts)
        own = np.split(places, np.cumsum([len(part.texts) for part in parts]))
        return cls(
            texts, np.concatenate([a.take(b.codes) for a, b in zip(own, parts, strict=False)])
        )

    def first_row(self, text: str) -> int:
        return int(np.argmax(self.codes == self.texts.index(text)))


@dataclass(frozen=True)
class Frame:
    """A missing number is NaN. `place` says where a row came from."""

    rows: int
    numbers: dict[str, Array]
    labels: dict[str, Labels]
    place: Callable[[int], str]
    notes: Sequence[str] = ()

    def error(self, row: int | np.integer, problem: str, *key: str) -> InputError:
        return InputError(f"{self.place(int(row))}: {problem}", *key)

    @classmethod
    def joined(cls, parts: Sequence["Frame"]) -> "Frame":
        """One below another."""
        if len(parts) == 1:
            return parts[0]
        starts = [0, *accumulate(part.rows for part in parts)]
        places = [part.place for part in parts]

        def place(row: int) -> str:
            number = bisect_right(starts, row) - 1
            return places[number](row - starts[number])

        return cls(
            starts[-1],
            {k: np.concatenate([part.numbers[k] for part in parts]) for k in parts[0].numbers},
            {k: Labels.joined([part.labels[k] for part in parts]) for k in parts[0].labels},
            place,
            list(dict.fromkeys(note for part in parts for note in part.notes)),
        )
