"""System identification from many short trajectories."""

import numpy as np

from simnet.data.linear import GaussianData
from simnet.data.source import check_width
from simnet.schema.base import Array, Count, Matrix
from simnet.schema.errors import InputError


class System(GaussianData):
    """One sample is one trajectory of s' = As + Bu, y = Cs + Du, started at rest.

    x stacks the `horizon` inputs, the latest first, and y is the last output plus noise. So Θ is
    the row of Markov parameters [D, CB, CAB, ..., CA^(horizon − 2)B].
    """

    kind = "system"
    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix | None = None
    horizon: Count

    def true_theta(self, seed: int) -> Array:
        a, b, c = np.array(self.A), np.array(self.B), np.array(self.C)
        states, inputs, outputs = len(a), b.shape[1], len(c)
        d = np.zeros((outputs, inputs)) if self.D is None else np.array(self.D)
        needed = [(states, states), (states, inputs), (outputs, states), (outputs, inputs)]
        for name, matrix, shape in zip("ABCD", (a, b, c, d), needed, strict=True):
            if matrix.shape != shape:
                raise InputError(
                    "is {} × {}. To fit the others, make it {} × {}.".format(*matrix.shape, *shape),
                    name,
                )
        check_width(outputs, inputs * self.horizon, "horizon")
        blocks, response = [d], b
        for _ in range(self.horizon - 1):
            if np.abs(response).max() > 1e50:
                raise InputError("the system's response overflows. Shorten it.", "horizon")
            blocks.append(c @ response)
            response = a @ response
        return np.hstack(blocks)
