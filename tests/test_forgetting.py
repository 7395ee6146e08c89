"""`residual` follows weighted least squares when old samples fade and few new ones come."""

import numpy as np
import pytest
from support import estimates_of, small, write_table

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
            "data": data | {"features": ["a", "b"], "response": "y", "missing": []},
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


@pytest.mark.parametrize(("forgetting", "steps", "period"), [(0.8, 330, 10), (0.9, 400, 2)])
def test_a_stuck_sensor_does_not_wind_the_estimate_up(forgetting, steps, period):
    rng = np.random.default_rng(0)
    x = np.where(np.arange(3 * steps) < 90, rng.normal(size=3 * steps), 0.7)
    path = write_table("t.csv", {"x": x, "y": 2 - x + 0.01 * rng.normal(size=len(x))})
    scenario = {
        "graph": {"kind": "ring", "agents": 3},
        "data": {"kind": "table", "path": path, "features": "x", "response": "y"},
        "protocol": {"kind": "residual", "period": period, "forgetting": forgetting},
    }
    np.testing.assert_allclose(estimates_of(simnet.run(scenario)), [[2, -1]] * 3, atol=0.05)


@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "tree"},
        {"kind": "consensus", "rounds": 9, "codec": "float32"},
        {"kind": "residual"},
    ],
)
def test_an_estimate_outlasts_the_rows(protocol):
    protocol = protocol | {"period": 50, "forgetting": 0.5}
    scenario = small(steps=1500, record_every=50, protocol=protocol)
    errors = simnet.run(scenario, set={"data.rows": 50}).curves.set_index("step").error
    assert errors[1500] == pytest.approx(errors[50], rel=0.1)
