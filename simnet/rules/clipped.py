import numpy as np

from simnet.agent.agent import Agent
from simnet.rules.robust import Robust, farthest
from simnet.schema.base import Array


class Clipped(Robust):
    """ClippedGossip (He, Karimireddy and Jaggi, 2022).

    z_i += Σ_j W_ij clip(z_j − z_i, τ), where τ is the (f + 1)th largest distance.
    """

    kind = "clipped"

    def combine(self, agent: Agent, own: Array, heard: Array, arrived: Array) -> Array:
        gaps, kept = heard - agent.on_links(own), arrived
        distances = np.sqrt((gaps * gaps).sum(axis=0))
        for _ in self.turns(agent):
            kept = kept & ~farthest(agent, distances, kept)
        limit = agent.on_links(agent.max_over_links(np.where(kept, distances, 0)))
        pulls = gaps * np.minimum(1, limit / np.maximum(distances, 1e-300))
        counts = arrived & np.isfinite(distances)
        return own + agent.sum_over_links(np.where(counts, agent.link_weights * pulls, 0))
