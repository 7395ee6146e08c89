"""Sums from which no single sample can be told."""

from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from simnet.agent.agent import Agent
from simnet.agent.codecs import Codec
from simnet.agent.protocol import Needs, Situation
from simnet.agent.transport import Wait
from simnet.data.fading import FadingSums
from simnet.data.samples import Samples
from simnet.estimation.matrices import product
from simnet.estimation.privacy import clipped, noise_multiplier, noise_scales, repaired, sensitivity
from simnet.estimation.sums import Sums
from simnet.protocols.parts.memory import Forgetful, Memory
from simnet.schema.base import Array, Number, Section
from simnet.schema.errors import InputError

_Bound = Annotated[Number, Field(ge=1e-30, le=1e30)]


class Privacy(Section):
    """All that an agent sends is (ε, δ)-private. The bounds must not come from the data."""

    epsilon: Annotated[Number, Field(ge=1e-4, le=1e4)]
    delta: Annotated[Number, Field(ge=1e-30, le=0.5)]
    x_bound: _Bound
    y_bound: _Bound
    centre: bool = True

    @property
    def sigma(self) -> float:
        return noise_multiplier(self.epsilon, self.delta) * sensitivity(self.x_bound, self.y_bound)

    def weight(self, samples: Array) -> Array:
        """Of an increment of so many samples: its signal over its variance, N / (N v + σ²).

        So it grows with N where the noise rules, and is even where that is slight. A sample's
        variance v is guessed from bounds of three standard deviations.
        """
        return np.asarray(samples / (samples + (9 * self.sigma / self.x_bound / self.y_bound) ** 2))


class Private(Forgetful):
    """A protocol that sends only what its `memory` gives, and so can keep it private."""

    privacy: Privacy | None = None

    def memory(self, agent: Agent) -> Memory:
        if self.privacy:
            return PrivateMemory(agent, self.forgetting, self.privacy)
        return Memory(agent, self.forgetting)

    def needs(self) -> Needs:
        needs = super().needs()
        return needs._replace(random=True) if self.privacy else needs

    def check(self, situation: Situation) -> None:
        super().check(situation)
        if self.privacy and situation.model.source.reuses_readings:
            problem = "protects one sample, but lags and delay lines put a reading into several."
            raise InputError(f"{problem} Remove them.", "privacy")

    def obstacles_to_sums(self, situation: Situation, codec: Codec) -> Iterator[str]:
        yield from situation.obstacles_to_bounds(codec, self.forgetting)
        if self.privacy:
            yield "the bounds do not cover the noise of privacy"


class PrivateMemory(Memory):
    """Each phase clips the new rows, and adds noise once, to their sums.

    A sample is in one such increment, so further phases and rounds cost no ε. With `centre`, y
    gives way to the residual y − Θ̄x about the latest private estimate, which a smaller bound
    covers. Its noisy sums (r, β) give α = r + Θ̄β.
    """

    def __init__(self, agent: Agent, forgetting: float, privacy: Privacy) -> None:
        super().__init__(agent, forgetting)
        self._privacy, self._forgetting = privacy, forgetting
        self._centre = np.zeros((*agent.model.shape, *agent.batch))
        #: One's samples so far, and the variance of the noise in one's sums.
        self._count, self._variance = np.zeros((2, *agent.batch))
        #: One who has few samples still hears the others' noise: that of a full first increment.
        self._least = 0.0

    def until(self, step: int) -> Wait[Sums]:
        agent, sigma = self._agent, self._privacy.sigma
        length, new = (
            step - agent.step,
            FadingSums(agent.model.shape, agent.batch, self._forgetting),
        )
        while agent.step < step:
            new.add(self._clipped((yield from self._blocks.towards(step))))
        noise = noise_scales(*agent.model.shape) * agent.rng.standard_normal(new.packed.shape)
        released = self._sums.like(new.packed + sigma * noise)
        increment = Sums.of(released.alpha + product(self._centre, released.beta), released.beta)
        count, self._count = agent.sample_count() - self._count, agent.sample_count()
        self.fading, weight = self._forgetting**length, self._privacy.weight(count)
        self._sums = self.fading * self._sums + weight * increment
        self._variance = self.fading**2 * self._variance + (weight * sigma) ** 2
        self._least = self._least or float(self._privacy.weight(np.array(length)) * sigma) ** 2
        return self._sums

    def _clipped(self, samples: Samples) -> Samples:
        features, privacy = samples.features, self._privacy
        centre = samples.narrowed(self._centre)
        rows = clipped(samples.held, features, privacy.x_bound, privacy.y_bound, centre)
        return Samples(rows, features, None, None, samples.drawing, samples.row_steps)

    def estimate(self, combined: Sums, squares: Callable[[], Array | float]) -> Array:
        variance = np.maximum(self._variance, self._least) * squares()
        at_root = combined.packed.shape[1] < len(variance)
        return repaired(combined, self._agent.at_root(variance) if at_root else variance)

    def centre_on(self, estimate: Sums | Array, where: Array | bool = True) -> None:
        if self._privacy.centre and isinstance(estimate, np.ndarray):
            usable = where & np.isfinite(estimate).all(axis=(0, 1))
            self._centre = np.where(usable, estimate, self._centre)
