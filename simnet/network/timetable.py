"""Values that belong to agents or links, and change at given times."""

from collections.abc import Sequence

import numpy as np

from simnet.schema.base import Array


class Timetable:
    """Each of the `values` holds for its owner from its time on, and `before` until the first.

    Values of one owner at one time are averaged. All lie in one list, sorted by owner and then by
    time. The two do not fit one integer, so a time goes by its rank.
    """

    def __init__(self, owners: Array, times: Array, values: Array, before: float) -> None:
        self._times, self._before = np.unique(times), before
        places, which = np.unique(self._place(owners, times), return_inverse=True)
        self._places = np.append(-1, places)
        self._values = np.append(before, np.bincount(which, values) / np.bincount(which))

    @classmethod
    def of_spans(cls, spans: Sequence[Sequence[int]], outside: float = 0) -> "Timetable":
        """1 within any [from, until) of these (owner, from, until), which may overlap."""
        table = np.array(spans, np.int64).reshape(-1, 3)
        ends = np.column_stack([table[:, 0].repeat(2), table[:, 1:].ravel()])
        ends, which = np.unique(ends, axis=0, return_inverse=True)
        open_after = np.bincount(which.ravel(), np.tile([1, -1], len(table))).cumsum()
        return cls(ends[:, 0], ends[:, 1], np.where(open_after > 0, 1, outside), outside)

    def _place(self, owners: Array, times: Array) -> Array:
        return owners * (len(self._times) + 1) + self._times.searchsorted(times, "right")

    def at(self, owners: Array, times: Array) -> Array:
        """The two broadcast against each other."""
        if not len(self._times):
            return np.full(times.shape, self._before)
        row = self._places.searchsorted(self._place(owners, times), "right") - 1
        is_own = self._places[row] // (len(self._times) + 1) == owners
        return np.where(is_own, self._values[row], self._before)
