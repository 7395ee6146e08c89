"""What happens to one field of a message before its codec, and after it."""

import numpy as np

from simnet.agent.codecs import FLOAT64, Codec
from simnet.schema.base import Array


class Filter:
    """A link in a chain that ends in a codec, and goes wherever a codec does.

    Each agent makes its own, and any state is in its attributes. Arrays keep their shapes, and
    `Sums` are packed.
    """

    def __init__(self, then: "Codec | Filter" = FLOAT64) -> None:
        self.then = then

    def outgoing(self, value: Array) -> Array:
        """At the sender: what to hand to the rest of the chain."""
        return value

    def delivered(self, value: Array) -> Array:
        """At the sender: what a receiver will make of `value`, which the rest has delivered."""
        return value

    def incoming(self, value: Array) -> Array:
        """At the receiver: what to make of `value`, which is zero where nothing arrived."""
        return value


class Differences(Filter):
    """Sends how a value differs from what has been decoded so far (error feedback).

    Rounding a value leaves a floor, but what one message loses is in the next, and the differences
    vanish as the value settles. After a lost message both ends must `restart`.
    """

    def __init__(self, then: Codec | Filter) -> None:
        super().__init__(then)
        self.told: Array = np.zeros((1, 1))
        self.heard: Array = np.zeros((1, 1))

    def outgoing(self, value: Array) -> Array:
        return value - self.told

    def delivered(self, value: Array) -> Array:
        self.told = self.told + value
        return self.told

    def incoming(self, value: Array) -> Array:
        self.heard = self.heard + value
        return self.heard

    def restart(self, senders: Array, receivers: Array) -> None:
        self.told, self.heard = np.where(senders, 0, self.told), np.where(receivers, 0, self.heard)

    def fade(self, fading: float) -> None:
        """For values that fade, which old rounding errors would otherwise outlast."""
        self.told, self.heard = self.told * fading, self.heard * fading
