"""Gathers single agents' estimates, so that the recorder can solve and score them together."""

import numpy as np

from simnet.data.stream import Stream
from simnet.engine.recorder import Publication, Recorder, as_estimate
from simnet.estimation.sums import Sums
from simnet.schema.base import Array


class _Notices:
    """The latest that each agent published within one record and checkpoint."""

    def __init__(self, nothing: Sums, batch: tuple[int, int]) -> None:
        self.sums = nothing.like(np.empty((nothing.size, *batch)))
        self.estimates = np.zeros((nothing.outputs, nothing.features, *batch))
        self.has_sums, self.has_estimate = np.zeros((2, *batch), bool)
        self.times, self.lag = np.zeros((2, *batch), np.int64)

    def value(self) -> Sums | Array:
        if self.has_sums.all():
            return self.sums
        if self.has_sums.any():
            given = self.sums.like(self.sums.packed[:, self.has_sums])
            self.estimates[:, :, self.has_sums] = given.solve()
        return self.estimates


class Noticeboard:
    def __init__(self, recorder: Recorder, stream: Stream) -> None:
        self._recorder, self._nothing, self._batch = recorder, stream.sums(0), stream.batch
        self._notices: dict[tuple[int, int], _Notices] = {}
        self._lag = np.zeros(self._batch, np.int64)

    def pin(
        self,
        estimate: Sums | Array,
        where: Array | None,
        part: tuple[slice, slice],
        time: int,
        waited: int,
        checkpoint: int,
    ) -> None:
        key = self._recorder.record_of(time), checkpoint
        if key not in self._notices:
            self._notices[key] = _Notices(self._nothing, self._batch)
        notices = self._notices[key]
        if where is not None and not np.all(where):
            chosen = np.flatnonzero(np.broadcast_to(where, self._lag[part].shape))
            estimate = np.broadcast_to(as_estimate(estimate), notices.estimates[:, :, *part].shape)
            estimate, part = estimate[..., chosen], (part[0], chosen + part[1].start)
        is_sums = isinstance(estimate, Sums)
        if isinstance(estimate, Sums):
            notices.sums.packed[:, *part] = estimate.packed
        else:
            notices.estimates[:, :, *part] = estimate
        notices.has_sums[part], notices.has_estimate[part] = is_sums, not is_sums
        notices.times[part] = time
        notices.lag[part] = self._lag[part] = np.maximum(self._lag[part], waited)

    def hand_over(self) -> None:
        for (record, checkpoint), notices in sorted(
            self._notices.items(), key=lambda item: item[0]
        ):
            published = notices.has_sums | notices.has_estimate
            where = None if published.all() else published
            publication = Publication(
                notices.value(), where, notices.times, notices.lag, record, record
            )
            self._recorder.publish(publication, checkpoint)
        self._notices.clear()
