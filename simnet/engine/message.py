"""A protocol's payload as a block of numbers (count, agents, replicates), and back."""

import math
from typing import Any

import numpy as np

from simnet.estimation.sums import Sums
from simnet.protocols.agent import Codecs
from simnet.schema.base import Array
from simnet.schema.errors import SimnetError


class ProtocolError(SimnetError):
    """A protocol broke the rules of the Agent interface."""


class Layout:
    """The shapes of a payload's parts, and its `size` in bytes under the codecs."""

    def __init__(self, value: Any, codec: Codecs) -> None:
        self._is_tuple = isinstance(value, tuple)
        parts = value if self._is_tuple else (value,)
        self._codecs = codec if isinstance(codec, tuple) else (codec,) * len(parts)
        self._forms: list[tuple[bool, tuple[int, ...]]] = []
        self._rows: list[slice] = []
        self.count = self.size = 0
        for part, part_codec in zip(parts, self._codecs, strict=True):
            if isinstance(part, Sums):
                self._forms.append((True, (part.outputs, part.features)))
                count = part.size
            elif np.ndim(part) < 2:
                raise ProtocolError("A message's arrays must end in the axes (agents, replicates).")
            else:
                self._forms.append((False, part.shape[:-2]))
                count = math.prod(part.shape[:-2])
            self._rows.append(slice(self.count, self.count + count))
            self.count += count
            self.size += part_codec.size(count) if count else 0
        self.exact = all(each.exact for each in self._codecs)

    def pack(self, value: Any, batch: tuple[int, int]) -> Array:
        """A copy, so that the sender cannot change a message in flight."""
        numbers = np.empty((self.count, *batch))
        for rows, part in zip(self._rows, value if self._is_tuple else (value,), strict=True):
            array = part.packed if isinstance(part, Sums) else part
            numbers[rows] = array.reshape(rows.stop - rows.start, *array.shape[-2:])
        return numbers

    def round(self, numbers: Array) -> Array:
        if self.exact:
            return numbers
        parts = zip(self._codecs, self._rows, strict=True)
        return np.concatenate([codec.round(numbers[rows]) for codec, rows in parts])

    def unpack(self, numbers: Array) -> Any:
        parts = [
            Sums(numbers[rows], *shape)
            if is_sums
            else numbers[rows].reshape(*shape, *numbers.shape[1:])
            for rows, (is_sums, shape) in zip(self._rows, self._forms, strict=True)
        ]
        return tuple(parts) if self._is_tuple else parts[0]
