"""Rounds in which θ goes down, scores come up, and the root takes a step."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field

from simnet.agent.agent import Agent, Process, Wait
from simnet.agent.codecs import FLAG, FLOAT64, Codec
from simnet.estimation.descent import Descent, Rule
from simnet.estimation.families import GAUSSIAN
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.safeguard import Losses, SafeDescent
from simnet.estimation.solve import noise_level, standard_errors
from simnet.protocols.parts.coordinated import Coordinated, Pilot, gather_pilot
from simnet.protocols.parts.uplink import Asked, DifferenceUplink, Totals, Uplink
from simnet.schema.base import Array, Count, Positive, Whole

#: What the root asks for along with θ: nothing more, the next scores, or scores from scratch.
DONE, NEXT, AFRESH = range(3)
#: Added to that if workers may publish the anchor, which on reliable links is the θ before.
VOUCHED = 4
#: How often the last step may be checked and shortened, and the result sent over lossy links.
_CHECKS = _ANNOUNCEMENTS = 3
#: A stale curvature gives standard errors if it has been seen to be this accurate.
_ACCURATE = 0.05


class InRounds(Coordinated):
    """`literal` takes the published step `rounds` times, come what may.

    Otherwise the loss travels up too, the steps are safeguarded (see SafeDescent), and the root
    stops asking once it is within `tolerance` standard errors of the pooled estimate.
    """

    pilot_order: Annotated[Count, Field(le=6)] = 1
    rounds: Annotated[Whole, Field(le=1000)] = 20
    literal: bool = False
    tolerance: Positive = 1e-6

    def last_round(self) -> int:
        return self.rounds

    def uses_masks(self) -> bool:
        return not self.literal

    def sends_hessians(self) -> bool:
        return False

    def keeps_first_curvature(self) -> bool:
        return False

    def uplink_codec(self) -> Codec:
        return FLOAT64

    @abstractmethod
    def step_rule(
        self,
        agent: Agent,
        data: Likelihood,
        asked: Asked,
        totals: Totals | None,
        pilot: Pilot | None,
    ) -> Wait[tuple[Array, Rule] | None]:
        """On the root, this round's Ĥ and the rule that gives the step."""

    def run(self, agent: Agent) -> Process:
        data = yield from agent.likelihood()
        pilot = yield from gather_pilot(agent, data, self.pilot_order, self.keeps_first_curvature())
        yield from (self._literally if self.literal else self._safely)(agent, data, pilot)

    def _literally(self, agent: Agent, data: Likelihood, pilot: Pilot | None) -> Process:
        uplink = Uplink(agent, data, self.uplink_codec(), self.sends_hessians(), with_loss=False)
        root = _LiteralRoot(self, agent, data, pilot) if pilot else None
        for number in range(1, self.rounds + 2):
            down = yield from agent.broadcast(root.descent.theta if root else None)
            agent.publish(down.value[None], where=down.arrived)
            if number > self.rounds:
                break
            agent.begin_round(number)
            asked = Asked(down.value, None if agent.reliable else down.arrived, np.array(False))
            totals = yield from uplink.gather(asked)
            rule = yield from self.step_rule(agent, data, asked, totals, pilot)
            if root and totals and rule:
                root.step(totals, *rule)
        if root:
            root.conclude()

    def _safely(self, agent: Agent, data: Likelihood, pilot: Pilot | None) -> Process:
        """A step is judged by the next losses to come up, so its round lasts until then."""
        codec, turns = self.uplink_codec(), self.rounds and self.rounds + _CHECKS
        uplink = (Uplink if codec.exact else DifferenceUplink)(
            agent, data, codec, self.sends_hessians(), with_loss=True
        )
        root = _SafeRoot(self, agent, data, pilot) if pilot else None
        asked = yield from _ask(agent, root, uplink, None, last=not turns)
        for turn in range(1, turns + 1):
            if agent.reliable and not np.any(asked.where):
                break  # Everyone has been told that it is over.
            agent.begin_round(min(max(turn - 1, 1), self.rounds))
            if turn <= self.rounds:
                totals = yield from uplink.gather(asked)
                rule = yield from self.step_rule(agent, data, asked, totals, pilot)
                if root and totals and rule:
                    root.step(totals, *rule, last=turn == self.rounds)
            elif (totals := (yield from uplink.gather_losses(asked))) and root:
                root.check(totals)
            asked = yield from _ask(agent, root, uplink, asked, last=turn == turns)
        if root:
            root.conclude()


def _ask(
    agent: Agent, root: "_SafeRoot | None", uplink: Uplink, before: Asked | None, last: bool
) -> Wait[Asked]:
    """Send the trial or the result down, and publish what the root vouches for."""
    message, wanted = root.question(uplink.out_of_step, last) if root else (None, None)
    down = yield from agent.broadcast(message, (FLOAT64, FLAG), wanted)
    points, flag = down.value
    vouched, order = np.divmod(flag, VOUCHED)
    theta, anchor = points[0], before.theta if before and agent.reliable else points[-1]
    done = down.arrived & (order == DONE)
    agent.publish(np.where(done, theta, anchor)[None], where=done | (vouched == 1))
    return Asked(theta, order != DONE, order == AFRESH, None if agent.reliable else anchor)


class _Root:
    """What the root makes of each round's sums, which may lack some workers."""

    descent: Descent

    def __init__(self, protocol: InRounds, agent: Agent, data: Likelihood, pilot: Pilot) -> None:
        self._protocol, self._agent, self._family = protocol, agent, data.family
        self._hessians, self._rounded = protocol.sends_hessians(), not protocol.uplink_codec().exact
        self._pilot = pilot
        self._curvature = np.full((len(pilot.theta), *pilot.theta.shape), np.nan)
        self._loss = np.full(pilot.rows.shape, np.nan)

    def _heard(self, totals: Totals) -> tuple[Array, Array]:
        """How many rows, and whether they are every worker's."""
        if totals.counts is None:
            return self._pilot.rows, np.ones(self._pilot.rows.shape, bool)
        return totals.counts[0], totals.counts[1] == self._agent.network_size

    def _conclude(self, rows: Array) -> None:
        descent, agent, protocol = self.descent, self._agent, self._protocol
        agent.report_from_root("converged", descent.converged)
        agent.report_from_root("failed", descent.failed)
        if not agent.reliable and protocol.rounds:
            agent.report_coverage(rows)
        if not (self._hessians or protocol.keeps_first_curvature()):
            return
        # Standard errors need the curvature of all the rows, at the pooled estimate.
        accurate = self._hessians | (self._pilot.whole & (descent.contraction < _ACCURATE))
        errors = np.where(descent.converged & accurate, standard_errors(self._curvature), np.nan)
        if self._family == GAUSSIAN:  # Literal rounds send no loss, and so have no noise level.
            errors = errors * noise_level(2 * self._loss, 0, rows, len(errors))
        agent.publish_standard_errors(errors[None])


class _LiteralRoot(_Root):
    def __init__(self, protocol: InRounds, agent: Agent, data: Likelihood, pilot: Pilot) -> None:
        super().__init__(protocol, agent, data, pilot)
        exact = self._hessians and not self._rounded
        self.descent, self._rows = Descent(pilot.theta, exact, protocol.tolerance), 0 * pilot.rows

    def step(self, totals: Totals, curvature: Array, rule: Rule) -> None:
        rows, complete = self._heard(totals)
        curvature = curvature if self._hessians else curvature * rows  # It came for one row.
        self.descent.advance(totals.gradient, curvature, rule, rows > 0, complete)
        self._curvature = np.where(rows > 0, curvature, self._curvature)
        self._rows = np.where(rows > 0, rows, self._rows)

    def conclude(self) -> None:
        self._conclude(self._rows)


class _SafeRoot(_Root):
    descent: SafeDescent

    def __init__(self, protocol: InRounds, agent: Agent, data: Likelihood, pilot: Pilot) -> None:
        super().__init__(protocol, agent, data, pilot)
        rows, tolerance = np.maximum(pilot.rows, 1), protocol.tolerance
        self.descent = SafeDescent(
            pilot.theta,
            rows,
            agent.likelihood_at_root(data),
            tolerance,
            self._hessians,
            self._rounded,
        )
        self._asked = pilot.theta
        self._to_announce = np.full(rows.shape, 1 if agent.reliable else _ANNOUNCEMENTS)

    def question(self, out_of_step: Array, last: bool) -> tuple[tuple[Array, Array], Array]:
        """The message that goes down, and where there is a need to send it."""
        descent, wanted = self.descent, self._to_announce > 0
        asks, vouched = descent.active & (not last), descent.anchor_is_vouched
        points = [np.where(asks, descent.theta, descent.vouched)]
        if self._agent.reliable:
            vouched = vouched & np.all(descent.anchor == self._asked, axis=0)
        else:
            points.append(descent.anchor)
        self._asked, self._to_announce = descent.theta, self._to_announce - ~asks
        flag = np.where(asks, NEXT + out_of_step + VOUCHED * vouched, DONE)
        return (np.array(points), flag), wanted

    def step(self, totals: Totals, curvature: Array, rule: Rule, last: bool) -> None:
        losses = self._losses(totals)
        curvature = curvature if self._hessians else curvature * losses.rows
        usable = np.asarray(totals.usable)
        moved = self.descent.safely_advance(losses, totals.gradient, curvature, rule, usable)
        self._curvature = np.where(moved, curvature, self._curvature)
        self._loss = np.where(moved, losses.trial, self._loss)
        if last:
            self.descent.stop_stepping()

    def check(self, totals: Totals) -> None:
        self.descent.check(self._losses(totals), self.descent.active)

    def conclude(self) -> None:
        self._conclude(self.descent.vouched_rows)

    def _losses(self, totals: Totals) -> Losses:
        at_anchor = None if self._agent.reliable else totals.losses[1]
        return Losses(totals.losses[0], at_anchor, *self._heard(totals))


def own_curvature(agent: Agent, data: Likelihood, theta: Array) -> Array:
    """The root's own Hessian, for one row."""
    own = agent.likelihood_at_root(data)
    return own.at(agent.at_root(theta)).hessian / np.maximum(own.rows, 1)
