"""The root's side of `residual`: iterative refinement with a stale curvature."""

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import Codec
from simnet.estimation.matrices import (
    apply,
    batch_first,
    batch_last,
    cholesky,
    congruent,
    diagonal,
    dot,
    invert,
    made_definite,
    product,
    transposed,
)
from simnet.schema.base import Array

#: What the root asks for next: nothing; the residuals' changes; the residuals; β and then those.
DONE, AGAIN, AFRESH, REFRESH = range(4)

CURVATURE_BITS = 20

#: Shares of the diagonal that lift β above its rounding in transit, and in float64.
_TRANSIT_RIDGE, _SUMS_RIDGE = 2.0**-CURVATURE_BITS, 1e-14
#: A curvature is rescaled down to this share of what was sent, and then it is sent again.
_LEAST_SCALE = 1e-3
#: Relative errors of the curvature that are worth a refresh, and that forbid a step.
_STALE, _UNUSABLE = 0.3, 0.7
#: After a step of this many standard errors, the residuals are smaller than their changes.
_LONG_STEP = 10
_WORTH_ROTATING = 4
_REMEMBERED = 1e-2
#: By this factor β must differ from what fading alone would have left, to count as news.
_NEWS = 10


class Refinement:
    """Arrays are in the shared basis, and end in (1, replicates).

    Sizes are squared, and measured by the curvature, so that σ² n l is one standard error.
    """

    def __init__(self, agent: Agent, tolerance: float, codec: Codec, forgets: bool) -> None:
        features, replicates = agent.features, agent.batch[1]
        self._tolerance, self._codec = tolerance, codec
        self._identity = np.eye(features)[..., None, None]
        self._curvature: Array = self._identity + np.zeros((1, replicates))
        self._noise, self._staleness, self._last_size = np.zeros((3, 1, replicates))
        self._scale, self._size = np.ones((2, 1, replicates))
        self._least_loss, self._astray = self._scale * np.inf, np.zeros((1, replicates), bool)
        self._floor = _CurvatureFloor(features, replicates) if forgets else None

    def rebase(self, beta: Array, basis: Array, codec: Codec, where: Array) -> tuple[Array, Array]:
        """A rounded triangular F that makes β about I in the basis FB, and where it rotates.

        A direction that β cannot resolve is only stretched by a bounded factor, and the next
        refresh sees it more clearly.
        """
        beta, n = np.where(where, beta, self._identity), len(beta)
        original = np.abs(diagonal(congruent(invert(basis), beta)))
        ridge = congruent(basis, self._identity * np.where(original > 0, _SUMS_RIDGE * original, 1))
        blur = self._identity * _TRANSIT_RIDGE * n**0.5 * np.abs(diagonal(beta + ridge))
        beta = made_definite(beta + ridge + blur, 1e-15)
        if self._floor:
            beta = self._floor.raised(beta, ridge + blur, where)
        scaling = self._identity / np.sqrt(diagonal(beta))
        values = np.linalg.eigvalsh(batch_first(congruent(scaling, beta)))
        rotates = where & (values[..., -1] > _WORTH_ROTATING * values[..., 0])
        whitening = invert(cholesky(beta)) * np.tri(n)[..., None, None]
        factor = codec.round(np.where(rotates, whitening, scaling))
        self._curvature = np.where(where, congruent(factor, beta), self._curvature)
        if self._floor:
            self._floor.rebase(factor, where)
        self._scale = np.where(where, 1, self._scale)
        blurred = np.linalg.eigvalsh(batch_first(congruent(whitening, blur)))[..., -1]
        self._staleness = np.where(where, blurred, self._staleness)
        self.lose_track(where)
        return factor, rotates

    def lose_track(self, where: Array) -> None:
        """Other agents are behind the next sums, so comparing them with the last says nothing."""
        self._last_size = np.where(where, np.inf, self._last_size)

    def fade(self, fading: float) -> None:
        if self._floor:
            self._floor.fade(fading)

    def rescale(self, probe: Array, image: Array) -> None:
        """Begin a phase from `image` = β `probe`, whose miss stands for a step's."""
        expected = apply(self._curvature, probe)
        scale = np.clip(dot(image, probe) / dot(expected, probe), _LEAST_SCALE / self._scale, 1e12)
        self._scale = self._scale * scale
        miss = image / scale - expected
        staleness = np.sqrt(dot(miss, apply(invert(self._curvature), miss)) / dot(expected, probe))
        # One probe can be lucky, and staleness does not go away by itself.
        self._staleness = np.maximum(staleness, 0.7 * self._staleness)
        self._curvature = self._curvature * scale
        self._last_size = np.full_like(scale, np.inf)

    def step(
        self, residual: Array, checks: Array | None, samples: int, where: Array
    ) -> tuple[Array, Array]:
        """The rounded correction, and the next order.

        `checks` may hold Σ ‖y − Θ̄x‖² over about `samples` samples, and the squared error
        that rounding may have added to `residual` on the way up.
        """
        inverse = invert(self._curvature)
        step = product(residual, inverse)
        size = _inner(step, residual)
        # What a step left undone shows how stale the curvature is along it.
        matters = size > self._tolerance**2 * len(inverse) * self._noise
        shrinkage = np.sqrt(size / (self._last_size + 1e-300)) * matters
        staleness = np.maximum(self._staleness, shrinkage)
        rounded = self._codec.round(step.reshape(-1, *step.shape[2:])).reshape(step.shape)
        left = 4 * staleness**2 * size + _inner(
            step - rounded, product(step - rounded, self._curvature)
        )
        if checks is not None:
            # Both are rounded, so a loss that the step mostly explains says nothing of the noise.
            noise = np.maximum(checks[0] - 1.5 * size, 0) / samples
            self._noise = np.where(where, noise, self._noise)
            left = left + checks[1] * diagonal(inverse).mean(axis=0)
        standard = len(inverse) * self._noise
        again = (left > self._tolerance**2 * standard) | (staleness >= _UNUSABLE)
        order = np.where(size > _LONG_STEP**2 * standard, AFRESH, AGAIN)
        order = np.where(again, np.where(staleness > _STALE, REFRESH, order), DONE)
        self._last_size = np.where(where, size, self._last_size)
        self._staleness = np.where(where & (size > standard), staleness, self._staleness)
        self._size = size
        return np.where(staleness < _UNUSABLE, rounded, 0), order

    def doubts(
        self, checks: Array | None, samples: Array, partial: Array, where: Array
    ) -> tuple[Array, Array, Array]:
        """Where the latest step is wrong, where it is long, and where Θ̄ has gone astray.

        Where β and the residuals are of `partial` sets of agents, steps can grow. No true step
        explains more than the whole loss, and no good Θ̄ has four times the loss of an earlier one.
        That limit doubles with each phase, since the noise may have risen.
        """
        features = len(self._curvature)
        long = partial & (self._size > _LONG_STEP**2 * features * self._noise)
        if checks is None:
            self._least_loss = 2 * self._least_loss
            return long, long, partial & self._astray
        loss, known = checks[0] / np.maximum(samples, 1), where & (samples > 4 * features)
        self._astray = np.where(where, loss > 4 * self._least_loss, self._astray)
        self._least_loss = np.where(known, np.minimum(self._least_loss, loss), self._least_loss)
        return partial & (self._size > 1.1 * checks[0]), long, partial & self._astray


class _CurvatureFloor:
    """Under forgetting, a stuck or silent feature makes a standard error grow without limit.

    An error that is small in standard errors then grows too. So in a direction without news, the
    curvature stays at a hundredth of what it last was, and the estimate stays where it is.
    """

    def __init__(self, features: int, replicates: int) -> None:
        #: β as of the last news in each direction, and what fading has left of that.
        self._informed, self._faded = np.zeros((2, features, features, 1, replicates))

    def fade(self, fading: float) -> None:
        self._faded = self._faded * fading

    def rebase(self, factor: Array, where: Array) -> None:
        self._informed = np.where(where, congruent(factor, self._informed), self._informed)
        self._faded = np.where(where, congruent(factor, self._faded), self._faded)

    def raised(self, beta: Array, rounding: Array, where: Array) -> Array:
        """`beta` is definite, and up to `rounding` of it may be no information at all."""
        first = ~self._informed.any(axis=(0, 1))
        root = cholesky(made_definite(np.where(first, beta, self._informed), 1e-15))
        values, vectors = np.linalg.eigh(batch_first(congruent(invert(root), beta)))
        # In these directions the informed β is I, and this one is diagonal.
        share, back = np.moveaxis(values, -1, 0), product(root, batch_last(vectors))
        left, noise = (diagonal(congruent(invert(back), each)) for each in (self._faded, rounding))
        news = first | (share > _NEWS * (left + noise)) | (_NEWS * share < left)

        def matrix(shares: Array) -> Array:
            return product(back * shares, transposed(back))

        self._informed = np.where(where, matrix(np.where(news, share, 1)), self._informed)
        self._faded = np.where(where, matrix(np.where(news, share, left)), self._faded)
        return beta + matrix(np.where(news, 0, np.maximum(_REMEMBERED - share, 0)))


def _inner(first: Array, second: Array) -> Array:
    return np.abs(np.einsum("ln...,ln...->...", first, second))
