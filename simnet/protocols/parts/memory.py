"""An agent's sums when old samples fade, or when it needs Σ y² too."""

from typing import Annotated

import numpy as np
from pydantic import Field

from simnet.agent.agent import Agent
from simnet.agent.protocol import Scheduled
from simnet.agent.transport import Wait
from simnet.data.samples import Samples
from simnet.estimation.bounds import signal_size, sum_rounding
from simnet.estimation.packing import sum_products
from simnet.estimation.sums import Sums
from simnet.schema.base import Array, Positive

_BLOCK_STEPS = 64

_FAINTEST = 1e-30


class Blocks:
    """Fetches samples a block at a time, so that a long wait holds few of them.

    The fewer agents still draw, the more steps a block has.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent, self._steps = agent, _BLOCK_STEPS

    def towards(self, step: int) -> Wait[Samples]:
        agent = self._agent
        samples = yield from agent.samples_until(min(step, agent.step + self._steps))
        drawing = samples.held.shape[2]
        self._steps = _BLOCK_STEPS * agent.batch[0] // drawing if drawing else agent.steps
        return samples


class Forgetful(Scheduled):
    """With `forgetting` λ < 1, a sample that is k steps old has the weight λ^k."""

    forgetting: Annotated[Positive, Field(le=1)] = 1.0

    def stop_is_prefix(self) -> bool:
        return True


class Memory:
    """`fading` is the weight that the last call left to all that came before it."""

    def __init__(self, agent: Agent, forgetting: float = 1, with_squares: bool = False) -> None:
        self._agent, self._forgetting, self._blocks = agent, forgetting, Blocks(agent)
        self._from_samples = with_squares or forgetting < 1
        self._sums = Sums.zeros(agent.outputs, agent.features, agent.batch)
        #: Σ ‖y‖², if it was asked for.
        self.squares: Array = np.zeros(agent.batch)
        self.fading, self._peak = 1.0, np.zeros(agent.batch)

    def until(self, step: int) -> Wait[Sums]:
        """Wait for `step`, and return the sums up to it."""
        agent = self._agent
        if not self._from_samples:
            return (yield from agent.observe_until(step))
        self.fading = self._forgetting ** (step - agent.step)
        while agent.step < step:
            samples = yield from self._blocks.towards(step)
            fading = self._fading_over(len(samples.held))
            self._sums, self.squares = fading * self._sums, fading * self.squares
            if samples.held.size:
                ages = np.arange(len(samples.held))[::-1, None, None, None]
                faded = samples.held * self._forgetting ** (ages / 2)
                y = faded[:, agent.features :]
                self._sums += self._sums.like(samples.widened(sum_products(faded, agent.features)))
                self.squares += samples.widened(np.einsum("tl...,tl...->...", y, y))
        return self._sums

    def _fading_over(self, steps: int) -> Array | float:
        """Sums that nothing replaces stop fading before they underflow, which would give Θ = 0."""
        if self._forgetting == 1:
            return 1.0
        size = np.abs(self._sums.packed).max(axis=0)
        self._peak = np.maximum(self._peak, size)
        least = _FAINTEST * self._peak / (size + 1e-300)
        return np.clip(least, self._forgetting**steps, 1)

    def residual_squares(self, theta: Array) -> Array:
        """Σ ‖y − Θx‖², rounded up by what cancellation may have taken."""
        sums = self._sums
        fitted = np.einsum("ln...,nk...->lk...", theta, sums.beta)
        explained = np.einsum("ln...,ln...->...", theta, 2 * sums.alpha - fitted)
        terms = self.squares + signal_size(theta, sums.beta) ** 2
        rounding = sum_rounding(self._agent.step) * terms
        return np.maximum(self.squares - explained, 0) + rounding
