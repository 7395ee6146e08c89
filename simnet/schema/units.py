"""Quantities with units. The table is explicit, because `Mb/s` and `MB/s` must never be guessed."""

import re
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from simnet.schema.base import also_accepts

NANOSECONDS = 10**9
#: Later than any event, and small enough that adding a time to it fits 64 bits.
NEVER = 2**62
DAY = 86400
LONGEST_SECONDS = 100 * 365.25 * DAY

SECONDS = {
    "ns": "1e-9",
    "us": "1e-6",
    "µs": "1e-6",
    "μs": "1e-6",
    "ms": "1e-3",
    "s": "1",
    "min": "60",
    "h": "3600",
    "d": "86400",
}
BITS_PER_SECOND = {
    f"{prefix}{unit}": str(scale * bits)
    for unit, bits in [("bit/s", 1), ("B/s", 8), ("bps", 1), ("b/s", 1)]
    for prefix, scale in [("", 1), ("k", 10**3), ("M", 10**6), ("G", 10**9)]
}
BYTES = {"B": "1", "kB": "1e3", "MB": "1e6", "GB": "1e9"}
DAYS = {"d": "1", "day": "1", "days": "1", "year": "365.25", "years": "365.25"}
METRES = {"m": "1", "km": "1000"}
JOULES = {"nJ": "1e-9", "uJ": "1e-6", "µJ": "1e-6", "μJ": "1e-6", "mJ": "1e-3", "J": "1"}
JOULES |= {"kJ": "1e3", "Wh": "3600"}
AMPERES = {"nA": "1e-9", "uA": "1e-6", "µA": "1e-6", "μA": "1e-6", "mA": "1e-3", "A": "1"}
SHARES = {"%": "0.01"}

_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*(\S*)\s*")


def quantity(value: Any, units: dict[str, str]) -> Any:
    """The number that text such as `2 ms` stands for, in the unit whose factor is 1."""
    if not isinstance(value, str | bool):
        return value
    match = _QUANTITY.fullmatch(str(value))
    if not match or (match[2] and match[2] not in units):
        raise ValueError(f"expected a number, bare or with one of the units {', '.join(units)}")
    return float(Fraction(match[1]) * Fraction(units.get(match[2], 1)))


def _in(units: dict[str, str]) -> tuple[BeforeValidator, also_accepts]:
    """Annotates a number that may be written with one of these units."""
    text = {"type": "string", "pattern": rf"^[-+0-9.eE]+ *({'|'.join(units)})?$"}
    return BeforeValidator(lambda value: quantity(value, units)), also_accepts(text)


Seconds = Annotated[float, Field(ge=0, le=LONGEST_SECONDS), *_in(SECONDS)]
PositiveSeconds = Annotated[float, Field(ge=1e-9, le=LONGEST_SECONDS), *_in(SECONDS)]
BitsPerSecond = Annotated[float, Field(ge=1e-3), *_in(BITS_PER_SECOND)]
Metres = Annotated[float, Field(gt=0), *_in(METRES)]
Joules = Annotated[float, Field(ge=0, le=1e9), *_in(JOULES)]
Amperes = Annotated[float, Field(ge=0, le=1000), *_in(AMPERES)]
Volts = Annotated[float, Field(gt=0, le=1000), *_in({"V": "1"})]
Tolerance = Annotated[float, Field(ge=0, le=0.1), *_in({"ppm": "1e-6"} | SHARES)]
Share = Annotated[float, Field(ge=0, le=1), *_in(SHARES)]


def nanoseconds(seconds: float) -> int:
    """Simulated time is whole nanoseconds, so that ties are exact."""
    return round(Fraction(repr(float(seconds))) * NANOSECONDS)
