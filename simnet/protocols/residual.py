from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from simnet.agent.agent import Agent
from simnet.agent.codecs import COUNTS, FLAG, FLOAT64, Codec, SharedExponent, Significant
from simnet.agent.filters import Differences
from simnet.agent.protocol import Rooted
from simnet.agent.transport import Process, Wait
from simnet.estimation.matrices import apply, congruent, diagonal, product, transposed
from simnet.estimation.packing import from_lower_triangle, from_triangle, triangle
from simnet.estimation.sums import Sums
from simnet.protocols.parts.memory import Forgetful, Memory
from simnet.protocols.parts.refinement import (
    AFRESH,
    AGAIN,
    CURVATURE_BITS,
    DONE,
    REFRESH,
    Refinement,
)
from simnet.schema.base import Array, Count, Positive
from simnet.schema.ranges import between

_COARSE, _FINE = Significant(bits=8), Significant(bits=CURVATURE_BITS)
_PROBE = SharedExponent(bits=8)


class Residual(Forgetful, Rooted):
    """Stale, rounded Newton steps on the streaming sums.

    It joins the sums of `consensus` to the inexact curvature of `newton`, and is simnet's own.

    All agents share an estimate Θ̄ and a basis B in which the pooled β is about a multiple of I.

        up      Σ_i (α_i − Θ̄β_i) Bᵀ, as its change since last sent, and a probe Σ_i Bβ_iBᵀv
        root    Δ = the sum × (its stale copy of BβBᵀ, rescaled by the probe)⁻¹
        down    Δ, rounded; everyone sets Θ̄ ← Θ̄ + ΔB

    What is rounded shrinks with the error, so 8 bits are enough. The probe also shows how stale the
    curvature is. If the step may have missed the pooled estimate by over `tolerance` standard
    errors, the root asks for another round, up to `rounds`; if the curvature is far off, as at
    first, it asks for BβBᵀ and sends a new basis down.

    Where messages can be lost, an agent that misses one keeps quiet until the root, seeing it
    missing, sends Θ̄ and B in full.
    """

    kind = "residual"

    codec: Codec = SharedExponent(bits=8)
    tolerance: Positive = 0.1
    rounds: Annotated[Count, Field(le=100)] | None = None

    tunable: ClassVar = {"tolerance": between(0.02, 3.0), "rounds": [1, 2, 3, 4, 6, 10, 20]}

    def uses_masks(self) -> bool:
        return True

    def run(self, agent: Agent) -> Process:
        member = _Member(self, agent)
        # Under deadlines every round takes its time, whether it is needed or not.
        rounds = self.rounds or (20 if agent.reliable else 6)
        for phase, step in enumerate(self.phases(agent.steps)):
            own = yield from member.observe_until(step)
            member.order = np.full(agent.batch, AGAIN if phase else REFRESH)
            for number in range(rounds):
                if not agent.reliable:
                    yield from member.catch_up()
                yield from agent.when(member.order == REFRESH, member.refresh(own))
                probes, last = phase > 0 and number == 0, number == rounds - 1
                yield from agent.when(member.order != DONE, member.correct(own, probes, last))
                if agent.reliable and not member.order.any():
                    break


class _Residuals(NamedTuple):
    """A phase's first round sends the probe's `image`, and later ones the `checks`."""

    residual: Array
    image: Array | None
    checks: Array | None
    counts: Array | None


class _Member:
    """One agent's state. On the root it includes the `Refinement` that makes the decisions."""

    def __init__(self, protocol: Residual, agent: Agent) -> None:
        self._agent, self._codec = agent, protocol.codec
        self.memory = Memory(agent, protocol.forgetting, with_squares=True)
        self.order: Array = np.full(agent.batch, DONE)
        shape, replicates = agent.model.shape, agent.batch[1]
        self._theta: Array = np.zeros((*shape, *agent.batch))
        self._basis: Array = np.eye(agent.features)[..., None, None] + np.zeros(agent.batch)
        self._differences = Differences(protocol.codec)
        self._in_step: Array = np.ones(agent.batch, bool)
        self._root = None
        if agent.is_root:
            self._root = Refinement(agent, protocol.tolerance, self._codec, protocol.forgetting < 1)
        self._missing, self._partial_curvature = np.zeros((2, 1, replicates), bool)
        # Each of the hops to the root rounds what passes, by about this share of its square.
        trial = np.random.default_rng(0).standard_normal((agent.outputs * agent.features, 200))
        self._rounding_share = agent.tree_height * np.mean((self._codec.round(trial) - trial) ** 2)

    def observe_until(self, step: int) -> Wait[Sums]:
        own = yield from self.memory.until(step)
        self._differences.fade(self.memory.fading)
        if self._root:
            self._root.fade(self.memory.fading)
        return own

    def _counts(self) -> Array | None:
        """Samples and agents, which travel only if messages can be lost."""
        agent = self._agent
        return None if agent.reliable else np.array([agent.sample_count(), np.ones(agent.batch)])

    def _make_up(self, counts: Array | None) -> Array | float:
        """The factor that lets the agents who were heard stand for all."""
        return 1.0 if counts is None else self._agent.network_size / np.maximum(counts[1], 1)

    def catch_up(self) -> Process:
        agent, state, wanted = self._agent, None, None
        if self._root:
            own = self._theta, triangle(transposed(self._basis)), self.order
            state = tuple(map(agent.at_root, own))
            wanted = self._missing & (state[2] != DONE)
        down = yield from agent.broadcast(state, (FLOAT64, FLOAT64, FLAG), wanted)
        theta, basis, order = down.value
        self._theta = np.where(down.arrived, theta, self._theta)
        self._basis = np.where(down.arrived, from_lower_triangle(basis), self._basis)
        self.order = np.where(down.arrived, order, self.order)
        self._in_step = self._in_step | down.arrived

    def refresh(self, own: Sums) -> Process:
        """The factor's diagonal goes down first, and the rest only if it is needed."""
        agent, asked = self._agent, self._in_step & (self.order == REFRESH)
        message = triangle(congruent(self._basis, own.beta)), self._counts()
        up = yield from agent.reduce(message, (_FINE, COUNTS), asked)
        below = np.tril_indices(agent.features, -1)
        first = rest = wanted = rotates = None
        if self._root and up.total is not None:
            wanted, basis = agent.at_root(asked), agent.at_root(self._basis)
            beta = from_triangle(up.total[0]) * self._make_up(up.total[1])
            factor, rotates = self._root.rebase(beta, basis, _COARSE, wanted)
            partial = self._make_up(up.total[1]) > 1
            self._partial_curvature = np.where(wanted, partial, self._partial_curvature)
            first, rest = (diagonal(factor), rotates), factor[below]
        down = yield from agent.broadcast(first, (_COARSE, FLAG), wanted)
        factor, heard = np.eye(agent.features)[..., None, None] * down.value[0], down.arrived
        more = yield from agent.when(down.value[1] == 1, agent.broadcast(rest, _COARSE, rotates))
        if more:
            factor[below], heard = more.value, heard & (more.arrived == down.value[1])
        self._basis = np.where(heard, product(factor, self._basis), self._basis)
        self._in_step = self._in_step & (heard | ~asked)

    def correct(self, own: Sums, probes: bool, last: bool) -> Process:
        agent, basis, beta = self._agent, self._basis, own.beta
        asked = self._in_step & (self.order != DONE)
        # Differences need both ends to agree on what arrived.
        afresh = (self.order >= AFRESH) | (not agent.reliable)
        self._differences.restart(afresh, agent.at_root(afresh) if agent.is_root else afresh)
        residual = product(own.alpha - product(self._theta, beta), transposed(basis))
        probe = np.random.default_rng(agent.step).standard_normal((agent.features, 1, 1))
        image = checks = None
        if probes:
            image = apply(basis, apply(beta, apply(transposed(basis), probe)))
        else:
            rounding = np.sum(self._differences.outgoing(residual) ** 2, axis=(0, 1))
            checks = np.array(
                [self.memory.residual_squares(self._theta), self._rounding_share * rounding]
            )
        message = _Residuals(residual, image, checks, self._counts())
        up = yield from agent.reduce(message, (self._differences, _PROBE, _COARSE, COUNTS), asked)
        wanted = agent.at_root(asked) if agent.is_root else None
        answer = up.total and self._answer(up.total, probe, agent.at_root(asked), last)
        down = yield from agent.broadcast(answer, (self._codec, FLAG), wanted)
        heard = asked & down.arrived
        self._theta = self._theta + np.where(heard, product(down.value[0], basis), 0)
        # An agent that was not listening has missed a step as well.
        self._in_step = self._in_step & (asked == down.arrived)
        self.order = np.where(heard, down.value[1], DONE)
        agent.publish(self._theta, where=heard & (self.order == DONE))

    def _answer(
        self, total: _Residuals, probe: Array, wanted: Array, last: bool
    ) -> tuple[Array, Array]:
        """The root's correction, and its order. Agents publish only when told that it is done."""
        agent, root, counts = self._agent, self._root, total.counts
        scale = self._make_up(counts)
        assert root
        missing = np.greater(scale, 1)
        root.lose_track(missing | self._missing)
        self._missing = np.where(wanted, missing, self._missing)
        if total.image is not None:
            root.rescale(probe, total.image * scale)
        checks = None if total.checks is None else total.checks * scale
        samples = agent.model.source.most_rows_until(agent.step) * agent.network_size
        step, order = root.step(total.residual * scale, checks, max(samples, 1), wanted)
        goes_on = order * (not last)
        if counts is not None:
            agent.report_coverage(counts[0], wanted)
            partial = missing | self._partial_curvature
            wrong, long, astray = root.doubts(checks, counts[0] * scale, partial, wanted)
            goes_on = np.where(long, np.maximum(order, AFRESH), goes_on)
            step, goes_on = np.where(wrong, 0, step), np.where(wrong | astray, REFRESH, goes_on)
        done = (order == DONE) & (goes_on == DONE)
        agent.report_from_root("converged", done & ~self._missing, wanted)
        return step, goes_on
