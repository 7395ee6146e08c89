"""A stream as it would be if only some agents had samples."""

from typing import Any, cast

import numpy as np

from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.sums import Sums
from simnet.schema.base import Array


class OfSome:
    def __init__(self, stream: Stream, chosen: Array) -> None:
        self._stream, self._chosen = stream, chosen[:, None]

    @classmethod
    def of(cls, stream: Stream, chosen: Array) -> Stream:
        return cast(Stream, cls(stream, chosen))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def sums(self, step: int) -> Sums:
        sums = self._stream.sums(step)
        return sums.like(lambda: np.where(self._chosen, sums.packed, 0))

    def count(self, step: int) -> Array:
        return np.where(self._chosen, self._stream.count(step), 0)

    def samples(self, steps: range, agents: slice, replicates: slice, copy: bool = True) -> Samples:
        samples = self._stream.samples(steps, agents, replicates, copy)
        return samples.where(samples.narrowed(self._chosen[agents]))
