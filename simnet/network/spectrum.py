"""The extreme eigenvalues of a weighted Laplacian, within a budget of work."""

import math
from typing import Any, NamedTuple

import numpy as np

from simnet.network.topology import Topology
from simnet.schema.base import Array

DENSE_AGENTS = 1000
_LANCZOS_STEPS = 500
_RISK = 1e-9


class Interval(NamedTuple):
    low: float
    high: float


def link_matrix(topology: Topology, on_links: Array, diagonal: Array, dense: bool) -> Any:
    """The agents × agents matrix with these entries at (receiver, sender) and on the diagonal."""
    if dense:
        matrix = np.diag(diagonal.astype(float))
        matrix[topology.receiver, topology.sender] = on_links
        return matrix
    from scipy.sparse import csr_array, diags_array

    shape = (topology.agents,) * 2
    return csr_array((on_links, topology.sender, topology.first_in), shape) + diags_array(diagonal)


def laplacian_range(topology: Topology, weights: Array) -> tuple[Interval, Interval]:
    """The least and greatest eigenvalue of the Laplacian, leaving out that of the constant vector.

    Up to DENSE_AGENTS they are exact. Above, a fixed number of Lanczos steps gives inner limits.
    The outer limits fail with probability under 1e-9 over the starting vector: after k steps on a
    positive semidefinite matrix, the relative error exceeds ε with probability at most
    1.648 √m exp(−√ε (2k − 1)) (Kuczyński and Woźniakowski). Where the gap is too small for that to
    resolve, paths to one agent bound it: λ₂ ≥ min weight / Σ hops.
    """
    agents = topology.agents
    if agents == 1:
        return Interval(1, 1), Interval(1, 1)
    strength = np.bincount(topology.receiver, weights, agents)
    laplacian = link_matrix(topology, -weights, strength, dense=agents <= DENSE_AGENTS)
    if agents <= DENSE_AGENTS:
        # Move the constant vector's eigenvalue to the mean of the others, out of the way.
        values = np.linalg.eigvalsh(laplacian + strength.sum() / (agents - 1) / agents)
        least, greatest = float(values[0]), float(values[-1])
        return Interval(least, least), Interval(greatest, greatest)
    least, greatest, steps, exhausted = _lanczos(laplacian)
    norm = 2 * float(np.bincount(topology.receiver, np.abs(weights)).max())
    error = (math.log(1.648 * math.sqrt(agents) / _RISK) / (2 * steps - 1)) ** 2
    slack = 1e-9 if exhausted else 2 * norm * error / (1 - error)
    hops = topology.search(0)[0]
    floor = float(weights.min() / hops.sum()) if weights.min() > 0 else -norm
    centred = hops - hops.mean()
    least = min(least, float(centred @ (laplacian @ centred) / (centred @ centred)))
    at_least, at_most = max(least - slack, floor), min(greatest + slack, norm)
    return Interval(at_least, least), Interval(greatest, at_most)


def _lanczos(matrix: Any) -> tuple[float, float, int, bool]:
    """The extreme Ritz values, the steps taken, and whether the Krylov space ran out."""
    vector = np.random.default_rng(0).standard_normal(matrix.shape[0])
    vector -= vector.mean()
    vector /= np.linalg.norm(vector)
    previous, coupling = 0 * vector, 0.0
    diagonal, couplings = [], []
    for _ in range(_LANCZOS_STEPS):
        image = matrix @ vector - coupling * previous
        diagonal.append(image @ vector)
        image -= diagonal[-1] * vector
        image -= image.mean()
        coupling = float(np.linalg.norm(image))
        couplings.append(coupling)
        if coupling < 1e-11:
            break
        previous, vector = vector, image / coupling
    values = np.linalg.eigvalsh(np.diag(diagonal) + np.diag(couplings[:-1], -1))
    return float(values[0]), float(values[-1]), len(diagonal), coupling < 1e-11
