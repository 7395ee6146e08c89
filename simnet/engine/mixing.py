"""The shortcut of the `batched` engine: many rounds of z ← W z as a few matrix products."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, ref

import numpy as np

from simnet.agent.message import Layout
from simnet.estimation.sums import Sums
from simnet.network.weights import Weights
from simnet.schema.base import Array
from simnet.schema.kernels import In3, Indices, kernel_for, lanes

_ALWAYS_DENSE = 128
_MOST_DENSE = 3000
#: A sparse product costs about this many dense ones for each entry.
_SPARSE_COST = 10
_CACHED_NUMBERS = 800_000
_ROUNDS_AT_ONCE = 16
#: Vector instructions pay from this many replicates.
_WIDE = 16
_FEW_ROWS = 5000

Mixer = Callable[[Array], Array]


class Mixing:
    """Mixes for all the cells of a chunk.

    Sums are mixed only if someone looks, and cells that mix the same sums alike share the result,
    and so its solution and its score. That is what makes a sweep cost little more than a run.
    """

    def __init__(self, batch: tuple[int, int]) -> None:
        self._batch = batch
        self._lossless = cache(_lossless)
        self._made: WeakKeyDictionary[Sums, dict[Mixer, ref[Sums]]] = WeakKeyDictionary()
        self._put_off: WeakSet[Sums] = WeakSet()

    def mixed(
        self,
        value: Sums | Array,
        layout: Layout,
        weights: Weights,
        rounds: int,
        arrived: Array | None = None,
    ) -> Sums | Array:
        """`arrived` is (rounds, links, replicates), unless all did."""
        if arrived is not None and arrived.all():
            arrived = None
        mixer = self._mixer(layout, weights, rounds, arrived)
        if not isinstance(value, Sums):
            return layout.unpack(mixer(layout.pack(value, self._batch)))
        sums, shape = value, (value.size, *self._batch)

        def numbers() -> Array:
            packed = sums.packed
            return mixer(packed if packed.shape == shape else np.broadcast_to(packed, shape))

        if sums in self._put_off:  # A chain of put-off work could grow without limit.
            return sums.like(numbers())
        made = self._made.setdefault(sums, {}) if layout.exact and arrived is None else {}
        result = made[mixer]() if mixer in made else None
        if result is None:
            made[mixer] = ref(result := sums.like(numbers))
            self._put_off.add(result)
        return result

    def _mixer(self, layout: Layout, weights: Weights, rounds: int, arrived: Array | None) -> Mixer:
        if layout.exact and arrived is None:
            return self._lossless(weights, rounds)

        if layout.exact and arrived is not None:
            return partial(_with_losses, weights, arrived)

        def with_rounding(numbers: Array) -> Array:
            """z ← z + (W − I) round(z) in each round."""
            for turn in range(rounds):
                rounded = layout.round(numbers)
                if arrived is None or arrived[turn].all():
                    change = self._lossless(weights, 1)(rounded)
                else:
                    change = _with_losses(weights, arrived[turn, None], rounded)
                change -= rounded
                numbers = np.add(numbers, change, out=change)
            return numbers

        return with_rounding


def _with_losses(weights: Weights, arrived: Array, numbers: Array) -> Array:
    """Each replicate has its own W in each round: a missing neighbour's weight stays at home."""
    topology, (count, _, replicates) = weights.topology, numbers.shape
    first, column, of_links = _entries(weights)
    # Short rows get little from vectors, but a few still take less than a call to SciPy.
    quick = 2 * replicates >= _WIDE or topology.links * count < _FEW_ROWS
    products = _products if quick else _products_by_scipy
    for done in range(0, len(arrived), _ROUNDS_AT_ONCE):
        some = arrived[done : done + _ROUNDS_AT_ONCE]
        values = np.empty((len(some), len(column), replicates))
        for entries, heard in zip(values, some, strict=True):
            entries[of_links] = taken = heard * weights.on_links[:, None]
            entries[first[:-1]] = 1 - topology.summer @ taken
        numbers = products(first, column, values, np.ascontiguousarray(numbers, float))
    return numbers


@lru_cache(maxsize=32)
def _entries(weights: Weights) -> tuple[Array, Array, Array]:
    """Of W: each row's first, which is on the diagonal, each one's column, and those of links."""
    topology, agents = weights.topology, np.arange(weights.topology.agents)
    return (
        topology.first_in + np.arange(topology.agents + 1),
        np.insert(topology.sender, topology.first_in[:-1], agents),
        np.arange(topology.links) + topology.receiver + 1,
    )


@lru_cache(maxsize=2)
def _blocks(first: bytes, column: bytes, replicates: int) -> Any:
    """One matrix with a block for each replicate. The indices are bytes, so as to be a key."""
    from scipy.sparse import csr_array

    starts, columns = np.frombuffer(first, np.int64), np.frombuffer(column, np.int64)
    block, agents, size = np.arange(replicates)[:, None], len(starts) - 1, replicates * len(columns)
    indices = (columns + block * agents).ravel(), np.append(starts[:-1] + block * starts[-1], size)
    return csr_array((np.zeros(size), *indices), shape=(agents * replicates,) * 2)


def _products_by_scipy(first: Array, column: Array, values: Array, numbers: Array) -> Array:
    count, agents, replicates = numbers.shape
    pattern = _blocks(first.tobytes(), column.tobytes(), replicates)
    data, finite = values.swapaxes(1, 2).reshape(len(values), -1), math.isfinite(numbers.sum())
    matrices = [copy(pattern) if finite else pattern.copy() for _ in data]
    for matrix, entries in zip(matrices, data, strict=True):
        matrix.data = entries
        if not finite:
            matrix.eliminate_zeros()
    state = _in_turn(matrices, numbers.T.reshape(-1, count))
    return np.ascontiguousarray(state.reshape(replicates, agents, count).T)


@kernel_for(_products_by_scipy)
def _products(first: Indices, column: Indices, values: In3, numbers: In3) -> Array:
    """Apply sparse matrices in turn, whose `values` are (matrices, entries, replicates).

    0 × ∞ is NaN, so an entry of 0 is left out.
    """
    count, agents, width = numbers.shape
    result, spare = np.empty(numbers.shape), np.empty((2, agents, width))
    for number in range(count):
        for turn in range(len(values)):
            old = spare[1 - turn % 2] if turn else numbers[number]
            new = spare[turn % 2] if turn + 1 < len(values) else result[number]
            for row in lanes(0, agents):
                for b in lanes(0, width):
                    new[row, b] = 0.0
                for entry in lanes(first[row], first[row + np.uint64(1)]):
                    other = np.uint64(column[entry])
                    for b in lanes(0, width):
                        value = values[turn, entry, b]
                        term = value * old[other, b]
                        new[row, b] += term if value != 0 else 0.0
    return result


def _lossless(weights: Weights, rounds: int) -> Mixer:
    agents, links = weights.topology.agents, weights.topology.links
    dense_is_cheaper = agents**2 < _SPARSE_COST * rounds * (agents + links)
    if agents > _ALWAYS_DENSE and not (agents <= _MOST_DENSE and dense_is_cheaper):
        return partial(_multiply, [weights.matrix(dense=False)] * rounds)
    power = _power(weights, rounds)

    def at_once(numbers: Array) -> Array:
        """0 × ∞ is NaN, so what is not finite must go hop by hop, and by weights other than 0."""
        if not math.isfinite(numbers.sum()):
            return _multiply([weights.matrix(dense=False)] * rounds, numbers)
        return (
            power @ numbers
            if numbers.shape[2] >= min(_WIDE, agents)
            else _multiply([power], numbers)
        )

    return at_once


@lru_cache(maxsize=32)
def _power(weights: Weights, rounds: int) -> Array:
    """If W is symmetric, a product with one's own transpose takes half the time."""
    matrix = weights.matrix(dense=True)
    power = matrix if rounds else np.eye(len(matrix))
    for digit in f"{rounds:b}"[1:]:
        power = power @ (power.T if weights.symmetric else power)
        power = power @ matrix if digit == "1" else power
    return power


def _multiply(matrices: Sequence[Any], numbers: Array) -> Array:
    """Apply the matrices in turn along the agent axis."""
    count, agents, replicates = numbers.shape
    state = _in_turn(matrices, numbers.swapaxes(0, 1).reshape(agents, -1))
    return np.ascontiguousarray(state.reshape(-1, count, replicates).swapaxes(0, 1))


def _in_turn(matrices: Sequence[Any], state: Array) -> Array:
    """Sparse products read rows at random, so take only as many columns as stay in the cache."""
    if len(matrices) == 1:
        return matrices[0] @ state
    width = max(8, _CACHED_NUMBERS // len(state))
    blocks = []
    for block in np.array_split(state, max(1, round(state.shape[1] / width)), axis=1):
        block = np.ascontiguousarray(block)
        for matrix in matrices:
            block = matrix @ block
        blocks.append(block)
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
