"""Carrier sense, as in IEEE 802.15.4 without beacons."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from simnet.network.framing import Framing
from simnet.network.media.contended import NO_CAPTURE, Contended
from simnet.network.media.contention import Rules
from simnet.network.media.hearing import Arena
from simnet.schema.base import Array, KeyedProblem, Whole

#: The standard's times, in bits. At 250 kbit/s a bit lasts 4 µs.
_BACKOFF_UNIT, _CHECK, _TURNAROUND, _LONG_SPACING, _SHORT_SPACING = 80, 32, 48, 160, 48
_SHORT_PAYLOAD = 7
#: What a default window leaves for the last frames, in bits: 100 ms.
_MARGIN = 25_000
_MOST_INTERFERERS = 32

Exponent = Annotated[Whole, Field(le=16)]


def bit_error_rate(signal_to_interference: float) -> float:
    """Of the 2.4 GHz O-QPSK layer: (1/30) Σ_{k=2..16} (−1)^k C(16, k) exp(20 s (1/k − 1))."""
    s = signal_to_interference
    return (
        sum((-1) ** k * math.comb(16, k) * math.exp(20 * s * (1 / k - 1)) for k in range(2, 17))
        / 30
    )


class Csma(Contended):
    """Unslotted CSMA/CA. Its keys are the standard's macMinBE, macMaxBE and macMaxCSMABackoffs.

    All who are heard are equally loud, so with k interferers a frame is 1/k as strong as they are.
    """

    kind = "csma"
    sparseness = 10

    min_be: Exponent = 3
    max_be: Exponent = 5
    max_backoffs: Annotated[Whole, Field(le=63)] = 4

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.min_be > self.max_be:
            raise KeyedProblem(f"must be at most max_be, which is {self.max_be}.", "min_be")
        return self

    def rules(self, framing: Framing, common: Rules) -> Rules:
        bit = _bit_time(framing)
        return common._replace(
            ack_wait=round(bit * (_BACKOFF_UNIT + _TURNAROUND)),
            turnaround=round(bit * _TURNAROUND),
            check=max(1, round(bit * _CHECK)),
            backoff_unit=round(bit * _BACKOFF_UNIT),
            min_exponent=self.min_be,
            max_exponent=self.max_be,
            max_backoffs=self.max_backoffs,
        )

    def harm(self, framing: Framing) -> Array:
        if not framing.table.link.capture:
            return NO_CAPTURE
        rates = [0, *(bit_error_rate(1 / k) for k in range(1, _MOST_INTERFERERS))]
        return -np.log1p(-np.array(rates)) / _bit_time(framing)

    def spacing(self, framing: Framing) -> Array:
        bits = np.where(framing.payload > _SHORT_PAYLOAD, _LONG_SPACING, _SHORT_SPACING)
        return np.rint(bits * _bit_time(framing)).astype(int)

    def time_to_finish(self, framing: Framing, arena: Arena, stagger: int) -> int:
        """Twice what the longest queue takes alone, or the whole crowd if `stagger` has no room."""
        bit, wider = _bit_time(framing), 2 ** max(0, self.max_be - 5)
        pauses = bit * (
            _BACKOFF_UNIT * 2**self.min_be / 2 + _CHECK + 2 * _TURNAROUND + _LONG_SPACING
        )
        message = float((framing.airtime + framing.ack_airtime + pauses).sum(axis=0).max())
        queues = max(2 * message * arena.sends.max(), 2 * message * arena.load - stagger)
        return round(max(bit * _MARGIN * wider, queues + bit * _MARGIN / 2))


def _bit_time(framing: Framing) -> float:
    """Nanoseconds, on the slowest link."""
    table, size = framing.table, 10**6
    return max(float(table.airtime(size, framing.route.links).max()), 1) / (8 * size)
