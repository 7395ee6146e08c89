"""The linear model y = Θx + η with Gaussian features and noise."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from simnet.data.source import Reader, Samples, Source
from simnet.data.synthetic import Synthetic, SyntheticSource, Theta
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array, NonNegative
from simnet.schema.randomness import Purpose, generator


class GaussianData(Synthetic):
    """x ~ N(mean, sigma_x²) and y = Θx + η with η ~ N(0, sigma_noise²), all independent.

    With `drift`, each entry of Θ takes a normal step of that size before every sample.
    """

    sigma_noise: NonNegative = 1.0
    drift: NonNegative = 0.0

    @abstractmethod
    def true_theta(self, seed: int) -> Array: ...

    def build(self, agents: Sequence[str], seed: int) -> Source:
        return LinearSource(self, len(agents), seed)


class Linear(GaussianData):
    kind = "linear"
    theta: Theta

    def true_theta(self, seed: int) -> Array:
        return self.settled_theta(self.theta, seed)


class LinearSource(SyntheticSource):
    def __init__(self, data: GaussianData, agents: int, seed: int) -> None:
        super().__init__(data, data.true_theta(seed), agents, seed)
        self.sigma_noise, self.drift = data.sigma_noise, data.drift
        self.drifts = data.drift > 0
        self.limits = Assume(
            sigma_x=(self.sigma_x.low, self.sigma_x.high),
            sigma_noise=data.sigma_noise,
            mean_norm=self.mean.largest_norm,
            theta_norm=float(np.linalg.norm(self.theta, 2)),
        )

    def open(self, replicates: range) -> Reader:
        generators = [generator(self.seed, Purpose.SAMPLES, r) for r in replicates]
        walkers = [generator(self.seed, Purpose.DRIFT, r) for r in replicates if self.drift]
        outputs, features = self.theta.shape
        latest = self.theta[..., None]

        def read(steps: range) -> Samples:
            nonlocal latest
            values = standard_normals(generators, (len(steps), features + outputs, self.agents))
            x, y = values[:, :features], values[:, features:]
            self.shift_and_scale(x, steps)
            if self.sigma_noise != 1:
                y *= self.sigma_noise
            if not self.drift:
                y += (self.theta @ x.reshape(len(steps), features, -1)).reshape(y.shape)
                return Samples(values, features)
            moves = self.drift * standard_normals(walkers, (len(steps), outputs, features))
            path = latest + np.cumsum(moves, axis=0)
            latest = path[-1]
            y += np.einsum("tlnr,tnar->tlar", path, x)
            return Samples(values, features, truth=path[..., None, :])

        return read


def standard_normals(generators: Sequence[np.random.Generator], shape: tuple[int, ...]) -> Array:
    """Normal numbers of shape (*shape, replicates), each replicate from its own generator."""
    if len(generators) == 1:
        return generators[0].standard_normal((*shape, 1))
    values = np.empty((*shape, len(generators)))
    flat = values.reshape(-1, len(generators))
    # Turning a few replicates at a time keeps the transposition in the cache.
    drawn = np.empty((min(32, len(generators)), len(flat)))
    for first in range(0, len(generators), len(drawn)):
        group = generators[first : first + len(drawn)]
        for row, source in zip(drawn, group, strict=False):
            source.standard_normal(out=row)
        flat[:, first : first + len(group)] = drawn[: len(group)].T
    return values
