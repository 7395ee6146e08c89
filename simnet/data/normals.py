"""NumPy's normal numbers for many replicates at once, bit for bit, with the replicates last."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np

from simnet.schema.base import Array
from simnet.schema.kernels import In1, Out2, beside, compiles, inlined, kernel, lanes, tiles, widest

States = Annotated[Array, "uint64", 2, False]
Limits = Annotated[Array, "uint64", 1, True]

#: Where the ziggurat's tail begins, and the reciprocal of that.
_TAIL, _INVERSE_TAIL = 3.6541528853610087963519472518, 0.27366123732975827203338247596


class Normals:
    """Each replicate's numbers come from its own SFC64 generator, which this takes over."""

    def __init__(self, generators: Sequence[np.random.Generator]) -> None:
        self._generators, self._states = generators, None
        if compiles() and generators:
            from numba.np.random import _constants as tables

            self._tables = tables.ki_double, tables.wi_double, tables.fi_double
            states = [each.bit_generator.state["state"]["state"] for each in generators]
            self._states = np.ascontiguousarray(np.transpose(states))

    def fill(self, values: Array) -> Array:
        """`values` is contiguous, and its last axis is over replicates."""
        rows = values.reshape(-1, len(self._generators))
        if self._states is not None:
            _ziggurat.compiled(self._states, rows, *self._tables)
        else:
            drawn = np.empty(rows.shape[::-1])
            for own, source in zip(drawn, self._generators, strict=True):
                source.standard_normal(out=own)
            rows[...] = drawn.T
        return values


@inlined
def _next_bits(states: Array, lane: int) -> np.uint64:
    """One step of Doty-Humphrey's SFC64."""
    a, b, c, counter = states[0, lane], states[1, lane], states[2, lane], states[3, lane]
    bits = a + b + counter
    states[0, lane] = b ^ (b >> np.uint64(11))
    states[1, lane] = c + (c << np.uint64(3))
    states[2, lane] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + bits
    states[3, lane] = counter + np.uint64(1)
    return bits


@inlined
def _next_uniform(states: Array, lane: int) -> float:
    return np.int64(_next_bits(states, lane) >> np.uint64(11)) * 2.0**-53


@inlined
def _parts(bits: np.uint64) -> tuple[np.uint64, np.uint64, float]:
    """A layer of the ziggurat, a place in it, and a sign."""
    place = (bits >> np.uint64(9)) & np.uint64(2**52 - 1)
    return bits & np.uint64(255), place, 1.0 - 2.0 * np.int64((bits >> np.uint64(8)) & np.uint64(1))


@inlined
def _past_the_edge(
    bits: np.uint64, states: Array, lane: int, limits: Array, widths: Array, heights: Array
) -> float:
    """For the one draw in 80 that does not lie under the next layer."""
    while True:
        layer, place, sign = _parts(bits)
        x = np.int64(place) * widths[layer] * sign
        if place < limits[layer]:
            return x
        while layer == 0:
            excess = -_INVERSE_TAIL * math.log1p(-_next_uniform(states, lane))
            if -2 * math.log1p(-_next_uniform(states, lane)) > excess * excess:
                return (
                    -(_TAIL + excess) if (place >> np.uint64(8)) & np.uint64(1) else _TAIL + excess
                )
        rise = heights[layer - np.uint64(1)] - heights[layer]
        if rise * _next_uniform(states, lane) + heights[layer] < math.exp(-0.5 * x * x):
            return x
        bits = _next_bits(states, lane)


@kernel
def _ziggurat(states: States, values: Out2, limits: Limits, widths: In1, heights: In1) -> None:
    """Marsaglia and Tsang's method, as NumPy has it.

    All generators step at once, as vectors. The rare draws that need more are listed, and then
    finished one by one, since a branch would slow the others.
    """
    tile, edges = widest(values.shape[1]), limits.astype(np.float64)
    bits, places, missed = np.empty(tile, np.uint64), np.empty(tile), np.empty(tile, np.uint64)
    for first, size in tiles(values.shape[1]):
        own = states[:, first : first + size].copy()
        for row in range(len(values)):
            for b in lanes(0, size):
                bits[b] = drawn = _next_bits(own, b)
                _, place, sign = _parts(drawn)
                places[b] = np.int64(place) * sign
            misses = 0
            for b in lanes(0, size):
                layer = _parts(bits[b])[0]
                values[row, beside(b, first)] = places[b] * widths[layer]
                missed[np.uint64(misses)] = b
                misses += abs(places[b]) >= edges[layer]
            for number in range(misses):
                b = missed[number]
                value = _past_the_edge(bits[b], own, b, limits, widths, heights)
                values[row, beside(b, first)] = value
        for word in range(len(own)):
            for b in lanes(0, size):
                states[word, beside(b, first)] = own[word, b]
