import numpy as np

from simnet.agent.agent import Agent
from simnet.estimation.packing import positions
from simnet.estimation.solve import is_definite
from simnet.estimation.sums import Sums
from simnet.rules.ios import Ios
from simnet.schema.base import Array

#: No neighbour counts for more than so many times one's own samples.
_HEAVIEST = 3
#: A message so many times one's own would overflow everyone's distance, and hide among them.
_LARGEST = 1e30


class Fit(Ios):
    """`ios` for sums, by how badly a neighbour's fit agrees with that of the rest. It has no proof.

    A message whose β is not definite is replaced by one's own, and each is scaled down to
    tr β_j ≤ 3 tr β_own. With r the sum of the others kept, oneself included, the distance is

        (θ_j − θ_r)(β_j⁻¹ + β_r⁻¹)⁻¹(θ_j − θ_r)ᵀ = (θ_j − θ_r) β_j (θ_j − θ_{j + r})ᵀ.

    So an agent that sees little of some direction is not blamed for its estimate there.
    """

    kind = "fit"
    for_estimates = False

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        diagonal, mine = positions(*agent.model.shape).diagonal(), agent.on_links(own)
        heard = np.where(
            np.abs(heard).max(axis=0) <= _LARGEST * (1 + np.abs(mine).max(axis=0)), heard, 0
        )
        heard = np.where(is_definite(Sums(heard, *agent.model.shape).beta), heard, mine)
        most, size = _HEAVIEST * mine[diagonal].sum(axis=0), heard[diagonal].sum(axis=0)
        heard = heard * np.where((size > most) & (most > 0), most / np.maximum(size, 1e-300), 1)
        return super().combine(agent, own, heard, arrived)

    def distances(
        self, agent: Agent, own: Array, heard: Array, arrived: Array, kept: Array
    ) -> Array:
        each = Sums(np.where(kept, heard, 0), *agent.model.shape)
        total = each.like(own) + agent.sum_over_links(each)
        from_rest = each.solve() - (agent.on_links(total) - each).solve()
        from_total = each.solve() - agent.on_links(total.solve())
        return np.asarray(np.einsum("li...,ij...,lj...->...", from_rest, each.beta, from_total))
