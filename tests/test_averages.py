"""Averages over every step, their baselines, and intervals that cover."""

import numpy as np
import pytest
from scipy import stats
from support import RING6, SCENARIOS, both_engines, final, samples_of, small, write_table

import simnet
from simnet.engine.marks import _strata
from simnet.engine.outcome import CUBES, SQUARES, _add_moments, moments

AVERAGES = [
    f"{whose}average_{metric}" for whose in ("", "local_", "pooled_") for metric in ("error", "mse")
]
DRIFTING = {"kind": "linear", "theta": [1, 2], "drift": 0.01, "sigma_noise": 0.1}


def test_the_period_shows_in_the_average_on_the_ring():
    summary = simnet.sweep(RING6, zeta=[5, 100, 300, 1000], stop=[800, 3000]).summary
    table = summary.pivot(index="protocol.stop", columns="protocol.period", values="average_error")
    expected = [[0.00888, 0.00899, 0.01041, 0.01653], [0.00674, 0.00692, 0.00734, 0.01117]]
    np.testing.assert_allclose(table, expected, rtol=2e-3)
    np.testing.assert_allclose(summary.local_average_error, 0.01653, rtol=2e-3)
    np.testing.assert_allclose(summary.pooled_average_error, 0.00673, rtol=2e-3)


def random_scenario(seed):
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    protocol = one_of(
        {"kind": "consensus", "rounds": 2},
        {"kind": "consensus", "rounds": 2, "blend": True},
        {"kind": "tracking", "forgetting": 0.9},
        {"kind": "tree", "growth": 1.5},
        {"kind": "tree", "forgetting": 0.97, "stop": 200},
        {"kind": "residual"},
        {"kind": "diffusion_lms"},
        {"kind": "innovations", "step_size": 0.05},
    )
    link = one_of({}, {"latency": 3.3}, {"latency": 1, "jitter": 4}, {"latency": 0.6, "loss": 0.3})
    data = {"kind": "linear", "theta": one_of([1, -2], [[1, 2], [3, 4]])}
    return small(
        seed=seed,
        steps=int(rng.integers(310, 500)),
        replicates=100,
        link=link,
        data=data | one_of({}, {}, {"drift": 0.01}),
        protocol=protocol | {"period": int(rng.integers(15, 130))},
        plot={"from_step": int(rng.integers(10, 150))},
    )


@pytest.mark.parametrize("seed", range(16))
def test_averages_are_those_of_every_step_whatever_the_records(seed):
    scenario = random_scenario(seed)
    period, first = scenario["protocol"]["period"], scenario["plot"]["from_step"]
    results = simnet.sweep(scenario, vary={"record_every": [1, period, 1000]}, engine="batched")
    figures = results.summary[[*AVERAGES, "average_error_high", "pooled_ratio"]].to_numpy()
    np.testing.assert_allclose(figures, figures[[0, 0, 0]], rtol=1e-9)
    every = results.curves.query(f"cell == 0 and step >= {first}")
    means = every[[name.replace("average_", "") for name in AVERAGES]].mean()
    np.testing.assert_allclose(figures[0, :-2], means, rtol=0.005)
    assert figures[0, -1] == pytest.approx((every.error / every.pooled_error).max(), rel=0.01)


@both_engines
def test_an_agent_counts_its_own_fit_until_its_first_estimate_lands(engine):
    scenario = small(
        steps=40,
        record_every=1,
        graph={"kind": "path", "agents": 5},
        link={"latency": 2.5, "jitter": 1},
        protocol={"kind": "tree", "period": 15},
    )
    results = simnet.run(scenario, engine=engine)
    average = results.curves.error[3:].mean()
    assert results.summary.average_error[0] == pytest.approx(average, rel=1e-9)
    assert results.replicates.average_error.mean() == pytest.approx(average, rel=1e-9)
    assert results.agents.average_error.mean() == pytest.approx(average, rel=1e-9)
    assert results.agents.average_error.nunique() == 5


@pytest.mark.parametrize("protocol", [{"kind": "tree"}, {"kind": "tree", "period": 7}], ids=str)
def test_a_long_run_is_scored_at_fewer_steps_to_the_same_end(protocol):
    results = simnet.run(small(steps=9000, record_every=1, replicates=4, protocol=protocol))
    assert results.summary.average_mse[0] == pytest.approx(results.curves.mse[899:].mean(), 1e-3)


@pytest.mark.parametrize(
    ("first", "last", "features"),
    [(1, 1, 3), (1, 2, 1), (5, 900, 20), (999, 1000, 2), (7, 10**9, 1)],
)
def test_strata_cover_each_step_once(first, last, features):
    starts, lengths, steps = _strata(first, last, features, 0.01, 10**9)
    assert (starts[0], lengths.sum()) == (first, last - first + 1)
    np.testing.assert_array_equal(starts[1:], (starts + lengths)[:-1])
    assert np.all((starts <= steps) & (steps < starts + lengths))
    assert np.all(lengths <= 2 + 0.011 * np.abs(starts - features))


def test_a_long_period_is_costly_under_drift_and_the_baselines_bracket_it():
    scenario = {
        "steps": 6000,
        "replicates": 10,
        "graph": {"kind": "ring", "agents": 6},
        "data": DRIFTING,
        "protocol": {"kind": "consensus", "rounds": 10, "forgetting": 0.8},
    }
    results = simnet.sweep(scenario, zeta=[10, 100])
    summary, curves = results.summary, results.curves.query("step > 600")
    np.testing.assert_allclose(summary.average_error, [0.035, 0.086], rtol=0.04)
    assert (
        summary.pooled_average_error[0] < summary.average_error[0] < summary.local_average_error[0]
    )
    np.testing.assert_allclose(curves.groupby("cell").error.mean(), [0.035, 0.086], rtol=0.08)


@pytest.mark.parametrize("period", [5, 7, 11, 13, 77, 100])
@pytest.mark.parametrize("steps", [400, 1000, 2400])
def test_default_records_meet_every_age_of_a_phase(period, steps):
    scenario = small(
        steps=steps, replicates=1, protocol={"kind": "tree", "period": period, "stop": 0}
    )
    records = simnet.run(scenario).curves.step[:-1]
    assert (records % period).nunique() == min(period, len(records)) > 4


@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "consensus", "rounds": 1, "forgetting": 0.9},
        {"kind": "diffusion_lms", "gain": 2},
        {"kind": "diffusion_rls", "ridge": 5},
        {"kind": "gossip"},
    ],
    ids=str,
)
def test_a_protocol_that_never_talks_is_its_own_local_baseline(protocol):
    summary = final(small(steps=400, protocol=protocol | {"stop": 0}))
    for name in ("error", "mse", "average_error", "average_mse"):
        assert summary[name] == pytest.approx(summary[f"local_{name}"], rel=1e-12)


def test_lms_alone_has_its_textbook_steady_state():
    step_size, noise, features = 0.05, 0.2, 4
    scenario = small(
        steps=1000,
        replicates=100,
        data={"kind": "linear", "theta": [0.5] * features, "sigma_noise": noise},
        protocol={"kind": "diffusion_lms", "step_size": step_size, "period": 50},
    )
    theory = step_size * noise**2 * features / (2 - step_size * (features + 2))
    assert final(scenario).local_average_mse == pytest.approx(theory, rel=0.02)


def test_under_drift_the_pooled_baseline_is_the_kalman_filter():
    scenario = small(steps=60, replicates=1, record_every=1, data=DRIFTING)
    samples, theta, covariance, estimates = samples_of(scenario), np.zeros(2), 1e6 * np.eye(2), []
    for x, y in zip(samples.x[..., 0], samples.y[:, 0, :, 0], strict=True):
        covariance = covariance + 0.01**2 * np.eye(2)
        gain = covariance @ x @ np.linalg.inv(x.T @ covariance @ x + 0.1**2 * np.eye(4))
        theta, covariance = theta + gain @ (y - theta @ x), covariance - gain @ x.T @ covariance
        estimates.append(theta)
    results = simnet.run(scenario, set={"protocol": {"kind": "tree", "start": 60}})
    last = results.estimates.value[:2]
    distance = np.linalg.norm(last - estimates[-1])
    assert results.summary.distance_to_pooled[0] == pytest.approx(distance, rel=1e-5)


def test_the_kalman_baseline_has_its_steady_state():
    summary = final(SCENARIOS / "drift.yaml", set={"plot.from_step": 800})
    assert summary.pooled_average_mse == pytest.approx(0.00326, rel=0.03)


def test_faded_sums_outlast_a_short_table_beside_many_shorter_ones():
    sizes = [6000, 1500] + [3] * 200
    rng = np.random.default_rng(0)
    x = rng.normal(size=sum(sizes))
    columns = {"site": np.repeat(range(len(sizes)), sizes), "x": x, "y": 2 * x}
    data = {"kind": "table", "path": write_table("t.csv", columns), "agent": "site"}
    scenario = {
        "graph": "star",
        "record_every": 6000,
        "data": data | {"features": "x", "response": "y", "intercept": False},
        "protocol": {"kind": "consensus", "rounds": 1, "period": 6000, "forgetting": 0.5},
    }
    summary = final(scenario)
    assert max(summary.error_worst, summary.local_average_error) < 1e-9


def test_moments_of_chunks_add_up():
    values = np.random.default_rng(0).exponential(size=(3, 50))
    whole = _add_moments(moments("e", values[:, :7]), moments("e", values[:, 7:]), 7, 43)
    skewness = whole[CUBES + "e"] / 50 / (whole[SQUARES + "e"] / 50) ** 1.5
    np.testing.assert_allclose(skewness, stats.skew(values, axis=1))


def heavy_tailed(seed, **protocol):
    return {
        "seed": seed,
        "steps": 10,
        "graph": {"kind": "ring", "agents": 6},
        "data": {"kind": "linear", "theta": {"shape": [1, 3]}},
        "protocol": {"kind": "consensus", "period": 10, "rounds": 1, **protocol},
    }


@pytest.mark.parametrize("seed", range(8))
def test_no_interval_is_given_where_a_few_replicates_decide_the_mean(seed):
    results = simnet.run(heavy_tailed(seed))
    curves = results.curves.set_index("step")
    assert curves.loc[3].filter(regex="_low|_high").isna().all()
    assert curves.loc[10].filter(regex="_low|_high").notna().all()
    assert any("a few replicates decide the mean" in note for note in results.notes)


def test_sums_in_too_few_bits_get_no_interval():
    scenario = heavy_tailed(0, codec={"kind": "shared_exponent", "bits": 3})
    summary = simnet.sweep(scenario, vary={"seed": range(20)}).summary
    assert summary.error_low.isna().mean() >= 0.7


@pytest.mark.parametrize("replicates", [10, 100])
def test_intervals_of_a_single_normal_error_are_given_and_cover(replicates):
    data = {"kind": "linear", "theta": [1], "sigma_x": 0, "mean": 1}
    scenario = small(steps=25, replicates=replicates, data=data, protocol={"kind": "tree"})
    changes = {"plot.from_step": 25, "record_every": 25}
    summary = simnet.sweep(scenario, vary={"seed": range(100)}, set=changes).summary
    truth = np.sqrt(2 / np.pi / 100)
    assert summary.error_low.notna().mean() > 0.95
    assert ((summary.error_low < truth) & (truth < summary.error_high)).mean() > 0.87


def test_the_share_of_agents_that_meet_a_target_is_counted():
    scenario = small(replicates=30, protocol={"kind": "tree", "period": 5}, plot={"from_step": 5})
    for metric in ("error", "average_mse"):
        target = simnet.run(scenario).replicates[metric].quantile(0.3)
        results = simnet.sweep(scenario, target=target, metric=metric)
        share = (results.replicates[metric] <= target).mean()  # All agents hold the same.
        assert 0 < share < 1
        assert results.summary.meets_target[0] == pytest.approx(share)
