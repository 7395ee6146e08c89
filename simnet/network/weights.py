"""The averaging matrix W: rows summing to 1, zero off the graph, ρ(W) < 1, and mostly symmetric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from simnet.network.spectrum import DENSE_AGENTS, Interval, laplacian_range, link_matrix
from simnet.network.topology import Topology
from simnet.schema.base import AS_SETTINGS, Array, Matrix, also_accepts
from simnet.schema.errors import InputError, suggest

_TOLERANCE = 1e-8
_FASTEST_AGENTS = 300


@dataclass(frozen=True, eq=False)
class Weights:
    """W, held as the weight that each link's receiver gives to its sender."""

    topology: Topology
    on_links: Array

    @cached_property
    def own(self) -> Array:
        """The diagonal."""
        return 1 - np.bincount(self.topology.receiver, self.on_links, self.topology.agents)

    @cached_property
    def has_negative(self) -> bool:
        return bool(min(self.own.min(), self.on_links.min(initial=0)) < -1e-12)

    @cached_property
    def symmetric(self) -> bool:
        back = np.where(self.topology.reverse < 0, 0, self.on_links[self.topology.reverse])
        return bool(np.allclose(self.on_links, back, 0, 1e-15))

    def matrix(self, dense: bool) -> Any:
        return link_matrix(self.topology, self.on_links, self.own, dense)

    @cached_property
    def rho(self) -> Interval:
        """ρ(W) = ‖W − 11ᵀ/m‖, the factor by which a round shrinks disagreement.

        If W is not symmetric, it is the size of its second largest eigenvalue.
        """
        if not self.symmetric:
            if self.topology.agents > DENSE_AGENTS:
                return Interval(0, 1)
            values = np.linalg.eigvals(self.matrix(dense=True))
            second = float(np.abs(np.delete(values, np.abs(values - 1).argmin())).max())
            return Interval(second, second)
        least, greatest = laplacian_range(self.topology, self.on_links)
        return Interval(
            max(1 - least.high, greatest.low - 1), max(1 - least.low, greatest.high - 1)
        )


def metropolis(topology: Topology) -> Array:
    degree = topology.out_degree
    return 1 / (1 + np.maximum(degree[topology.sender], degree[topology.receiver]))


def max_degree(topology: Topology) -> Array:
    return np.full(topology.links, 1 / (1 + topology.out_degree.max()))


def uniform(topology: Topology) -> Array:
    """The plain mean over oneself and one's neighbours."""
    return 1 / (1 + np.diff(topology.first_in))[topology.receiver]


def relative_degree(topology: Topology) -> Array:
    """In proportion to the size of each one's neighbourhood, itself included."""
    size = 1 + np.diff(topology.first_in)
    total = size + np.bincount(topology.receiver, size[topology.sender], topology.agents)
    return size[topology.sender] / total[topology.receiver]


def best_constant(topology: Topology) -> Array:
    """2 / (λ₂ + λ_max) of the Laplacian; their upper limits, where inexact, keep ρ below 1."""
    least, greatest = laplacian_range(topology, np.ones(topology.links))
    return np.full(topology.links, 2 / (least.high + greatest.high))


def fastest(topology: Topology) -> Array:
    """The weights of least ρ, by the semidefinite program of Xiao and Boyd."""
    agents = topology.agents
    if agents > _FASTEST_AGENTS:
        raise InputError(f"fastest is limited to {_FASTEST_AGENTS} agents. Use best_constant.")
    try:
        import cvxpy
    except ImportError:
        raise InputError("fastest needs the package cvxpy. Run: pip install cvxpy") from None
    edges = np.flatnonzero(topology.sender < topology.receiver)
    weights = np.zeros(topology.links)
    if agents > 1:
        identity = np.eye(agents)
        incidence = identity[:, topology.sender[edges]] - identity[:, topology.receiver[edges]]
        from scipy.sparse import csc_array

        outer = csc_array(np.einsum("ie,je->ije", incidence, incidence).reshape(-1, len(edges)))
        on_edges, rho = cvxpy.Variable(len(edges)), cvxpy.Variable()
        gap = identity - 1 / agents - cvxpy.reshape(outer @ on_edges, (agents, agents), order="C")
        within_rho = [gap << rho * identity, gap >> -rho * identity]
        problem = cvxpy.Problem(cvxpy.Minimize(rho), within_rho)
        problem.solve(solver="SCS", eps=1e-8 if agents <= 30 else 1e-5, max_iters=20_000)
        weights[edges] = weights[topology.reverse[edges]] = on_edges.value
    return weights


RULES: dict[str, Callable[[Topology], Array]] = {
    rule.__name__: rule
    for rule in (metropolis, max_degree, best_constant, fastest, uniform, relative_degree)
}


def _rule_or_matrix(given: Any, matrix: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(given, list | tuple):
        return matrix(given)
    if not isinstance(given, str) or given not in RULES:
        raise ValueError(f"expected a rule or a list of rows. {suggest(given, RULES)}")
    return given


WeightRule = Annotated[
    Matrix, WrapValidator(_rule_or_matrix), AS_SETTINGS, also_accepts({"enum": list(RULES)})
]


def build_weights(rule: str | list[list[float]], topology: Topology) -> Weights:
    if isinstance(rule, str):
        return Weights(topology, RULES[rule](topology))
    matrix, agents = np.array(rule), topology.agents
    if matrix.shape != (agents, agents):
        size = "{} × {}".format(*matrix.shape)
        raise InputError(f"is {size}. Give a row and a column for each of the {agents} agents.")
    allowed = link_matrix(topology, np.ones(topology.links), np.ones(agents), dense=True) > 0
    if unlinked := np.argwhere((matrix != 0) & ~allowed).tolist():
        i, j = unlinked[0]
        pair = f"{topology.names[i]} and {topology.names[j]}"
        raise InputError(f"is {matrix[i, j]}, but {pair} have no link. Make it 0.", i, j)
    if rows := np.flatnonzero(np.abs(matrix.sum(axis=1) - 1) > _TOLERANCE).tolist():
        raise InputError(f"sums to {matrix[rows[0]].sum():.10g}. Make each row sum to 1.", rows[0])
    if np.abs(matrix - matrix.T).max() <= _TOLERANCE:
        matrix = (matrix + matrix.T) / 2
    weights = Weights(topology, matrix[topology.receiver, topology.sender])
    if (weights.rho.high if weights.symmetric else weights.rho.low) > 1 - 1e-12:
        raise InputError(
            f"has ρ(W) = {weights.rho.high:.6g}, so averaging would not converge. Give each agent "
            "and link a positive weight, or use metropolis."
        )
    return weights
