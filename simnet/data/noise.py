"""The distribution of the noise, at unit variance."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from simnet.schema.base import Array, Kind, Number


class Noise(Kind):
    """It is made from standard normal numbers, so that cells with different noise stay paired."""

    def reshape(self, normal: Array, generators: Sequence[np.random.Generator]) -> None:
        """In place. The last axis is over replicates, each of which has a generator for this."""


class Gaussian(Noise):
    kind = "gaussian"


class Student(Noise):
    """Student's t with `dof` degrees of freedom, times √((dof − 2) / dof)."""

    kind = "student"
    dof: Annotated[Number, Field(gt=2)]

    def reshape(self, normal: Array, generators: Sequence[np.random.Generator]) -> None:
        squares = np.stack([each.chisquare(self.dof, normal.shape[:-1]) for each in generators], -1)
        normal *= np.sqrt((self.dof - 2) / squares)
