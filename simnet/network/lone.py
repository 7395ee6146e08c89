"""Lone messages: those outside any collective operation. They have no deadlines."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from simnet.network.air import Air, Transmissions, check_time
from simnet.network.channel import Fate
from simnet.network.framing import Framing, LinkTable
from simnet.network.routes import Route
from simnet.network.topology import Topology
from simnet.schema.base import Array

#: Of frames × attempts in the messages that a link prepares at once.
_MOST_PREPARED = 512


class _Listed(Route):
    """Any links, in any order, and perhaps repeated."""

    @cached_property
    def index(self) -> Array:
        return self.links


def listed(topology: Topology, links: Array) -> Route:
    return _Listed(topology, links, np.ones_like(links))


@lru_cache(maxsize=4096)
def _repeated(table: LinkTable, link: int, times: int, size: int) -> Framing:
    return Framing(table, listed(table.topology, np.full(times, link)), size)


class Posted(NamedTuple):
    """The log of lone messages of one size. Every array ends in an axis over them."""

    link: Array
    replicate: Array
    step: Array
    start: Array
    arrival: Array
    blocked: Array
    sent: Array
    heard: Array

    @classmethod
    def of(cls, sent: Transmissions, rows: Array, columns: Array, steps: Array) -> "Posted":
        """Those in these places that were sent."""
        if sent.active is not None and not (active := sent.active[rows, columns]).all():
            rows, columns, steps = rows[active], columns[active], steps[active]
        at, fate = rows * sent.start.shape[1] + columns, sent.fate
        drawn = at if fate.sent.shape[-1] > 1 else rows
        return cls(
            sent.framing.route.links[rows],
            columns,
            steps,
            sent.start.take(at),
            sent.arrival.take(at),
            np.zeros(len(at), bool) if sent.blocked is None else sent.blocked.take(at),
            fate.sent.reshape(*fate.sent.shape[:2], -1).take(drawn, axis=2),
            fate.heard.reshape(*fate.heard.shape[:2], -1).take(drawn, axis=2),
        )

    @classmethod
    def joined(cls, parts: Sequence["Posted"]) -> "Posted":
        return cls(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))

    def only(self, chosen: Array) -> "Posted":
        return Posted(*(each[..., chosen] for each in self))

    def as_one_round(self, table: LinkTable, size: int) -> Transmissions:
        """On a route with a link for each, so that they are counted as other messages are."""
        framing = Framing(table, listed(table.topology, self.link), size)
        start, arrival = self.start[:, None], self.arrival[:, None]
        fate = Fate(self.sent[..., None], self.heard[..., None], framing.longest, arrival - start)
        sent = Transmissions(framing, fate, 1, 0, 0, None)
        sent.start, sent.arrival = start, arrival
        sent.blocked = self.blocked[:, None] if self.blocked.any() else None
        return sent


#: Takes the messages, their size and their checkpoint.
LoneLog = Callable[[Posted, int, int], None]


class _Prepared:
    """The next messages of a link, if they have this size. Fates are cheap only in bulk."""

    def __init__(self, air: Air, framing: Framing, first: int, checkpoint: int) -> None:
        self.first, self.count = first, len(framing.queue)
        numbers = np.arange(first, first + self.count)[:, None]
        self.sent = air.open_lone(framing, numbers, checkpoint)
        self.patience = framing.patience
        #: The row and step of each that was sent.
        self.used: list[int] = []


class Post:
    """Sends one message at a time, in one replicate."""

    def __init__(self, air: Air, log: LoneLog) -> None:
        self._air, self._log, self._table = air, log, air.network.table
        self._numbers = [0] * air.network.topology.links
        self._prepared: dict[tuple[int, int, int], _Prepared] = {}

    def send(self, link: int, size: int, now: int, step: int, checkpoint: int) -> int:
        """Returns when it arrives, or NEVER."""
        number = self._numbers[link]
        self._numbers[link] = number + 1
        prepared = self._prepared.get((link, size, checkpoint))
        if prepared is None or number >= prepared.first + prepared.count:
            prepared = self._prepare(link, size, checkpoint, number)
        row = number - prepared.first
        self._air.place(prepared.sent, slice(row, row + 1), np.array(now), None)
        check_time(prepared.sent.start.item(row) + prepared.patience)
        prepared.used += row, step
        return prepared.sent.arrival.item(row)

    def _prepare(self, link: int, size: int, checkpoint: int, number: int) -> _Prepared:
        key, table, count = (link, size, checkpoint), self._table, 1
        if last := self._prepared.get(key):
            self._hand_in(last)
            most = _MOST_PREPARED // last.sent.fate.sent[..., 0, 0].size
            count = max(1, min(4 * len(last.used), most))  # Eight times as many as were used.
        if table.lossy and table.link.burst:  # Each fate hangs on the link's last message.
            count = 1
        framing = _repeated(table, link, count, size)
        self._prepared[key] = _Prepared(self._air, framing, number, checkpoint)
        return self._prepared[key]

    def _hand_in(self, prepared: _Prepared) -> None:
        sent, (rows, steps) = prepared.sent, np.reshape(prepared.used, (-1, 2)).T
        self._log(Posted.of(sent, rows, 0 * rows, steps), sent.framing.size, sent.checkpoint)

    def close(self) -> None:
        while self._prepared:
            self._hand_in(self._prepared.popitem()[1])
