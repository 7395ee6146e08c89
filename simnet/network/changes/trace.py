"""Links that follow a file: of contacts, or of measured delivery."""

from collections.abc import Callable
from functools import partial

import numpy as np

from simnet.io.numerals import DecimalMark, numbers
from simnet.io.sheet import Grid, Sheet
from simnet.network.changes.at_random import keys_of_pairs
from simnet.network.changes.changes import Changes, Existence, Opener
from simnet.network.faults import Spans
from simnet.network.graphs.edge_tables import END_NAMES
from simnet.network.topology import Topology
from simnet.schema.base import Array, FilePath
from simnet.schema.errors import InputError
from simnet.schema.randomness import substreams, uniform
from simnet.schema.units import NANOSECONDS, NEVER

_HEADERS = [
    (*ends, *rest)
    for rest in [("from", "until"), ("time", "delivery"), ("time", "pdr")]
    for ends in END_NAMES
    if len({*ends, *rest}) == len(ends) + len(rest) == 4
]

#: From links and a time: the chance that each exists by its own rows, or NaN if none says.
Chances = Callable[[Array, int], Array]


class Trace(Changes):
    """Rows of two ends, and either `from` and `until`, or a `time` and the `delivery` from then on.

    In each round a link exists with the mean of its two directions' latest deliveries.
    """

    kind = "file"
    path: FilePath
    decimal: DecimalMark | None = None

    def build(self, topology: Topology, seconds: float) -> Opener:
        grid = Grid(self.path)
        grid.drop_comments(_HEADERS)
        if not (header := next(filter(grid.find_header, _HEADERS), None)):
            wanted = "source and target, and either from and until, or time and delivery"
            raise InputError(f"{self.path.name} needs the columns {wanted}.", "path")
        sheet = grid.named(header).sheet()
        links, (times, last) = (
            _links(sheet, header, topology),
            numbers(sheet, header[2:], self.decimal),
        )
        if not len(times) or times.min() > seconds:
            problem = f"{self.path.name} has no row within the run's {seconds:,g} s."
            raise InputError(f"{problem} Give times in seconds from its start.", "path")
        if header[3] == "until":
            if (wrong := last < times).any():
                raise sheet.error(wrong.argmax(), "until is before from. Make it later.")
            rows = np.c_[links, _clock(times), _clock(last)]
            return partial(_open, partial(_in_contact, Spans(rows.tolist())), topology)
        if (wrong := (last < 0) | (last > 1)).any():
            raise sheet.error(wrong.argmax(), f"{header[3]} must be a share, from 0 to 1.")
        return partial(_open, _Latest(links, _clock(times), last), topology)


def _links(sheet: Sheet, header: tuple[str, ...], topology: Topology) -> Array:
    names = np.column_stack([sheet.filled(end) for end in header[:2]])
    ends = np.array([topology.index.get(name, -1) for name in names.ravel().tolist()], int)
    if (unknown := ends < 0).any():
        name = str(names.ravel()[unknown.argmax()])
        raise sheet.error(unknown.argmax() // 2, f"the graph has no agent {name!r}.")
    links = topology.find(ends[::2], ends[1::2])
    if (absent := links < 0).any():
        problem = "the graph has no link from {} to {}.".format(*names[absent.argmax()])
        raise sheet.error(absent.argmax(), f"{problem} Add it as a candidate, or delete the row.")
    return links


def _clock(seconds: Array) -> Array:
    return np.asarray(np.clip(np.rint(seconds * NANOSECONDS), -NEVER, NEVER), np.int64)


def _in_contact(spans: Spans, links: Array, time: int) -> Array:
    return np.where(spans.cover(links, np.full((len(links), 1), time))[:, 0], 1, np.nan)


class _Latest:
    """Measurements of one link at one time are averaged."""

    def __init__(self, links: Array, times: Array, deliveries: Array) -> None:
        self._times = np.unique(times)
        self._places, which = np.unique(self._place(links, times), return_inverse=True)
        self._deliveries = np.bincount(which, deliveries) / np.bincount(which)

    def _place(self, links: Array, times: Array | int) -> Array:
        """By link, and then by the time's rank."""
        return links * (len(self._times) + 1) + self._times.searchsorted(times, "right")

    def __call__(self, links: Array, time: int) -> Array:
        row = self._places.searchsorted(self._place(links, time), "right") - 1
        is_own = (row >= 0) & (self._places[row] // (len(self._times) + 1) == links)
        return np.where(is_own, self._deliveries[row], np.nan)


def _open(
    chances: Chances, topology: Topology, links: Array, seed: int, replicates: range
) -> Existence:
    keys, back = keys_of_pairs(topology, links, seed, replicates), topology.reverse[links]

    def exist(time: int, turn: int) -> Array:
        both = [chances(each, time) for each in (links, np.where(back < 0, links, back))]
        mean = (np.fmin(*both) + np.fmax(*both)) / 2
        return np.asarray(uniform(substreams(keys, time), turn) < mean[:, None])

    return exist
