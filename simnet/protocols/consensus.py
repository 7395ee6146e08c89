from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import ClassVar

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.protocol import Situation
from simnet.agent.rules import MEAN
from simnet.agent.transport import Process, Wait
from simnet.estimation.sums import Sums
from simnet.protocols.parts.acceleration import blend, chebyshev_mix
from simnet.protocols.parts.certified import StepOrTarget, Target, until_certified
from simnet.protocols.parts.combining import Combining
from simnet.protocols.parts.memory import Memory
from simnet.protocols.parts.private import Private
from simnet.schema.base import Count
from simnet.schema.errors import InputError

NEGATIVE_WEIGHTS = "W^T may have negative entries (use metropolis weights, or more rounds)"


class Consensus(Private, Combining):
    """Algorithm 1 of Xin, Chiu and Sundaram (arXiv:2209.06678).

    In each phase an agent copies its sums z = (α, β), sets z_i ← Σ_j W_ij z_j `rounds` (T) times,
    and publishes α β⁺ of the result. Its own sums are never overwritten.

    `chebyshev`, `blend` and a `stop` that is a target are not in the paper.
    """

    kind = "consensus"
    needs_symmetric_weights = True

    rounds: Count
    codec: Codec = FLOAT64
    chebyshev: bool = False
    blend: bool = False
    stop: StepOrTarget = None  # type: ignore[assignment]

    tunable: ClassVar = {"chebyshev": [False, True], "blend": [False, True]}

    def phase(self, agent: Agent, own: Sums, memory: Memory) -> Wait[Sums]:
        mix = (
            partial(chebyshev_mix, agent) if self.chebyshev else partial(agent.mix, rule=self.rule)
        )
        mixed = yield from mix(own, self.rounds, self.codec)
        memory.publish(mixed, lambda: 1 / self._worth(agent))
        return mixed

    def _worth(self, agent: Agent) -> float:
        """For how many agents' samples the mixed sums stand."""
        return agent.network_size if self.chebyshev else 1 / agent.spread(self.rounds).squares

    def run(self, agent: Agent) -> Process:
        if isinstance(self.stop, Target):
            yield from until_certified(agent, self, self.stop, self.phase)
            return
        memory = self.memory(agent)
        for step, next_phase in pairwise(chain(self.phases(agent.steps), [agent.steps + 1])):
            own = yield from memory.until(step)
            mixed = yield from self.phase(agent, own, memory)
            if self.blend:
                yield from blend(agent, memory, self._worth(agent) * mixed - own, next_phase)

    def stop_is_prefix(self) -> bool:
        return not (self.blend or self.certified_target())

    def certified_target(self) -> float | None:
        return self.stop.target if isinstance(self.stop, Target) else None

    def uses_masks(self) -> bool:
        return bool(self.certified_target())

    def last_step(self, steps: int) -> int:
        return steps if self.certified_target() else super().last_step(steps)

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if self.chebyshev and not situation.reliable:
            raise InputError(f"needs {situation.network.reliable_links}. Remove it.", "chebyshev")
        if self.chebyshev and self.rule != MEAN:
            raise InputError("speeds up only the rule mean. Remove it.", "chebyshev")
        if self.blend and self.privacy:
            raise InputError("adds samples that have no noise, and so cannot be private.", "blend")
        if self.certified_target() and (
            obstacle := next(self.obstacles_to_bounds(situation), None)
        ):
            raise InputError(f"cannot be certified: {obstacle}. Give a step instead.", "stop")

    def obstacles_to_bounds(self, situation: Situation) -> Iterator[str]:
        yield from self.obstacles_to_sums(situation, self.codec)
        if self.rule != MEAN:
            yield "the bounds cover only the rule mean"
        if self.chebyshev or self.blend:
            yield "the bounds do not cover chebyshev or blend"
        elif not situation.network.powers.nonnegative(self.rounds):
            yield NEGATIVE_WEIGHTS
