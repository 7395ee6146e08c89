"""What the protocols with one uplink share: their message, and the answer that goes down."""

from typing import NamedTuple

import numpy as np

from simnet.agent.agent import Agent
from simnet.agent.transport import Process
from simnet.estimation.matrices import diagonal, dot
from simnet.estimation.packing import from_triangle
from simnet.estimation.solve import noise_level, solve_definite, standard_errors
from simnet.schema.base import Array


class Terms(NamedTuple):
    """Of `matrix` θ = `vector`. Σ y² gives a noise level, and `counts` are (rows, workers)."""

    vector: Array
    matrix: Array | None
    squares: Array | None
    counts: Array


class Answer(NamedTuple):
    theta: Array
    solved: Array
    standard_errors: Array


def normal_equations(total: Terms, intercepts: int) -> Answer:
    """With several `intercepts`, a site that added nothing gets the mean of the others'."""
    assert total.matrix is not None
    matrix = from_triangle(total.matrix)
    absent = diagonal(matrix) == 0
    absent[intercepts if intercepts > 1 else 0 :] = False
    diagonal(matrix)[absent] = 1
    theta, solved = solve_definite(matrix, total.vector)
    errors = standard_errors(matrix)
    if total.squares is not None:
        rows = total.counts[0] + absent.sum(axis=0)  # Those intercepts used up no row.
        errors *= noise_level(total.squares, dot(theta, total.vector), rows, len(theta))
    level = theta[:intercepts].sum(axis=0) / np.maximum(intercepts - absent.sum(axis=0), 1)
    return Answer(np.where(absent, level, theta), solved, np.where(absent, np.nan, errors))


def announce(agent: Agent, total: Terms | None, answer: Answer | None, is_pooled: bool) -> Process:
    """The root reports on its answer, and sends it to all."""
    if total and answer:
        everyone = total.counts[1] == agent.network_size
        agent.publish_standard_errors(answer.standard_errors[None])
        agent.report_from_root("converged", is_pooled & answer.solved & everyone)
        agent.report_from_root("failed", ~answer.solved)
        agent.report_from_root("rounds_used", 0)
    down = yield from agent.broadcast(answer.theta if answer else None)
    agent.publish(down.value[None], where=down.arrived)
