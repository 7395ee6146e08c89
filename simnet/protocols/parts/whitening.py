"""How safeguarded rounds send scores and Hessians in few bits."""

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import Codec
from simnet.agent.filters import Differences
from simnet.agent.transport import Wait
from simnet.estimation.likelihood import Derivatives, Likelihood
from simnet.estimation.matrices import apply, cholesky, congruent, invert, made_definite
from simnet.estimation.packing import from_lower_triangle, triangle
from simnet.estimation.safeguard import Losses
from simnet.protocols.parts.rounds import Totals
from simnet.schema.base import Array

_SWAMPED = 100


class WhitenedDifferences:
    """A worker's score does not vanish at the pooled estimate, but its change does.

    Values are first whitened by the Cholesky factor L of the root's own Hessian, sent down once:
    L⁻¹g and L⁻¹HL⁻ᵀ have entries of like size, and the latter stays definite when rounded.
    """

    def __init__(self, agent: Agent, codec: Codec) -> None:
        self._agent, self.filters = agent, (Differences(codec), Differences(codec))
        #: On the root: where the differences must start again.
        self.out_of_step = np.ones((1, agent.batch[1]), bool)
        self._peak = np.zeros(self.out_of_step.shape)
        self._factor = np.eye(agent.features)[..., None, None]
        self._informed = np.zeros(agent.batch, bool)
        self._root_factor: Array | None = None

    def prepare(self, data: Likelihood, theta: Array, restarts: Array) -> Wait[Array]:
        """Returns who has L. It is repeated with each restart, for workers that missed it."""
        agent = self._agent
        for each in self.filters:
            each.restart(restarts, self.out_of_step)
        if not (agent.reliable and self._informed.any()):
            if agent.is_root and self._root_factor is None:
                hessian = made_definite(agent.at_root(data).at(agent.at_root(theta)).hessian, 1e-10)
                self._root_factor = triangle(cholesky(hessian).swapaxes(0, 1))
            wanted = agent.at_root(restarts) if agent.is_root else None
            down = yield from agent.broadcast(self._root_factor, where=wanted)
            self._factor = np.where(down.arrived, from_lower_triangle(down.value), self._factor)
            self._whitening, self._informed = invert(self._factor), self._informed | down.arrived
        return self._informed

    def whitened(self, own: Derivatives) -> Derivatives:
        """A worker whose values are not finite says so by its loss."""
        finite = np.isfinite(own.loss + own.gradient.sum(axis=0) + own.hessian.sum(axis=(0, 1)))
        gradient = apply(self._whitening, own.gradient)
        hessian = congruent(self._whitening, own.hessian)
        return Derivatives(np.where(finite, own.loss, np.inf), gradient, hessian)

    def restored(self, totals: Totals) -> Totals:
        factor = self._agent.at_root(self._factor)
        hessian = None if totals.hessian is None else congruent(factor, totals.hessian)
        return totals._replace(gradient=apply(factor, totals.gradient), hessian=hessian)

    def usable(self, losses: Losses) -> Array:
        """Not if a worker was missed, or what rounding left of far larger values swamps these."""
        restarted, size = self.out_of_step, np.abs(losses.trial) + 1
        self._peak = np.where(restarted, size, np.maximum(self._peak, size))
        self.out_of_step = ~np.isfinite(size) | (self._peak > _SWAMPED * size) | ~losses.complete
        return restarted | ~self.out_of_step | ~np.isfinite(size)
