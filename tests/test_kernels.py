"""Compiled kernels give what NumPy and LAPACK give, and only long jobs load them."""

import numpy as np
import pytest

from simnet.data.normals import Normals
from simnet.schema.randomness import Purpose, generator


@pytest.mark.parametrize("replicates", [1, 7, 130])
def test_normal_numbers_are_numpys_bit_for_bit(replicates, either_way):
    def generators():
        return [generator(3, Purpose.SAMPLES, r) for r in range(replicates)]

    normals, count = Normals(generators()), 600_000 // replicates
    drawn = np.vstack([normals.fill(np.empty((n, replicates))) for n in (1, 0, count - 1)])
    expected = np.transpose([each.standard_normal(count) for each in generators()])
    assert np.sum(np.abs(expected) > 3.66) > 50  # The tail has a method of its own.
    np.testing.assert_array_equal(drawn, expected)
