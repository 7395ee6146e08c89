import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.masks import where
from simnet.estimation.norms import squared_frobenius
from simnet.estimation.packing import beta_norm, pack, through_beta
from simnet.estimation.solve import inverse, least_squares, solve_sums
from simnet.estimation.sums import Sums
from simnet.rules.robust import Robust, mean_of_kept
from simnet.schema.base import Array

#: A fit so many times one's own would overflow everyone's distance, and hide among them.
_LARGEST = 1e30


class Fit(Robust):
    """`ios` for sums, by how badly a neighbour's fit agrees with that of the rest. It has no proof.

    1. A message whose β is not definite is replaced by one's own.
    2. Each is scaled down until it is no larger than one's own or the (f + 1)th largest heard, by
       two measures. ‖β_j‖_F, in units of the features' typical sizes, stops a liar from putting
       all its weight on one feature. tr(β_own⁻¹ β_j) does so for what correlation leaves weak.
    3. f times, the farthest is dropped. With r the sum of the others kept, oneself included,

           d_j² = (θ_j − θ_r)(β_j⁻¹ + β_r⁻¹)⁻¹(θ_j − θ_r)ᵀ = Σ_{k = j, r} ‖θ_k − θ_{j + r}‖²_{β_k},

       so an agent that sees little of some direction is not blamed for its estimate there. The
       second term is the harm done, which a β_j that is singular to rounding cannot hide.
    4. A liar can stay just short of the farthest. So the weights of those kept are multiplied by
       min(1, τ/d_j), with τ their (f + 1)th largest distance.
    """

    kind = "fit"
    for_estimates = False

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        (heard, fits), kept = _usable(agent, own, heard, arrived), arrived
        heard = heard * self._shares(agent, own, heard, arrived)
        squares = np.zeros(heard.shape[1:])
        for _ in self.turns(agent):
            each = heard if kept.all() else where(kept, heard)
            total = own + agent.sum_over_links(each)
            rest = agent.on_links(total)
            rest -= each
            common = agent.on_links(least_squares(total, *agent.model.shape))
            its_gap, their_gap = fits - common, least_squares(rest, *agent.model.shape) - common
            squares = np.abs(through_beta(its_gap, heard)) + through_beta(their_gap, rest)
            kept = agent.incoming.without_farthest(squares, kept)
        trust = _within(agent, self.largest_credible(agent, squares, kept), squares)
        return mean_of_kept(agent, own, heard, arrived, kept * np.sqrt(trust))

    def _shares(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        """What step 2 leaves of each message."""
        (outputs, features), units = agent.model.shape, agent.model.source.feature_squares
        metric = inverse(Sums(own, outputs, features).beta)
        metric *= 2 - np.eye(features)[..., None, None]  # Only one triangle is packed.
        traces = agent.incoming.dots(pack(np.zeros((outputs, *metric.shape[1:])), metric), heard)

        def within(sizes: Array, own_size: Array | int) -> Array:
            most = np.maximum(own_size, self.largest_credible(agent, sizes, arrived))
            return _within(agent, most, sizes)

        norms = (beta_norm(each, outputs, units) for each in (heard, own))
        return np.minimum(within(*norms), within(traces, features))


def _within(agent: Agent, limits: Array, sizes: Array) -> Array:
    """min(1, limit/size) on each link, or 1 where an agent has no limit to go by."""
    ratios = agent.on_links(np.where(limits > 0, limits, np.inf))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios /= np.abs(sizes)
    return np.fmin(ratios, 1, out=ratios)


def _usable(agent: Agent, own: Array, heard: Array, arrived: Array) -> tuple[Array, Array]:
    """The messages after step 1, and the fit of each."""
    shape = agent.model.shape
    heard = heard if arrived.all() else where(arrived, heard, agent.on_links(own))
    (fits, usable), own_fit = solve_sums(heard, *shape), least_squares(own, *shape)
    usable &= squared_frobenius(fits) <= agent.on_links(
        _LARGEST**2 * (1 + squared_frobenius(own_fit))
    )
    if usable.all():
        return heard, fits
    return where(usable, heard, agent.on_links(own)), where(usable, fits, agent.on_links(own_fit))
