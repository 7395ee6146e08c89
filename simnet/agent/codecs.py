"""What a number costs in bytes, and how it is rounded on the way."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from simnet.schema.base import Array, Count, Kind
from simnet.schema.errors import ProtocolError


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
        largest = float(np.finfo(np.float32).max)
        return np.clip(numbers, -largest, largest).astype(np.float32).astype(np.float64)


FLOAT64 = Float64()

_EXPONENT_BITS = 8
#: Exponents from −127 to 127, float32's range. Smaller numbers become 0 and larger ones saturate.
_MOST_EXPONENT = 127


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
        fraction, exponent = np.frexp(np.clip(np.nan_to_num(numbers), -largest, largest))
        rounded = np.ldexp(np.rint(fraction * 2.0**self.bits), exponent - self.bits)
        return np.where(exponent < -_MOST_EXPONENT, 0, rounded)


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
        numbers, most = np.nan_to_num(numbers), 2 ** (self.bits - 1) - 1
        largest = np.abs(numbers).max(axis=0, initial=0)
        exponent = np.frexp(largest)[1]
        exponent += np.rint(np.ldexp(largest, self.bits - 1 - exponent)) > most
        exponent = np.clip(exponent, -_MOST_EXPONENT, _MOST_EXPONENT)
        whole = np.rint(np.ldexp(numbers, self.bits - 1 - exponent))
        return np.ldexp(np.clip(whole, -most, most), exponent - self.bits + 1)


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
