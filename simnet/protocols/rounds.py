"""Rounds in which θ goes down, scores come up, and the root takes a step."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from simnet.estimation.descent import Descent, Rule, SafeDescent
from simnet.estimation.families import GAUSSIAN
from simnet.estimation.likelihood import Likelihood
from simnet.estimation.matrices import apply, dot
from simnet.estimation.solve import noise_level, standard_errors
from simnet.network.codecs import FLAG, FLOAT64, Codec
from simnet.protocols.agent import Agent, Process, Wait
from simnet.protocols.coordinated import Coordinated, Pilot, gather_pilot
from simnet.protocols.uplink import DifferenceUplink, Totals, Uplink
from simnet.schema.base import Array, Count, Positive, Whole

#: What the root asks for along with θ: nothing more, the next scores, or scores from scratch.
DONE, NEXT, AFRESH = range(3)


@dataclass(frozen=True)
class Asked:
    """A worker's view of a round: the θ it was sent, `where` it is to answer, and how."""

    theta: Array
    where: Array | None
    afresh: Array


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
        codec = self.uplink_codec()
        uplink = (Uplink if self.literal or codec.exact else DifferenceUplink)(
            agent, data, codec, self.sends_hessians(), with_loss=not self.literal
        )
        root = _Root(self, agent, data, pilot) if pilot else None
        for number in range(1, self.rounds + 1):
            asked = yield from self._ask(agent, root, uplink, last=False)
            if agent.reliable and asked.where is not None and not asked.where.any():
                break  # Everyone has been told that it is over.
            agent.begin_round(number)
            totals = yield from uplink.gather(asked.theta, asked.where, asked.afresh)
            rule = yield from self.step_rule(agent, data, asked, totals, pilot)
            if root and totals and rule:
                root.step(totals, *rule)
        yield from self._ask(agent, root, uplink, last=True)
        if root:
            root.conclude()

    def _ask(self, agent: Agent, root: "_Root | None", uplink: Uplink, last: bool) -> Wait[Asked]:
        message: Any = None
        changed = None
        if root:
            flag = np.where(root.descent.active & (not last), NEXT + uplink.out_of_step, DONE)
            message = root.descent.theta, flag[None][: 0 if self.literal else 1]
            changed = None if self.literal else root.has_news
        down = yield from agent.broadcast(message, (FLOAT64, FLAG), changed)
        theta, flag = down.value
        agent.publish(theta[None], where=down.arrived)
        if self.literal:
            return Asked(theta, None if agent.reliable else down.arrived, np.zeros((1, 1), bool))
        if root:
            root.has_news = root.descent.active.copy()
        return Asked(theta, flag[0] != DONE, flag[0] == AFRESH)


class _Root:
    """Decides what to make of each round's sums, which may lack some workers."""

    def __init__(self, protocol: InRounds, agent: Agent, data: Likelihood, pilot: Pilot) -> None:
        self._protocol, self._agent = protocol, agent
        self._gaussian, self._least_loss = data.family == GAUSSIAN, data.family.least_loss
        hessians, tolerance = protocol.sends_hessians(), protocol.tolerance
        rounded = not protocol.uplink_codec().exact
        exact = hessians and not rounded
        self.descent = (
            Descent(pilot.theta, exact, tolerance)
            if protocol.literal
            else SafeDescent(
                pilot.theta, exact, tolerance, data.family.fixed_start, not hessians, rounded
            )
        )
        self.has_news = np.ones(pilot.rows.shape, bool)
        self._all_rows = pilot.rows
        # Standard errors need a curvature that stands for all the rows, as it was sent.
        self._informative = pilot.whole & protocol.keeps_first_curvature() | hessians
        self._curvature = np.full((len(pilot.theta), *pilot.theta.shape), np.nan)
        self._loss = np.full(pilot.rows.shape, np.nan)
        self._rows, self._workers = np.zeros((2, *pilot.rows.shape))

    def step(self, totals: Totals, curvature: Array, rule: Rule) -> None:
        descent, agent = self.descent, self._agent
        rows, workers = (
            (self._all_rows, agent.network_size) if totals.counts is None else totals.counts
        )
        complete = np.broadcast_to(workers == agent.network_size, rows.shape)
        if not self._protocol.sends_hessians():
            curvature = curvature * rows  # It came for one row.
        where = descent.active & totals.usable & (rows > 0)
        if isinstance(descent, SafeDescent):
            if not agent.reliable:
                # Fewer rows than before would lead away from the pooled estimate, once it is near.
                step = rule(totals.gradient, curvature)[0]
                far = dot(totals.gradient, step) > 10 * len(step) * descent.dispersion
                where &= (rows >= self._rows) | far
            descent.forget_losses(where & ((rows != self._rows) | (workers != self._workers)))
            if self._gaussian:
                noise = _noise_variance(totals.loss, rows, descent.theta, curvature)
                descent.dispersion = np.where(where & np.isfinite(noise), noise, descent.dispersion)
            complete = complete & (totals.loss >= self._least_loss)
            descent.safely_advance(totals.loss, totals.gradient, curvature, rule, where, complete)
        else:
            descent.advance(totals.gradient, curvature, rule, where, complete)
        self._curvature = np.where(where & self._informative, curvature, self._curvature)
        self._loss = np.where(where, totals.loss, self._loss)
        self._rows = np.where(where, rows, self._rows)
        self._workers = np.where(where, workers, self._workers)

    def conclude(self) -> None:
        descent, agent, protocol = self.descent, self._agent, self._protocol
        agent.report_from_root("converged", descent.converged)
        agent.report_from_root("failed", descent.failed)
        if not agent.reliable and protocol.rounds:
            agent.report_coverage(self._rows)
        if not (protocol.sends_hessians() or protocol.keeps_first_curvature()):
            return
        errors = standard_errors(self._curvature)
        if self._gaussian:  # Literal rounds send no loss, so their root has no noise level.
            squares = np.nan * self._loss if protocol.literal else 2 * self._loss
            errors = errors * noise_level(squares, 0, self._rows, len(errors))
        agent.publish_standard_errors(errors[None])


def _noise_variance(loss: Array, rows: Array, theta: Array, curvature: Array) -> Array:
    """σ², but no less than rounding can resolve, so that a perfect fit converges too."""
    signal = np.abs(dot(theta, apply(curvature, theta))) / np.maximum(rows, 1)
    return np.asarray(
        np.maximum(2 * loss / np.maximum(rows - len(theta), 1), 1e-12 * signal + 1e-200)
    )


def own_curvature(agent: Agent, data: Likelihood, theta: Array) -> Array:
    """The root's own Hessian, for one row."""
    own = agent.likelihood_at_root(data)
    return np.asarray(own.at(agent.at_root(theta)).hessian / np.maximum(own.rows, 1))
