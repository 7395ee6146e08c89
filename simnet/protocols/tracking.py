from functools import partial

from simnet.agent.agent import Agent
from simnet.agent.codecs import FLOAT64, Codec
from simnet.agent.transport import Process
from simnet.estimation.sums import Sums
from simnet.protocols.parts.combining import Combining
from simnet.protocols.parts.private import Private
from simnet.schema.base import Count


class Tracking(Private, Combining):
    """Space-time diffusion (Xiao, Boyd and Lall, 2006).

    An agent keeps its mixed sums z from phase to phase, and adds only what is new:

        z_i ← Σ_j (W^T)_ij (z_j + the sums of j's samples since the last phase).

    Old samples have been mixed many times over, so one round a phase is usually enough.
    """

    kind = "tracking"
    needs_symmetric_weights = True

    rounds: Count = 1
    codec: Codec = FLOAT64

    def run(self, agent: Agent) -> Process:
        memory = self.memory(agent)
        mixed = counted = Sums.zeros(agent.outputs, agent.features, agent.batch)
        for phase, step in enumerate(self.phases(agent.steps), 1):
            own = yield from memory.until(step)
            updated, counted = memory.fading * (mixed - counted) + own, own
            mixed = yield from agent.mix(updated, self.rounds, self.codec, rule=self.rule)
            memory.publish(mixed, partial(self._squares, agent, phase))

    def _squares(self, agent: Agent, phases: int) -> float:
        """Σw² of a typical increment, which has been through about half of the phases."""
        return agent.spread(self.rounds << max(0, phases.bit_length() - 2)).squares
