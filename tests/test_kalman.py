"""Kalman filters against filterpy, SciPy, and exact values from the joint covariance."""

import numpy as np
import pytest
import scipy.linalg
import yaml
from filterpy.kalman import KalmanFilter
from support import (
    SCENARIOS,
    assert_same_results,
    both_engines,
    cell_of,
    estimates_of,
    final,
    refusal,
    samples_of,
    small,
)

import simnet

TARGET = yaml.safe_load((SCENARIOS / "target.yaml").read_text("utf-8"))
del TARGET["sweep"]
A, Q, H = (np.array(TARGET["data"][key], float) for key in "AQH")
SHORT = {"steps": 12, "replicates": 2, "plot": {}}


def target(sections=(), **protocol):
    return TARGET | dict(sections) | {"protocol": {"kind": "kalman", **protocol}}


def with_data(**changes):
    return target(SHORT | {"data": TARGET["data"] | changes})


def measurements(scenario):
    """Whitened, as (steps, agents, rows, n + 1)."""
    values = samples_of(scenario).values[..., 0]
    return values.reshape(scenario["steps"], -1, *values.shape[1:]).transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("protocol", "exact"),
    [
        ({"worth": 1}, 0.677768),
        ({}, 0.549491),
        ({"rounds": 3}, 0.376193),
        ({"period": 2}, 0.919174),
    ],
)
def test_the_steady_error_is_the_exact_one(protocol, exact):
    row = final(target({"replicates": 1000}, **protocol))
    assert row.average_mse == pytest.approx(exact, rel=0.015)
    assert row.pooled_average_mse == pytest.approx(0.3555287, rel=0.015)
    assert row.local_mse > 1000


def test_the_central_covariance_solves_the_riccati_equation():
    model = cell_of(target()).world.model
    belief, sensors = model.prior((1, 1)), H[:, 0]
    measured = model.measured(samples_of(target({"steps": 1})), 1, np.arange(6)[:, None]).pooled()
    for _ in range(200):
        belief = belief.predicted(model.dynamics).updated(measured)
    prior = scipy.linalg.solve_discrete_are(A.T, sensors.T, Q, np.eye(6))
    steady = np.linalg.inv(np.linalg.inv(prior) + sensors.T @ sensors)
    assert belief.covariance[..., 0, 0] == pytest.approx(steady, abs=1e-12)
    assert np.trace(steady) == pytest.approx(0.3555287, abs=1e-7)


def test_the_central_filter_is_filterpys_with_unlike_correlated_sensors():
    sensors = [[[1, 0, 0, 0], [0, 1, 1, 0]], [[0, 0, 1, 0]], [[1, 0, -1, 0]]]
    noises = [[[2, 0.5], [0.5, 1]], [[0.3]], [[4]]]
    scenario = with_data(H=sensors, R=noises, P0=3)
    scenario |= {"graph": {"kind": "complete", "agents": 3}, "steps": 50, "replicates": 1}
    theirs = KalmanFilter(4, 4)
    theirs.F, theirs.Q, theirs.P = A, Q, 3 * np.eye(4)
    theirs.H, theirs.R = np.vstack(sensors), scipy.linalg.block_diag(*noises)
    for step in measurements(scenario):
        whitened = np.r_[step[0, :, -1], step[1:, 0, -1]]
        theirs.predict()
        theirs.update(np.linalg.cholesky(theirs.R) @ whitened)
    world = cell_of(scenario).world
    (central,) = world.model.pooled(world.open(range(1))).at([50])
    assert central.ravel() == pytest.approx(theirs.x.ravel(), abs=1e-9)
    # On a complete graph, one round gives every agent the central filter.
    for estimate in estimates_of(simnet.run(scenario)):
        assert estimate == pytest.approx(theirs.x.ravel(), abs=1e-9)


@both_engines
@pytest.mark.parametrize("send", ["sums", "estimates", "differences"])
def test_every_form_is_the_recursion_as_written(send, engine):
    settings = {"period": 2, "rounds": 2, "worth": 4, "stop": 9, "codec": "float64"}
    scenario = target(SHORT | {"replicates": 1}, send=send, **settings)
    shift, worth = np.roll(np.eye(6), 1, axis=1), 4
    mixing = np.linalg.matrix_power((np.eye(6) + shift + shift.T) / 3, 2)
    beta, state = np.tile(np.eye(4) / worth, (6, 1, 1)), np.zeros((6, 4))
    for step, rows in enumerate(measurements(scenario), 1):
        if step == 10:
            beta, worth = worth * beta, 1
        beta = np.linalg.inv(A @ np.linalg.inv(beta) @ A.T + worth * Q)
        alpha = np.einsum("an,anm->am", state @ A.T, beta) + rows[:, 0, 4:] * H[:, 0]
        beta = beta + H.swapaxes(1, 2) @ H
        if step in (2, 4, 6, 8):
            alpha, beta = mixing @ alpha, np.einsum("ab,bnm->anm", mixing, beta)
        state = np.linalg.solve(beta, alpha[..., None])[..., 0]
    assert estimates_of(simnet.run(scenario, engine=engine)) == pytest.approx(state, abs=1e-9)


def test_differences_take_a_fifteenth_of_the_bytes_for_little_error():
    sums, differences = final(target(codec="float32")), final(target(send="differences"))
    assert (sums.bytes, differences.bytes) == (200 * 12 * 56, 200 * 12 * 3)
    assert 1 < differences.average_mse / sums.average_mse < 1.02


@pytest.mark.parametrize(("send", "expected"), [("sums", 0.671), ("estimates", 0.688)])
def test_a_fifth_of_the_messages_may_be_lost(send, expected):
    row = final(target({"link": {"loss": 0.2}}, send=send))
    assert row.average_mse == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize(
    ("protocol", "network"),
    [
        ({"codec": "float32"}, {"link": {"loss": 0.2, "jitter": "20 ms"}}),
        ({"send": "estimates"}, {"faults": [{"agent": 1, "from": 4, "until": 8}]}),
        ({"send": "estimates", "rounds": 2}, {"link": {"preset": "ieee802154"}}),
        ({"send": "differences", "period": 2}, {"link": {"latency": "1.3 s"}}),
    ],
)
def test_the_engines_agree(protocol, network):
    scenario = target(SHORT | network, **protocol)
    runs = [simnet.run(scenario, engine=engine) for engine in ("agents", "batched")]
    assert_same_results(*runs, rtol=1e-5)


def test_a_late_estimate_is_predicted_forward():
    scenario = target(SHORT | {"replicates": 1})
    model = cell_of(scenario).world.model
    held = np.arange(8.0).reshape(1, 4, 2, 1)
    aged = model.aged(held, np.array([[0], [3]]))
    assert aged[0, :, :, 0].T.tolist() == [[0, 2, 4, 6], [1 + 9, 3, 5 + 21, 7]]


def test_on_a_drift_enough_rounds_give_the_central_filter():
    data = {"kind": "linear", "theta": [1, -2], "drift": 0.05, "sigma_noise": [0.5, 1, 2, 1]}
    row = final(small(data=data, protocol={"kind": "kalman", "rounds": 30}))
    assert row.distance_to_pooled < 1e-9 < row.error


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (with_data(A=[[1, 0, 0], [0, 1, 0]]), "data.A: is 2 × 3"),
        (with_data(Q=[[1, 0], [0, 1]]), "data.Q: is 2 × 2"),
        (with_data(H=[[1, 0]]), "2 columns"),
        (with_data(H=H[:2].tolist()), "each of the 6 agents"),
        (with_data(R=[[1, 0], [0, 1]]), "data.R: is 2 × 2"),
        (with_data(R=0), "data.R: is not positive definite"),
        (with_data(Q=np.diag([1, -1, 1, 1]).tolist()), "data.Q: is not positive definite"),
        (with_data(Q=0), "data.Q: is not definite"),
        (with_data(P0=np.triu(np.ones((4, 4))).tolist()), "data.P0: is not symmetric"),
        (with_data(H=[[1, 0, 0, 0]]), "cannot observe the state, in its components 2"),
        (with_data(H=[[0, 1, 0, 0], [0, 0, 1, 0]]), "in its components 0."),
        (with_data(A=(10 * A).tolist()), "A grows the state 10-fold"),
        (with_data(P0=1e16), "data.P0: is 6e+16 times"),
        (target({"weights": "best_constant", "graph": {"kind": "star", "agents": 6}}), "negative"),
        (small(protocol="kalman"), "follows a state that moves"),
        (target({"link": {"loss": 0.1}}, send="differences"), "Use estimates"),
        (target({"weights": "uniform", "graph": {"kind": "path", "agents": 6}}), "symmetric W"),
    ],
)
def test_a_bad_model_is_refused_with_the_cause(scenario, cause):
    assert cause in refusal(scenario)


def test_tuning_finds_the_cheap_form():
    scenario = target({"steps": 10, "replicates": 8, "plot": {"y": "average_mse"}})
    fixed = {"protocol.rounds": 1, "protocol.worth": 6, "protocol.period": 1, "protocol.stop": 10}
    results = simnet.tune(scenario, target=1.2, protocols=["kalman"], set=fixed, plots=False)
    best = results.summary.iloc[0]
    assert best.average_mse <= 1.2
    assert best.bytes < final(scenario).bytes / 10


def test_silence_that_diverges_does_not_squash_the_figures():
    results = simnet.sweep(target({"replicates": 4}), zeta=[1, 2])
    for name in ("average_mse_vs_bytes", "error_vs_time"):
        assert results.figures[name].axes[0].get_ylim()[1] < 50


@pytest.mark.parametrize(("prior", "noise"), [(1e9, 1), (1e12, 1), (1e6, 1e-4)])
def test_a_wide_prior_and_oblique_sensors_give_filterpys_estimates(prior, noise):
    angles = np.arange(6) * np.pi / 6 + 0.2
    sensors = np.cos(angles)[:, None] * H[0] + np.sin(angles)[:, None] * H[3]
    scenario = with_data(H=sensors[:, None].tolist(), P0=prior, R=noise) | {"replicates": 1}
    world = cell_of(scenario).world
    for ours, rows in [(world.model.local, [0]), (world.model.pooled, range(6))]:
        theirs = KalmanFilter(4, len(rows))
        theirs.F, theirs.Q, theirs.P, theirs.H = A, Q, prior * np.eye(4), sensors[rows]
        theirs.R *= noise
        for step in measurements(scenario):
            theirs.predict()
            theirs.update(noise**0.5 * step[rows, 0, -1])
        estimate = ours(world.open(range(1))).at([12])[0][0, :, 0, 0]
        seen = sensors[rows] @ (estimate - theirs.x.ravel())
        assert np.abs(seen).max() < 0.05 * noise**0.5
        assert estimate == pytest.approx(theirs.x.ravel(), rel=1e-2)


def test_on_a_drift_the_prior_is_wide_for_features_of_any_scale():
    data = {"kind": "linear", "theta": [1000, 0.001], "sigma_x": [1e-3, 1e3], "drift": 1e-3}
    graph = {"kind": "complete", "agents": 6}
    row = final(small(data=data | {"sigma_noise": 0.1}, graph=graph, protocol="kalman"))
    assert row.error == pytest.approx(row.pooled_error, rel=1e-4)


@both_engines
@pytest.mark.parametrize(("period", "loss"), [(1, 0), (3, 0.5)])
def test_first_estimates_do_not_depend_on_how_wide_the_prior_is(engine, period, loss, monkeypatch):
    """While some directions are unseen, β's condition number is the prior's width."""
    data = {"kind": "linear", "theta": {"shape": [1, 5]}, "drift": 0.01}
    scenario = small(data=data, graph={"kind": "ring", "agents": 5}, link={"loss": loss})
    scenario |= {"protocol": {"kind": "kalman", "period": period}, "record_every": 1}
    wide = simnet.run(scenario, engine=engine).curves.error
    monkeypatch.setattr("simnet.models.random_walk._DIFFUSE", 1e6)
    np.testing.assert_allclose(simnet.run(scenario, engine=engine).curves.error, wide, rtol=0.01)
