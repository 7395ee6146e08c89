"""The data and model of a state that moves, x ← Ax + w. Agent i measures y_i = H_i x + v."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from simnet.data.normals import Normals
from simnet.data.source import Data, Reader, Samples, Source, check_width
from simnet.data.stream import Stream
from simnet.estimation.kalman import Dynamics, moved
from simnet.estimation.matrices import square_root
from simnet.models.estimator import Estimator
from simnet.models.moving import Filtered, Moving
from simnet.schema.base import Array, Matrix, also_accepts
from simnet.schema.errors import InputError, listed
from simnet.schema.randomness import Purpose, generator

#: A state that has grown by more leaves its measurement noise to rounding.
_MOST_GROWTH = 1e10
_WIDEST_PRIOR = 1e15


def _one_or_each(given: Any) -> Any:
    is_list = isinstance(given, list | tuple) and given and isinstance(given[0], list | tuple)
    return given if is_list and given[0] and isinstance(given[0][0], list | tuple) else [given]


#: One matrix for all agents, or one for each.
Matrices = Annotated[
    list[Matrix], Field(min_length=1), BeforeValidator(_one_or_each), also_accepts("number")
]


class StateSpace(Data):
    """w ~ N(0, Q) and v ~ N(0, R). The state starts from N(0, P0), and moves before each step.

    A single number for Q, R or P0 stands for that multiple of the identity.
    """

    kind = "state_space"
    A: Matrix
    Q: Matrix
    H: Matrices
    R: Matrices = Field([[[1.0]]])
    P0: Matrix = Field([[1.0]])

    def build(self, agents: Sequence[str], seed: int) -> Source:
        a, states = np.array(self.A), len(self.A)
        check_width(1, states, "A")
        if a.shape != (states, states):
            raise InputError("is {} × {}. Make it square.".format(*a.shape), "A")
        q, p0 = _covariance(self.Q, states, "Q", definite=False), _covariance(self.P0, states, "P0")
        if _unreached(a, square_root(q)).size:
            problem = "is not definite, and its noise never reaches part of the state."
            raise InputError(f"{problem} Give each component a little, such as 1e-12.", "Q")
        sensors = self._sensors(len(agents), states)
        if (unseen := _unreached(a.T, sensors.reshape(-1, states).T)).size:
            involved = listed(np.flatnonzero(np.abs(unseen).max(axis=1) > 1e-6))
            problem = (
                f"even all agents together cannot observe the state, in its components {involved}."
            )
            raise InputError(f"{problem} Add a sensor that sees them.", "H")
        if (ratio := np.einsum("api,ij,apj->", sensors, p0, sensors)) > _WIDEST_PRIOR:
            problem = (
                f"is {ratio:.1g} times the variance of one step's measurements, past what float64"
            )
            raise InputError(
                f"{problem} can follow. Make it at most {_WIDEST_PRIOR:g} times.", "P0"
            )
        return StateSpaceSource(Dynamics(a, q, p0), sensors, seed)

    def _sensors(self, agents: int, states: int) -> Array:
        """R^(−1/2) H, (agents, rows, n), with rows of 0 for an agent that has fewer."""
        for key, given in [("H", self.H), ("R", self.R)]:
            if len(given) not in (1, agents):
                raise InputError(
                    f"has {len(given)} matrices. Give one, or one for each of the {agents} agents.",
                    key,
                )
        count = max(len(self.H), len(self.R))
        sensors = np.zeros((count, max(map(len, self.H)), states))
        for agent in range(count):
            h = np.array(self.H[agent % len(self.H)])
            if h.shape[1] != states:
                raise InputError(
                    f"has a matrix of {h.shape[1]} columns, and the state has {states} components.",
                    "H",
                )
            noise = _covariance(self.R[agent % len(self.R)], len(h), "R")
            sensors[agent, : len(h)] = np.linalg.solve(np.linalg.cholesky(noise), h)
        return np.broadcast_to(sensors, (agents, *sensors.shape[1:]))


def _covariance(given: list[list[float]], size: int, key: str, definite: bool = True) -> Array:
    matrix = np.array(given) * (np.eye(size) if np.size(given) == 1 else 1)
    if matrix.shape != (size, size):
        each = ", or a list of matrices, one for each agent" * (key == "R")
        problem = "is {} × {}.".format(*matrix.shape)
        raise InputError(f"{problem} Make it {size} × {size}, or one number{each}.", key)
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scaled = matrix / np.outer(*[np.where(scale > 0, scale, 1)] * 2)
    if not np.allclose(scaled, scaled.T, 0, 1e-8):
        raise InputError("is not symmetric, as a covariance must be.", key)
    if np.linalg.eigvalsh(scaled)[0] < (1e-12 if definite else -1e-9):
        raise InputError("is not positive definite, as a covariance must be.", key)
    return (matrix + matrix.T) / 2


def _unreached(transition: Array, start: Array) -> Array:
    """A basis of the directions outside the span of start, A start, A² start, …"""
    reached, size = np.empty((len(start), 0)), -1
    while size < reached.shape[1]:
        size, columns = reached.shape[1], np.hstack([start, reached, transition @ reached])
        lengths = np.linalg.norm(columns, axis=0)
        columns = np.hstack(
            [columns / np.where(lengths > 0, lengths, 1), np.zeros_like(transition)]
        )
        basis, singular, _ = np.linalg.svd(columns, full_matrices=False)
        reached = basis[:, singular > 1e-10]
    return basis[:, size:]


class StateSpaceModel(Moving):
    """The estimate is the state, as one row. One that is held is predicted forward."""

    ages = True

    def __init__(self, source: "StateSpaceSource") -> None:
        super().__init__(source)
        self.name, self._dynamics = "a state space", source.dynamics
        self.known_information = np.einsum("api,apj->ija", source.sensors, source.sensors)[
            ..., None
        ]

    @property
    def dynamics(self) -> Dynamics:
        return self._dynamics

    def local(self, stream: Stream) -> Estimator:
        return Filtered(self, stream, central=False)

    def pooled(self, stream: Stream) -> Estimator:
        return Filtered(self, stream, central=True)

    def aged(self, estimate: Array, steps: Array | int) -> Array:
        ages = np.asarray(steps)
        ages = ages[tuple(slice(None if stride else 1) for stride in ages.strides)]
        result = estimate
        for age in np.unique(ages[ages > 0]).tolist():
            later = moved(np.linalg.matrix_power(self._dynamics.A, age), estimate)
            result = np.where(ages == age, later, result)
        return result


class StateSpaceSource(Source):
    """Each row of a measurement is a sample: x is a row of R^(−1/2) H, and y has unit noise."""

    drifts, model = True, StateSpaceModel

    def __init__(self, dynamics: Dynamics, sensors: Array, seed: int) -> None:
        self.dynamics, self.sensors, self._seed = dynamics, sensors, seed
        self.agents, self._rows, states = sensors.shape
        self.theta, self.crowded = np.zeros((1, states)), self._rows > 1
        self.feature_names, self.output_names = [str(i) for i in range(states)], ["state"]
        self._growth = float(np.abs(np.linalg.eigvals(dynamics.A)).max())

    def most_rows_until(self, step: int) -> int:
        return self._rows * step

    def check(self, steps: int) -> None:
        if self._growth > 1 and steps * np.log(self._growth) > np.log(_MOST_GROWTH):
            most = int(np.log(_MOST_GROWTH) / np.log(self._growth))
            problem = (
                f"is too many: A grows the state {self._growth:.6g}-fold a step, past what float64"
            )
            raise InputError(f"{problem} can measure. Make it at most {most:,}.")

    def open(self, replicates: range) -> Reader:
        noise, walk = (
            Normals([generator(self._seed, purpose, r) for r in replicates])
            for purpose in (Purpose.SAMPLES, Purpose.DRIFT)
        )
        (a, q, p0), (agents, rows, states), width = (
            self.dynamics,
            self.sensors.shape,
            len(replicates),
        )
        state, push = square_root(p0) @ walk.fill(np.empty((states, width))), square_root(q)
        sensors = np.ascontiguousarray(self.sensors.swapaxes(0, 1))

        def read(steps: range) -> Samples:
            nonlocal state
            path = push @ walk.fill(np.empty((len(steps), states, width)))
            for later in path:
                later += a @ state
                state = later
            values = np.empty((len(steps), rows, states + 1, agents, width))
            values[:, :, :states] = sensors.swapaxes(1, 2)[..., None]
            errors = noise.fill(np.empty((len(steps), rows, agents, width)))
            np.add(sensors @ path[:, None], errors, out=values[:, :, states])
            row_steps = np.repeat(steps, rows) if self.crowded else None
            flat = values.reshape(-1, *values.shape[2:])
            return Samples(flat, states, truth=path[:, None, :, None], row_steps=row_steps)

        return read
