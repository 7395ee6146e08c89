"""Unless `literal`, a coordinator publishes no point that it has reason to doubt."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from support import both_engines, estimates_of, final, small, write_table
from test_coordinator import VARIANTS, likelihood_of, workers

import simnet

SMALL_RING = {
    "steps": 30,
    "graph": {"kind": "ring", "agents": 10},
    "data": {"kind": "logistic", "theta": [0.5] * 5},
    "protocol": "newton",
}
FAULTS = [
    [],
    [{"agent": 1, "from": 30.05}],
    [{"agent": 2, "from": 30.02, "until": 30.4}],
    [{"link": [0, 1], "from": 30.1}],
    [{"churn": {"up": 0.5, "down": 0.1}, "from": 30.001}],
]


@settings(max_examples=150)
@given(
    st.sampled_from([*VARIANTS, {"kind": "csl", "average": True}]),
    st.sampled_from(["logistic", "probit", "poisson", "exponential", "linear"]),
    st.sampled_from([6, 30]),
    st.sampled_from([0, 1.5]),
    st.sampled_from([0, 0.02, 0.1, 0.3]),
    st.sampled_from(FAULTS),
    st.sampled_from([1, 2, 3, 20]),
    st.integers(0, 99),
)
def test_no_replicate_ends_far_worse_than_its_start(
    protocol, kind, rows, shift, loss, faults, rounds, seed
):
    means = {"kind": "spread", "low": -shift, "high": shift}
    data = {"kind": kind, "theta": [0.5, 1, -0.5], "mean": means, "rows": rows}
    scenario = workers(6, 30, data, 10, **protocol) | {
        "seed": seed,
        "link": {"loss": loss, "latency": 0.01},
        "faults": faults,
    }
    results = simnet.sweep(scenario, vary={"protocol.rounds": [0, rounds]}, engine="batched")
    start, end = (table.reset_index() for _, table in results.replicates.groupby("cell"))
    assert np.all(end.error_worst < 10 * np.maximum(start.error_worst, start.pooled_error))
    if not loss and not faults:  # Then the loss itself rises by at most one standard error's worth.
        everyone = likelihood_of(scenario | {"replicates": 1}).pooled()
        hub = results.estimates[results.estimates.agent == "0"].value.to_numpy().reshape(2, 3, 1, 1)
        before, after = (everyone.at(theta).loss.item() for theta in hub)
        assert after <= before + (before / (6 * rows - 3) if kind == "linear" else 0.5)


@pytest.mark.parametrize(("loss", "excess"), [(0.02, 1.01), (0.05, 1.01), (0.2, 1.2)])
def test_under_loss_newton_comes_close_to_the_pooled_fit(loss, excess):
    results = simnet.run(SMALL_RING | {"link": {"loss": loss}})
    assert results.summary.error[0] < excess * results.summary.pooled_error[0]
    assert results.replicates.error_worst.max() < 2
    assert results.curves.error.max() == results.curves.error[0]


@pytest.mark.parametrize("protocol", [{}, {"curvature": "single"}, {"bits": 6}])
def test_so_does_a_network_too_large_to_be_heard_whole(protocol):
    scenario = workers(100, 30, SMALL_RING["data"], 10, **protocol) | {"link": {"loss": 0.2}}
    summary = final(scenario)
    assert summary.distance_to_pooled < 0.9 * summary.pooled_error
    assert summary.converged == 0
    assert 0.6 < summary.coverage < 0.8


def test_a_good_step_is_kept_when_most_workers_are_then_cut_off():
    faults = [{"agent": 2, "from": 30.2}, {"agent": 8, "from": 30.2}]
    results = simnet.run(SMALL_RING | {"link": {"latency": 0.01}, "faults": faults})
    assert results.agents.error[0] < 1.25 * results.summary.pooled_error[0]


def sites(counts, **protocol):
    """`counts` gives how many rows have each (site, x, y). Returns the scenario and the fit."""
    site, x, y = map(
        np.array, zip(*(row for row, n in counts.items() for _ in range(n)), strict=True)
    )
    path = write_table("t.csv", {"site": site, "x": x, "y": y})
    data = {"kind": "table", "path": path, "agent": "site", "family": "logistic"}
    scenario = {
        "graph": "star",
        "data": data | {"features": ["x"], "response": "y"},
        "protocol": protocol,
    }
    return scenario, sm.Logit(y, sm.add_constant(x))


UNCHECKED = {"protocol": {"kind": "newton", "curvature": "single", "rounds": 1, "literal": True}}
RARE_AT_THE_HUB = {
    ("a", 0, 0): 19,
    ("a", 0, 1): 19,
    ("a", 1, 0): 1,
    ("a", 1, 1): 1,
    ("b", 0, 0): 3,
    ("b", 0, 1): 3,
    ("b", 1, 0): 4,
    ("b", 1, 1): 30,
}


@both_engines
def test_a_last_step_that_overshoots_is_shortened(engine):
    scenario, model = sites(RARE_AT_THE_HUB, kind="csl", rounds=1)
    pilot, checked, literal = (
        estimates_of(simnet.run(scenario, set=keys, engine=engine))
        for keys in ({"protocol.rounds": 0}, {}, UNCHECKED)
    )
    assert literal[0, 1] == pytest.approx(6.91, abs=0.01)
    np.testing.assert_array_equal(checked[0], checked[1])
    assert pilot[0, 1] < checked[0, 1] < 3
    assert model.loglike(checked[0]) > model.loglike(pilot[0]) - 0.5


def test_a_check_without_the_sites_that_a_step_harms_does_not_pass_it():
    blind = {("a", 0, 0): 70, ("a", 0, 1): 70}
    steep = {("b", 1, 1): 30, ("b", 1, 0): 1, ("b", -1, 0): 30, ("b", -1, 1): 1}
    wide = {("c", x, y): 10 for x in (-10, 10) for y in (0, 1)}
    scenario, _ = sites(blind | steep | wide, kind="newton", rounds=1)
    faults = [{"agent": site, "from": 143.5} for site in "bc"]  # After their scores have come in.
    scenario |= {"link": {"latency": 1}, "faults": faults}
    assert estimates_of(simnet.run(scenario, set={"protocol.literal": True}))[0, 1] < -20
    assert abs(estimates_of(simnet.run(scenario))[0, 1]) < 2.1


def test_the_check_is_charged_and_a_step_within_tolerance_needs_none():
    one, converged = (final(workers(6, 30, replicates=1, rounds=q)) for q in (1, 20))
    pilot, scores, loss, theta = 8 * 3 + 8, 8 * (1 + 3 + 6), 8, 8 * 3 + 1
    assert one.uplink_bytes / 5 == pilot + scores + loss
    assert one.downlink_bytes / 5 == 3 * theta
    rounds = (converged.uplink_bytes / 5 - pilot) / scores
    assert converged.downlink_bytes / 5 == (rounds + 1) * theta


@pytest.mark.parametrize("protocol", [{}, {"curvature": "single"}, {"kind": "csl"}])
def test_separated_rows_do_not_carry_the_estimate_away(protocol):
    data = {"kind": "logistic", "theta": [0.5, 3, -3]}
    table = simnet.run(workers(3, 4, data, 60, rounds=60, **protocol)).replicates
    separated = table[table.no_pooled_fit == 1]
    assert len(separated) > 20
    assert separated.error.median() < 5
    assert separated.error.max() < 25
    assert not separated.converged.any()


@pytest.mark.parametrize("literal", [False, True])
def test_standard_errors_wait_for_convergence(literal):
    scenario, model = sites(RARE_AT_THE_HUB, kind="newton", literal=literal)
    early, late = (simnet.run(scenario, set={"protocol.rounds": q}) for q in (1, 6))
    assert early.estimates.standard_error.isna().all()
    np.testing.assert_allclose(late.estimates.standard_error[:2], model.fit(disp=0).bse, rtol=1e-4)


def test_a_stale_curvature_gives_standard_errors_only_if_it_is_accurate():
    def errors(rows, curvature):
        scenario = workers(10, rows, SMALL_RING["data"], 1, curvature=curvature, rounds=40)
        results = simnet.run(scenario)
        assert (results.summary.converged[0], results.summary.left_out[0]) == (1, 0)
        return results.estimates.standard_error[:5]

    np.testing.assert_allclose(errors(1000, "stale"), errors(1000, "exact"), rtol=0.025)
    assert errors(40, "stale").isna().all()


@pytest.mark.parametrize(
    ("link", "sigma_x"),
    [
        ({"loss": 0.05}, {"kind": "one_feature", "low": 0.1, "high": 2}),
        ({"loss": 0.2}, {"kind": "one_feature", "low": 0.1, "high": 2}),
        ({"loss": 0.2}, 1),
        ({"loss": 0.01, "bandwidth": 8000, "timeout": 0.012}, 1),
    ],
)
def test_residual_publishes_no_step_from_the_curvature_of_other_agents(link, sigma_x):
    scenario = {
        "steps": 60,
        "graph": {"kind": "ring", "agents": 6},
        "link": link,
        "data": {"kind": "linear", "theta": [1, 1, 1, 1], "sigma_x": sigma_x},
        "protocol": {"kind": "residual", "period": 5},
    }
    curves = simnet.run(scenario).curves
    assert (curves.error / curves.local_error).max() < 2


@pytest.mark.parametrize("seed", [11, 21, 53])
def test_csl_learns_no_curvature_from_rounding_while_it_hears_nobody(seed):
    faults = [{"churn": {"up": 18000, "down": 3600}}]
    network = {"link": {"latency": "100 s", "loss": 0.05}, "faults": faults}
    scenario = small(seed=seed, steps=12, step_time=3600, protocol="csl", **network)
    errors = [simnet.run(scenario, engine=each).curves.error for each in ("batched", "agents")]
    np.testing.assert_allclose(*errors, atol=1e-7)
