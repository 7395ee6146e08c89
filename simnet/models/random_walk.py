"""y = Θx + η, where each entry of Θ takes a normal step before every sample."""

from functools import cached_property

import numpy as np

from simnet.data.samples import Samples
from simnet.data.source import Source
from simnet.data.stream import Stream
from simnet.estimation.kalman import Dynamics
from simnet.estimation.packing import trapezoid
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimator, Recursive
from simnet.models.least_squares import LeastSquares
from simnet.models.moving import Moving

#: A prior so many times as wide as one sample leaves the first estimates to the data.
_DIFFUSE = 1e8


class RandomWalk(LeastSquares, Moving):
    """Variances are in units of the loudest noise's."""

    def pooled(self, stream: Stream) -> Estimator:
        return _Kalman(stream, self.source)

    @cached_property
    def dynamics(self) -> Dynamics:
        identity, squares = np.eye(self.features), self.source.feature_squares
        prior = _DIFFUSE / np.where(squares > 0, squares, 1) * identity
        return Dynamics(identity, self.source.wander * identity, prior)


class _Kalman(Recursive):
    """The Kalman filter in information form, from no prior knowledge.

    `Filtered` gives the same but for its prior. A = I lets this one take a block of steps at once,
    which is faster. With q the variance of a step over that of the noise, each step does

        (α, β) ← (α, β)(I + qβ)⁻¹ + Σ_agents (y xᵀ, x xᵀ),    Θ = α β⁺.
    """

    def __init__(self, stream: Stream, source: Source) -> None:
        super().__init__(stream)
        self._source, self._shape = source, (stream.outputs, stream.features)
        #: [β | αᵀ] of each replicate.
        self._state = np.zeros((stream.batch[1], stream.features, sum(self._shape)))

    def learn(self, samples: Samples, each: bool) -> list[Sums]:
        weights = self._source.weights(range(self._step + 1 - len(samples.held), self._step + 1))
        held = samples.held if weights is None else samples.narrowed(samples.values * weights)
        features, rows = samples.features, held.transpose(0, 3, 1, 2)
        states, identity = rows[:, :, :features] @ rows.swapaxes(2, 3), np.eye(features)
        for state in states:
            inflation = identity + self._source.wander * self._state[..., :features]
            state += np.linalg.solve(inflation, self._state)
            self._state = state
        packed = states[0 if each else -1 :].transpose(0, 2, 3, 1)[:, *trapezoid(*self._shape)]
        return [Sums(numbers[:, None], *self._shape) for numbers in packed]
