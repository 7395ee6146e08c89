"""A message's fields as one block of numbers (count, agents, replicates), and back.

A message is one field, or a tuple of them; a NamedTuple names them. A field is an array, `Sums`,
or None, which takes no bytes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from simnet.agent.codecs import FLOAT64, Codec, with_exact_ties
from simnet.agent.filters import Filter
from simnet.estimation.packing import trapezoid
from simnet.estimation.sums import Sums
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError

Message = TypeVar("Message", bound=Sums | Array | tuple[Sums | Array | None, ...])
Coding = Codec | Filter
#: One for all fields, one for each, or some by name, which leaves the others at full precision.
Codings = Coding | tuple[Coding, ...] | Mapping[str, Coding]


def _chains(codings: Codings, container: Any, fields: int) -> list[list[Any]]:
    """For each field, its filters and then its codec."""
    each: Sequence[Any] = codings if isinstance(codings, tuple) else [codings] * fields
    if isinstance(codings, dict):
        names = getattr(container, "_fields", ())
        each = [codings.get(name, FLOAT64) for name in names if codings.keys() <= {*names}]
    chains = [[coding] for coding in each]
    for chain in chains:
        while isinstance(chain[-1], Filter):
            chain.append(chain[-1].then)
    if len(chains) != fields or not all(isinstance(chain[-1], Codec) for chain in chains):
        raise ProtocolError(
            "Give one codec, a tuple with one for each field, or a dict by the fields' names."
        )
    return chains


def form_of(message: Any) -> tuple[Any, ...]:
    """With the codings, this decides the layout."""
    form: list[Any] = [type(message)]
    for field in message if isinstance(message, tuple) else (message,):
        if isinstance(field, np.ndarray):
            form.append(field.shape)
        else:
            form.append(
                (Sums, field.outputs, field.features) if isinstance(field, Sums) else type(field)
            )
    return tuple(form)


class Layout:
    """The shapes and codecs of a message's fields, and so its `size` in bytes."""

    def __init__(self, message: Any, codings: Codings) -> None:
        self._container = type(message) if isinstance(message, tuple) else None
        fields = message if self._container else (message,)
        chains = _chains(codings, self._container, len(fields))
        self._filtered = [len(chain) > 1 for chain in chains]
        self.has_filters = any(self._filtered)
        #: Of each field: its rows in the block, its shape, and its codec.
        self._fields: list[tuple[slice, Any, Codec]] = []
        self.count = self.size = 0
        for field, (*_, codec) in zip(fields, chains, strict=True):
            shape: Any = None
            if isinstance(field, Sums):
                shape, count = field.like(np.empty(0)), field.size
            elif isinstance(field, np.ndarray) and field.ndim >= 2:
                shape, count = field.shape[:-2], math.prod(field.shape[:-2])
            elif field is None and self._container:
                count = 0
            else:
                raise ProtocolError("A message's arrays must end in the axes (agents, replicates).")
            self._fields.append((slice(self.count, self.count + count), shape, codec))
            self.count += count
            self.size += codec.size(count) if count else 0
        self._rounded = [(r, c) for r, _, c in self._fields if not c.exact and r.stop > r.start]
        self.exact = not self._rounded
        #: Whether its arrays are those of one agent in one replicate.
        self.is_single = all(f.shape[-2:] == (1, 1) for f in fields if isinstance(f, np.ndarray))
        self.random = any(codec.random for _, codec in self._rounded)

    @property
    def filtered_rows(self) -> Array:
        counts = [rows.stop - rows.start for rows, _, _ in self._fields]
        return np.repeat(self._filtered, counts)[:, None, None]

    @cached_property
    def estimate_rows(self) -> Array:
        """All numbers but those of a β."""
        rows = np.ones((self.count, 1, 1), bool)
        for own, shape, _ in self._fields:
            if isinstance(shape, Sums):
                rows[own, 0, 0] = trapezoid(shape.outputs, shape.features)[1] >= shape.features
        return rows

    def pack(self, message: Any, batch: tuple[int, int]) -> Array:
        """A copy, so that the sender cannot change a message in flight."""
        numbers = np.empty((self.count, *batch))
        for (rows, _, _), field in zip(self._fields, self._split(message), strict=True):
            if field is not None:
                array = field.packed if isinstance(field, Sums) else field
                numbers[rows] = array.reshape(rows.stop - rows.start, *array.shape[-2:])
        return numbers

    def copy_of_single(self, message: Any) -> Any:
        """What `unpack` would make of its `pack`, with no block in between."""
        copies = []
        for field in message if self._container else (message,):
            if isinstance(field, Sums):
                field = field.like(field.packed.astype(float).reshape(field.size, 1, 1))
            elif field is not None:
                field = field.astype(float)
            copies.append(field)
        return tuple(copies) if self._container is tuple else self._join(copies)

    def round(self, numbers: Array, chance: Array | None = None) -> Array:
        """What the receivers decode. `chance` is for codecs that are `random`."""
        if self.exact:
            return numbers
        parts = [
            codec.round(with_exact_ties(numbers[rows], codec))
            if chance is None
            else codec.round_at_random(numbers[rows], chance[rows])
            for rows, codec in self._rounded
        ]
        if parts[0].shape == numbers.shape:
            return parts[0]
        numbers = numbers.copy()
        for (rows, _), part in zip(self._rounded, parts, strict=True):
            numbers[rows] = part
        return numbers

    def unpack(self, numbers: Array) -> Any:
        fields: list[Sums | Array | None] = []
        for rows, shape, _ in self._fields:
            if isinstance(shape, tuple):
                fields.append(numbers[rows].reshape(shape + numbers.shape[1:]))
            else:
                fields.append(shape and shape.like(numbers[rows]))
        return self._join(fields)

    def filtered(self, message: Any, codings: Codings, method: str) -> Any:
        """Through this method of one's own filters: down the chain if `outgoing`, or else up."""
        if not self.has_filters:
            return message
        fields = list(self._split(message))
        for i, (*filters, _) in enumerate(_chains(codings, self._container, len(fields))):
            for each in filters if method == "outgoing" else reversed(filters):
                if fields[i] is not None:
                    fields[i] = on_numbers(getattr(each, method), fields[i])
        return self._join(fields)

    def _split(self, message: Any) -> Any:
        return message if self._container else (message,)

    def _join(self, fields: list[Any]) -> Any:
        return getattr(self._container, "_make", tuple)(fields) if self._container else fields[0]


def on_numbers(function: Callable[[Array], Array], field: Any) -> Any:
    return field.like(function(field.packed)) if isinstance(field, Sums) else function(field)
