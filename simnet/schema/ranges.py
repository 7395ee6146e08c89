"""The values of a key that `tune` may try."""

import math
from collections.abc import Sequence
from typing import Any

#: In order, if they have one.
Values = Sequence[Any]

#: How many values a decade has: of whole numbers, and of others.
_WHOLE, _REAL = 120, 20


def between(low: float, high: float) -> list[Any]:
    """Round numbers from `low` > 0 to `high`, evenly spread in the logarithm.

    They are whole if both ends are.
    """
    whole = isinstance(low, int) and isinstance(high, int)
    density = _WHOLE if whole else _REAL
    places = range(math.floor(density * math.log10(low)), math.ceil(density * math.log10(high)))
    inner = (float(f"{10 ** (place / density):.{3 if whole else 2}g}") for place in places)
    rounded = (round(value) if whole else value for value in inner)
    return sorted({low, high, *(value for value in rounded if low < value < high)})
