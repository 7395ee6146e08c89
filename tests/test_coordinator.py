"""The coordinator protocols against statsmodels, closed forms and the paper's rates."""

import json
import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import (
    DATA,
    assert_same_results,
    both_engines,
    cell_of,
    estimates_of,
    final,
    needs_data,
    refusal,
    samples_of,
    write_table,
)
from test_engines import networks

import simnet
from simnet.estimation.pilot import level_weights, pilot

LOGISTIC = {"kind": "logistic", "theta": [0.5, 0.5, -0.5], "features": "uniform"}
REFERENCES = {
    "gaussian": sm.OLS,
    "logistic": sm.Logit,
    "probit": sm.Probit,
    "poisson": sm.Poisson,
}


def workers(count, rows, data=LOGISTIC, replicates=20, **protocol):
    graph = {"kind": "star", "agents": count}
    return {
        "graph": graph,
        "steps": rows,
        "replicates": replicates,
        "data": data,
        "protocol": {"kind": "newton", **protocol},
    }


def likelihood_of(scenario):
    stream = cell_of(scenario).world.open(range(scenario["replicates"]))
    stream.keep_rows()
    return stream.likelihood()


def geometric_distance(scenario):
    return np.exp(np.log(simnet.run(scenario).replicates.distance_to_pooled + 1e-17).mean())


def table_of(family):
    rng = np.random.default_rng(0)
    site = np.repeat(["a", "b", "c", "d"], [150, 400, 251, 90])
    x = rng.normal(size=(len(site), 2)) * [1, 30] + np.outer(site == "b", [1, 0])
    eta = 0.3 + x @ [0.6, -0.02]
    y = {"gaussian": eta + 3 * rng.normal(size=len(site)), "poisson": rng.poisson(np.exp(eta))}
    y = y.get(family, (rng.logistic(size=len(site)) < eta) * 1)
    path = write_table("t.csv", {"site": site, "u": x[:, 0], "v": x[:, 1], "y": y})
    data = {
        "kind": "table",
        "path": path,
        "agent": "site",
        "features": ["u", "v"],
        "response": "y",
        "family": family,
    }
    model = REFERENCES[family](y, sm.add_constant(x))
    return data, model.fit() if family == "gaussian" else model.fit(disp=0, tol=1e-12)


@both_engines
@pytest.mark.parametrize("family", REFERENCES)
def test_each_family_matches_statsmodels(family, engine):
    data, reference = table_of(family)
    results = simnet.run({"graph": "path", "data": data, "protocol": "newton"}, engine=engine)
    np.testing.assert_allclose(estimates_of(results), [reference.params] * 4, rtol=1e-9)
    np.testing.assert_allclose(results.estimates.standard_error.dropna(), reference.bse, rtol=1e-6)
    assert results.summary.converged[0] == 1
    assert results.summary.error[0] < 1e-9


@pytest.mark.parametrize(
    "protocol", ["aee", "pooling", {"kind": "newton", "rounds": 1, "literal": True}]
)
def test_one_pass_is_least_squares(protocol):
    data, reference = table_of("gaussian")
    results = simnet.run({"graph": "star", "data": data, "protocol": protocol})
    np.testing.assert_allclose(estimates_of(results)[0], reference.params, rtol=1e-10)
    if isinstance(protocol, str):
        np.testing.assert_allclose(results.estimates.standard_error.dropna(), reference.bse)


def test_exponential_models_match_their_references():
    scenario = workers(5, 40, {"kind": "exponential", "theta": [2], "power": 4}, 1)
    y = samples_of(scenario).y
    for protocol in ("newton", "pooling"):
        results = simnet.run(scenario | {"protocol": protocol})
        assert estimates_of(results)[0, 0] == pytest.approx(y.mean() ** -0.25)
        assert results.estimates.standard_error[0] == pytest.approx(
            y.mean() ** -0.25 / 4 / 200**0.5
        )
    scenario = workers(5, 40, {"kind": "exponential", "theta": [0.5, -1]}, 1)
    samples = samples_of(scenario)
    gamma = sm.families.Gamma(sm.families.links.Log())
    reference = sm.GLM(samples.y.ravel(), samples.x.swapaxes(0, 1).reshape(2, -1).T, gamma).fit(
        tol=1e-14
    )
    np.testing.assert_allclose(estimates_of(simnet.run(scenario))[0], -reference.params, rtol=1e-6)


@pytest.mark.parametrize("kind", ["logistic", "probit", "poisson", "exponential"])
def test_synthetic_data_follow_their_model(kind):
    data = {
        "kind": kind,
        "theta": [0.3, -0.6],
        "mean": {"kind": "spread", "low": -1, "high": 1},
        "rows": [9000, 30_000, 1000],
    }
    results = simnet.run(workers(3, None, data, 1))
    coordinator = results.estimates.dropna()
    assert np.all(np.abs(coordinator.value - [0.3, -0.6]) < 3.5 * coordinator.standard_error)
    assert coordinator.standard_error.max() < 0.02


@needs_data
def test_the_four_hospitals():
    expected = json.loads((DATA / "pooled_fits.json").read_text())["heart/heart4.csv"]
    data = {
        "kind": "table",
        "path": DATA / "heart" / "heart4.csv",
        "agent": "site",
        "family": "logistic",
    }
    data |= {"response": "disease", "features": list(expected["coef"])[1:]}
    results = simnet.run(
        {"graph": "star", "data": data, "protocol": {"kind": "newton", "rounds": 10}}
    )
    np.testing.assert_allclose(
        estimates_of(results), [list(expected["coef"].values())] * 4, rtol=1e-6
    )
    np.testing.assert_allclose(
        results.estimates.standard_error.dropna(), list(expected["stderr"].values()), rtol=1e-6
    )
    assert "fit: switzerland." in results.notes[0]


@pytest.mark.parametrize(("order", "bias"), [(1, 0.09091), (2, -0.01818), (3, 0.00606)])
def test_the_pilots_bias_for_an_exponential_rate(order, bias):
    data = likelihood_of(workers(100_000, 12, {"kind": "exponential", "theta": [1]}, 2))
    estimates, valid = pilot(data, order)
    assert valid.all()
    assert estimates.mean() - 1 == pytest.approx(
        bias, abs=3 * estimates.std() / estimates.size**0.5
    )


def test_level_weights():
    assert level_weights(12, 3) == pytest.approx((3, -3, 1))
    first, second, third = level_weights(7, 3)
    blocks = [[7], [3, 4], [2, 2, 3]]
    for power, wanted in enumerate([1, 0, 0]):
        moments = [sum(n / 7 / n**power for n in level) for level in blocks]
        assert np.dot([first, second, third], moments) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("curvature", "distances"),
    [
        ("exact", [0.037, 5.6e-4, 1.2e-7]),
        ("stale", [0.037, 4.9e-4, 1.5e-5, 4.5e-7]),
        ("single", [0.037, 4.8e-3, 9.4e-4, 1.9e-4]),
    ],
)
def test_distance_to_the_pooled_estimate_by_round(curvature, distances):
    for rounds, expected in enumerate(distances):
        scenario = workers(
            200, 100, replicates=30, rounds=rounds, curvature=curvature, literal=True
        )
        assert abs(math.log(geometric_distance(scenario) / expected)) < 0.1 + 0.18 * rounds


def test_hessian_errors_fall_as_the_paper_says():
    errors = []
    for rows in (50, 400):
        data = likelihood_of(workers(800, rows, replicates=2))
        pooled = data.pooled().fit
        each = data.at(pooled.theta).hessian / rows
        exact, stale = (
            each.mean(axis=2, keepdims=True),
            data.fit.hessian.mean(axis=2, keepdims=True) / rows,
        )
        errors.append([np.linalg.norm(h - exact, axis=(0, 1)).mean() for h in (stale, each)])
    np.testing.assert_allclose(
        np.log(np.divide(errors[1], errors[0])) / np.log(8), [-1, -0.5], atol=0.06
    )


@pytest.mark.parametrize(
    ("power", "protocol"),
    [
        (1, {"rounds": 0}),
        (2, {"rounds": 1, "curvature": "single"}),
        (3, {"rounds": 1}),
        (3, {"rounds": 1, "curvature": "stale"}),
    ],
)
def test_on_the_frontier_the_scaled_distance_is_level(power, protocol):
    data = {"kind": "exponential", "theta": [1], "power": 4}
    sizes, replicates = [(16, 128), (12, 40), (8, 20)][power - 1], [400, 200, 10][power - 1]
    rows = np.array([m ** (power + 1) for m in sizes])
    distances = [
        geometric_distance(workers(m**power, m, data, replicates, literal=True, **protocol))
        for m in sizes
    ]
    assert abs(np.polyfit(np.log(rows), np.log(np.sqrt(rows) * distances), 1)[0]) < 0.07


@pytest.mark.parametrize(
    ("protocol", "numbers"),
    [
        ({"rounds": 0, "pilot_order": 2}, 3),
        ({"rounds": 2}, 3 + 2 * 9),
        ({"rounds": 2, "curvature": "stale"}, 3 + 6 + 2 * 3),
        ({"rounds": 2, "curvature": "single"}, 3 + 2 * 3),
        ({"rounds": 1, "bits": 8}, 3 + 9 * (8 + 8) / 64),
        ({"kind": "aee"}, 9),
        ({"kind": "csl", "rounds": 2}, 3 + 2 * 3),
    ],
)
def test_literal_bytes_are_the_papers_count(protocol, numbers):
    summary = final(workers(6, 100, replicates=1, literal=True, **protocol))
    assert summary.uplink_bytes / 5 == 8 * numbers + 8
    assert summary.downlink_bytes / 5 == 8 * 3 * (protocol.get("rounds", 0) + 1)


def test_each_round_of_the_curve_is_the_run_that_ends_there():
    scenario = workers(6, 100, rounds=3, literal=True) | {"link": {"latency": 1}}
    curves = simnet.run(scenario).curves
    ends = simnet.sweep(scenario, vary={"protocol.rounds": [0, 1, 2, 3]}).summary
    assert curves["round"].tolist() == [0, 1, 2, 3]
    assert curves.time.tolist() == [102, 104, 106, 108]
    np.testing.assert_allclose(curves[["error", "bytes"]], ends[["error", "bytes"]])


def test_rounding_leaves_a_floor_that_differences_remove():
    scenario = workers(50, 100, replicates=40, rounds=8, bits=4, tolerance=1e-12)
    floor = simnet.run(scenario, set={"protocol.literal": True})
    exact = simnet.run(workers(50, 100, replicates=1))
    standard_error = np.linalg.norm(exact.estimates.standard_error.dropna())
    assert np.sqrt(np.mean(floor.replicates.distance_to_pooled**2)) == pytest.approx(
        0.425 / 16 * standard_error, rel=0.2
    )
    assert final(scenario).distance_to_pooled < 1e-9 * standard_error


def test_whitening_keeps_a_rounded_hessian_useful():
    data = {"kind": "logistic", "theta": [0.2, 0.1, -0.1, 0.05, 0], "mean": 20, "sigma_x": 2}
    scenario = workers(8, 400, data, rounds=12, bits=4)
    assert final(scenario, set={"protocol.literal": True}).failed > 0.5
    assert final(scenario).converged == 1


def test_literal_single_diverges_where_the_safeguarded_one_converges():
    data = {
        "kind": "logistic",
        "theta": [0.5, 0.5, -0.5, 0.5, -0.5],
        "mean": {"kind": "spread", "low": -1, "high": 1},
    }
    scenario = workers(20, 40, data, 40, curvature="single", rounds=40)
    literal = simnet.run(scenario, set={"protocol.literal": True})
    assert literal.summary.failed[0] == np.mean(literal.replicates.distance_to_pooled > 0.5) > 0.5
    assert any("failed" in note for note in literal.notes)
    assert final(scenario).converged == 1


VARIANTS = [
    {},
    {"pilot_order": 3},
    {"curvature": "stale"},
    {"curvature": "single"},
    {"bits": 3},
    {"codec": {"kind": "shared_exponent", "bits": 6}, "curvature": "stale"},
    {"kind": "csl"},
    {"kind": "csl", "average": True, "proximal": 0.05},
]


@settings(max_examples=60)
@given(
    st.sampled_from(VARIANTS),
    st.sampled_from(["logistic", "probit", "poisson", "exponential", "linear"]),
    st.sampled_from([3, 8, 60]),
    st.sampled_from([0, 1.5]),
    st.sampled_from([3, 40]),
    st.integers(0, 99),
)
@example({"bits": 3}, "poisson", 3, 0, 40, 1)
@example(VARIANTS[5], "probit", 3, 1.5, 40, 0)
def test_no_silently_wrong_answer(protocol, kind, rows, shift, rounds, seed):
    data = {
        "kind": kind,
        "theta": [0.5, 1, -0.5],
        "mean": {"kind": "spread", "low": -shift, "high": shift},
    }
    scenario = workers(6, rows, data, 8, tolerance=1e-4, rounds=rounds, **protocol) | {"seed": seed}
    table = simnet.run(scenario, engine="batched").replicates
    pooled = likelihood_of(scenario).pooled().fit
    exists, converged = pooled.valid[0], table.converged.to_numpy() == 1
    assert np.isfinite(table.error).all()
    assert not np.any(converged & ~exists)
    standard_errors = np.linalg.eigvalsh(pooled.hessian[:, :, 0, converged].T)[:, 0] ** -0.5
    assert np.all(table.distance_to_pooled[converged] <= 2e-4 * standard_errors)
    if rounds == 40 and not protocol:
        assert np.array_equal(converged, exists)


def test_separation_is_refused_in_a_table_and_a_bad_response_is_named():
    path = write_table("t.csv", {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1], "z": [0, 1, 2, 1]})
    data = {"kind": "table", "path": path, "features": ["x"], "response": "y", "family": "logistic"}
    assert "separated perfectly by x." in refusal(workers(2, None, data))
    assert "line 4: z is 2" in refusal(workers(2, None, data | {"response": "z"}))
    assert "no sufficient statistic" in refusal(workers(2, 9, kind="pooling"))
    assert "Use newton" in refusal(workers(2, 9, kind="tree"))


@settings(max_examples=50)
@given(
    networks(churn=True),
    st.sampled_from(
        [*VARIANTS, {"literal": True}, {"kind": "csl", "average": True, "literal": True}]
    ),
)
def test_the_engines_agree(network, protocol):
    network["link"]["timeout"] = network["link"]["timeout"] and 2.2
    faults = [fault | {"from": 150.1, "until": 152} for fault in network["faults"]]
    scenario = (
        network
        | workers(0, 150, replicates=2, rounds=4, **protocol)
        | {"graph": network["graph"], "faults": faults}
    )
    agents, batched = (simnet.run(scenario, engine=engine) for engine in ("agents", "batched"))
    assert_same_results(agents, batched, rtol=1e-4)
    assert np.isfinite(batched.summary.error[0])


@pytest.mark.parametrize("protocol", [{}, {"bits": 5}, {"curvature": "single"}])
def test_losses_delay_convergence_but_never_fake_it(protocol):
    table = simnet.run(workers(5, 200, rounds=80, **protocol) | {"link": {"loss": 0.03}}).replicates
    assert table.converged.mean() > 0.8
    assert table.distance_to_pooled[table.converged == 1].max() < 1e-7


def test_slow_workers_are_awaited_and_failed_ones_are_reported():
    scenario = workers(5, 100, rounds=4, literal=True, replicates=1) | {"link": {"latency": 0.5}}
    slow = final(scenario | {"faults": [{"agent": 2, "slow": "3 s"}]})
    assert (slow.time, slow.coverage, slow.converged) == (100 + 5 * (3.5 + 0.5), 1, 1)
    failed = final(scenario | {"faults": [{"agent": 2, "from": 100.2}]})
    assert (failed.coverage, failed.converged) == (0.8, 0)


def test_check_gives_the_papers_figures():
    text = str(simnet.check(workers(1024, 256, rounds=1, pilot_order=2, bits=16, literal=True)))
    assert "counts 5.25 numbers" in text
    assert "α = 0.875; log K / log N = 0.5556" in text
    assert "b ≥ 0," in text
    assert "b ≥ 1," in str(simnet.check(workers(1024, 256, rounds=1)))


def test_sums_of_any_family_carry_across_windows(monkeypatch):
    monkeypatch.setattr("simnet.data.stream.WINDOW_NUMBERS", 1)
    scenario = workers(3, 40, replicates=1)
    x = samples_of(scenario).x
    beta = cell_of(scenario).world.open(range(1)).sums(40).beta
    np.testing.assert_allclose(beta, np.einsum("ti...,tj...->ij...", x, x))


def standard_errors_of(data, rows=100, **protocol):
    results = simnet.run(workers(5, rows, {"kind": "linear", **data}, 1, **protocol))
    return results.estimates.standard_error[: len(data["theta"])].to_numpy()


def test_standard_errors_are_right_or_empty():
    right = standard_errors_of({"theta": [1, 2]})
    np.testing.assert_allclose(standard_errors_of({"theta": [1e8, 2]}), right, rtol=1e-5)
    np.testing.assert_allclose(
        standard_errors_of({"theta": [1, 2]}, curvature="stale"), right, rtol=1e-5
    )
    doubtful = [
        standard_errors_of({"theta": [1e8, 2]}, kind="pooling"),
        standard_errors_of({"theta": [1e8, 2]}, kind="aee"),
        standard_errors_of({"theta": [1, 2, 3], "rows": [1, 1, 1, 0, 0]}, rows=1),
        standard_errors_of(
            {"theta": [1, 2], "sigma_x": [[1, 0]] * 4 + [[1, 1]]}, curvature="stale"
        ),
    ]
    assert np.isnan(np.concatenate(doubtful)).all()


def test_an_unidentified_model_does_not_converge():
    summary = final(workers(5, 1, {"kind": "linear", "theta": [1, 2, 3], "rows": [1, 1, 0, 0, 0]}))
    assert (summary.converged, summary.failed, summary.no_pooled_fit) == (0, 1, 1)


@pytest.mark.parametrize("kind", ["poisson", "exponential"])
@pytest.mark.parametrize("intercept", [-1, 28])
def test_responses_of_any_size_are_fitted(kind, intercept):
    summary = final(workers(4, 200, {"kind": kind, "theta": [intercept, 0.3]}, 3, tolerance=1e-3))
    assert (summary.no_pooled_fit, summary.converged) == (0, 1)
