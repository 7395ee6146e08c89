"""The sufficient statistics of least squares."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from simnet.estimation.matrices import side_by_side
from simnet.estimation.packing import pack, packed_size, positions
from simnet.estimation.solve import least_squares
from simnet.schema.base import Array


class Sums:
    """α = Σ y xᵀ (l × n) and β = Σ x xᵀ (n × n), for a batch of agents and replicates.

    Sums are immutable. They add, subtract and scale like the matrices they stand for. The numbers
    may be given as a function, which is called only if someone looks: most phases of a long run
    are replaced by the next before any record sees them.
    """

    __slots__ = ("__weakref__", "_numbers", "_theta", "features", "outputs")
    __array_ufunc__ = None  # So that `array * sums` reaches __rmul__.

    def __init__(self, packed: Array | Callable[[], Array], outputs: int, features: int) -> None:
        self.outputs, self.features = outputs, features
        self._numbers = packed
        self._theta: Array | None = None

    @classmethod
    def zeros(cls, outputs: int, features: int, batch: tuple[int, int]) -> "Sums":
        return cls(np.zeros((packed_size(outputs, features), *batch)), outputs, features)

    @classmethod
    def of(cls, alpha: Array, beta: Array) -> "Sums":
        """From α (l, n, ...) and a symmetric β (n, n, ...)."""
        batch = np.broadcast_shapes(alpha.shape[2:], beta.shape[2:])
        whole = (np.broadcast_to(each, (*each.shape[:2], *batch)) for each in (alpha, beta))
        return cls(pack(*whole), len(alpha), len(beta))

    @property
    def size(self) -> int:
        """How many numbers a message needs: α, and one triangle of β."""
        return packed_size(self.outputs, self.features)

    @property
    def packed(self) -> Array:
        if callable(self._numbers):
            self._numbers = self._numbers()
        return self._numbers

    @property
    def alpha(self) -> Array:
        return _fixed(self.packed[positions(self.outputs, self.features)[:, self.features :].T])

    @property
    def beta(self) -> Array:
        return _fixed(self.packed[positions(self.outputs, self.features)[:, : self.features]])

    def solve(self) -> Array:
        """The least-squares estimate α β⁺, of shape (l, n, ...)."""
        if self._theta is None:
            self._theta = _fixed(least_squares(self.packed, self.outputs, self.features))
        return self._theta

    def like(self, packed: Array | Callable[[], Array]) -> "Sums":
        return Sums(packed, self.outputs, self.features)

    def __add__(self, other: "Sums") -> "Sums":
        return self.like(self.packed + other.packed)

    def __sub__(self, other: "Sums") -> "Sums":
        return self.like(self.packed - other.packed)

    def __mul__(self, factor: float | Array) -> "Sums":
        return self.like(self.packed * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float | Array) -> "Sums":
        return self.like(self.packed / divisor)

    def pooled(self) -> "Sums":
        """The total over the agent axis."""
        return self.like(lambda: np.einsum("...ar->...r", self.packed)[..., None, :])


def solve_together(several: Iterable[Sums]) -> None:
    """What `solve` does for each, in one call for all that have the same shape."""
    alike: dict[tuple[int, ...], list[Sums]] = defaultdict(list)
    for sums in several:
        if sums._theta is None:
            alike[sums.outputs, sums.features, *sums.packed.shape].append(sums)
    for (outputs, features, *_), group in alike.items():
        packed = side_by_side([sums.packed for sums in group], axis=1)
        thetas = _fixed(least_squares(packed, outputs, features))
        for number, sums in enumerate(group):
            sums._theta = thetas[:, :, number]


def _fixed(array: Array) -> Array:
    """Changing a copy would silently do nothing. `Sums.of` makes other sums."""
    array.flags.writeable = False
    return array
