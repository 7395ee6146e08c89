"""Arithmetic between agents (..., agents, replicates) and their links (..., links, replicates)."""

import numpy as np

from simnet.network.topology import Topology
from simnet.schema.base import Array


class Incoming:
    """The links into one agent, or into all."""

    def __init__(self, topology: Topology, agents: slice) -> None:
        self._topology, self._agents = topology, agents.stop - agents.start
        self.links = slice(*topology.first_in[[agents.start, agents.stop]].tolist())
        self._receiver = topology.receiver[self.links] - agents.start
        self._first = topology.first_in[agents] - self.links.start
        self.all_arrived = np.ones((len(self._receiver), 1), bool)

    def repeated(self, own: Array) -> Array:
        if own.shape[-2] == 1:
            return own.repeat(len(self._receiver), axis=-2)
        return own.take(self._receiver, axis=-2)

    def total(self, per_link: Array) -> Array:
        if self._agents > 1:
            return self._topology.sum_incoming(per_link)
        return np.asarray(per_link.sum(axis=-2, keepdims=True))

    def largest(self, per_link: Array) -> Array:
        if not per_link.shape[-2]:
            return np.zeros((*per_link.shape[:-2], 1, per_link.shape[-1]))
        return np.maximum.reduceat(per_link, self._first, axis=-2)
