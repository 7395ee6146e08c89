"""Measures of an estimate on a table, which do not depend on the features' units."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simnet.estimation.likelihood import Likelihood
from simnet.schema.base import Array


class Measure(ABC):
    @abstractmethod
    def of(self, differences: Array) -> Array:
        """From estimates less the truth, (l, n, scores, agents or 1, replicates)."""

    def over_agents(self, values: Array) -> Array:
        """From (..., agents, replicates)."""
        return values.mean(axis=-2)


class _OnOwnRows(Measure):
    """Agents count by their rows. One without any has NaN."""

    _rows: Array

    def _per_row(self, totals: Array) -> Array:
        """An estimate that has overflowed predicts infinitely badly."""
        return np.where(np.isnan(totals), np.inf, totals) / np.where(self._rows, self._rows, np.nan)

    def over_agents(self, values: Array) -> Array:
        return np.sum(values * self._rows, axis=-2, where=self._rows > 0) / self._rows.sum()


def _whitened(root: Array, differences: Array) -> Array:
    shape = differences.shape
    return (root @ differences.reshape(*shape[:2], -1)).reshape(shape)


class StandardErrors(Measure):
    """√(Δᵀ V⁻¹ Δ) = ‖RΔ‖ / σ, for the pooled covariance V = σ² (RᵀR)⁻¹; the largest over responses.

    By Cauchy and Schwarz, that is the most standard errors by which any contrast aᵀθ is off.
    """

    def __init__(self, root: Array, noise: Array) -> None:
        self._roots = root / noise[:, None, None]

    def of(self, differences: Array) -> Array:
        scaled = _whitened(self._roots, differences)
        return np.sqrt(np.einsum("ln...,ln...->l...", scaled, scaled).max(axis=0))


class RootMeanSquare(_OnOwnRows):
    """Of y − Θx, over each agent's rows and all responses.

    With r = y − Θ*x for the pooled Θ*, z = R⁻ᵀx and d = RΔ, the squares are Σ r² − 2 dᵀ Σ zr +
    dᵀ (Σ zzᵀ) d. No term is large, whatever the means of x and y, so none cancels.
    """

    def __init__(self, by_output: Sequence[Likelihood], pooled: Array, root: Array) -> None:
        self._root, self._rows = root, by_output[0].rows * len(by_output)
        x, zero = by_output[0].columns[:-1], np.zeros((len(root), 1, 1))
        z = np.linalg.solve(root.T, x)
        sums = [
            replace(own, columns=np.vstack([z, own.columns[-1] - theta @ x])).at(zero)
            for own, theta in zip(by_output, pooled, strict=True)
        ]
        self._squares = 2 * sum(each.loss for each in sums)
        self._slopes = 2 * np.array([each.gradient for each in sums])[:, :, None]
        self._curvature = sums[0].hessian[..., 0].transpose(2, 0, 1).copy()

    def of(self, differences: Array) -> Array:
        d = _whitened(self._root, differences)
        outputs, features, scores, agents, replicates = d.shape
        by_agent = self._curvature @ d.transpose(3, 1, 0, 2, 4).reshape(agents, features, -1)
        image = by_agent.reshape(-1, features, outputs, scores, replicates).transpose(2, 1, 3, 0, 4)
        squares = self._squares + np.sum(d * (image + self._slopes), axis=(0, 1))
        return np.sqrt(self._per_row(np.maximum(squares, 0)))

    def over_agents(self, values: Array) -> Array:
        return np.sqrt(super().over_agents(values**2))


class MeanDeviance(_OnOwnRows):
    """Twice the negative log-likelihood of each agent's rows, less a perfect fit's, for one row."""

    def __init__(self, held_out: Likelihood, pooled: Array) -> None:
        self._data, self._rows, self._pooled = held_out, held_out.rows, pooled[:, None, None]
        (count,) = held_out.count
        owner = np.arange(len(count)).repeat(count)
        perfect = held_out.family.perfect_loss(held_out.columns[-1])
        self._perfect = np.bincount(owner, perfect, len(count))[:, None]

    def of(self, differences: Array) -> Array:
        data, (_, features, scores, agents, replicates) = self._data, differences.shape
        theta = self._pooled + differences[0].swapaxes(1, 2).reshape(features, agents, -1)
        first, count = (each.repeat(theta.shape[-1], axis=0) for each in (data.first, data.count))
        loss = replace(data, first=first, count=count).at(theta, hessian=False).loss
        means = self._per_row(2 * (loss - self._perfect))
        return means.reshape(-1, scores, replicates).swapaxes(0, 1)
