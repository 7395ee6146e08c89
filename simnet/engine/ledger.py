"""The one place where traffic is counted and priced."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.engine.traffic import COUNTERS, Stack, Totals
from simnet.network.air import Transmissions
from simnet.network.framing import Framing, LinkTable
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
        self._replicates, self._step_time = replicates, experiment.world.step_time
        self._boundary_array = np.array(self._boundaries)
        checkpoints, counters = experiment.checkpoints, (len(DIRECTIONS), len(COUNTERS))
        self._over_time = np.zeros((checkpoints, len(self._boundaries) + 1, *counters))
        self._by_replicate = np.zeros((checkpoints, replicates, *counters))
        self._by_link = np.zeros((checkpoints, len(COUNTERS), experiment.network.topology.links))
        self.landed = np.zeros((checkpoints, replicates), np.int64)
        self._waiting: dict[tuple[Framing, int, int, int], list[Transmissions]] = defaultdict(list)
        self._lone: dict[tuple[int, int], list[Posted]] = defaultdict(list)
        self._lone_attempts = 0
        self._repeats: dict[tuple[Totals, int], list[int]] = defaultdict(list)
        self._trace: list[tuple[int, dict[str, Array]]] | None = [] if experiment.trace else None

    def add(self, replicates: slice, sent: Transmissions) -> None:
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
        for counter, counts in enumerate(stack.by_link(1)):
            np.add.at(self._over_time[checkpoint, :, peer, counter], record, counts * whole)
            np.add.at(self._by_replicate[checkpoint, :, peer, counter], posted.replicate, counts)
            np.add.at(self._by_link[checkpoint, counter], posted.link, counts)
        landed = np.where(stack.delivered.ravel(), posted.arrival, 0)
        np.maximum.at(self.landed[checkpoint], posted.replicate, landed)
        if self._trace is not None:
            rows = _trace_rows(stack, 0, self._step_time, self._table) | {"step": posted.step}
            self._trace.append((checkpoint, {k: v[posted.replicate == 0] for k, v in rows.items()}))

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

    def close(self) -> None:
        self._settle_lone()
        for key in list(self._waiting):
            self._settle(key)
        for stack, checkpoint in list(self._repeats):
            self._settle_repeats(stack, checkpoint)
        for counters in (self._over_time, self._by_replicate, self._by_link):
            np.cumsum(counters, axis=0, out=counters)
        np.cumsum(self._over_time, axis=1, out=self._over_time)
        np.maximum.accumulate(self.landed, axis=0, out=self.landed)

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
                rows = _trace_rows(stack, offset, self._step_time, self._table)
                self._trace.append((checkpoint, rows))
        for record, times in ending_in.items():
            bins[record] += stack.total * (share * times)

    def _spread(
        self, stack: Totals, offset: int, checkpoint: int, replicates: slice, times: int
    ) -> None:
        route, share = stack.framing.route, replicates.stop - replicates.start
        direction = DIRECTIONS.index(route.direction)
        self._by_replicate[checkpoint, replicates, direction] += times * stack.by_replicate.T
        self._by_link[checkpoint][:, route.index] += stack.by_link(times * share // stack.width)
        landed = self.landed[checkpoint, replicates]
        np.maximum(landed, offset + stack.landed, out=landed)

    def over_time(self, checkpoint: int) -> dict[str, Array]:
        """Cumulative columns at each record and at the end, summed over replicates."""
        return self._columns(self._over_time[checkpoint])

    def by_replicate(self, checkpoint: int) -> dict[str, Array]:
        return self._columns(self._by_replicate[checkpoint])

    def by_link(self, checkpoint: int) -> Array:
        """Bytes on each link, summed over replicates."""
        counts = dict(zip(COUNTERS, self._by_link[checkpoint], strict=True))
        return _price(counts, counts, self._table)["bytes"]

    def by_agent(self, checkpoint: int) -> dict[str, Array]:
        """What each agent transmitted and received, summed over replicates."""
        topology = self._table.topology
        sides = [
            {
                name: np.bincount(end, counter, topology.agents)
                for name, counter in zip(COUNTERS, self._by_link[checkpoint], strict=True)
            }
            for end in (topology.sender, topology.receiver)
        ]
        return _price(sides[0], sides[1], self._table)

    def trace(self, checkpoint: int) -> dict[str, Array] | None:
        """Every message of the first replicate, in the order of sending."""
        if self._trace is None:
            return None
        names = ("sender", "receiver", "bytes", "sent", "arrived", "step")
        stacks = [rows for first_checkpoint, rows in self._trace if first_checkpoint <= checkpoint]
        rows = {n: np.concatenate([np.empty(0, int), *(b[n] for b in stacks)]) for n in names}
        order = np.lexsort((rows["arrived"], rows["receiver"], rows["sender"], rows["sent"]))
        return {name: column[order] for name, column in rows.items()}

    def _columns(self, counters: Array) -> dict[str, Array]:
        def priced(chosen: Array) -> dict[str, Array]:
            counts = dict(zip(COUNTERS, chosen.T, strict=True))
            return _price(counts, counts, self._table)

        columns = priced(counters.sum(axis=1))
        for direction in (1, 2):
            columns[f"{DIRECTIONS[direction]}_bytes"] = priced(counters[:, direction])["bytes"]
        return columns


def _price(
    out: Mapping[str, Array], into: Mapping[str, Array], table: LinkTable
) -> dict[str, Array]:
    """The traffic columns of someone with these counters on outgoing and incoming links."""
    link = table.link
    header = out["frames"] * link.header_bytes
    acknowledgements = into["acks"] * table.ack_bytes
    sent = out["payload"] + header + acknowledgements
    heard = into["payload_heard"] + into["frames_heard"] * link.header_bytes
    heard = heard + out["acks"] * table.ack_bytes
    return {
        "messages": out["messages"],
        "frames": out["frames"],
        "bytes": sent,
        "cost": link.cost_per_message * out["messages"] + link.cost_per_byte * sent,
        "joules": link.joules_per_byte_sent * sent
        + link.joules_per_byte_received * heard
        + link.joules_per_frame * out["frames"],
        "delivered": into["delivered"],
        "dropped": into["dropped"],
        "payload_bytes": out["payload"],
        "header_bytes": header,
        "ack_bytes": acknowledgements,
        "acks": into["acks"],
    }


def _trace_rows(stack: Stack, offset: int, step_time: int, table: LinkTable) -> dict[str, Array]:
    route, active = stack.framing.route, stack.active[..., 0]
    turn, link = np.nonzero(active)
    arrived = np.where(stack.delivered, (stack.arrival + offset) / NANOSECONDS, np.nan)
    return {
        "sender": route.sender[link],
        "receiver": route.receiver[link],
        "bytes": stack.bytes_sent(table.link.header_bytes)[..., 0][active],
        "sent": (stack.start[..., 0][active] + offset) / NANOSECONDS,
        "arrived": arrived[..., 0][active],
        "step": stack.steps[turn] + offset // step_time,
    }
