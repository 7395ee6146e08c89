"""Many rounds of z ← W z on blocks of numbers (count, agents, replicates)."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any

import numpy as np

from simnet.network.topology import Topology
from simnet.network.weights import Weights
from simnet.schema.base import Array

_ALWAYS_DENSE = 128
_MOST_DENSE = 3000
#: A sparse product costs about this many dense ones for each entry.
_SPARSE_COST = 10
_CACHED_NUMBERS = 800_000
_ROUNDS_AT_ONCE = 16

Mixer = Callable[[Array], Array]


@lru_cache(maxsize=32)
def lossless_mixer(weights: Weights, rounds: int) -> Mixer:
    """Cached, so that cells which mix the same sums in the same way share the result."""
    agents, links = weights.topology.agents, weights.topology.links
    dense_is_cheaper = agents**2 < _SPARSE_COST * rounds * (agents + links)
    if agents <= _ALWAYS_DENSE or (agents <= _MOST_DENSE and dense_is_cheaper):
        power = np.linalg.matrix_power(weights.matrix(dense=True), rounds)
        return partial(_at_once, power, weights, rounds)
    return partial(multiply, [weights.matrix(dense=False)] * rounds)


def _at_once(power: Array, weights: Weights, rounds: int, numbers: Array) -> Array:
    """0 × ∞ is NaN, so what is not finite must go hop by hop, and by weights other than 0."""
    if np.isfinite(numbers.sum()):
        return multiply([power], numbers)
    return multiply([weights.matrix(dense=False)] * rounds, numbers)


def multiply(matrices: Sequence[Any], numbers: Array) -> Array:
    """Apply the matrices in turn along the agent axis, or the link axis."""
    count, length, replicates = numbers.shape
    if isinstance(matrices[0], np.ndarray) and replicates >= 16 and len(matrices) == 1:
        return matrices[0] @ numbers
    state = _in_turn(matrices, numbers.swapaxes(0, 1).reshape(length, -1))
    return np.ascontiguousarray(state.reshape(-1, count, replicates).swapaxes(0, 1))


def _in_turn(matrices: Sequence[Any], state: Array) -> Array:
    """Sparse products read rows at random, so take only as many columns as stay in the cache."""
    width = max(8, _CACHED_NUMBERS // len(state)) if len(matrices) > 1 else state.shape[1]
    blocks = []
    for block in np.array_split(state, max(1, round(state.shape[1] / width)), axis=1):
        block = np.ascontiguousarray(block)
        for matrix in matrices:
            block = matrix @ block
        blocks.append(block)
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)


def with_rounding(mixers: Sequence[Mixer], rounding: Mixer, numbers: Array) -> Array:
    """z ← z + (W − I) round(z), once for each mixer."""
    for mixer in mixers:
        rounded = rounding(numbers)
        numbers = numbers + (mixer(rounded) - rounded)
    return numbers


def without_zeros(matrix: Any) -> Any:
    """For numbers that are not finite, which a weight of 0 would turn into NaN."""
    from scipy.sparse import csr_array

    sparse = csr_array(matrix, copy=True)
    sparse.eliminate_zeros()
    return sparse


def link_summer(topology: Topology) -> Any:
    """The matrix that adds up each agent's incoming links."""
    if topology.agents * topology.links <= 10_000:
        return 1.0 * (topology.receiver == np.arange(topology.agents)[:, None])
    from scipy.sparse import csr_array

    return csr_array((np.ones(topology.links), np.arange(topology.links), topology.first_in))


class LossyMixer:
    """Each replicate loses its own messages, so W is one block-diagonal sparse matrix.

    Only its values change from round to round: a missing neighbour's weight goes to the diagonal.
    """

    def __init__(self, weights: Weights, replicates: int) -> None:
        from scipy.sparse import csr_array

        topology = weights.topology
        agents, links = topology.agents, topology.links
        self._weights, self._replicates = weights.on_links, replicates
        self._summer = link_summer(topology)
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
        state, finite = numbers.T.reshape(-1, count), np.isfinite(numbers.sum())
        for first in range(0, len(arrived), _ROUNDS_AT_ONCE):
            matrices = [*map(self._with, arrived[first : first + _ROUNDS_AT_ONCE])]
            state = _in_turn(matrices if finite else [*map(without_zeros, matrices)], state)
        return np.ascontiguousarray(state.reshape(replicates, agents, count).T)

    def _with(self, heard: Array) -> Any:
        values = np.empty((self._replicates, self._matrix.nnz // self._replicates))
        weights = heard * self._weights[:, None]
        values.T[self._off_diagonal] = weights
        values.T[self._diagonal] = 1 - self._summer @ weights
        matrix = copy(self._matrix)
        matrix.data = values.ravel()
        return matrix
