"""A protocol's payload as a block of numbers (count, agents, replicates), and back."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from simnet.agent.agent import Codecs
from simnet.agent.codecs import Codec
from simnet.estimation.packing import packed_size
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.errors import SimnetError


class ProtocolError(SimnetError):
    """A protocol broke the rules of the Agent interface."""


#: Of each part: whether it is Sums, and its shape without the batch axes.
Form = tuple[bool, tuple[int, ...]]


def _form(part: Any) -> Form:
    if isinstance(part, Sums):
        return True, (part.outputs, part.features)
    if not isinstance(part, np.ndarray) or part.ndim < 2:
        raise ProtocolError("A message's arrays must end in the axes (agents, replicates).")
    return False, part.shape[:-2]


_LAYOUTS: dict[Hashable, "Layout"] = {}


def layout_of(value: Any, codec: Codecs) -> "Layout":
    """Remembered, since a protocol sends the same few shapes again and again."""
    is_tuple = isinstance(value, tuple)
    forms = tuple(map(_form, value)) if is_tuple else (_form(value),)
    codecs = codec if isinstance(codec, tuple) else (codec,) * len(forms)
    key = is_tuple, forms, *map(id, codecs)  # A layout keeps its codecs, and so their ids.
    if key not in _LAYOUTS:
        if len(_LAYOUTS) > 1000:
            _LAYOUTS.clear()
        _LAYOUTS[key] = Layout(is_tuple, forms, codecs)
    return _LAYOUTS[key]


class Layout:
    """The shapes of a payload's parts, and its `size` in bytes under the codecs."""

    def __init__(self, is_tuple: bool, forms: tuple[Form, ...], codecs: tuple[Codec, ...]) -> None:
        self._is_tuple, self._forms, self._codecs = is_tuple, forms, codecs
        self._rows: list[slice] = []
        self.count = self.size = 0
        for (is_sums, shape), codec in zip(forms, codecs, strict=True):
            count = packed_size(*shape) if is_sums else math.prod(shape)
            self._rows.append(slice(self.count, self.count + count))
            self.count += count
            self.size += codec.size(count) if count else 0
        self.exact = all(codec.exact for codec in codecs)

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
