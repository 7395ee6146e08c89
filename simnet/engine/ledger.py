"""The one place where traffic is counted."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.engine.meter import Meter
from simnet.engine.prices import Use, traffic
from simnet.engine.trace import Trace
from simnet.engine.traffic import Stack, Totals, counters_of
from simnet.network.air import Transmissions
from simnet.network.framing import Framing
from simnet.network.lone import Posted
from simnet.schema.base import Array
from simnet.schema.units import NANOSECONDS

DIRECTIONS = ("peer", "uplink", "downlink")
_MOST_REPEATS = 1000
_STACKED_ROUNDS = 128
_STACKED_ATTEMPTS = 2**22
#: A stack this large ends with its phase, since cutting it at records would be slow.
_LARGE_STACK = 2**15
#: And one with this many messages ends at once, while it is still in the cache.
_FULL_STACK = 2**17
#: Lone messages are counted once they have this many attempts, or come in this many parts.
_LONE_ATTEMPTS, _LONE_PARTS = 2**14, 1000


def stackable(framing: Framing, replicates: int) -> int:
    """How many rounds of this framing are worth counting together."""
    attempts = len(framing.payload) * framing.attempts * len(framing.route.links) * replicates
    return min(_STACKED_ROUNDS, _STACKED_ATTEMPTS // max(attempts, 1))


class Ledger:
    """Counters over time, by replicate and by link, each up to every checkpoint."""

    def __init__(self, experiment: Experiment, replicates: int) -> None:
        self._table, self._boundaries = experiment.network.table, experiment.world.boundaries
        self._replicates, self._names = replicates, counters_of(self._table)
        self._last_sample = experiment.world.steps * experiment.world.step_time
        self._boundary_array = np.array(self._boundaries)
        checkpoints, counters = experiment.checkpoints, (len(DIRECTIONS), len(self._names))
        self._over_time = np.zeros((checkpoints, len(self._boundaries) + 1, *counters))
        self._by_replicate = np.zeros((checkpoints, replicates, *counters))
        self._by_link = np.zeros((checkpoints, len(self._names), experiment.network.topology.links))
        self._landed = np.zeros((checkpoints, replicates), np.int64)
        self._waiting: dict[tuple[Framing, int, int, int], list[Transmissions]] = defaultdict(list)
        self._lone: dict[tuple[int, int], list[Posted]] = defaultdict(list)
        self._lone_attempts = 0
        self._repeats: dict[tuple[Totals, int], list[int]] = defaultdict(list)
        self._trace = Trace(experiment.world.step_time) if experiment.trace else None
        self._meter = Meter(experiment, replicates) if self._table.metered else None
        #: Once closed: the seconds that each run took, (checkpoints, replicates).
        self.length: Array = np.empty(0)

    def add(self, replicates: slice, sent: Transmissions) -> None:
        if self._meter and sent.windows:
            self._meter.add_windows(replicates, sent)
            closes = sent.windows[-1].opens[0] + sent.framing.timeout
            landed = self._landed[sent.checkpoint, replicates]
            np.maximum(landed, closes if sent.only is None else closes * sent.only[0], out=landed)
        key = sent.framing, sent.checkpoint, replicates.start, replicates.stop
        waiting = self._waiting[key]
        if len(waiting) * sent.start.size > _LARGE_STACK and waiting[-1].step != sent.step:
            self._settle(key)
            waiting = self._waiting[key]
        waiting.append(sent)
        full = len(waiting) * sent.start.size >= _FULL_STACK
        if full or len(waiting) >= stackable(sent.framing, sent.arrival.shape[1]):
            self._settle(key)

    def add_lone(self, first_replicate: int, posted: Posted, size: int, checkpoint: int) -> None:
        if len(posted.link):
            waiting = self._lone[size, checkpoint]
            waiting.append(posted._replace(replicate=posted.replicate + first_replicate))
            self._lone_attempts += posted.sent.size
            if self._lone_attempts > _LONE_ATTEMPTS or len(waiting) > _LONE_PARTS:
                self._settle_lone()

    def _settle_lone(self) -> None:
        for (size, checkpoint), waiting in self._lone.items():
            self._charge_lone(Posted.joined(waiting), size, checkpoint)
        self._lone.clear()
        self._lone_attempts = 0

    def _charge_lone(self, posted: Posted, size: int, checkpoint: int) -> None:
        def stacked(messages: Posted) -> Stack:
            return Stack.of([messages.as_one_round(self._table, size)])

        stack, peer, boundaries = stacked(posted), DIRECTIONS.index("peer"), self._boundary_array
        record = boundaries.searchsorted(posted.start, "right")
        ends = posted.start + stack.framing.longest[:, 0] * (posted.sent[..., 0].size > 1)
        # One whose attempts may start in several records is placed attempt by attempt.
        whole = record == boundaries.searchsorted(ends, "right")
        cut = np.flatnonzero(~whole)[np.argsort(posted.start[~whole])]
        for first in range(0, len(cut), _STACKED_ROUNDS):
            some = posted.only(cut[first : first + _STACKED_ROUNDS])
            self._place(stacked(some), [0], checkpoint, slice(1, 2))  # As one that has no trace.
        if self._meter:
            self._meter.add_traffic(checkpoint, posted.link, posted.replicate, stack.by_link(1))
        for counter, counts in enumerate(stack.by_link(1)):
            np.add.at(self._over_time[checkpoint, :, peer, counter], record, counts * whole)
            np.add.at(self._by_replicate[checkpoint, :, peer, counter], posted.replicate, counts)
            np.add.at(self._by_link[checkpoint, counter], posted.link, counts)
        landed = np.where(stack.delivered.ravel(), posted.arrival, 0)
        np.maximum.at(self._landed[checkpoint], posted.replicate, landed)
        if self._trace is not None:
            self._trace.add_lone(stack, posted.step, posted.replicate == 0, checkpoint)

    def needs_times(self, totals: Totals, offset: int) -> bool:
        """Whether it takes a whole `Stack` to place these."""
        first = bisect_right(self._boundaries, offset + totals.first)
        split = first != bisect_right(self._boundaries, offset + totals.last, first)
        return split or self._trace is not None

    def repeat(self, stack: Totals, offset: int, checkpoint: int) -> None:
        """Charge all replicates for a stack whose times count from `offset`."""
        offsets = self._repeats[stack, checkpoint]
        offsets.append(offset)
        if len(offsets) == _MOST_REPEATS:
            self._settle_repeats(stack, checkpoint)

    def close(self, finished: Array) -> None:
        """`finished` says when the last estimate came, (checkpoints, replicates)."""
        self._settle_lone()
        for key in list(self._waiting):
            self._settle(key)
        for stack, checkpoint in list(self._repeats):
            self._settle_repeats(stack, checkpoint)
        for counters in (self._over_time, self._by_replicate, self._by_link):
            np.cumsum(counters, axis=0, out=counters)
        np.cumsum(self._over_time, axis=1, out=self._over_time)
        ended = np.maximum(np.maximum.accumulate(self._landed, axis=0), finished)
        self.length = np.maximum(ended, self._last_sample) / NANOSECONDS
        if self._meter:
            self._meter.close()

    def _settle_repeats(self, stack: Totals, checkpoint: int) -> None:
        offsets, everyone = self._repeats.pop((stack, checkpoint)), slice(0, self._replicates)
        self._place(stack, offsets, checkpoint, everyone)
        self._spread(stack, offsets[-1], checkpoint, everyone, len(offsets))

    def _settle(self, key: tuple[Framing, int, int, int]) -> None:
        _, checkpoint, first, stop = key
        stack, replicates = Stack.of(self._waiting.pop(key)), slice(first, stop)
        self._place(stack, [0], checkpoint, replicates)
        self._spread(stack, 0, checkpoint, replicates, 1)

    def _place(self, stack: Totals, offsets: list[int], checkpoint: int, replicates: slice) -> None:
        """Put each transmission in the record in which it starts, once for each offset."""
        bins = self._over_time[checkpoint, :, DIRECTIONS.index(stack.framing.route.direction)]
        share = replicates.stop - replicates.start
        ending_in: dict[int, int] = {}
        for offset in offsets:
            first = bisect_right(self._boundaries, offset + stack.first)
            last = bisect_right(self._boundaries, offset + stack.last, first)
            for record in range(first, last):
                assert isinstance(stack, Stack)
                early = stack.before(self._boundaries[record] - offset) * share
                bins[record] += early
                bins[record + 1] -= early
            ending_in[last] = ending_in.get(last, 0) + 1
            if self._trace is not None and replicates.start == 0:
                assert isinstance(stack, Stack)
                self._trace.add(stack, offset, checkpoint)
        for record, times in ending_in.items():
            bins[record] += stack.total * (share * times)

    def _spread(
        self, stack: Totals, offset: int, checkpoint: int, replicates: slice, times: int
    ) -> None:
        route, share = stack.framing.route, replicates.stop - replicates.start
        direction = DIRECTIONS.index(route.direction)
        self._by_replicate[checkpoint, replicates, direction] += times * stack.by_replicate.T
        self._by_link[checkpoint][:, route.index] += stack.by_link(times * share // stack.width)
        landed = self._landed[checkpoint, replicates]
        np.maximum(landed, offset + stack.landed, out=landed)
        if self._meter:
            columns = np.arange(replicates.start, replicates.stop)
            self._meter.add_traffic(
                checkpoint, route.links[:, None], columns, times * stack.in_full()
            )

    def over_time(self, checkpoint: int) -> dict[str, Array]:
        """Cumulative columns at each record and at the end, summed over replicates."""
        columns = self._columns(counters := self._over_time[checkpoint])
        if self._meter:
            counts = self._named(counters.sum(axis=1).T)
            use = Use.of(counts, counts, self._table)
            columns["joules"] = self._meter.joules_over_time(
                checkpoint, use, self.length[checkpoint]
            )
        return columns

    def by_replicate(self, checkpoint: int) -> dict[str, Array]:
        columns = self._columns(self._by_replicate[checkpoint])
        if self._meter:
            columns |= self._meter.by_replicate(checkpoint, self.length[checkpoint])
        return columns

    def by_link(self, checkpoint: int) -> Array:
        """Bytes on each link, summed over replicates."""
        counts = self._named(self._by_link[checkpoint])
        return traffic(counts, counts, self._table)["bytes"]

    def by_agent(self, checkpoint: int) -> dict[str, Array]:
        """What each agent transmitted, received and spent, summed over replicates."""
        topology = self._table.topology
        out, into = (
            self._named(
                [np.bincount(end, each, topology.agents) for each in self._by_link[checkpoint]]
            )
            for end in (topology.sender, topology.receiver)
        )
        columns = traffic(out, into, self._table)
        if self._meter:
            own = self._meter.by_agent(checkpoint, self.length[checkpoint])
            columns |= {name: each.sum(axis=1) for name, each in own.items()}
        return columns

    def trace(self, checkpoint: int) -> dict[str, Array]:
        return self._trace.tables(checkpoint) if self._trace else {}

    def _named(self, counters: Iterable[Array]) -> dict[str, Array]:
        return dict(zip(self._names, counters, strict=True))

    def _columns(self, counters: Array) -> dict[str, Array]:
        def priced(chosen: Array) -> dict[str, Array]:
            counts = self._named(chosen.T)
            return traffic(counts, counts, self._table)

        columns = priced(counters.sum(axis=1))
        for direction in (1, 2):
            columns[f"{DIRECTIONS[direction]}_bytes"] = priced(counters[:, direction])["bytes"]
        return columns
