"""`residual` follows weighted least squares when old samples fade and few new ones come."""

import numpy as np
import pytest
from support import estimates_of, write_table

import simnet


def error_against_weighted_least_squares(change, steps, period, forgetting, **sections):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(steps, 3, 2))
    y = change(x) + 0.01 * rng.normal(size=(steps, 3))
    columns = {"a": x[..., 0].ravel(), "b": x[..., 1].ravel(), "y": y.ravel()}
    data = {"kind": "table", "path": write_table("t.csv", columns), "intercept": False}
    results = simnet.run(
        {
            "graph": {"kind": "ring", "agents": 3},
            "replicates": 1,
            "data": data | {"features": ["a", "b"], "response": "y"},
            "protocol": {"kind": "residual", "period": period, "forgetting": forgetting},
            **sections,
        }
    )
    weighted = x * forgetting ** np.arange(steps)[::-1, None, None]
    beta, alpha = np.einsum("tai,taj->ij", weighted, x), np.einsum("tai,ta->i", weighted, y)
    return np.abs(estimates_of(results) - np.linalg.solve(beta, alpha)).max()


@pytest.mark.parametrize(("period", "steps"), [(10, 330), (10, 1500), (1, 200)])
@pytest.mark.parametrize("quiet", [[0, 1], [1]], ids=["both features", "one feature"])
@pytest.mark.parametrize("loss", [0, 0.05])
def test_features_that_fall_silent_keep_their_estimates(quiet, period, steps, loss):
    def fall_silent(x):
        x[30:, :, quiet] = 0
        return x @ [2, -1]

    link = {"loss": loss}
    assert error_against_weighted_least_squares(fall_silent, steps, period, 0.8, link=link) < 0.01


@pytest.mark.parametrize("period", [1, 10])
def test_a_wild_reading_is_forgotten_in_time(period):
    def misread(x):
        y = x @ [2, -1]
        x[20, 0, 1] = -99_999
        return y

    assert error_against_weighted_least_squares(misread, 250, period, 0.8) < 0.002
