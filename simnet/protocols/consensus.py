from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from simnet.agent.agent import Agent, Process, Wait
from simnet.agent.codecs import FLOAT64, AnyCodec
from simnet.agent.protocol import Situation
from simnet.estimation.sums import Sums
from simnet.protocols.parts.certified import Certifier, Target
from simnet.protocols.parts.memory import Forgetful, Memory
from simnet.schema.base import AS_SETTINGS, Count, Whole, also_accepts
from simnet.schema.errors import InputError


def _step_or_target(given: Any, step: ValidatorFunctionWrapHandler) -> Any:
    return Target.model_validate(given) if isinstance(given, dict | Target) else step(given)


class Consensus(Forgetful):
    """Algorithm 1 of Xin, Chiu and Sundaram (arXiv:2209.06678).

    In each phase an agent copies its sums z = (α, β), sets z_i ← Σ_j W_ij z_j `rounds` (T) times,
    and publishes α β⁺ of the result. Its own sums are never overwritten.

    `chebyshev` combines the last two iterates so that T rounds contract by 1/cosh(T arccosh(1/ρ))
    instead of ρ^T. `blend` adds the agent's own later samples to the last result, at no cost.
    """

    kind = "consensus"

    rounds: Count
    codec: AnyCodec = FLOAT64
    chebyshev: bool = False
    blend: bool = False
    stop: Annotated[
        Whole | None, WrapValidator(_step_or_target), AS_SETTINGS, also_accepts(Target)
    ] = None

    @property
    def goal(self) -> Target | None:
        stop: object = self.stop
        return stop if isinstance(stop, Target) else None

    def run(self, agent: Agent) -> Process:
        if self.goal:
            yield from self._run_until_certified(agent, self.goal)
            return
        memory = Memory(agent, self.forgetting)
        for step, next_phase in pairwise(chain(self.phases(agent.steps), [agent.steps + 1])):
            own = yield from memory.until(step)
            mixed = yield from self._average(agent, own)
            agent.publish(mixed)
            if self.blend:
                yield from self._blend(agent, memory, mixed, own, next_phase)

    def _average(self, agent: Agent, own: Sums) -> Wait[Sums]:
        if not self.chebyshev:
            return (yield from agent.mix(own, self.rounds, self.codec))
        previous, current, weight = own, (yield from agent.mix(own, 1, self.codec)), 2.0
        for _ in range(self.rounds - 1):
            weight = 1 / (1 - agent.rho.high**2 * weight / 4)
            mixed = yield from agent.mix(current, 1, self.codec)
            previous, current = current, previous + weight * (mixed - previous)
        return current

    def _blend(self, agent: Agent, memory: Memory, mixed: Sums, own: Sums, until: int) -> Process:
        """The mean is worth the samples of 1/Σw² agents, and is weighted so."""
        worth = agent.network_size if self.chebyshev else 1 / agent.spread(self.rounds).squares
        others = (worth * mixed - own).packed
        for step in range(agent.step + 1, until):
            own = yield from memory.until(step)
            others = others if self.forgetting == 1 else others * memory.fading
            agent.publish(own.after(others.__add__))

    def _run_until_certified(self, agent: Agent, goal: Target) -> Process:
        certifier = Certifier(agent, goal, self.rounds, self.phase_count(agent.steps))
        memory = Memory(agent, with_squares=certifier.learns_noise)

        def phase(own: Sums) -> Process:
            mixed = yield from agent.mix(own, self.rounds)
            agent.publish(mixed, where=certifier.going_on)
            yield from certifier.decide(mixed, own, memory)

        for step in self.phases(agent.steps):
            yield from agent.when(certifier.going_on, phase((yield from memory.until(step))))
            if not np.any(certifier.going_on):
                return

    def stop_is_prefix(self) -> bool:
        return not (self.blend or self.goal)

    def certified_target(self) -> float | None:
        return self.goal.target if self.goal else None

    def uses_masks(self) -> bool:
        return bool(self.goal)

    def last_step(self, steps: int) -> int:
        return steps if self.goal else super().last_step(steps)

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if self.chebyshev and not situation.reliable:
            raise InputError("needs links without loss or faults. Remove it.", "chebyshev")
        for obstacle in self.obstacles_to_bounds(situation) if self.goal else ():
            raise InputError(f"cannot be certified: {obstacle}. Give a step instead.", "stop")

    def obstacles_to_bounds(self, situation: Situation) -> Iterator[str]:
        yield from situation.obstacles_to_bounds(self.codec, self.forgetting)
        if self.chebyshev or self.blend:
            yield "the bounds do not cover chebyshev or blend"
        elif not situation.powers().nonnegative(self.rounds):
            yield "W^T may have negative entries (use metropolis weights, or more rounds)"
