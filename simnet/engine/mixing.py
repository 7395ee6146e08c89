"""The shortcut of the `batched` engine: many rounds of z ← W z as a few matrix products."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, lru_cache, partial
from typing import Annotated, Any
from weakref import WeakKeyDictionary, WeakSet, ref

import numpy as np

from simnet.agent.message import Layout
from simnet.estimation.sums import Sums
from simnet.network.weights import Weights
from simnet.schema.base import Array
from simnet.schema.kernels import In1, In3, Indices, Out3, compiles, kernel, lanes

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
        self._lossless, self._lossy = cache(_lossless), cache(_Lossy)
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

        def product(some: Array | None) -> Mixer:
            if some is None or some.all():
                return self._lossless(weights, 1)
            return partial(self._lossy(weights, self._batch[1]), arrived=some)

        def by_products(numbers: Array) -> Array:
            if layout.exact:
                return product(arrived)(numbers)
            each = [product(None if arrived is None else arrived[k, None]) for k in range(rounds)]
            return _with_rounding(each, layout.round, numbers)

        def by_links(numbers: Array) -> Array:
            mixed = _link_by_link(numbers, layout, weights, rounds, arrived)
            return mixed if np.isfinite(mixed.sum()) else by_products(numbers)

        # Without loss, a dense product and three more passes may beat a pass for each link.
        (agents, replicates), links = self._batch, weights.topology.links
        sparse = arrived is not None or links < agents * (3 + agents / _SPARSE_COST)
        # Short rows get little from vectors, but a few still take less than a call to SciPy.
        quick = 2 * replicates >= _WIDE or links * layout.count < _FEW_ROWS
        return by_links if compiles() and sparse and quick else by_products


def _link_by_link(
    numbers: Array, layout: Layout, weights: Weights, rounds: int, arrived: Array | None
) -> Array:
    topology, state = weights.topology, np.array(numbers, float, order="C")
    graph = topology.first_in, np.ascontiguousarray(topology.sender), weights.on_links
    shape = rounds, topology.links, state.shape[2]
    heard = np.ascontiguousarray(np.broadcast_to(True if arrived is None else arrived, shape))
    if layout.exact:
        _pull(*graph, heard, state, state)
    else:
        for turn in range(rounds):
            _pull(
                *graph, heard[turn, None], np.ascontiguousarray(layout.round(state), float), state
            )
    return state


@kernel
def _pull(
    first_in: Indices,
    sender: Indices,
    weights: In1,
    arrived: Annotated[Array, "boolean", 3, True],
    said: In3,
    state: Out3,
) -> None:
    """In each round, add to `state` Σ w (what a neighbour said − what one said), if it arrived.

    `said` may be `state` itself. Each number of a message goes through all rounds by itself, so
    that it stays in the cache. Only ever compiled.
    """
    count, agents, width = state.shape
    before = np.empty((agents, width))
    for number in range(count):
        for turn in range(len(arrived)):
            for agent in lanes(0, agents):
                for b in lanes(0, width):
                    before[agent, b] = said[number, agent, b]
            for agent in lanes(0, agents):
                for link in lanes(first_in[agent], first_in[agent + np.uint64(1)]):
                    other, weight = np.uint64(sender[link]), weights[link]
                    for b in lanes(0, width):
                        pull = weight * (before[other, b] - before[agent, b])
                        state[number, agent, b] += pull if arrived[turn, link, b] else 0.0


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
    """W is symmetric, and a product with one's own transpose takes half the time."""
    matrix = weights.matrix(dense=True)
    power = matrix if rounds else np.eye(len(matrix))
    for digit in f"{rounds:b}"[1:]:
        power = power @ power.T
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


def _with_rounding(mixers: Sequence[Mixer], rounding: Mixer, numbers: Array) -> Array:
    """z ← z + (W − I) round(z), once for each mixer."""
    for mixer in mixers:
        rounded = rounding(numbers)
        change = mixer(rounded)
        change -= rounded
        numbers = np.add(numbers, change, out=change)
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

    def __call__(self, numbers: Array, arrived: Array) -> Array:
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
