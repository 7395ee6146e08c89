"""Gathers what single agents publish, so that it can be solved and scored together."""

from collections import defaultdict

import numpy as np

from simnet.agent.experiment import Experiment
from simnet.engine.recorder import Fixed, Publication, Recorder
from simnet.engine.simulated import SimulatedTransport
from simnet.estimation.sums import Sums
from simnet.schema.base import Array

#: A value, where it holds, its step and time, and the longest wait. A NamedTuple is too slow.
_Entry = tuple[Sums | Array, Array | None, int, int, int]


class Collector(Recorder):
    def __init__(self, experiment: Experiment, replicates: int, boundaries: list[int]) -> None:
        super().__init__(experiment, replicates, boundaries)
        self._shape, self._lag = experiment.world.model.shape, np.zeros(self._batch, np.int64)
        #: By mark, checkpoint and name, and then by publisher.
        self._entries: dict[tuple[int, int, str], dict[SimulatedTransport, list[_Entry]]]
        self._entries = defaultdict(lambda: defaultdict(list))

    def _take(
        self,
        by: SimulatedTransport,
        name: str,
        value: Sums | Array,
        where: Array | None,
        times: int,
        first: int,
        last: int,
    ) -> None:
        entries, waited = self._entries[first, by.checkpoint, name][by], times - by.due
        if entries and where is None and entries[-1][1] is None:
            waited = max(waited, entries.pop()[-1])  # No mark will see it.
        entries.append((value, where, by.step, times, waited))

    def catch_up(self) -> None:
        for (mark, checkpoint, name), entries in sorted(self._entries.items()):
            self._add(name, checkpoint, self._gathered(entries, name, mark))
        self._entries.clear()

    def _gathered(
        self, entries: dict[SimulatedTransport, list[_Entry]], name: str, mark: int
    ) -> Publication:
        outputs, features = (1, 1) if name else self._shape
        sums = Sums.zeros(outputs, features, self._batch)
        arrays = np.zeros((outputs, features, *self._batch))
        has_sums, published = np.zeros((2, *self._batch), bool)
        steps, times, waits = np.zeros((3, *self._batch), np.int64)
        # Most are the sums of one agent in one replicate, and those are placed together.
        single = []
        for by, own in entries.items():
            for value, where, step, time, waited in own:
                if len(own) == 1 and where is None and isinstance(value, Sums) and by.is_single:
                    single.append(
                        (value.packed, by.part[0].start, by.part[1].start, step, time, waited)
                    )
                    continue
                agent, columns = by.part[0].start, by.part[1]
                is_sums = isinstance(value, Sums)
                whole = (sums.packed if is_sums else arrays)[..., agent, columns]
                given = value.packed if isinstance(value, Sums) else value
                np.copyto(whole, given[..., 0, :], where=True if where is None else np.ravel(where))
                if where is not None:
                    columns = np.r_[columns][np.broadcast_to(np.ravel(where), whole.shape[-1:])]
                has_sums[agent, columns], published[agent, columns] = is_sums, True
                steps[agent, columns], times[agent, columns] = step, time
                waits[agent, columns] = np.maximum(waits[agent, columns], waited)
        if single:
            packed, agents, replicates, *figures = zip(*single, strict=True)
            at = np.array(agents), np.array(replicates)
            sums.packed[:, *at] = np.concatenate(packed, axis=1)[..., 0]
            steps[at], times[at], waits[at] = figures
            has_sums[at] = published[at] = True
        self._lag = self._lag if name else np.maximum(self._lag, waits)
        if has_sums.any() and not has_sums.all():
            arrays[:, :, has_sums] = sums.like(sums.packed[:, has_sums]).solve()
        kept = sums if has_sums.all() else Fixed(arrays)
        where = None if published.all() else published
        return Publication(kept, where, steps, times, self._lag, mark, mark)
