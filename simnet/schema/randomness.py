"""Every random number comes from the seed and a purpose, never from global state."""

from enum import IntEnum
from typing import Annotated

import numpy as np

from simnet.schema.base import Array
from simnet.schema.kernels import Out1, inlined, kernel, lanes


class Purpose(IntEnum):
    SAMPLES = 0
    THETA = 1
    GRAPH = 2
    LINKS = 3
    CHURN = 4
    PROTOCOL = 5
    DRIFT = 6
    SHUFFLE = 7
    SEARCH = 8
    MEDIUM = 9
    NOISE = 10
    OWN_THETA = 11
    CHANGES = 12
    LIES = 13


def generator(seed: int, purpose: Purpose, *index: int) -> np.random.Generator:
    sequence = np.random.SeedSequence(seed, spawn_key=(purpose, *index))
    return np.random.Generator(np.random.SFC64(sequence))


@inlined
def _scramble(state: Array) -> Array:
    """The output function of SplitMix64 (Steele, Lea and Flood), in place."""
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state


_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def stream_keys(seed: int, purpose: Purpose, count: int, replicates: range) -> Array:
    """Keys (count, replicates) of independent streams that `uniform` can read at any position."""
    sequences = (np.random.SeedSequence(seed, spawn_key=(purpose, r)) for r in replicates)
    return np.stack([sequence.generate_state(count, np.uint64) for sequence in sequences], axis=1)


def substreams(keys: Array, number: int | Array) -> Array:
    """The key of the stream with this number within each key's."""
    return _scramble(_advanced(keys, number))


def _advanced(keys: Array, steps: int | Array) -> Array:
    return np.add(keys, np.array(steps, np.uint64, ndmin=1) * _GAMMA, order="C")


def uniform(keys: Array, position: int | Array) -> Array:
    """The number in [0, 1) at `position` of each key's stream.

    Reading by position makes a draw independent of the order of events, so that both engines see
    the same losses and delays.
    """
    states = _advanced(keys, position)
    numbers = np.empty(states.shape)
    _as_uniform(states.ravel(), numbers.ravel())
    return numbers


@inlined
def next_uniform(state: Array) -> float:
    """The next number of the stream whose key is `state[0]`, for a loop that needs them in turn."""
    state[0] += _GAMMA
    return float(np.int64(_scramble(state[0]) >> np.uint64(11))) * 2.0**-53


@kernel
def _as_uniform(states: Annotated[Array, "uint64", 1, False], numbers: Out1) -> None:
    for b in lanes(0, len(states)):
        numbers[b] = np.int64(_scramble(states[b]) >> np.uint64(11)) * 2.0**-53
