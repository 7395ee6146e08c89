"""Media on which each round, or level of a tree, owns the time between two deadlines.

All agents can work out the windows without talking, and sleep outside their own. A window is placed
whole, and windows are placed in order, so a medium is one function of one round.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from simnet.network.air import Air, Transmissions
from simnet.network.media.hearing import Arena
from simnet.network.medium import Medium
from simnet.schema.base import Array


class Window(NamedTuple):
    """It `opens` at (1, replicates). `awake` is over the arena's agents and the replicates."""

    arena: Arena
    level: int
    opens: Array
    awake: Array


class Windowed(Medium):
    """Faults are judged when a window opens."""

    windowed, waits = True, False

    @abstractmethod
    def play(
        self, air: Air, sent: Transmissions, window: Window, talks: Array, works: Array
    ) -> Array:
        """As `transmit`. `talks` and `works` say whose sender and whose link are ready."""

    def transmit(
        self,
        air: Air,
        sent: Transmissions,
        part: Array | slice,
        ready: Array,
        talks: Array | None,
    ) -> Array:
        assert isinstance(part, slice) and sent.begins is not None
        route, shape = sent.framing.route, sent.start[part].shape
        level = int(route.level[part.start])
        arena = Arena.all_of(air.network.table, route)[level - 1]
        opens = np.full((1, shape[1]), (level - 1) * sent.framing.timeout) + sent.begins
        up, works = np.ones((len(arena.agents), shape[1]), bool), np.ones(shape, bool)
        if air.conditions:
            up &= air.conditions.agent_up(arena.agents, opens + np.zeros(up.shape, int))
            works &= air.conditions.link_works(route.links[part], opens + np.zeros(shape, int))
        talking = up[arena.sender] if talks is None else up[arena.sender] & talks
        if air.conditions or talks is not None:
            sent.silence(part, ~talking)
        awake = up & (arena.is_sent > 0)[:, None] & (sent.only is None or sent.only)
        awake[arena.sender] |= talking
        sent.windows.append(window := Window(arena, level, opens, awake))
        return self.play(air, sent, window, talking, works)
