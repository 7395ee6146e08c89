"""What happens to an agent's messages if it lies. No protocol knows of it."""

import numpy as np

from simnet.agent.chance import Chance
from simnet.agent.message import Layout
from simnet.agent.transport import Transport
from simnet.agent.world import World
from simnet.network.lies import Knowledge
from simnet.network.misconduct import Story
from simnet.network.topology import Topology
from simnet.schema.base import Array
from simnet.schema.randomness import Purpose


class Liars:
    """Those among a transport's agents that tell one story.

    They have random numbers of their own, so that a lie changes none of a protocol's.
    """

    def __init__(
        self,
        story: Story,
        ids: Array,
        world: World,
        topology: Topology,
        replicates: range,
        transport: Transport,
    ) -> None:
        assert world.misconduct
        self._story, self._transport, self._step_time = story, transport, world.step_time
        self._chance = Chance(world.seed, replicates, transport, Purpose.LIES, ids)
        first, start = topology.first_in, transport.part[0].start
        links = np.concatenate([np.arange(first[i], first[i + 1]) for i in ids])
        #: Their places among the transport's agents, and those of their incoming links.
        self._own, self._links = ids - start, links - first[start]
        self._degree = first[ids + 1] - first[ids]
        self._from_honest = world.misconduct.honest[topology.sender[links], None]
        #: By the count of its numbers: the latest message on each link, and where it counts.
        self._heard: dict[int, tuple[Array, Array]] = {}

    def tell(self, layout: Layout, truth: Array, told: Array) -> None:
        """Writes the lie into `told`. It is rounded by the codec, like any message."""
        lie, start, until = self._story
        if start <= self._transport.step * self._step_time < until:
            own = truth[:, self._own]
            known = Knowledge(
                own,
                layout.estimate_rows,
                lambda: self._chance.standard_normal(own.shape),
                lambda: self._neighbours(own),
            )
            told[:, self._own] = layout.round(np.broadcast_to(lie.tell(known), own.shape))

    def overhear(self, heard: Array, arrived: Array) -> None:
        self._heard[len(heard)] = heard[:, self._links], arrived[self._links] & self._from_honest

    def _neighbours(self, own: Array) -> tuple[Array, Array]:
        """Until it has heard an honest neighbour, a liar knows only its own message."""
        if len(own) not in self._heard:
            return own, np.zeros(own.shape)
        heard, counts = self._heard[len(own)]

        def total(values: Array | float) -> Array:
            starts = self._degree.cumsum() - self._degree
            return np.add.reduceat(np.where(counts, values, 0), starts, axis=-2)

        honest = np.maximum(count := total(1.0), 1)
        mean = total(heard) / honest
        variance = total((heard - mean.repeat(self._degree, axis=-2)) ** 2) / honest
        return np.where(count > 0, mean, own), np.sqrt(variance)
