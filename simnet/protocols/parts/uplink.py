"""How a round's scores and Hessians travel to the root."""

from dataclasses import dataclass, replace

import numpy as np

from simnet.agent.agent import Agent, Reduced, Wait
from simnet.agent.codecs import COUNTS, FLOAT64, Codec
from simnet.estimation.likelihood import Derivatives, Likelihood
from simnet.estimation.matrices import apply, cholesky, congruent, invert, made_definite
from simnet.estimation.packing import from_lower_triangle, from_triangle, triangle
from simnet.schema.base import Array

_SWAMPED = 100


@dataclass(frozen=True)
class Asked:
    """A worker's view of a round: the θ it was sent, `where` it is to answer, and how.

    With an `anchor`, it is to give its loss there too.
    """

    theta: Array
    where: Array | None
    afresh: Array
    anchor: Array | None = None


@dataclass(frozen=True)
class Totals:
    """Sums over the workers heard. `counts` (rows, workers) travel only if messages can be lost."""

    losses: Array
    gradient: Array
    hessian: Array
    counts: Array | None
    usable: Array | bool = True


class Uplink:
    """Each worker sends its own values, rounded by the codec; the loss is never rounded."""

    def __init__(
        self, agent: Agent, data: Likelihood, codec: Codec, with_hessian: bool, with_loss: bool
    ) -> None:
        self._agent, self._data, self._codec = agent, data, codec
        self._with_hessian, self._with_loss = with_hessian, with_loss
        #: On the root: where the workers must start their differences again.
        self.out_of_step = np.zeros((1, agent.batch[1]), bool)

    def gather(self, asked: Asked) -> Wait[Totals | None]:
        own = self._data.at(asked.theta, asked.where, self._with_hessian)
        up = yield from self._send(own.loss, own.gradient, self._needed(own), asked)
        return None if up.total is None else self._totals(*up.total)

    def gather_losses(self, asked: Asked) -> Wait[Totals | None]:
        own = self._data.at(asked.theta, asked.where, hessian=False)
        nothing = np.empty((0, *own.loss.shape))
        up = yield from self._send(own.loss, nothing, nothing, asked)
        return None if up.total is None else self._totals(*up.total)

    def _needed(self, own: Derivatives) -> Array:
        return triangle(own.hessian)[: None if self._with_hessian else 0]

    def _send(
        self, loss: Array, gradient: Array, hessian: Array, asked: Asked
    ) -> Wait[Reduced[tuple[Array, ...]]]:
        rows, losses = self._data.rows, [loss] * self._with_loss
        if asked.anchor is not None:
            losses.append(self._data.at(asked.anchor, asked.where, hessian=False).loss)
        counts = np.array([rows, np.ones_like(rows)])[: 0 if self._agent.reliable else 2]
        message = np.reshape(losses, (-1, *rows.shape)), gradient, hessian, counts
        return self._agent.reduce(message, (FLOAT64, self._codec, self._codec, COUNTS), asked.where)

    def _totals(self, losses: Array, gradient: Array, hessian: Array, counts: Array) -> Totals:
        return Totals(losses, gradient, from_triangle(hessian), counts if len(counts) else None)


class DifferenceUplink(Uplink):
    """Each worker sends how its values differ from those that the root has decoded so far.

    A worker's score does not vanish at the pooled estimate, so rounding the score itself leaves a
    floor. Its change does vanish. Both ends must agree on what arrived, so after a round in which
    the root missed anyone, all start again from zero.

    Values are first whitened by the Cholesky factor L of the root's own Hessian, sent down once:
    L⁻¹g and L⁻¹HL⁻ᵀ have entries of like size, and the latter stays definite when rounded.
    """

    def __init__(
        self, agent: Agent, data: Likelihood, codec: Codec, with_hessian: bool, with_loss: bool
    ) -> None:
        super().__init__(agent, data, codec, with_hessian, with_loss)
        self.out_of_step[...] = True
        self._factor = np.eye(agent.features)[..., None, None]
        self._whitening = self._factor
        self._told: list[Array] = [np.zeros(1)] * 2
        self._decoded: list[Array] = [np.zeros(1)] * 2
        self._root_factor: Array | None = None
        self._first, self._has_factor = True, np.zeros(agent.batch, bool)
        self._peak = np.zeros(self.out_of_step.shape)

    def gather(self, asked: Asked) -> Wait[Totals | None]:
        agent, theta, where, afresh = self._agent, asked.theta, asked.where, asked.afresh
        if self._first or not agent.reliable:
            yield from self._share_factor(theta, afresh)
        where = self._has_factor if where is None else where & self._has_factor
        own = self._data.at(theta, where, self._with_hessian)
        finite = np.isfinite(own.loss + own.gradient.sum(axis=0) + own.hessian.sum(axis=(0, 1)))
        white = Derivatives(
            own.loss, apply(self._whitening, own.gradient), congruent(self._whitening, own.hessian)
        )
        told = [np.where(afresh, 0, each) for each in self._told]
        changes = [
            np.where(finite & where, value - before, 0)
            for value, before in zip((white.gradient, self._needed(white)), told, strict=True)
        ]
        up = yield from self._send(
            np.where(finite, own.loss, np.inf), changes[0], changes[1], replace(asked, where=where)
        )
        self._told = [t + c - r for t, c, r in zip(told, changes, up.rounding[1:3], strict=True)]
        if up.total is None:
            return None
        restarted = self.out_of_step
        self._decoded = [
            np.where(restarted, 0, d) + t for d, t in zip(self._decoded, up.total[1:3], strict=True)
        ]
        totals = self._totals(up.total[0], self._decoded[0], self._decoded[1], up.total[3])
        # What rounding left of far larger values would swamp the present ones.
        size = np.abs(totals.losses[0]) + 1
        self._peak = np.where(restarted, size, np.maximum(self._peak, size))
        self.out_of_step = ~np.isfinite(size) | (self._peak > _SWAMPED * size)
        if totals.counts is not None:
            self.out_of_step |= totals.counts[1] < agent.network_size
        factor = agent.at_root(self._factor)
        hessian = congruent(factor, totals.hessian) if self._with_hessian else totals.hessian
        usable = restarted | ~self.out_of_step | ~np.isfinite(totals.losses[0])
        return Totals(totals.losses, apply(factor, totals.gradient), hessian, totals.counts, usable)

    def _share_factor(self, theta: Array, afresh: Array) -> Wait[None]:
        """Repeated with each fresh start, for workers that missed it."""
        agent, wanted = self._agent, None
        if agent.is_root:
            if self._root_factor is None:
                hessian = agent.at_root(self._data.at(theta).hessian)
                self._root_factor = triangle(cholesky(made_definite(hessian, 1e-10)).swapaxes(0, 1))
            wanted = agent.at_root(afresh)
        self._first = False
        down = yield from agent.broadcast(self._root_factor, where=wanted)
        self._factor = np.where(down.arrived, from_lower_triangle(down.value), self._factor)
        self._whitening = invert(self._factor)
        self._has_factor = self._has_factor | down.arrived
