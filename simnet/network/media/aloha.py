"""Sending without listening first, as LoRaWAN does."""

from simnet.network.framing import Framing
from simnet.network.media.contended import Contended
from simnet.network.media.contention import Rules
from simnet.network.media.hearing import Arena

#: A retry waits for a uniform time within so many times the crowd's airtime.
_RETRY_SPARSENESS = 10


class Aloha(Contended):
    """A frame is lost where the receiver is transmitting, or hears another.

    Of n senders with one frame each, of airtime T within a stagger S, and x = T/S ≤ ½, a frame
    survives with probability (1 − 2x)ⁿ + (2/n)((1 − x)ⁿ − (1 − 2x)ⁿ). That is about 1 − 2nx, so the
    default stagger loses up to 2%.
    """

    kind = "aloha"
    sparseness = 100

    def rules(self, framing: Framing, common: Rules) -> Rules:
        return common._replace(retry_spread=_RETRY_SPARSENESS * self.crowd(framing))

    def time_to_finish(self, framing: Framing, arena: Arena, stagger: int) -> int:
        """The longest queue, with all its attempts."""
        attempts = framing.attempts * int(
            (framing.airtime + framing.ack_airtime + 1).sum(axis=0).max()
        )
        waits = (framing.attempts - 1) * _RETRY_SPARSENESS * self.crowd(framing)
        return attempts * int(arena.sends.max()) + waits
