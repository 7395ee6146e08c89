"""Random numbers for many agents and replicates at once, the same on every transport."""

import math
from functools import cached_property
from typing import NoReturn

import numpy as np

from simnet.agent.transport import Transport
from simnet.schema.base import Array
from simnet.schema.errors import ProtocolError
from simnet.schema.randomness import Purpose, stream_keys, substreams, uniform

Size = tuple[int, ...] | None

_BETWEEN_BROADCASTS = 2**32
_REMEDY = "For single numbers and all of NumPy's Generator, set branches = True."


class Chance:
    """The common methods of NumPy's Generator. A `size` ends in (agents, replicates), its default.

    Each agent and replicate has a stream, which is read by the step and the number of draws in it.
    """

    def __init__(
        self,
        seed: int,
        replicates: range,
        transport: Transport,
        purpose: Purpose = Purpose.PROTOCOL,
        agents: Array | None = None,
    ) -> None:
        """For all the transport's agents, or for those with these numbers."""
        self._seed, self._replicates, self._transport = seed, replicates, transport
        self._purpose, self._agents, self._step = purpose, agents, 0
        self._draws: Array | int = 0

    @cached_property
    def _keys(self) -> Array:
        agents, columns = self._transport.part
        keys = stream_keys(self._seed, self._purpose, agents.stop, self._replicates[columns])
        return keys[agents if self._agents is None else self._agents]

    def regroup(self) -> None:
        """After a broadcast all read on from one place, whatever the root drew by itself."""
        self._advance(_BETWEEN_BROADCASTS - self._position() % _BETWEEN_BROADCASTS)

    def _position(self) -> Array | int:
        return self._draws if self._transport.step == self._step else 0

    def _advance(self, draws: Array | int) -> None:
        only = self._transport.only
        self._draws = self._position() + (draws if only is None else draws * only)
        self._step = self._transport.step

    def random(self, size: Size = None) -> Array:
        batch = self._keys.shape
        size = batch if size is None else size
        if not isinstance(size, tuple) or size[-2:] != batch:
            raise ProtocolError(f"The size of a draw must end in agent.batch. {_REMEDY}")
        keys = substreams(substreams(self._keys, self._transport.step), self._position())
        self._advance(1)
        return uniform(keys, np.arange(math.prod(size[:-2]))[:, None, None]).reshape(size)

    def uniform(self, low: Array | float = 0, high: Array | float = 1, size: Size = None) -> Array:
        return low + (high - low) * self.random(size or self._size_of(low, high))

    def integers(
        self, low: Array | int, high: Array | int | None = None, size: Size = None
    ) -> Array:
        limits = (0, low) if high is None else (low, high)
        return np.floor(self.uniform(*limits, size)).astype(int)

    def standard_normal(self, size: Size = None) -> Array:
        from scipy.special import ndtri

        return ndtri(self.random(size) + 2.0**-55)

    def normal(self, loc: Array | float = 0, scale: Array | float = 1, size: Size = None) -> Array:
        return loc + scale * self.standard_normal(size or self._size_of(loc, scale))

    def _size_of(self, *parameters: Array | float) -> Size:
        """As in NumPy, each entry of a parameter gets a draw of its own."""
        return np.broadcast_shapes(self._keys.shape, *map(np.shape, parameters))

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(f"agent.rng has no attribute {name!r}")
        raise ProtocolError(f"agent.rng has no {name}() for many agents at once. {_REMEDY}")
