"""Rounds as they are published: θ goes down, scores come up, and the root takes a step."""

from typing import NamedTuple

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS, FLOAT64, Codec
from simnet.agent.message import Coding
from simnet.agent.transport import Wait
from simnet.estimation.descent import Descent, Step
from simnet.estimation.likelihood import Derivatives, Likelihood
from simnet.estimation.packing import from_triangle, triangle
from simnet.estimation.solve import noise_level, standard_errors
from simnet.protocols.parts.coordinated import InRounds
from simnet.protocols.parts.pilot import Pilot
from simnet.schema.base import Array

#: A stale curvature gives standard errors if it has been seen to be this accurate.
_ACCURATE = 0.05


class Scores(NamedTuple):
    """What goes up. `counts` (rows, workers) travel only if messages can be lost."""

    losses: Array | None
    gradient: Array | None
    hessian: Array | None
    counts: Array | None


class Totals(NamedTuple):
    """Sums over the workers heard, with their `rows`. They are `complete` if that is all."""

    gradient: Array
    hessian: Array | None
    rows: Array
    complete: Array


class Rounds:
    """On each worker, `theta` is the point that it was sent, and `asked` where it is to answer.

    Only the root has a `pilot`. `hessians` says whether those go up with the scores.
    """

    def __init__(
        self,
        protocol: InRounds,
        agent: Agent,
        data: Likelihood,
        pilot: Pilot | None,
        codec: Codec = FLOAT64,
        hessians: bool = False,
    ) -> None:
        self._protocol, self._agent, self._data, self._pilot = protocol, agent, data, pilot
        self._codec, self._hessians, self._turn = codec, hessians, 0
        self.theta: Array = np.empty(0)
        self.asked: Array | None = None
        #: On the root: the rows, the loss and the curvature behind the latest step.
        self._rows: Array = np.zeros((1, agent.batch[1]))
        self._used = np.zeros((1, agent.batch[1]))
        self._loss: Array = np.nan * self._rows
        self._curvature: Array = np.full((agent.features, agent.features, 1, 1), np.nan)
        self._descent = self._descent_from(pilot) if pilot else None

    def _descent_from(self, pilot: Pilot) -> Descent:
        return Descent(pilot.theta, self._hessians and self._codec.exact, self._protocol.tolerance)

    def goes_on(self) -> Wait[bool]:
        """Send θ down, and say whether another round follows."""
        agent = self._agent
        down = yield from agent.broadcast(self._descent.theta if self._descent else None)
        agent.publish(down.value[None], where=down.arrived)
        self.theta, self.asked = down.value, None if agent.reliable else down.arrived
        if self._turn == self._protocol.rounds:
            self._conclude()
            return False
        self._turn += 1
        agent.begin_round(self._turn)
        return True

    def gather(self, own: Derivatives) -> Wait[Totals | None]:
        """Add up the workers' scores, at the root."""
        scores = yield from self._reduce(None, own, self._codec, self._codec)
        return scores and self._totals(scores)

    def take(self, step: Step, totals: Totals) -> None:
        assert self._descent
        heard, self._used = totals.rows > 0, self._used + 1
        self._descent.advance(step, heard, totals.complete)
        self._curvature = np.where(heard, step.curvature, self._curvature)
        self._rows = np.where(heard, totals.rows, self._rows)

    def _reduce(
        self, losses: Array | None, own: Derivatives | None, *codings: Coding
    ) -> Wait[Scores | None]:
        rows = self._data.rows
        scores = Scores(
            losses,
            own and own.gradient,
            triangle(own.hessian) if own and self._hessians else None,
            None if self._agent.reliable else np.array([rows, np.ones_like(rows)]),
        )
        by_name = dict(zip(("gradient", "hessian"), codings, strict=False)) | {"counts": COUNTS}
        return (yield from self._agent.reduce(scores, by_name, self.asked)).total

    def _totals(self, scores: Scores) -> Totals:
        assert scores.gradient is not None
        hessian = None if scores.hessian is None else from_triangle(scores.hessian)
        return Totals(scores.gradient, hessian, *self._heard(scores))

    def _heard(self, scores: Scores) -> tuple[Array, Array]:
        assert self._pilot
        if scores.counts is None:
            return self._pilot.rows, np.ones(self._pilot.rows.shape, bool)
        return scores.counts[0], scores.counts[1] == self._agent.network_size

    def _conclude(self) -> None:
        descent, pilot, agent = self._descent, self._pilot, self._agent
        if not (descent and pilot):
            return
        agent.report_from_root("converged", descent.converged)
        agent.report_from_root("failed", descent.failed)
        agent.report_from_root("rounds_used", self._used)
        if not agent.reliable and self._protocol.rounds:
            agent.report_coverage(self._rows)
        if not self._hessians and pilot.curvature is None:
            return
        # Standard errors need the curvature of all the rows, at the pooled estimate.
        accurate = self._hessians | (pilot.whole & (descent.contraction < _ACCURATE))
        errors = np.where(descent.converged & accurate, standard_errors(self._curvature), np.nan)
        if self._data.family.has_noise:  # Literal rounds send no loss, and so have no noise level.
            errors = errors * noise_level(2 * self._loss, 0, self._rows, len(errors))
        agent.publish_standard_errors(errors[None])
