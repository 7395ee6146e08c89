"""Arithmetic between agents (..., agents, replicates) and their links (..., links, replicates).

In a long job each is one pass over the links, with nothing repeated or held in between.
"""

import math
from typing import Annotated

import numpy as np

from simnet.network.topology import Topology
from simnet.schema.base import Array
from simnet.schema.kernels import In3, Indices, Out2, Out3, compiles, kernel, lanes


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
        if not compiles() or per_link.dtype != float:
            return np.maximum.reduceat(per_link, self._first, axis=-2)
        *leading, links, width = per_link.shape
        tops = np.full((math.prod(leading), self._agents, width), -np.inf)
        _raise_to_largest(self._receiver, _whole(per_link).reshape(-1, links, width), tops)
        return tops.reshape(*leading, self._agents, width)

    def pull(self, own: Array, heard: Array, weights: Array) -> Array:
        """Σ_j w_j (z_j − z_own), for each number. A weight of 0 leaves out even NaN."""
        if not compiles():
            return self.total(np.where(weights != 0, weights * (heard - self.repeated(own)), 0))
        pulls = np.zeros((len(heard), self._agents, heard.shape[2]))
        weights = _whole(weights, (len(weights) if weights.ndim > 2 else 1, *heard.shape[1:]))
        _pull(self._receiver, _whole(own, pulls.shape), _whole(heard), weights, pulls)
        return pulls

    def squared_gaps(self, own: Array, heard: Array) -> Array:
        """‖z_j − z_own‖², on each link."""
        if not compiles():
            return np.asarray(np.square(heard - self.repeated(own)).sum(axis=0))
        squares, shape = np.zeros(heard.shape[1:]), (len(heard), self._agents, heard.shape[2])
        _add_squared_gaps(self._receiver, _whole(own, shape), _whole(heard), squares)
        return squares

    def dots(self, own: Array, heard: Array) -> Array:
        """⟨z_own, z_j⟩, on each link."""
        if not compiles():
            return np.asarray((heard * self.repeated(own)).sum(axis=0))
        dots, shape = np.zeros(heard.shape[1:]), (len(heard), self._agents, heard.shape[2])
        _add_dots(self._receiver, _whole(own, shape), _whole(heard), dots)
        return dots

    def without_farthest(self, distances: Array, among: Array) -> Array:
        """`among`, less one link of each agent. NaN is farthest of all, and of equals the last."""
        if not compiles():
            distances = np.where(among, np.where(np.isnan(distances), np.inf, distances), -np.inf)
            leads = among & (distances == self.repeated(self.largest(distances)))
            places = np.where(leads, np.arange(distances.shape[-2])[:, None], -1)
            return np.asarray(among & (places != self.repeated(self.largest(places))))
        kept, shape = np.broadcast_to(among, distances.shape).copy(), (-1, *distances.shape[-2:])
        if kept.size:
            bounds = np.append(self._first, len(self._receiver))
            _drop_farthest(bounds, _whole(distances).reshape(shape), kept.reshape(shape))
        return kept


def _whole(array: Array, shape: tuple[int, ...] | None = None) -> Array:
    return np.ascontiguousarray(np.broadcast_to(array, shape or array.shape), float)


@kernel
def _pull(receiver: Indices, own: In3, heard: In3, weights: In3, pulls: Out3) -> None:
    for i in range(len(heard)):
        row = weights[i % len(weights)]
        for link in lanes(0, len(receiver)):
            agent = np.uint64(receiver[link])
            for b in lanes(0, heard.shape[2]):
                term = row[link, b] * (heard[i, link, b] - own[i, agent, b])
                pulls[i, agent, b] += term if row[link, b] != 0 else 0.0


@kernel
def _add_squared_gaps(receiver: Indices, own: In3, heard: In3, squares: Out2) -> None:
    for link in lanes(0, len(receiver)):
        agent = np.uint64(receiver[link])
        for i in lanes(0, len(heard)):
            for b in lanes(0, heard.shape[2]):
                squares[link, b] += (heard[i, link, b] - own[i, agent, b]) ** 2


@kernel
def _add_dots(receiver: Indices, own: In3, heard: In3, dots: Out2) -> None:
    for link in lanes(0, len(receiver)):
        agent = np.uint64(receiver[link])
        for i in lanes(0, len(heard)):
            for b in lanes(0, heard.shape[2]):
                dots[link, b] += heard[i, link, b] * own[i, agent, b]


@kernel
def _raise_to_largest(receiver: Indices, values: In3, tops: Out3) -> None:
    for i in range(len(values)):
        for link in lanes(0, len(receiver)):
            agent = np.uint64(receiver[link])
            for b in lanes(0, values.shape[2]):
                tops[i, agent, b] = np.maximum(tops[i, agent, b], values[i, link, b])


@kernel
def _drop_farthest(
    bounds: Indices, distances: In3, kept: Annotated[Array, "boolean", 3, False]
) -> None:
    width = distances.shape[2]
    largest, place = np.empty(width), np.empty(width, np.int64)
    for i in range(len(distances)):
        for agent in range(len(bounds) - 1):
            largest[:], place[:] = -np.inf, -1
            for link in lanes(bounds[agent], bounds[agent + 1]):
                for b in lanes(0, width):
                    distance = np.inf if np.isnan(distances[i, link, b]) else distances[i, link, b]
                    leads = kept[i, link, b] & (distance >= largest[b])
                    largest[b] = distance if leads else largest[b]
                    place[b] = np.int64(link) if leads else place[b]
            for link in lanes(bounds[agent], bounds[agent + 1]):
                for b in lanes(0, width):
                    kept[i, link, b] &= place[b] != np.int64(link)
