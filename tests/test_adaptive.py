"""Diffusion as published, and the data on which it is studied."""

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from support import (
    assert_same_results,
    both_engines,
    cell_of,
    dense_weights,
    estimates_of,
    final,
    refusal,
    samples_of,
    small,
)

import simnet

NOISE = [0.1, 0.3, 1, 0.2, 0.5]
FIVE = {
    "graph": {"kind": "edges", "edges": [[0, 1], [1, 2], [2, 3], [3, 4], [0, 2]]},
    "data": {
        "kind": "linear",
        "theta": [1, -1],
        "sigma_x": [[1, 0.5], [0.5, 1], [1, 1], [1.5, 0.5], [0.5, 1.5]],
        "sigma_noise": NOISE,
    },
}
LMS = {"kind": "diffusion_lms", "step_size": 0.05}


def linear(**keys):
    return {"kind": "linear", "theta": [1, -1, 2], **keys}


def rows_of(scenario):
    """x as (steps, agents, n), and y as (steps, agents)."""
    values = samples_of(scenario).values[..., 0].swapaxes(1, 2)
    return values[..., :-1], values[..., -1]


@pytest.mark.parametrize(
    ("weights", "protocol", "exact"),
    [
        ("metropolis", {"stop": 0}, 15.51322e-3),
        ("metropolis", {}, 3.649900e-3),
        ("metropolis", {"order": "cta"}, 4.763935e-3),
        ("uniform", {}, 4.894420e-3),
    ],
)
def test_the_steady_msd_by_theory_and_by_sampling(weights, protocol, exact):
    sizes = {"steps": 1200, "replicates": 300, "plot": {"from_step": 500}}
    row = final(FIVE | sizes | {"weights": weights, "protocol": LMS | protocol})
    assert row.theory_mse == pytest.approx(exact, rel=1e-6)
    assert row.average_mse == pytest.approx(exact, rel=0.03)


def test_the_theory_follows_the_whole_curve_with_a_period_and_correlation():
    protocol = LMS | {"period": 3, "rounds": 2, "order": "cta", "step_size": [0.02, 0.1] * 2}
    scenario = small(data=linear(correlation=0.7), protocol=protocol, steps=40, replicates=8000)
    curves = simnet.run(scenario).curves
    assert curves.mse.to_numpy() == pytest.approx(curves.theory_mse.to_numpy(), rel=0.04)


@pytest.mark.parametrize(
    "change",
    [
        {"link": {"loss": 0.1}},
        {"link": {"latency": "2 s"}},
        {"data": linear(mean=1)},
        {"data": linear(delay_line=True)},
        {"data": linear(drift=0.01)},
        {"protocol": LMS | {"normalized": True}},
        {"protocol": LMS | {"codec": {"kind": "significant", "bits": 3}}},
    ],
)
def test_no_theory_is_given_where_it_is_not_exact(change):
    assert np.isnan(final(small(protocol=LMS) | change).get("theory_mse", np.nan))


@both_engines
@pytest.mark.parametrize("order", ["atc", "cta"])
@pytest.mark.parametrize("normalized", [False, True])
def test_lms_is_the_recursion_as_written(order, normalized, engine):
    sizes = np.array([0.05, 0.1, 0.2, 0.03, 0.08])
    protocol = LMS | {"order": order, "normalized": normalized, "step_size": sizes.tolist()}
    scenario = small(**FIVE, weights="relative_degree", protocol=protocol, replicates=1)
    mixing, theta = dense_weights(cell_of(scenario)), np.zeros((5, 2))
    assert mixing[2] == pytest.approx(np.array([3, 3, 4, 3, 0]) / 13)
    for x, y in zip(*rows_of(scenario), strict=True):
        theta = mixing @ theta if order == "cta" else theta
        rates = sizes / (x * x).sum(axis=1) if normalized else sizes
        theta = theta + (rates * (y - (theta * x).sum(axis=1)))[:, None] * x
        theta = mixing @ theta if order == "atc" else theta
    assert estimates_of(simnet.run(scenario, engine=engine)) == pytest.approx(theta)


@both_engines
def test_shared_rls_is_the_rank_one_recursion(engine):
    protocol = {"kind": "diffusion_rls", "share_measurements": True}
    scenario = small(**FIVE, protocol=protocol | {"ridge": 0.5, "forgetting": 0.9}, replicates=1)
    mixing, theta = dense_weights(cell_of(scenario)), np.zeros((5, 2))
    covariances = np.tile(np.eye(2) / 0.5, (5, 1, 1))
    for x, y in zip(*rows_of(scenario), strict=True):
        covariances /= 0.9
        for i, j in np.argwhere(mixing):
            spread = covariances[i] @ x[j]
            gain = spread / (1 / mixing[i, j] + x[j] @ spread)
            theta[i] += gain * (y[j] - x[j] @ theta[i])
            covariances[i] -= np.outer(gain, spread)
        theta = mixing @ theta
    assert estimates_of(simnet.run(scenario, engine=engine)) == pytest.approx(theta)


@pytest.mark.parametrize(
    "protocol", [LMS | {"order": "cta"}, {"kind": "diffusion_rls", "share_measurements": True}]
)
def test_the_engines_agree_on_awkward_data_and_links(protocol):
    data = linear(delay_line=True, correlation=0.5, theta_spread=0.1)
    data["noise"] = {"kind": "student", "dof": 4}
    network = {"link": {"preset": "ieee802154", "loss": 0.2}, "weights": "uniform"}
    scenario = small(graph=FIVE["graph"], data=data, protocol=protocol, **network)
    runs = [simnet.run(scenario, engine=engine) for engine in ("agents", "batched")]
    assert_same_results(*runs, rtol=1e-5)


@pytest.mark.parametrize("protocol", [{"kind": "consensus", "rounds": 2}, "tracking"])
def test_protocols_that_need_the_total_refuse_uneven_weights(protocol):
    assert "symmetric" in refusal(small(**FIVE, weights="uniform", protocol=protocol))


@pytest.mark.parametrize("delay_line", [False, True])
def test_features_have_the_stated_correlation(delay_line):
    x, _ = rows_of(small(data=linear(correlation=-0.6, delay_line=delay_line), steps=10_000))
    expected = scipy.linalg.toeplitz([1, -0.6, 0.36])
    assert np.cov(x.reshape(-1, 3).T) == pytest.approx(expected, abs=0.03)
    assert np.allclose(x[1:, :, 1:], x[:-1, :, :-1]) == delay_line


def test_student_noise_has_its_tails_and_each_agents_deviation():
    data = FIVE["data"] | {"noise": {"kind": "student", "dof": 5}}
    x, y = rows_of(small(**FIVE, steps=4000) | {"data": data})
    noise = ((y - x @ [1, -1]) / NOISE).ravel()
    assert scipy.stats.kstest(noise, scipy.stats.t(5, scale=0.6**0.5).cdf).pvalue > 0.01
    assert scipy.stats.kstest(noise, "norm").pvalue < 1e-6


def test_unlike_agents_are_scored_against_their_own_theta_and_told_if_pooling_hurts():
    def run(spread):
        protocol = {"kind": "tree", "period": 200}
        data = linear(theta_spread=spread)
        return simnet.run(small(data=data, protocol=protocol, steps=200, replicates=400))

    far, near = run(0.5), run(0.01)
    assert far.summary.local_mse[0] == pytest.approx(3 / (200 - 4), rel=0.06)
    assert far.summary.pooled_mse[0] == pytest.approx(3 * 0.5**2 * 3 / 4, rel=0.06)
    assert "Pooling hurts" in far.finding
    assert "Pooling hurts" not in near.finding


@pytest.mark.parametrize(
    "keys",
    [
        {"correlation": 0.5},
        {"delay_line": True},
        {"theta_spread": 0.1},
        {"sigma_noise": [1, 2, 1, 1]},
        {"noise": {"kind": "student", "dof": 3}},
    ],
)
def test_guarantees_decline(keys):
    with pytest.raises(simnet.InputError, match="do not cover"):
        simnet.plan(small(data=linear(**keys)), target=0.1, check=False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": linear(correlation=1)}, "data.correlation"),
        ({"data": linear(correlation=[[1, 0], [0, 1]])}, "data.correlation"),
        ({"data": linear(sigma_noise=[1, 2])}, "data.sigma_noise"),
        ({"data": linear(noise={"kind": "student", "dof": 2})}, "data.noise.dof"),
        ({"protocol": LMS | {"step_size": [0.1, 0.1]}}, "each of the 4 agents"),
    ],
)
def test_bad_keys_are_refused(change, cause):
    assert cause in refusal(small(**change))
