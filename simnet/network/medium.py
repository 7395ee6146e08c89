"""When a transmission starts, and whether it is heard."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from simnet.schema.base import Array, Kind
from simnet.schema.units import nanoseconds

if TYPE_CHECKING:
    from simnet.network.air import Air, Transmissions
    from simnet.network.framing import Framing


class Medium(Kind):
    """What the links share, if anything."""

    #: Whether, without loss, jitter or faults, an idle network times every phase alike.
    repeats: ClassVar[bool] = False
    #: Whether it may block or silence a message, so that receivers need deadlines.
    loses: ClassVar[bool] = False
    #: Whether a message may wait for more than its own link, which no default timeout allows for.
    waits: ClassVar[bool] = True
    #: Whether each round owns a window of time, and is placed whole; see `media/windows.py`.
    windowed: ClassVar[bool] = False
    #: Whether frames compete, so that the medium itself decides the fate of each.
    contended: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """What a parent declares of its `transmit` does not hold for another."""
        super().__init_subclass__(**options)
        if "transmit" in vars(cls):
            cls.repeats, cls.waits = vars(cls).get("repeats", False), vars(cls).get("waits", True)

    def timeout(self, framing: "Framing") -> int:
        """The nanoseconds from one deadline to the next."""
        given = framing.table.link.timeout
        return framing.patience if given is None else nanoseconds(given)

    @abstractmethod
    def transmit(
        self,
        air: "Air",
        sent: "Transmissions",
        part: Array | slice,
        ready: Array,
        talks: Array | None,
    ) -> Array:
        """Place `part` of an operation's messages, whose senders are `ready` at these times.

        Set their `start`, mark them as not `active` or as `blocked`, keep `air.free`, and return
        when each would arrive if it were sent and not blocked. Arrays are (links, replicates).
        """


class Dedicated(Medium):
    """Each link transmits one message at a time, in order, and disturbs no other.

    A message is judged by the conditions at its start. One that cannot be heard is never
    acknowledged, so it holds its link for all its attempts.
    """

    kind = "dedicated"
    repeats, waits = True, False

    def transmit(
        self,
        air: "Air",
        sent: "Transmissions",
        part: Array | slice,
        ready: Array,
        talks: Array | None,
    ) -> Array:
        framing, hold = sent.framing, sent.fate.hold[part]
        queue = framing.queue[part]
        free = air.free.take(queue, axis=0)
        start = sent.start[part] = np.maximum(ready, free)
        if air.conditions:
            up = air.conditions.agent_up(framing.route.sender[part], start)
            talks = up if talks is None else up & talks
            works = air.conditions.link_works(framing.route.links[part], start)
            sent.block(part, ~works)
            hold = np.where(works, hold, framing.longest[part])
        if talks is None:
            air.free[queue] = start + hold
        else:
            sent.silence(part, ~talks)
            free = np.where(talks, start + hold, free)
            if air.network.table.link.broadcast:  # A link may talk beside silent ones of its queue.
                np.maximum.at(air.free, queue, free)
            else:
                air.free[queue] = free
        return start + sent.fate.delay[part]
