"""Each agent's energy in each replicate, and when its radio is awake."""

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.engine.prices import Use, energy
from simnet.engine.traffic import counters_of
from simnet.network.air import Transmissions
from simnet.schema.base import Array
from simnet.schema.units import DAY, NANOSECONDS, nanoseconds

#: Two clocks may drift opposite ways, and either may be the early one.
_GUARD_IN_TOLERANCES = 4


class Meter:
    """Before a window, an agent wakes and then listens for a guard time, since clocks drift.

    It stays awake through a gap that is too short for both.
    """

    def __init__(self, experiment: Experiment, replicates: int) -> None:
        world, checkpoints = experiment.world, experiment.checkpoints
        self._table, self._boundaries = experiment.network.table, np.array(world.boundaries)
        self._record_seconds = world.records * (world.step_time / NANOSECONDS)
        self._use = np.zeros((checkpoints, len(Use._fields), world.agents, replicates))
        #: Seconds awake, and wakes.
        self._awake = np.zeros((checkpoints, 2, world.agents, replicates))
        self._awake_by_record = np.zeros((checkpoints, 2, len(self._boundaries) + 1))
        self._asleep_since = np.zeros((world.agents, replicates), np.int64)
        names = counters_of(self._table)
        each, none = (
            dict(zip(names, np.eye(len(names)), strict=True)),
            dict.fromkeys(names, np.zeros(len(names))),
        )
        #: From a link's counters to its sender's use, and to its receiver's.
        self._by_end = [
            np.array(Use.of(*sides, self._table)) for sides in [(each, none), (none, each)]
        ]

    def add_traffic(
        self, checkpoint: int, links: Array, replicates: Array, counters: Array
    ) -> None:
        """`counters` is (counters, ...), and `links` and `replicates` broadcast to the rest."""
        use, topology = self._use[checkpoint], self._table.topology
        for ends, matrix in zip((topology.sender, topology.receiver), self._by_end, strict=True):
            places = ends[links] * use.shape[2] + replicates
            for total, amounts in zip(use, np.tensordot(matrix, counters, 1), strict=True):
                np.add.at(
                    total.ravel(), places.ravel(), np.broadcast_to(amounts, places.shape).ravel()
                )

    def add_windows(self, replicates: slice, sent: Transmissions) -> None:
        link, length = self._table.link, sent.framing.timeout
        for arena, _, opens, awake in sent.windows:
            at = arena.agents, replicates
            gap = opens - self._asleep_since[at]
            guard = _GUARD_IN_TOLERANCES * link.clock_tolerance * gap
            sleeps = gap > guard + nanoseconds(link.wake_time)
            added = (
                np.array([(length + np.where(sleeps, guard, gap)) / NANOSECONDS, sleeps]) * awake
            )
            self._awake[sent.checkpoint][:, *at] += added
            self._asleep_since[at] = np.where(awake, opens + length, self._asleep_since[at])
            record = np.broadcast_to(self._boundaries.searchsorted(opens[0], "right"), gap.shape[1])
            by_record = self._awake_by_record[sent.checkpoint]
            np.add.at(by_record.T, record, added.sum(axis=1).T)
            # What is left of a window when a record is taken moves on to the next record.
            first, stop = record.min(), self._boundaries.searchsorted(opens.max() + length)
            if first < stop:
                taken = self._boundaries[first:stop, None]
                left = np.maximum(opens + length - taken, 0) * (taken > opens) / NANOSECONDS
                moved = (left * awake.sum(axis=0)).sum(axis=1)
                by_record[0, first:stop] -= moved
                by_record[0, first + 1 : stop + 1] += moved

    def close(self) -> None:
        for totals in (self._use, self._awake, self._awake_by_record):
            np.cumsum(totals, axis=0, out=totals)
        np.cumsum(self._awake_by_record, axis=2, out=self._awake_by_record)

    def by_agent(self, checkpoint: int, length: Array) -> dict[str, Array]:
        """(agents, replicates), for runs of these seconds."""
        (awake, wakes), link = self._awake[checkpoint], self._table.link
        columns = energy(Use(*self._use[checkpoint]), awake, wakes, length + 0 * awake, self._table)
        if link.battery:
            with np.errstate(divide="ignore"):
                days = link.battery / (columns["joules"] + columns["sleep_joules"]) * length / DAY
            columns["battery_days"] = days
        return columns

    def by_replicate(self, checkpoint: int, length: Array) -> dict[str, Array]:
        own = self.by_agent(checkpoint, length)
        columns = {name: own[name].sum(axis=0) for name in ("joules", "sleep_joules")}
        columns["joules_worst"] = (own["joules"] + own["sleep_joules"]).max(axis=0)
        columns["joules_per_day"] = columns["joules_worst"] * DAY / length
        return columns | (
            {"battery_days": own["battery_days"].min(axis=0)} if "battery_days" in own else {}
        )

    def joules_over_time(self, checkpoint: int, use: Use, length: Array) -> Array:
        """Of all agents and replicates, up to each record and to the end."""
        (awake, wakes), agents = self._awake_by_record[checkpoint], self._use.shape[2]
        elapsed = agents * np.append(self._record_seconds * len(length), length.sum())
        joules = energy(use, awake, wakes, elapsed, self._table)["joules"]
        return np.append(joules[:-1], self.by_replicate(checkpoint, length)["joules"].sum())
