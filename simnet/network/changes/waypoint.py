import math
from functools import lru_cache, partial
from typing import Self

import numpy as np
from pydantic import model_validator

from simnet.network.changes.changes import Changes, Existence, Opener
from simnet.network.topology import Topology
from simnet.schema.base import Array, KeyedProblem, Positive
from simnet.schema.errors import InputError
from simnet.schema.randomness import Purpose, stream_keys, uniform
from simnet.schema.units import NANOSECONDS, Seconds

#: The mean distance between two points of the unit square.
_MEAN_LEG = 0.5214
#: In legs of the longest time. Speeds start too high, since slow legs last longer.
_WARM_UP = 10
_MOST_LEGS = 1_000_000


class Waypoint(Changes):
    """Agents move in the unit square. A candidate link exists while its ends are within `radius`.

    Each goes straight to a uniform point at a uniform `speed`, in sides a second, waits there for
    `pause`, and goes on.
    """

    kind = "waypoint"
    announces_degrees = True

    radius: Positive
    speed: tuple[Positive, Positive]
    pause: Seconds = 0.0

    @model_validator(mode="after")
    def _settles(self) -> Self:
        if not self.speed[0] <= self.speed[1] <= 1000 * self.speed[0]:
            raise KeyedProblem("must be [low, high], with high at most 1,000 times low.", "speed")
        return self

    def build(self, topology: Topology, seconds: float) -> Opener:
        if seconds / (_MEAN_LEG / self.speed[1] + self.pause) > _MOST_LEGS:
            raise InputError(f"gives each agent over {_MOST_LEGS:,} legs. Slow it down.", "speed")
        return partial(self._open, topology)

    def _open(self, topology: Topology, links: Array, seed: int, replicates: range) -> Existence:
        ends = np.stack([topology.sender[links], topology.receiver[links]])
        agents, places = np.unique(ends, return_inverse=True)
        walk = Walk(self, stream_keys(seed, Purpose.CHANGES, topology.agents, replicates)[agents])
        sender, receiver = places.reshape(ends.shape)

        @lru_cache(maxsize=1)  # All rounds of a phase have its time.
        def in_reach(time: int) -> Array:
            position = walk.at(time / NANOSECONDS)
            return np.asarray(np.abs(position[sender] - position[receiver]) <= self.radius)

        return lambda time, turn: in_reach(time)


class Walk:
    """Of (agents, replicates). Points are complex numbers."""

    def __init__(self, plan: Waypoint, keys: Array) -> None:
        self._plan, self._keys, self._leg = plan, keys, np.zeros(keys.shape, np.int64)
        longest = math.sqrt(2) / plan.speed[0] + plan.pause
        # Unequal starts, or long pauses would keep all agents in step.
        self._start = -longest * (_WARM_UP + uniform(keys, 2))
        self._origin = self._draw()[0]
        self._leg += 1
        self._goal, self.speed = self._draw()

    def _draw(self) -> tuple[Array, Array]:
        (low, high), first = self._plan.speed, 3 * self._leg
        x, y, share = (uniform(self._keys, first + number) for number in range(3))
        return x + 1j * y, low + (high - low) * share

    def at(self, seconds: float) -> Array:
        while True:
            duration = np.abs(self._goal - self._origin) / self.speed
            end = self._start + duration + self._plan.pause
            if not (ended := end <= seconds).any():
                share = np.minimum((seconds - self._start) / duration, 1)
                return np.asarray(self._origin + share * (self._goal - self._origin))
            self._start, self._leg = np.where(ended, end, self._start), self._leg + ended
            self._origin = np.where(ended, self._goal, self._origin)
            self._goal, self.speed = self._draw()
