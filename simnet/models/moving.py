"""What all models of a state that moves share: a Kalman filter is the best that can be done."""

from abc import abstractmethod

import numpy as np

from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.kalman import Belief, Dynamics, Information
from simnet.models.estimator import Estimator
from simnet.models.model import Model
from simnet.schema.base import Array


class Moving(Model):
    """Samples are whitened measurements, so that α = Σ y xᵀ and β = Σ x xᵀ are information."""

    #: If the model fixes them: the β that each agent measures in a step, (n, n, agents, 1).
    known_information: Array | None = None

    @property
    @abstractmethod
    def dynamics(self) -> Dynamics: ...

    def prior(self, batch: tuple[int, int], worth: float = 1) -> Belief:
        covariance = worth * self.dynamics.P0[..., None, None] + np.zeros((batch[0], 1))
        return Belief(np.zeros((*self.shape, *batch)), covariance)

    def measured(self, samples: Samples, step: int, ids: Array) -> Information:
        """Of the samples of one step, at the agents with these numbers."""
        values = samples.values
        if (weights := self.source.weights(range(step, step + 1))) is not None:
            values = values * weights.take(ids[:, 0], axis=-2, mode="clip")
        x, y = values[:, : self.features], values[:, self.features :]
        is_shared = self.known_information is not None and samples.held_present is None
        x = x[..., :1] if is_shared else x
        return Information(*(np.einsum("tl...,tn...->ln...", each, x) for each in (y, x)))


class Filtered(Estimator):
    """The Kalman filter of each agent's own measurements, or the central one of all."""

    def __init__(self, model: Moving, stream: Stream, central: bool) -> None:
        super().__init__(stream)
        self._model, self._central, self.shared_as = model, central, ("kalman", central)
        self._ids, self._step = np.arange(stream.batch[0])[:, None], 0
        self._belief = model.prior((1 if central else stream.batch[0], stream.batch[1]))

    def at(self, steps: list[int]) -> list[Array]:
        return [self._estimate_at(step) for step in steps]

    def exists(self, steps: list[int]) -> None:
        return None

    def reach(self, step: int) -> None:
        self._estimate_at(step)

    def _estimate_at(self, last: int) -> Array:
        model, everyone = self._model, slice(None)
        for step in range(self._step + 1, last + 1):
            samples = self.stream.samples(range(step, step + 1), everyone, everyone, copy=False)
            measured = model.measured(samples, step, self._ids)
            measured = measured.pooled() if self._central else measured
            self._belief, self._step = (
                self._belief.predicted(model.dynamics).updated(measured),
                step,
            )
        return self._belief.estimate
