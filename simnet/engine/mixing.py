"""Many rounds of z ← W z on blocks of numbers (count, agents, replicates)."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from simnet.network.weights import Weights
from simnet.schema.base import Array

_ALWAYS_DENSE = 128
_MOST_DENSE = 3000
#: A sparse product costs about this many dense ones for each entry.
_SPARSE_COST = 10

Mixer = Callable[[Array], Array]


@lru_cache(maxsize=32)
def lossless_mixer(weights: Weights, rounds: int) -> Mixer:
    """Cached, so that cells which mix the same sums in the same way share the result."""
    agents, links = weights.topology.agents, weights.topology.links
    dense_is_cheaper = agents**2 < _SPARSE_COST * rounds * (agents + links)
    if agents <= _ALWAYS_DENSE or (agents <= _MOST_DENSE and dense_is_cheaper):
        power = np.linalg.matrix_power(weights.matrix(dense=True), rounds)
        if agents <= 16:
            return lambda numbers: np.asarray(power @ numbers)
        return lambda numbers: _by_agent(numbers, [power])
    sparse = weights.matrix(dense=False)
    return lambda numbers: _by_agent(numbers, [sparse] * rounds)


def _by_agent(numbers: Array, matrices: Sequence[Any]) -> Array:
    count, agents, replicates = numbers.shape
    state = np.ascontiguousarray(numbers.swapaxes(0, 1)).reshape(agents, -1)
    for matrix in matrices:
        state = matrix @ state
    return np.ascontiguousarray(state.reshape(agents, count, replicates).swapaxes(0, 1))


class LossyMixer:
    """Each replicate loses its own messages, so W is one block-diagonal sparse matrix.

    Only its values change from round to round: a missing neighbour's weight goes to the diagonal.
    """

    def __init__(self, weights: Weights, replicates: int) -> None:
        from scipy.sparse import csr_array

        topology = weights.topology
        agents, links = topology.agents, topology.links
        self._weights = weights.on_links
        self._off_diagonal = np.arange(links) + topology.receiver + 1
        self._diagonal = topology.first_in[:-1] + np.arange(agents)
        column = np.empty(agents + links, np.intp)
        column[self._off_diagonal], column[self._diagonal] = topology.sender, np.arange(agents)
        block = np.arange(replicates)[:, None]
        starts = np.append(self._diagonal + block * len(column), replicates * len(column))
        self._matrix = csr_array(
            (np.zeros(replicates * len(column)), (column + block * agents).ravel(), starts),
            shape=(agents * replicates,) * 2,
        )

    def __call__(self, numbers: Array, arrived: Sequence[Array]) -> Array:
        count, agents, replicates = numbers.shape
        values = self._matrix.data.reshape(replicates, -1)
        state = np.ascontiguousarray(numbers.T).reshape(-1, count)
        for heard in arrived:
            values[:, self._diagonal] = 0
            values[:, self._off_diagonal] = heard.T * self._weights
            values[:, self._diagonal] = 1 - np.add.reduceat(values, self._diagonal, axis=1)
            state = self._matrix @ state
        return np.ascontiguousarray(state.reshape(replicates, agents, count).T)
