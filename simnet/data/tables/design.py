"""From the columns of a frame to those of a regression."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from simnet.data.source import MAX_WIDTH
from simnet.data.tables.missing import known_values, meaning
from simnet.io.frame import Labels
from simnet.schema.base import Array
from simnet.schema.errors import InputError, listed


class Factor(NamedTuple):
    """The names of the levels in sorted order, and each row's place among them, or NaN."""

    levels: list[str]
    codes: Array

    @classmethod
    def of(cls, labels: Labels, marks: Collection[str]) -> "Factor":
        values = known_values(labels, marks)
        known = {value for value in values if value is not None}
        levels = sorted(known, key=lambda value: (isinstance(value, str), value))
        place: dict[float | str | None, int] = {level: i for i, level in enumerate(levels)}
        codes = np.array([place.get(value, np.nan) for value in values], float)[labels.codes]
        return cls([each if isinstance(each, str) else f"{each:.15g}" for each in levels], codes)

    def among(self, positive: Collection[str]) -> tuple[Array, str]:
        """1 for these levels and 0 for the others, and a note that says so."""
        chosen = set(map(meaning, positive))
        ones = np.array([meaning(level) in chosen for level in self.levels], bool)
        unseen = chosen - set(map(meaning, self.levels))
        if not ones.any() or any(isinstance(value, str) for value in unseen):
            absent = listed(repr(text) for text in positive if meaning(text) in unseen)
            problem = f"the response is never {absent}. Choose from: {listed(self.levels, 24)}."
            raise InputError(problem, "positive")
        levels = np.array(self.levels)
        note = f"Counted {listed(levels[ones])} as 1, and {listed(levels[~ones]) or 'none'} as 0."
        return np.append(ones, np.nan)[np.nan_to_num(self.codes, nan=-1).astype(int)], note


def dummies(
    name: str, levels: list[str], codes: Array, fitted: Array | slice, with_first: bool
) -> Iterator[tuple[str, Array]]:
    """A column for each level that occurs. The first is the reference, unless `with_first`."""
    occurring = np.unique(codes).astype(int)
    if len(occurring) > MAX_WIDTH or len(occurring) + with_first < 2:
        problem = (
            f"{name} has {len(occurring):,} level{'s' * (len(occurring) > 1)} in the rows used"
        )
        raise InputError(f"{problem}, and needs from 2 to {MAX_WIDTH:,}. Remove it.", "categorical")
    if len(unseen := np.setdiff1d(occurring, codes[fitted].astype(int))):
        problem = f"leaves no row to fit where {name} is {listed(levels[i] for i in unseen)}."
        raise InputError(f"{problem} Hold out less, or list that value in `missing`.", "holdout")
    for level in occurring[not with_first :]:
        yield f"{name}[{levels[level]}]", codes == level


def left_out_note(gaps: dict[str, Array], owner: Array | None, agents: list[str]) -> str:
    """`gaps` says for each column in which rows it is missing."""
    incomplete = np.logical_or.reduce(list(gaps.values()))
    by_column = listed((f"{name} {gap.sum():,}" for name, gap in gaps.items()), 24)
    note = f"Left out {incomplete.sum():,} of {len(incomplete):,} rows as incomplete."
    note += f" By column: {by_column}."
    if owner is not None:
        counts = np.bincount(owner[incomplete])
        most = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        note += f" By agent: {listed((f'{agents[i]} {counts[i]:,}' for i in most), 12)}."
    return note
