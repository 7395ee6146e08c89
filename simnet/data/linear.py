"""The linear model y = Θx + η with Gaussian features and noise, and Θ given or from a system."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from simnet.data.source import Reader, Samples, Source, check_width
from simnet.data.synthetic import Synthetic, SyntheticSource, Theta
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array, Count, Matrix, NonNegative
from simnet.schema.errors import InputError
from simnet.schema.randomness import Purpose, generator

_NUDGE = 0.05


class GaussianData(Synthetic):
    """x ~ N(mean, sigma_x²) and y = Θx + η with η ~ N(0, sigma_noise²), all independent.

    With `drift`, each entry of Θ takes a normal step of that size before every sample.
    """

    sigma_noise: NonNegative = 1.0
    drift: NonNegative = 0.0


class Linear(GaussianData):
    kind = "linear"
    theta: Theta

    def nudged(self, seed: int, rng: np.random.Generator) -> Self:
        theta = self.settled_theta(self.theta, seed)
        moved = theta + _NUDGE * np.abs(theta).max() * rng.uniform(-1, 1, theta.shape)
        return self.model_copy(update={"theta": moved.tolist()})

    def build(self, agents: Sequence[str], seed: int) -> Source:
        return LinearSource(self, self.settled_theta(self.theta, seed), len(agents), seed)


class System(GaussianData):
    """One sample is one trajectory of s' = As + Bu, y = Cs + Du, started at rest.

    x stacks the `horizon` inputs, the latest first, and y is the last output plus noise. So Θ is
    the row of Markov parameters [D, CB, CAB, ..., CA^(horizon − 2)B].
    """

    kind = "system"
    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix | None = None
    horizon: Count

    def build(self, agents: Sequence[str], seed: int) -> Source:
        a, b, c = np.array(self.A), np.array(self.B), np.array(self.C)
        states, inputs, outputs = len(a), b.shape[1], len(c)
        d = np.zeros((outputs, inputs)) if self.D is None else np.array(self.D)
        needed = [(states, states), (states, inputs), (outputs, states), (outputs, inputs)]
        for name, matrix, shape in zip("ABCD", (a, b, c, d), needed, strict=True):
            if matrix.shape != shape:
                raise InputError(
                    "is {} × {}. To fit the others, make it {} × {}.".format(*matrix.shape, *shape),
                    name,
                )
        check_width(outputs, inputs * self.horizon, "horizon")
        blocks, response = [d], b
        for _ in range(self.horizon - 1):
            if np.abs(response).max() > 1e50:
                raise InputError("the system's response overflows. Shorten it.", "horizon")
            blocks.append(c @ response)
            response = a @ response
        return LinearSource(self, np.hstack(blocks), len(agents), seed)


class LinearSource(SyntheticSource):
    def __init__(self, data: GaussianData, theta: Array, agents: int, seed: int) -> None:
        super().__init__(data, theta, agents, seed)
        self.sigma_noise, self.drift = data.sigma_noise, data.drift
        self.drifts = data.drift > 0
        if self.drifts:  # Noise this far below what a step does to y is as good as none.
            least = 1e-5 * (self.sigma_x.high + self.mean.largest_norm or 1)
            self.wander = max(data.sigma_noise / data.drift, least) ** -2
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
