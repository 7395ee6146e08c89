"""An agent's sums when old samples fade, or when it needs Σ y² too."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from simnet.agent.agent import Agent
from simnet.agent.protocol import Scheduled
from simnet.agent.transport import Wait
from simnet.data.fading import FadingSums
from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.bounds import signal_size, sum_rounding
from simnet.estimation.matrices import product
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimator
from simnet.models.least_squares import Faded
from simnet.models.model import Model
from simnet.schema.base import MAX_STEPS, Array, Positive
from simnet.schema.ranges import Values, between


class Blocks:
    """Fetches samples a block at a time, so that a long wait holds few of them."""

    def __init__(self, agent: Agent, longest: int = MAX_STEPS) -> None:
        self._agent, self._longest, self._steps = agent, longest, 1

    def towards(self, step: int) -> Wait[Samples]:
        agent = self._agent
        samples = yield from agent.samples_until(min(step, agent.step + self._steps))
        self._steps = samples.next_block(self._longest)
        return samples


class Forgetful(Scheduled):
    """With `forgetting` λ < 1, a sample that is k steps old has the weight λ^k."""

    forgetting: Annotated[Positive, Field(le=1)] = 1.0

    @classmethod
    def tunable_for(cls, model: Model) -> dict[str, Values]:
        shares = between(1e-4, 0.9) if model.source.drifts else [0]
        values = [round(1 - share, 9) for share in shares]
        return super().tunable_for(model) | {"forgetting": values}

    def stop_is_prefix(self) -> bool:
        return True

    def alone(self, model: Model, stream: Stream) -> Estimator:
        return Faded(stream, self.forgetting) if self.forgetting < 1 else model.local(stream)


class Memory:
    """`fading` is the weight that the last call left to all that came before it."""

    def __init__(self, agent: Agent, forgetting: float = 1, with_squares: bool = False) -> None:
        self._agent, self._faded = agent, FadingSums(agent.model.shape, agent.batch, forgetting)
        self._blocks = Blocks(agent, self._faded.longest_block)
        self._from_samples = with_squares or forgetting < 1
        self._sums = Sums(self._faded.packed, agent.outputs, agent.features)
        #: Σ ‖y‖², if it was asked for.
        self.squares: Array = np.zeros(agent.batch)
        self.fading = 1.0

    def until(self, step: int) -> Wait[Sums]:
        """Wait for `step`, and return the sums up to it."""
        agent, faded = self._agent, self._faded
        if not self._from_samples:
            return (yield from agent.observe_until(step))
        self.fading = faded.forgetting ** (step - agent.step)
        fades = faded.forgetting < 1
        while agent.step < step:
            samples = yield from self._blocks.towards(step)
            y = (faded.add(samples) if fades else samples.held)[:, agent.features :]
            squares = samples.widened(np.einsum("tl...,tl...->...", y, y))
            self.squares = faded.fading * self.squares + squares
        self._sums = (
            self._sums.like(faded.packed) if fades else (yield from agent.observe_until(step))
        )
        return self._sums

    def estimate(self, combined: Sums, squares: Callable[[], Array | float]) -> Sums | Array:
        """What to publish of a weighted sum of the agents' sums. `squares` gives Σw²."""
        return combined

    def centre_on(self, estimate: Sums | Array, where: Array | bool = True) -> None:
        """Takes note of an estimate that rests only on what was sent."""

    def publish(self, combined: Sums, squares: Callable[[], Array | float]) -> None:
        self._agent.publish(estimate := self.estimate(combined, squares))
        self.centre_on(estimate)

    def residual_squares(self, theta: Array) -> Array:
        """Σ ‖y − Θx‖², rounded up by what cancellation may have taken."""
        sums = self._sums
        fitted = product(theta, sums.beta)
        explained = np.einsum("ln...,ln...->...", theta, 2 * sums.alpha - fitted)
        terms = self.squares + signal_size(theta, sums.beta) ** 2
        rounding = sum_rounding(self._agent.model.source.most_rows_until(self._agent.step)) * terms
        return np.maximum(self.squares - explained, 0) + rounding
