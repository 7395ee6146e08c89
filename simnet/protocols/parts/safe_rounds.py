"""The messages that safeguards add to the published rounds. `SafeDescent` makes the decisions."""

from typing import Any

import numpy as np

from simnet.agent.codecs import FLAG, FLOAT64
from simnet.agent.transport import Process, Wait
from simnet.estimation.descent import Step
from simnet.estimation.likelihood import Derivatives
from simnet.estimation.safeguard import Losses, SafeDescent
from simnet.protocols.parts.pilot import Pilot
from simnet.protocols.parts.rounds import Rounds, Scores, Totals
from simnet.protocols.parts.whitening import WhitenedDifferences
from simnet.schema.base import Array

#: The flag that goes down with θ is a sum of these. The root wants answers; differences start
#: again; workers may publish the anchor, which on reliable links is the θ before.
_ASKS, _RESTARTS, _VOUCHES = 1, 2, 4
#: How often the last step may be checked and shortened, and the result sent over lossy links.
_CHECKS = _ANNOUNCEMENTS = 3


class SafeRounds(Rounds):
    """The loss goes up with each score, and judges the step before. So a round lasts until then."""

    _descent: SafeDescent | None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._differences = (
            None if self._codec.exact else WhitenedDifferences(self._agent, self._codec)
        )
        self._to_announce = np.full(self._rows.shape, 1 if self._agent.reliable else _ANNOUNCEMENTS)

    def _descent_from(self, pilot: Pilot) -> SafeDescent:
        own, rows = self._agent.at_root(self._data), np.maximum(pilot.rows, 1)
        self._trial, tolerance = pilot.theta, self._protocol.tolerance
        return SafeDescent(pilot.theta, rows, own, tolerance, self._hessians, not self._codec.exact)

    def goes_on(self) -> Wait[bool]:
        """After the last step, losses alone go up, until it is vouched for or given up."""
        agent, descent, rounds = self._agent, self._descent, self._protocol.rounds
        turns = rounds and rounds + _CHECKS
        if descent and 0 < self._turn == rounds:
            descent.stop_stepping()
        while True:
            yield from self._ask(last=self._turn == turns)
            if self._turn == turns or not agent.go_on_in(self.asked):
                agent.go_on_in(None)
                self._rows = descent.vouched_rows if descent else self._rows
                self._conclude()
                return False
            self._turn += 1
            agent.begin_round(min(max(self._turn - 1, 1), rounds))
            if self._turn <= rounds:
                return True
            loss = self._data.at(self.theta, self.asked, hessian=False).loss
            if (scores := (yield from self._reduce(self._own_losses(loss), None))) and descent:
                descent.check(self._losses_of(scores), descent.active)

    def gather(self, own: Derivatives) -> Wait[Totals | None]:
        differences = self._differences
        codings = differences.filters if differences else (self._codec, self._codec)
        if differences:
            informed = yield from differences.prepare(self._data, self.theta, self._restarts)
            own, self.asked = differences.whitened(own), self.asked & informed
        scores = yield from self._reduce(self._own_losses(own.loss), own, *codings)
        if scores is None:
            return None
        self._losses, totals = self._losses_of(scores), self._totals(scores)
        self._usable = differences.usable(self._losses) if differences else np.array(True)
        return differences.restored(totals) if differences else totals

    def take(self, step: Step, totals: Totals) -> None:
        assert self._descent
        self._used = self._used + self._descent.active
        moved = self._descent.safely_advance(self._losses, step, self._usable)
        self._curvature = np.where(moved, step.curvature, self._curvature)
        self._loss = np.where(moved, self._losses.trial, self._loss)

    def _ask(self, last: bool) -> Process:
        """Send the trial or the result down, and publish what the root vouches for."""
        agent = self._agent
        message, wanted = self._question(self._descent, last) if self._descent else (None, None)
        down = yield from agent.broadcast(message, (FLOAT64, FLAG), wanted)
        points, flag = down.value[0], down.value[1].astype(int)
        self._anchor = self.theta if self._turn and agent.reliable else points[-1]
        self.theta, self.asked, self._restarts = points[0], flag & _ASKS > 0, flag & _RESTARTS > 0
        done = down.arrived & (flag == 0)
        estimate = np.where(done, self.theta, self._anchor)
        agent.publish(estimate[None], where=done | (flag & _VOUCHES > 0))

    def _question(self, descent: SafeDescent, last: bool) -> tuple[tuple[Array, Array], Array]:
        """The message that goes down, and where there is a need to send it."""
        wanted, asks = self._to_announce > 0, descent.active & (not last)
        points = [np.where(asks, descent.theta, descent.vouched)]
        vouched = descent.anchor_is_vouched
        if self._agent.reliable:
            vouched = vouched & np.all(descent.anchor == self._trial, axis=0)
        else:
            points.append(descent.anchor)
        self._trial, self._to_announce = descent.theta, self._to_announce - ~asks
        restarts = self._differences.out_of_step if self._differences else 0
        flag = asks * (_ASKS + _RESTARTS * restarts + _VOUCHES * vouched)
        return (np.array(points), flag), wanted

    def _own_losses(self, loss: Array) -> Array:
        """If the workers heard can change, each gives its loss at the anchor too."""
        if self._agent.reliable:
            return loss[None]
        return np.array([loss, self._data.at(self._anchor, self.asked, hessian=False).loss])

    def _losses_of(self, scores: Scores) -> Losses:
        assert scores.losses is not None
        at_anchor = None if self._agent.reliable else scores.losses[1]
        return Losses(scores.losses[0], at_anchor, *self._heard(scores))
