import numpy as np

from simnet.agent.agent import Agent
from simnet.rules.robust import Robust
from simnet.schema.base import Array


class Clipped(Robust):
    """ClippedGossip (He, Karimireddy and Jaggi, 2022).

    z_i += Σ_j W_ij clip(z_j − z_i, τ), where τ is the (f + 1)th largest distance.
    """

    kind = "clipped"

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        links = agent.incoming
        distances = np.sqrt(links.squared_gaps(own, heard))
        limit = agent.on_links(self.largest_credible(agent, distances, arrived))
        shares = np.minimum(1, limit / np.maximum(distances, 1e-300))
        counts = arrived & np.isfinite(distances)
        return own + links.pull(own, heard, np.where(counts, agent.link_weights * shares, 0))
