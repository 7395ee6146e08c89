"""How numbers become bytes. The ledger charges the length of the real encoding."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from simnet.schema.base import Array, Count, Kind, one_of


class Codec(Kind):
    """An encoding of the numbers in one message.

    The engine needs only `size` and `round`. `encode` and `decode` prove them: the bytes are
    `size` long and decode to exactly what `round` gives.
    """

    exact: ClassVar[bool] = False

    @abstractmethod
    def size(self, count: int) -> int:
        """The bytes that `count` numbers take."""

    @abstractmethod
    def round(self, numbers: Array) -> Array:
        """What the receivers decode; each message runs along the first axis."""

    @abstractmethod
    def encode(self, numbers: Array) -> bytes: ...

    @abstractmethod
    def decode(self, message: bytes, count: int) -> Array: ...


AnyCodec = Annotated[Codec, one_of(Codec)]


class Float64(Codec):
    kind = "float64"
    exact = True
    dtype: ClassVar[str] = "<f8"

    def size(self, count: int) -> int:
        return count * np.dtype(self.dtype).itemsize

    def round(self, numbers: Array) -> Array:
        return numbers

    def encode(self, numbers: Array) -> bytes:
        return self.round(numbers).astype(self.dtype).tobytes()

    def decode(self, message: bytes, count: int) -> Array:
        return np.frombuffer(message, self.dtype).astype(np.float64)


class Float32(Float64):
    kind = "float32"
    exact = False
    dtype = "<f4"

    def round(self, numbers: Array) -> Array:
        largest = float(np.finfo(np.float32).max)
        return np.clip(numbers, -largest, largest).astype(np.float32).astype(np.float64)


FLOAT64 = Float64()

_EXPONENT_BITS = 8
_BIAS = 128
#: Exponents from −127 to 127, float32's range. Smaller numbers become 0 and larger ones saturate.
_MOST_EXPONENT = 127


def _whole_bytes(bits: int) -> int:
    return -(-bits // 8)


def _pack(fields: list[tuple[int, int]]) -> bytes:
    """Unsigned (value, width) fields, one after the other, padded to whole bytes."""
    bits = "".join(f"{value:0{width}b}" for value, width in fields if width)
    return np.packbits(np.array(list(bits), np.uint8)).tobytes()


def _unpack(message: bytes, widths: list[int]) -> Array:
    bits = "".join(f"{byte:08b}" for byte in message)
    ends = np.cumsum(widths, dtype=int)
    return np.array([int("0" + bits[e - w : e], 2) for e, w in zip(ends, widths, strict=True)])


class Significant(Codec):
    """Each number rounded to `bits` significant bits, so with a relative error of at most 2^−bits.

    It takes bits + 8: the leading 1 is implied and the sign stands in its place, and the exponent
    takes a byte.
    """

    kind = "significant"
    bits: Annotated[Count, Field(le=53)]

    def size(self, count: int) -> int:
        return _whole_bytes(count * (self.bits + _EXPONENT_BITS))

    def round(self, numbers: Array) -> Array:
        largest = (1 - 2.0**-self.bits) * 2.0**_MOST_EXPONENT
        fraction, exponent = np.frexp(np.clip(np.nan_to_num(numbers), -largest, largest))
        rounded = np.ldexp(np.rint(fraction * 2.0**self.bits), exponent - self.bits)
        return np.where(exponent < -_MOST_EXPONENT, 0, rounded)

    def encode(self, numbers: Array) -> bytes:
        fields = []
        for fraction, exponent in zip(*np.frexp(self.round(numbers)), strict=True):
            digits = int(abs(fraction) * 2**self.bits) % 2 ** (self.bits - 1)
            fields += [(int(fraction < 0), 1), (digits, self.bits - 1)]
            fields.append((int(exponent) + _BIAS if fraction else 0, _EXPONENT_BITS))
        return _pack(fields)

    def decode(self, message: bytes, count: int) -> Array:
        fields = _unpack(message, [1, self.bits - 1, _EXPONENT_BITS] * count)
        negative, digits, exponent = fields.reshape(count, 3).T
        whole = (1 - 2 * negative) * (digits + 2 ** (self.bits - 1)) * (exponent > 0)
        return np.ldexp(whole.astype(float), exponent - _BIAS - self.bits)


class SharedExponent(Codec):
    """Signed integers of `bits` bits each, and one exponent byte that scales them all.

    The error is relative to the message's largest number, so it suits numbers of like size.
    """

    kind = "shared_exponent"
    bits: Annotated[Count, Field(ge=2, le=52)]

    def size(self, count: int) -> int:
        return _whole_bytes(count * self.bits + _EXPONENT_BITS)

    def _split(self, numbers: Array) -> tuple[Array, Array]:
        """Integers, and the least exponent e at which they fit as multiples of 2^(e − bits + 1)."""
        numbers, most = np.nan_to_num(numbers), 2 ** (self.bits - 1) - 1
        largest = np.abs(numbers).max(axis=0, initial=0)
        exponent = np.frexp(largest)[1]
        exponent += np.rint(np.ldexp(largest, self.bits - 1 - exponent)) > most
        exponent = np.clip(exponent, -_MOST_EXPONENT, _MOST_EXPONENT)
        whole = np.rint(np.ldexp(numbers, self.bits - 1 - exponent))
        return np.clip(whole, -most, most), exponent

    def round(self, numbers: Array) -> Array:
        whole, exponent = self._split(numbers)
        return np.ldexp(whole, exponent - self.bits + 1)

    def encode(self, numbers: Array) -> bytes:
        whole, exponent = self._split(numbers)
        offset = 2 ** (self.bits - 1)
        fields = [(int(value) + offset, self.bits) for value in whole]
        return _pack([(int(exponent) + _BIAS, _EXPONENT_BITS), *fields])

    def decode(self, message: bytes, count: int) -> Array:
        fields = _unpack(message, [_EXPONENT_BITS, *[self.bits] * count])
        whole = fields[1:] - 2.0 ** (self.bits - 1)
        return np.ldexp(whole, fields[0] - _BIAS - self.bits + 1)


class Unsigned(Float64):
    """Whole numbers of `width` bytes, for the counts and flags that protocols add to messages."""

    width: int

    def size(self, count: int) -> int:
        return count * self.width

    def encode(self, numbers: Array) -> bytes:
        return numbers.astype(f"<u{self.width}").tobytes()

    def decode(self, message: bytes, count: int) -> Array:
        return np.frombuffer(message, f"<u{self.width}").astype(np.float64)


#: Counts of rows and of agents take four bytes each, and a flag one.
COUNTS, FLAG = Unsigned(width=4), Unsigned(width=1)
