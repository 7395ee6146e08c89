from functools import partial

import numpy as np

from simnet.network.changes.changes import Changes, Existence, Opener
from simnet.network.topology import Topology
from simnet.schema.base import Array
from simnet.schema.randomness import Purpose, stream_keys, substreams, uniform
from simnet.schema.units import PositiveSeconds, Share, nanoseconds


class AtRandom(Changes):
    """Each link exists with the chance `up`, drawn afresh `every` so long, or else each round."""

    kind = "random"
    up: Share
    every: PositiveSeconds | None = None

    def build(self, topology: Topology, seconds: float) -> Opener:
        return partial(self._open, topology)

    def _open(self, topology: Topology, links: Array, seed: int, replicates: range) -> Existence:
        keys = keys_of_pairs(topology, links, seed, replicates)

        def exist(time: int, turn: int) -> Array:
            if self.every:
                time, turn = time // max(1, nanoseconds(self.every)), 0
            return uniform(substreams(keys, time), turn) < self.up

        return exist


def keys_of_pairs(topology: Topology, links: Array, seed: int, replicates: range) -> Array:
    """A random stream for each link and replicate, which the reverse link shares."""
    back = topology.reverse[links]
    pairs = np.where(back < 0, links, np.minimum(links, back))
    return substreams(stream_keys(seed, Purpose.CHANGES, 1, replicates), pairs[:, None])
