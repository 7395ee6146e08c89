"""An agent with no rows, or no fit of its own, has no local estimate."""

import numpy as np
import pytest
import statsmodels.api as sm
from support import small, write_table

import simnet


def hospitals(family, features):
    """Site c has no events, and `b` marks site b, so that no site can estimate it."""
    rng = np.random.default_rng(0)
    site, age = np.repeat(["a", "b", "c"], 40), rng.normal(size=120)
    y = (rng.logistic(size=120) < age) * (site != "c") * 1
    path = write_table("t.csv", {"site": site, "age": age, "b": (site == "b") * 1, "y": y})
    data = {"kind": "table", "path": path, "agent": "site", "family": family}
    data |= {"features": features, "response": "y"}
    return {"graph": "star", "data": data, "protocol": "newton"}, sm.add_constant(age), y


@pytest.mark.parametrize("family", ["logistic", "gaussian"])
def test_silence_is_never_advised_where_no_site_can_fit_the_model(family):
    scenario = hospitals(family, ["age", "b"])[0]
    results = simnet.sweep(scenario, vary={"protocol.rounds": [1, 5]}, target=8, out="out")
    assert results.finding.startswith("The cheapest")
    assert results.finding.endswith("No agent can fit this model alone.")
    assert results.summary.local_error.isna().all()
    assert results.summary.pareto[0]
    assert "No agent can fit this model alone." in simnet.run(scenario).finding
    assert "no communication" not in simnet.sweep(scenario, budget=1).finding


def test_the_baseline_is_over_the_sites_that_have_a_fit():
    scenario, x, y = hospitals("logistic", ["age"])
    pooled, *own = (sm.Logit(y[rows], x[rows]).fit(disp=0).params for rows in np.s_[:, :40, 40:80])
    errors = np.linalg.norm(own - pooled, axis=1)
    results = simnet.run(scenario)
    np.testing.assert_allclose(results.agents.local_error, [*errors, np.nan], rtol=1e-6)
    assert results.summary.local_error[0] == pytest.approx(errors.mean())
    assert results.agents.no_local_fit.tolist() == [0, 0, 1]
    assert "(33.3% of agents then have no fit at all)" in results.finding
    assert "No communication" not in simnet.sweep(scenario, target=100).finding


def test_agents_without_rows_do_not_count():
    full = simnet.run(small())
    some = simnet.run(small(), set={"data.rows": [20, 0, 20, 0]})
    expected = full.agents.local_error[[0, 2]].mean()
    assert some.summary.local_error[0] == pytest.approx(expected)
    assert some.curves.local_error.iloc[-1] == pytest.approx(expected)
    assert some.summary.no_local_fit[0] == 0


def test_repeated_features_leave_everyone_as_good_a_fit_as_there_is():
    data = {"kind": "linear", "theta": [1, 1, 1], "sigma_x": [0, 0, 1], "mean": [1, 1, 0]}
    summary = simnet.run(small(data=data)).summary
    assert summary.no_local_fit[0] == 0
    assert summary.local_error[0] < 0.5
