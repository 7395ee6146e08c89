"""Links that follow a file: of contacts, or of measured delivery."""

from functools import partial

import numpy as np

from simnet.io.numerals import DecimalMark, numbers
from simnet.io.sheet import Grid, Sheet
from simnet.network.changes.at_random import keys_of_pairs
from simnet.network.changes.changes import Changes, Existence, Opener
from simnet.network.graphs.edge_tables import END_NAMES
from simnet.network.timetable import Timetable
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
        links = _links(sheet, header, topology)
        times, last = numbers(sheet, header[2:], self.decimal)
        if not len(times) or times.min() > seconds:
            problem = f"{self.path.name} has no row within the run's {seconds:,g} s."
            raise InputError(f"{problem} Give times in seconds from its start.", "path")
        if header[3] == "until":
            if (wrong := last < times).any():
                raise sheet.error(wrong.argmax(), "until is before from. Make it later.")
            rows = np.c_[links, _clock(times), _clock(last)][links >= 0]
            return partial(_open, Timetable.of_spans(rows.tolist(), outside=np.nan), topology)
        if (wrong := (last < 0) | (last > 1)).any():
            raise sheet.error(wrong.argmax(), f"{header[3]} must be a share, from 0 to 1.")
        kept = links >= 0
        return partial(
            _open, Timetable(links[kept], _clock(times[kept]), last[kept], np.nan), topology
        )


def _links(sheet: Sheet, header: tuple[str, ...], topology: Topology) -> Array:
    """Each row's link, or −1 if the graph had it and has left it out, as `largest` does."""
    names, whole = np.column_stack([sheet.filled(end) for end in header[:2]]), topology.whole

    def find(graph: Topology) -> tuple[Array, Array]:
        ends = np.array([graph.index.get(name, -1) for name in names.ravel().tolist()], int)
        is_known = (ends.reshape(-1, 2) >= 0).all(axis=1)
        return ends, np.where(is_known, graph.find(ends[::2], ends[1::2]), -1)

    ends, links = find(whole or topology)
    if (unknown := ends < 0).any():
        name = str(names.ravel()[unknown.argmax()])
        raise sheet.error(unknown.argmax() // 2, f"the graph has no agent {name!r}.")
    if (absent := links < 0).any():
        problem = "the graph has no link from {} to {}.".format(*names[absent.argmax()])
        raise sheet.error(absent.argmax(), f"{problem} Add it as a candidate, or delete the row.")
    return find(topology)[1] if whole else links


def _clock(seconds: Array) -> Array:
    return np.asarray(np.clip(np.rint(seconds * NANOSECONDS), -NEVER, NEVER), np.int64)


def _open(
    chances: Timetable, topology: Topology, links: Array, seed: int, replicates: range
) -> Existence:
    """`chances` are NaN where no row of a link says anything."""
    keys, back = keys_of_pairs(topology, links, seed, replicates), topology.reverse[links]

    def exist(time: int, turn: int) -> Array:
        both = [
            chances.at(each, np.full(len(each), time))
            for each in (links, np.where(back < 0, links, back))
        ]
        mean = (np.fmin(*both) + np.fmax(*both)) / 2
        return np.asarray(uniform(substreams(keys, time), turn) < mean[:, None])

    return exist
