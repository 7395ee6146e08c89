"""The codecs as real bytes, which proves the sizes that the ledger charges."""

import numpy as np

from simnet.agent.codecs import Float32, Float64, Significant

DTYPES = {Float64: "<f8", Float32: "<f4"}
BIAS = 128


def pack(fields):
    """Unsigned (value, width) fields, one after the other, padded to whole bytes."""
    assert all(0 <= value < 2**width for value, width in fields)
    bits = "".join(f"{value:0{width}b}" for value, width in fields if width)
    return np.packbits(np.array(list(bits), np.uint8)).tobytes()


def unpack(message, widths):
    bits = "".join(f"{byte:08b}" for byte in message)
    ends = np.cumsum(widths, dtype=int)
    return np.array([int("0" + bits[e - w : e], 2) for e, w in zip(ends, widths, strict=True)])


def encode(codec, numbers):
    numbers = codec.round(numbers)
    if type(codec) in DTYPES:
        return numbers.astype(DTYPES[type(codec)]).tobytes()
    bits, fields = codec.bits, []
    if isinstance(codec, Significant):
        for fraction, exponent in zip(*np.frexp(numbers), strict=True):
            digits = int(abs(fraction) * 2**bits) % 2 ** (bits - 1)
            fields += [(int(fraction < 0), 1), (digits, bits - 1)]
            fields.append((int(exponent) + BIAS if fraction else 0, 8))
        return pack(fields)
    exponent = max(int(np.frexp(np.abs(numbers).max())[1]), 1 - BIAS)
    whole = np.ldexp(numbers, bits - 1 - exponent)
    return pack([(exponent + BIAS, 8), *((int(each) + 2 ** (bits - 1), bits) for each in whole)])


def decode(codec, message, count):
    if type(codec) in DTYPES:
        return np.frombuffer(message, DTYPES[type(codec)]).astype(float)
    bits = codec.bits
    if isinstance(codec, Significant):
        negative, digits, exponent = unpack(message, [1, bits - 1, 8] * count).reshape(count, 3).T
        whole = (1 - 2 * negative) * (digits + 2 ** (bits - 1)) * (exponent > 0)
        return np.ldexp(whole.astype(float), exponent - BIAS - bits)
    exponent, *whole = unpack(message, [8, *[bits] * count])
    return np.ldexp(np.array(whole) - 2.0 ** (bits - 1), exponent - BIAS - bits + 1)
