"""The linear model y = Θx + η with Gaussian features, and Θ given or from a system."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from simnet.data.correlated import Correlation, Correlator, DelayLine, correlation_matrix
from simnet.data.noise import Gaussian, Noise
from simnet.data.normals import Normals
from simnet.data.patterns import Profile, ProfileValues
from simnet.data.source import Reader, Samples, Source, check_width
from simnet.data.synthetic import Synthetic, SyntheticSource, Theta
from simnet.schema.assumptions import Assume
from simnet.schema.base import Array, Count, KeyedProblem, Matrix, NonNegative
from simnet.schema.errors import InputError, under
from simnet.schema.kernels import In2, Out3, compiles, kernel_for, lanes
from simnet.schema.randomness import Purpose, generator

#: A nudged Θ is chosen among draws of about so many numbers in all, by its first so many bits.
_NUDGED_NUMBERS, _NUDGED_BITS = 4096, 10
#: Samples are finished in pieces that stay in the processor's cache.
_CACHED_NUMBERS = 2**16
#: For a Θ with more, BLAS is faster than a kernel.
_FEW_ENTRIES = 16
#: As a share of the loudest, so that no sample weighs infinitely much.
_FAINTEST_NOISE = 1e-4


class GaussianData(Synthetic):
    """x ~ N(mean, sigma_x²) and y = Θx + η, where η has the standard deviation sigma_noise.

    With `drift`, each entry of Θ takes a normal step of that size before every sample. With
    `theta_spread`, each agent's Θ differs from the common one by normal entries of that size, which
    are drawn for each replicate.
    """

    sigma_noise: Profile = 1.0
    noise: Noise = Gaussian()
    correlation: Correlation = 0.0  # type: ignore[assignment]
    delay_line: bool = False
    drift: NonNegative = 0.0
    theta_spread: NonNegative = 0.0

    @model_validator(mode="after")
    def _one_signal(self) -> Self:
        if self.delay_line and isinstance(self.correlation, list):
            raise KeyedProblem("must be one number for a delay_line.", "correlation")
        return self


class Linear(GaussianData):
    kind = "linear"
    theta: Theta

    def nudged(self, seed: int, rng: np.random.Generator) -> Self:
        """Each entry is drawn from a range one step of a 2-bit codec wide.

        The largest keeps its power of two, which decides the bits that are needed. Few entries may
        all be lucky, so of many draws it takes the one whose rounding errors are most usual.
        """
        theta = self.settled_theta(self.theta, seed)
        if not (largest := np.abs(theta).max()):
            return self
        step = 2.0 ** math.floor(math.log2(largest))
        sizes = np.abs(theta).ravel() / step
        lows = np.minimum(sizes - 0.5, 1)
        lows[sizes.argmax()] = 1
        draws = lows + rng.random((1 + _NUDGED_NUMBERS // theta.size, theta.size))
        # In steps of each codec, a rounding error has the mean square 1/12.
        scaled = (draws * 2**bits for bits in range(_NUDGED_BITS))
        misses = np.array([np.mean((each - np.rint(each)) ** 2, axis=1) for each in scaled])
        usual = draws[np.abs(np.log(12 * misses)).max(axis=0).argmin()]
        moved = np.copysign(step, theta) * usual.reshape(theta.shape)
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
        super().__init__(data, np.ascontiguousarray(theta, float), agents, seed)
        self.data, self.drifts, self.reuses_readings = data, data.drift > 0, data.delay_line
        with under("sigma_noise"):
            self.sigma_noise = noise = ProfileValues.by_agent(data.sigma_noise, agents)
            if noise.low < 0:
                raise InputError(f"a standard deviation cannot be {noise.low}.")
        #: Of the features, if they are not independent.
        self.correlation = None
        if data.correlation or data.delay_line:
            with under("correlation"):
                self.correlation = correlation_matrix(data.correlation, self.theta.shape[1])
        if self.drifts:  # Noise this far below what a step does to y is as good as none.
            least = 1e-5 * (self.sigma_x.high + self.mean.largest_norm or 1)
            self.wander = max(noise.high / data.drift, least) ** -2
        self.limits = Assume(
            sigma_x=(self.sigma_x.low, self.sigma_x.high),
            sigma_noise=noise.high,
            mean_norm=self.mean.largest_norm,
            theta_norm=float(np.linalg.norm(self.theta, 2)),
        )
        departures = {
            "agents whose Θ differ": data.theta_spread > 0,
            "noise that differs among agents or steps": noise.low < noise.high,
            "noise that is not Gaussian": not isinstance(data.noise, Gaussian),
        }
        self.pooling_is_best = not any(departures.values())
        departures["correlated features"] = self.correlation is not None
        self.departures = [words for words, applies in departures.items() if applies]

    def truth_in(self, replicates: range) -> Array:
        if not self.data.theta_spread:
            return super().truth_in(replicates)
        generators = (generator(self.seed, Purpose.OWN_THETA, r) for r in replicates)
        own = np.stack(
            [g.standard_normal((*self.theta.shape, self.agents)) for g in generators], -1
        )
        return super().truth_in(replicates) + self.data.theta_spread * own

    @cached_property
    def feature_squares(self) -> Array:
        first = range(1, 2)
        squares = self.sigma_x.at(first) ** 2 + self.mean.at(first) ** 2
        return (squares * np.ones((1, self.theta.shape[1], 1, 1))).max(axis=(0, 2, 3))

    def weights(self, steps: range) -> Array | None:
        noise = self.sigma_noise
        if noise.low == noise.high:
            return None
        return noise.high / np.maximum(noise.at(steps), _FAINTEST_NOISE * noise.high)

    def open(self, replicates: range) -> Reader:
        def generators(purpose: Purpose, needed: object = True) -> list[np.random.Generator]:
            return [generator(self.seed, purpose, r) for r in replicates if needed]

        data, (outputs, features) = self.data, self.theta.shape
        normals, walk = (
            Normals(generators(Purpose.SAMPLES)),
            Normals(generators(Purpose.DRIFT, self.drifts)),
        )
        tails, correlate = (
            generators(Purpose.NOISE, not isinstance(data.noise, Gaussian)),
            self._correlator(),
        )
        shape, latest = (
            (features + outputs, self.agents, len(replicates)),
            self.truth_in(replicates),
        )
        # NumPy's generators are called one by one, so each call must draw enough to be worth it.
        numbers = _CACHED_NUMBERS if compiles() else max(_CACHED_NUMBERS, 2000 * len(replicates))
        at_once = max(1, numbers // math.prod(shape))

        def read(steps: range) -> Samples:
            nonlocal latest
            values, path = np.empty((len(steps), *shape)), None
            if self.drifts:
                moves = walk.fill(np.empty((len(steps), outputs, features, 1, len(replicates))))
                path = latest + np.cumsum(data.drift * moves, axis=0)
                latest = path[-1]
            for first in range(0, len(steps), at_once):
                some = slice(first, first + at_once)
                normals.fill(values[some])
                x, y = values[some, :features], values[some, features:]
                if correlate:
                    correlate(x)
                self.shift_and_scale(x, steps[some])
                data.noise.reshape(y, tails)
                self._respond(values[some], steps[some], latest if path is None else path[some])
            return Samples(values, features, truth=path)

        return read

    def _correlator(self) -> Correlator | None:
        if self.correlation is None:
            return None
        rho: Any = self.data.correlation
        return (
            DelayLine(self.correlation, rho)
            if self.data.delay_line
            else Correlator(self.correlation)
        )

    def _respond(self, samples: Array, steps: range, theta: Array) -> None:
        """Turns the noise below each x, which has unit variance, into its y."""
        x, y = samples[:, : self.theta.shape[1]], samples[:, self.theta.shape[1] :]
        sigma, is_common = self.sigma_noise.high, theta.size == self.theta.size and not self.drifts
        if self.sigma_noise.low < sigma or not is_common:
            y *= self.sigma_noise.at(steps)
            sigma = 1.0
        if is_common:
            respond = _respond if self.theta.size <= _FEW_ENTRIES else _respond_by_product
            respond(samples.reshape(*samples.shape[:2], -1), theta.reshape(self.theta.shape), sigma)
        else:
            y += np.einsum("...lnar,...nar->...lar", theta, x)


def _respond_by_product(samples: Array, theta: Array, sigma_noise: float) -> None:
    x, y = samples[:, : theta.shape[1]], samples[:, theta.shape[1] :]
    if sigma_noise != 1:
        y *= sigma_noise
    y += theta @ x


@kernel_for(_respond_by_product)
def _respond(samples: Out3, theta: In2, sigma_noise: float) -> None:
    """Turns the standard normal numbers below each x into its y."""
    (outputs, features), count = theta.shape, samples.shape[2]
    for t in range(len(samples)):
        for i in range(outputs):
            y = samples[t, features + i]
            for j in range(features):
                x, weight, kept = samples[t, j], theta[i, j], 1.0 if j else sigma_noise
                for b in lanes(0, count):
                    y[b] = kept * y[b] + weight * x[b]
