"""The exact mean squared error of diffusion LMS, for independent Gaussian features of mean 0."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simnet.schema.base import Array

_SETTLED = 1e-13


@dataclass(frozen=True)
class Diffusion:
    """Agent i has the step μ_i, features of covariance R_i, and noise of standard deviation σ_i.

    The second moments of all agents' errors are blocks P_ij, held as (agents, n, agents, n).

        adapt      P_ij ← D_i P_ij D_j, with D_i = I − μ_i R_i, and P_ii also gains
                   μ_i² (R_i P_ii R_i + R_i tr(R_i P_ii) + l σ_i² R_i), by Isserlis' theorem
        combine    P_ij ← Σ_kl C_ik P_kl C_jl

    Each is summed over the l rows of Θ, and agent i's mean squared error is tr P_ii.
    """

    step_sizes: Array
    covariances: Array
    noise: Array
    mixing: Array
    combines_first: bool

    def published_mse(self, theta: Array, phases: Iterable[int], steps: int) -> Array:
        """(steps, agents), from a start at 0. An agent holds the result of its latest phase."""
        agents = len(self.covariances)
        moments = np.einsum("i,j,la,lb->iajb", *np.ones((2, agents)), theta, theta)
        mse, talks = np.empty((steps, agents)), np.zeros(steps + 1, bool)
        talks[list(phases)] = True
        first, last = talks.argmax() or steps + 1, np.flatnonzero(talks).max(initial=0)
        is_regular = talks[1 : last + 1].all()
        with np.errstate(over="ignore", invalid="ignore"):
            for step in range(1, (last or steps) + 1):
                before = moments
                moments = (
                    self._combined(moments) if talks[step] and self.combines_first else moments
                )
                moments = self._adapted(moments, len(theta))
                moments = (
                    self._combined(moments) if talks[step] and not self.combines_first else moments
                )
                shown = talks[step] or step < first
                mse[step - 1] = np.einsum("iaia->i", moments) if shown else mse[step - 2]
                if is_regular and step % 16 == 0 and np.allclose(moments, before, _SETTLED, 0):
                    break
        mse[step:] = mse[step - 1]
        return np.where(np.isnan(mse), np.inf, mse)

    @cached_property
    def _scaled(self) -> Array:
        return self.step_sizes[:, None, None] * self.covariances

    def _adapted(self, moments: Array, outputs: int) -> Array:
        agents, features = moments.shape[:2]
        scaled, each = self._scaled, np.arange(agents)
        own, shrink = moments[each, :, each], np.eye(features) - scaled
        for _ in range(2):
            rows = shrink @ moments.reshape(agents, features, -1)
            moments = rows.reshape(moments.shape).transpose(2, 3, 0, 1)
        level = np.einsum("iab,iba->i", scaled, own) + outputs * self.step_sizes * self.noise**2
        moments[each, :, each] += scaled @ own @ scaled + scaled * level[:, None, None]
        return moments

    def _combined(self, moments: Array) -> Array:
        for _ in range(2):
            moments = np.tensordot(self.mixing, moments, 1).transpose(2, 3, 0, 1)
        return moments
