"""What a number costs in bytes, and how it is rounded on the way."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from simnet.schema.base import Array, Count, Kind
from simnet.schema.errors import ProtocolError
from simnet.schema.kernels import In1, In2, Indices, Out1, Out2, choose, kernel, kernel_for, lanes

Bits = Annotated[Array, "int64", 1, False]

#: The parts of a float64, read as an integer. Positive floats are in the order of those integers.
_MAGNITUDE, _EXPONENT, _LEADING_ONE = 2**63 - 1, 2047 << 52, 1 << 52
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Codec(Kind):
    """An encoding of the numbers in one field of a message, known by its size and its rounding."""

    exact: ClassVar[bool] = False
    #: It rounds by `round_at_random`.
    random: ClassVar[bool] = False

    @abstractmethod
    def size(self, count: int) -> int:
        """The bytes that `count` numbers take."""

    @abstractmethod
    def round(self, numbers: Array) -> Array:
        """What the receivers decode; each message runs along the first axis."""

    def round_at_random(self, numbers: Array, chance: Array) -> Array:
        """Likewise, given a uniform number in [0, 1) for each."""
        return self.round(numbers)


def with_exact_ties(numbers: Array, codec: Codec) -> Array:
    """Without their last 16 bits, which depend on the order in which a transport adds.

    Means of whole numbers often fall halfway between two levels, where those bits would decide.
    """
    if codec.size(len(numbers)) > 4 * len(numbers) + 2:  # It may keep some of them.
        return numbers
    rounded = np.empty(numbers.shape, np.int64)
    _drop_16_bits(np.asarray(numbers, float).ravel().view(np.int64), rounded.ravel())
    return rounded.view(float)


@kernel
def _drop_16_bits(floats: Indices, rounded: Bits) -> None:
    for b in lanes(0, len(floats)):
        rounded[b] = (floats[b] + 2**15) & -(2**16)


class Float64(Codec):
    kind = "float64"
    exact = True

    def size(self, count: int) -> int:
        return 8 * count

    def round(self, numbers: Array) -> Array:
        return numbers


class Float32(Codec):
    kind = "float32"

    def size(self, count: int) -> int:
        return 4 * count

    def round(self, numbers: Array) -> Array:
        rounded = np.empty(numbers.shape)
        _to_float32(np.asarray(numbers, float).ravel(), rounded.ravel())
        return rounded


@kernel
def _to_float32(numbers: In1, rounded: Out1) -> None:
    for b in lanes(0, len(numbers)):
        within = np.minimum(np.maximum(numbers[b], -_LARGEST_FLOAT32), _LARGEST_FLOAT32)
        rounded[b] = np.float32(within)


FLOAT64 = Float64()

_EXPONENT_BITS = 8
#: Exponents from −127 to 127, float32's range. Smaller numbers become 0 and larger ones saturate.
_MOST_EXPONENT = 127
_SMALLEST = 2.0 ** -(_MOST_EXPONENT + 1)


class Significant(Codec):
    """Each number rounded to `bits` significant bits, so with a relative error of at most 2^−bits.

    It takes bits + 8: the leading 1 is implied and the sign stands in its place, and the exponent
    takes a byte.
    """

    kind = "significant"
    bits: Annotated[Count, Field(le=53)]

    def size(self, count: int) -> int:
        return math.ceil(count * (self.bits + _EXPONENT_BITS) / 8)

    def round(self, numbers: Array) -> Array:
        largest = (1 - 2.0**-self.bits) * 2.0**_MOST_EXPONENT
        least, most = np.array([_SMALLEST, largest]).view(np.int64).tolist()
        given, rounded = np.asarray(numbers, float).ravel(), np.empty(numbers.shape, np.int64)
        _drop_bits(given.view(np.int64), 53 - self.bits, least, most, rounded.ravel())
        return rounded.view(float)


@kernel
def _drop_bits(floats: Indices, dropped: int, least: int, most: int, rounded: Bits) -> None:
    """Round half to even, on floats read as integers. NaN becomes 0."""
    tail = (1 << dropped) - 1
    for b in lanes(0, len(floats)):
        size = floats[b] & _MAGNITUDE
        kept = np.minimum(size, most)
        odd = ((kept | _LEADING_ONE) >> dropped) & (tail & 1)
        kept = (kept + (tail >> 1) + odd) & ~tail
        rounded[b] = choose((least <= size) & (size <= _EXPONENT), kept | (floats[b] ^ size), 0)


class SharedExponent(Codec):
    """Signed integers of `bits` bits each, and one exponent byte that scales them all.

    The error is relative to the message's largest number, so it suits numbers of like size.
    """

    kind = "shared_exponent"
    bits: Annotated[Count, Field(ge=2, le=52)]

    def size(self, count: int) -> int:
        return math.ceil((count * self.bits + _EXPONENT_BITS) / 8)

    def round(self, numbers: Array) -> Array:
        """To multiples of 2^(e − bits + 1), for the least exponent e at which all fit."""
        given = np.ascontiguousarray(numbers, float).reshape(
            len(numbers), math.prod(numbers.shape[1:])
        )
        largest = np.minimum(_largest(given), 2.0 ** (_MOST_EXPONENT - 1))
        # Half a step more carries into the exponent if the largest would not fit under 2^e.
        half_range = (largest.view(np.int64) + (1 << (53 - self.bits))) & _EXPONENT
        step, rounded = half_range.view(float) * 2.0 ** (2 - self.bits), np.empty(given.shape)
        _to_multiples(given, step, 2.0 ** (self.bits - 1) - 1, rounded)
        return rounded.reshape(numbers.shape)


@kernel_for(lambda numbers: np.fmax.reduce(np.abs(numbers), axis=0, initial=_SMALLEST))
def _largest(numbers: In2) -> Array:
    largest = np.full(numbers.shape[1], _SMALLEST)
    for row in numbers:
        for b in lanes(0, len(row)):
            largest[b] = choose(abs(row[b]) > largest[b], abs(row[b]), largest[b])
    return largest


@kernel
def _to_multiples(numbers: In2, step: In1, most: float, rounded: Out2) -> None:
    """Of each column's `step`, a power of two, and at most `most` of them. NaN becomes 0."""
    limit, inverse = most * step, 1 / step
    for i in lanes(0, len(numbers)):
        for b in lanes(0, len(step)):
            number = choose(np.isnan(numbers[i, b]), 0.0, numbers[i, b])
            number = np.minimum(np.maximum(number, -limit[b]), limit[b])
            rounded[i, b] = np.rint(number * inverse[b]) * step[b]


class Unsigned(Codec):
    """Whole numbers of `width` bytes, for the counts and flags that protocols add to messages."""

    width: int

    def size(self, count: int) -> int:
        return count * self.width

    def round(self, numbers: Array) -> Array:
        if numbers.max(initial=0) >= 256**self.width:
            raise ProtocolError(f"A count of {numbers.max():,.0f} does not fit {self.width} bytes.")
        return numbers


#: Counts of rows and of agents take four bytes each, and a flag one.
COUNTS, FLAG = Unsigned(width=4), Unsigned(width=1)
