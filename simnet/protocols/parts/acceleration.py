"""Two ways to get more out of the rounds of `consensus`."""

from functools import partial

from simnet.agent.agent import Agent
from simnet.agent.codecs import Codec
from simnet.agent.transport import Process, Wait
from simnet.estimation.sums import Sums
from simnet.protocols.parts.memory import Memory
from simnet.schema.base import Array


def chebyshev_mix(agent: Agent, own: Sums, rounds: int, codec: Codec) -> Wait[Sums]:
    """Combines the last two iterates, and contracts by 1/cosh(T arccosh(1/ρ)) instead of ρ^T."""
    previous, current, weight = own, (yield from agent.mix(own, 1, codec)), 2.0
    for _ in range(rounds - 1):
        weight = 1 / (1 - agent.rho.high**2 * weight / 4)
        mixed = yield from agent.mix(current, 1, codec)
        previous, current = current, previous + weight * (mixed - previous)
    return current


def blend(agent: Agent, memory: Memory, others: Sums, until: int) -> Process:
    """Adds one's own later samples to the `others`' sums, at no cost.

    The mixed mean is worth the samples of 1/Σw² agents, and is to be weighted so.
    """
    for step in range(agent.step + 1, until):
        own = yield from memory.until(step)
        others = others if memory.fading == 1 else others * memory.fading
        agent.publish(own.like(partial(_added, own, others)))


def _added(first: Sums, second: Sums) -> Array:
    return first.packed + second.packed
