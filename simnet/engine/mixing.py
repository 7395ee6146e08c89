"""The shortcut of the `batched` engine: many rounds of z ← W z as a few matrix products."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

import numpy as np

from simnet.agent.message import Layout
from simnet.estimation.sums import Sums
from simnet.network.weights import Weights
from simnet.schema.base import Array

_ALWAYS_DENSE = 128
_MOST_DENSE = 3000
#: A sparse product costs about this many dense ones for each entry.
_SPARSE_COST = 10
_CACHED_NUMBERS = 800_000
_ROUNDS_AT_ONCE = 16

Mixer = Callable[[Array], Array]


class Mixing:
    """Mixes for all the cells of a chunk.

    Sums are mixed only if someone looks, and cells that mix the same sums alike share the result,
    and so its solution and its score. That is what makes a sweep cost little more than a run.
    """

    def __init__(self, batch: tuple[int, int]) -> None:
        self._batch = batch
        self._lossless, self._lossy = cache(_lossless), cache(_Lossy)
        self._made: WeakKeyDictionary[Sums, WeakValueDictionary[Mixer, Sums]] = WeakKeyDictionary()
        self._put_off: WeakSet[Sums] = WeakSet()

    def mixed(
        self,
        value: Sums | Array,
        layout: Layout,
        weights: Weights,
        rounds: int,
        arrived: list[Array] | None = None,
    ) -> Sums | Array:
        """`arrived` has (links, replicates) for each round, unless all did."""

        def mixer_of(first: int, count: int) -> Mixer:
            some = arrived[first : first + count] if arrived else []
            if all(heard.all() for heard in some):
                return self._lossless(weights, count)
            return partial(self._lossy(weights, self._batch[1]), arrived=some)

        if layout.exact:
            mixer = mixer_of(0, rounds)
        else:
            mixer = partial(_with_rounding, [mixer_of(k, 1) for k in range(rounds)], layout.round)
        if not isinstance(value, Sums):
            return layout.unpack(mixer(layout.pack(value, self._batch)))
        sums, made = value, self._made.setdefault(value, WeakValueDictionary())

        def numbers() -> Array:
            return mixer(np.broadcast_to(sums.packed, (sums.size, *self._batch)))

        if sums in self._put_off:  # A chain of put-off work could grow without limit.
            return sums.like(numbers())
        result = made.get(mixer) or made.setdefault(mixer, sums.like(numbers))
        self._put_off.add(result)
        return result


def _lossless(weights: Weights, rounds: int) -> Mixer:
    agents, links = weights.topology.agents, weights.topology.links
    dense_is_cheaper = agents**2 < _SPARSE_COST * rounds * (agents + links)
    if agents > _ALWAYS_DENSE and not (agents <= _MOST_DENSE and dense_is_cheaper):
        return partial(_multiply, [weights.matrix(dense=False)] * rounds)
    power = _power(weights, rounds)

    def at_once(numbers: Array) -> Array:
        """0 × ∞ is NaN, so what is not finite must go hop by hop, and by weights other than 0."""
        if not np.isfinite(numbers.sum()):
            return _multiply([weights.matrix(dense=False)] * rounds, numbers)
        return power @ numbers if numbers.shape[2] >= 16 else _multiply([power], numbers)

    return at_once


@lru_cache(maxsize=32)
def _power(weights: Weights, rounds: int) -> Array:
    return np.linalg.matrix_power(weights.matrix(dense=True), rounds)


def _multiply(matrices: Sequence[Any], numbers: Array) -> Array:
    """Apply the matrices in turn along the agent axis."""
    count, agents, replicates = numbers.shape
    state = _in_turn(matrices, numbers.swapaxes(0, 1).reshape(agents, -1))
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


def _with_rounding(mixers: Sequence[Mixer], rounding: Mixer, numbers: Array) -> Array:
    """z ← z + (W − I) round(z), once for each mixer."""
    for mixer in mixers:
        rounded = rounding(numbers)
        numbers = numbers + (mixer(rounded) - rounded)
    return numbers


class _Lossy:
    """Each replicate loses its own messages, so W is one block-diagonal sparse matrix.

    Only its values change from round to round: a missing neighbour's weight goes to the diagonal.
    """

    def __init__(self, weights: Weights, replicates: int) -> None:
        from scipy.sparse import csr_array

        topology = weights.topology
        agents, links = topology.agents, topology.links
        self._weights, self._replicates = weights.on_links, replicates
        self._summer = topology.summer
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
            some = arrived[first : first + _ROUNDS_AT_ONCE]
            state = _in_turn([self._with(heard, finite) for heard in some], state)
        return np.ascontiguousarray(state.reshape(replicates, agents, count).T)

    def _with(self, heard: Array, finite: bool) -> Any:
        values = np.empty((self._replicates, self._matrix.nnz // self._replicates))
        weights = heard * self._weights[:, None]
        values.T[self._off_diagonal] = weights
        values.T[self._diagonal] = 1 - self._summer @ weights
        matrix = copy(self._matrix)
        matrix.data = values.ravel()
        if not finite:
            (matrix := matrix.copy()).eliminate_zeros()
        return matrix
