"""y = Θx + η, where each entry of Θ takes a normal step before every sample."""

import numpy as np

from simnet.data.samples import Samples
from simnet.data.stream import Stream
from simnet.estimation.packing import trapezoid
from simnet.estimation.sums import Sums
from simnet.models.estimator import Estimator, Recursive
from simnet.models.least_squares import LeastSquares


class RandomWalk(LeastSquares):
    def pooled(self, stream: Stream) -> Estimator:
        return _Kalman(stream, self.source.wander)


class _Kalman(Recursive):
    """The Kalman filter in information form, from no prior knowledge.

    With q the variance of a step over that of the noise, each step does

        (α, β) ← (α, β)(I + qβ)⁻¹ + Σ_agents (y xᵀ, x xᵀ),    Θ = α β⁺.
    """

    def __init__(self, stream: Stream, wander: float) -> None:
        super().__init__(stream)
        self._wander, self._shape = wander, (stream.outputs, stream.features)
        #: [β | αᵀ] of each replicate.
        self._state = np.zeros((stream.batch[1], stream.features, sum(self._shape)))

    def learn(self, samples: Samples, each: bool) -> list[Sums]:
        features, rows = samples.features, samples.held.transpose(0, 3, 1, 2)
        states, identity = rows[:, :, :features] @ rows.swapaxes(2, 3), np.eye(features)
        for state in states:
            inflation = identity + self._wander * self._state[..., :features]
            state += np.linalg.solve(inflation, self._state)
            self._state = state
        packed = states[0 if each else -1 :].transpose(0, 2, 3, 1)[:, *trapezoid(*self._shape)]
        return [Sums(numbers[:, None], *self._shape) for numbers in packed]
