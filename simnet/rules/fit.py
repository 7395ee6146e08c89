import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.masks import where
from simnet.estimation.norms import squared_frobenius
from simnet.estimation.packing import beta_norm, through_beta
from simnet.estimation.solve import least_squares, solve_sums
from simnet.rules.robust import Robust, mean_of_kept
from simnet.schema.base import Array

#: A fit so many times one's own would overflow everyone's distance, and hide among them.
_LARGEST = 1e30


class Fit(Robust):
    """`ios` for sums, by how badly a neighbour's fit agrees with that of the rest. It has no proof.

    A message whose β is not definite is replaced by one's own. Each is scaled down until ‖β_j‖_F,
    in units of the features' typical sizes, is at most one's own or the (f + 1)th largest heard.
    The trace would not do, since a liar can put all of it in one direction.

    With r the sum of the others kept, oneself included, the distance is

        (θ_j − θ_r)(β_j⁻¹ + β_r⁻¹)⁻¹(θ_j − θ_r)ᵀ = (θ_j − θ_r) β_j (θ_j − θ_{j + r})ᵀ.

    So an agent that sees little of some direction is not blamed for its estimate there.
    """

    kind = "fit"
    for_estimates = False

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        (heard, fits), kept = self._vetted(agent, own, heard, arrived), arrived
        for _ in self.turns(agent):
            each = heard if kept.all() else where(kept, heard)
            total = own + agent.sum_over_links(each)
            rest = agent.on_links(total)
            rest -= each
            from_rest = fits - least_squares(rest, *agent.model.shape)
            from_total = fits - agent.on_links(least_squares(total, *agent.model.shape))
            distances = through_beta(from_rest, heard, from_total)
            kept = agent.incoming.without_farthest(distances, kept)
        return mean_of_kept(agent, own, heard, arrived, kept)

    def _vetted(
        self, agent: Agent, own: Array, heard: Array, arrived: Array
    ) -> tuple[Array, Array]:
        """The messages, replaced and scaled, and the fit of each."""
        shape, squares = agent.model.shape, agent.model.source.feature_squares()
        heard = heard if arrived.all() else where(arrived, heard, agent.on_links(own))
        (fits, usable), own_fit = solve_sums(heard, *shape), least_squares(own, *shape)
        size, own_size = (beta_norm(each, shape[0], squares) for each in (heard, own))
        usable &= np.isfinite(size)
        usable &= squared_frobenius(fits) <= agent.on_links(
            _LARGEST**2 * (1 + squared_frobenius(own_fit))
        )
        most = agent.on_links(np.maximum(own_size, self.largest_credible(agent, size, arrived)))
        heard = heard * np.where((size > most) & (most > 0), most / np.maximum(size, 1e-300), 1)
        if usable.all():
            return heard, fits
        heard = where(usable, heard, agent.on_links(own))
        return heard, where(usable, fits, agent.on_links(own_fit))
