"""Acceleration, tracking, residuals and the usual baselines against what is known of them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import (
    MOLENE,
    RING6,
    SCENARIOS,
    both_engines,
    cell_of,
    estimates_of,
    final,
    needs_data,
    samples_of,
    small,
)

import simnet
from simnet.protocols.consensus import Consensus

SCHEDULE = {"period": 10, "start": 100, "growth": 1.4, "stop": 1620}
JUDGED = {"steps": 1620, "record_every": 10, "plot.from_step": 100}


def test_chebyshev_contracts_as_the_closed_form_says():
    class ShowsDisagreement(Consensus):
        def run(self, agent):
            own = yield from agent.observe_until(1)
            slowest_mode = np.cos(2 * np.pi * agent.ids / 6) + 0 * own.packed
            mixed = yield from self.phase(agent, own.like(slowest_mode), self.memory(agent))
            agent.publish(mixed.alpha)

    scenario = small(
        graph={"kind": "ring", "agents": 6}, protocol=ShowsDisagreement(rounds=10, chebyshev=True)
    )
    assert estimates_of(simnet.run(scenario, engine="batched"))[0, 0] == pytest.approx(
        1.322e-4, rel=1e-3
    )


@both_engines
def test_blending_is_least_squares_on_what_was_shared_plus_ones_own(engine):
    protocol = {"kind": "consensus", "period": 5, "rounds": 1, "stop": 10, "blend": True}
    scenario = small(graph={"kind": "complete", "agents": 4}, protocol=protocol)
    samples, results = samples_of(scenario), simnet.run(scenario, engine=engine)
    known = (np.arange(20)[:, None] < 10) | (np.arange(4) == 2)
    x, y = samples.x[..., 0].swapaxes(1, 2)[known], samples.y[:, 0, :, 0][known]
    np.testing.assert_allclose(estimates_of(results)[2], np.linalg.lstsq(x, y)[0])
    assert results.summary.bytes[0] == final(scenario, set={"protocol.blend": False}).bytes


def test_one_round_of_tracking_comes_within_a_percent_of_pooling():
    summary = final(RING6, set={"protocol": {"kind": "tracking", "period": 20}, "replicates": 500})
    assert summary.error == pytest.approx(summary.pooled_error, rel=0.01)


@pytest.mark.parametrize("kind", ["consensus", "tracking", "tree", "push_sum", "residual"])
def test_forgetting_is_weighted_least_squares(kind):
    protocol = {"kind": kind, "period": 100, "forgetting": 0.99} | (
        {} if kind == "tree" else {"rounds": 60}
    )
    protocol |= {"tolerance": 1e-6} if kind == "residual" else {}
    scenario = small(
        steps=300, protocol=protocol, data={"kind": "linear", "theta": [[1, -2]], "drift": 0.1}
    )
    samples = samples_of(scenario)
    weights = np.repeat(0.99 ** np.arange(300)[::-1], 4)
    reference = sm.WLS(
        samples.y.ravel(), samples.x[..., 0].swapaxes(1, 2).reshape(-1, 2), weights
    ).fit()
    np.testing.assert_allclose(
        estimates_of(simnet.run(scenario)), [reference.params] * 4, rtol=1e-6
    )


def test_stopping_early_costs_the_variance_of_the_walk():
    summary = simnet.sweep(
        SCENARIOS / "drift.yaml",
        vary={"protocol.forgetting": [0.995]},
        stop=[500, 2000],
        set={"replicates": 400},
    ).summary
    assert summary.mse[0] - summary.mse[1] == pytest.approx(4 * 0.002**2 * 1500, rel=0.1)


@both_engines
def test_the_trigger_talks_whenever_a_determinant_has_grown(engine):
    scenario = small(steps=400, replicates=1, protocol={"kind": "tree", "period": 10, "trigger": 3})
    x = samples_of(scenario).x[..., 0]
    volumes = np.linalg.det(np.cumsum(np.einsum("tia,tja->taij", x, x), axis=0))
    expected, last = [], 0
    for step in range(10, 401, 10):
        if np.any(volumes[step - 1] > 3 * last):
            expected, last = [*expected, step], volumes[step - 1]
    assert simnet.run(scenario, engine=engine, trace=True).trace.step.unique().tolist() == expected
    assert len(expected) < 12


def test_residual_on_the_ring():
    summary = final(
        RING6, set=JUDGED | {"protocol": {"kind": "residual", **SCHEDULE}, "replicates": 1000}
    )
    assert summary.pooled_ratio <= 1.25
    assert summary.bytes <= 860
    assert (
        final(RING6, set=JUDGED | {"protocol": {"kind": "tree", **SCHEDULE}, "replicates": 2}).bytes
        == 3960
    )


@pytest.mark.parametrize(
    ("graph", "features", "saving"),
    [
        ({"kind": "random_regular", "degree": 3}, {}, 8),
        ({"kind": "ring"}, {"sigma_x": {"kind": "one_feature", "low": 0.02, "high": 1}}, 8),
        ({"kind": "grid"}, {"sigma_x": np.logspace(-4, 4, 10).tolist()}, 8),
        ({"kind": "small_world"}, {"mean": 10}, 8),
        ({"kind": "grid"}, {"mean": {"kind": "ramp", "low": 0, "high": 5, "steps": 1000}}, 2),
        ({"kind": "grid"}, {"mean": 1e5}, 3),
    ],
)
def test_residual_is_as_accurate_as_tree_on_hard_features(graph, features, saving):
    data = {"kind": "linear", "theta": {"shape": [1, 10]}, **features}
    scenario = small(
        graph=graph | {"agents": 50}, data=data, protocol={"kind": "tree", **SCHEDULE}, replicates=8
    )
    results = simnet.sweep(
        scenario,
        vary={"protocol.kind": ["residual", "tree"]},
        set=JUDGED | {"record_every": 50},
        jobs=1,
    )
    residual, tree = (
        results.curves.query(f"cell == {cell} and step >= 100").error.to_numpy() for cell in (0, 1)
    )
    assert np.max(residual / tree) < 1.04
    assert results.summary.bytes[0] * saving <= results.summary.bytes[1]


@needs_data
@pytest.mark.parametrize("schedule", [SCHEDULE, {"period": 24}, {"growth": 1.4}])
def test_residual_on_molene(schedule):
    scenario = {
        "graph": "ring",
        "data": MOLENE,
        "record_every": 1,
        "protocol": {"kind": "residual", **schedule},
    }
    distance = simnet.run(scenario).curves.set_index("step").distance_to_pooled
    table = pd.read_csv(MOLENE["path"])
    for step in cell_of(scenario).scenario.protocol.phases(744):
        rows = table.groupby("station").head(step)
        fit = sm.OLS(rows.t, sm.add_constant(rows[["td", "u", "ff"]])).fit()
        assert distance[step] < np.linalg.norm(fit.bse) / 4


def test_residual_recovers_from_an_outage():
    protocol = {"kind": "residual", "period": 20}
    results = simnet.run(
        small(
            steps=100,
            protocol=protocol,
            faults=[{"agent": 1, "from": 15, "until": 65}],
            replicates=20,
        )
    )
    assert results.summary.distance_to_pooled[0] < 0.1 * results.summary.pooled_error[0]
    assert results.summary.coverage[0] == 1


def long_run(protocol, replicates=300):
    graph = {"kind": "complete", "agents": 5}
    data = {"kind": "linear", "theta": [[1, -2, 0.5]], "sigma_x": 2}
    return simnet.run(
        small(
            graph=graph,
            data=data,
            steps=1500,
            replicates=replicates,
            record_every=250,
            protocol=protocol,
        )
    )


def test_lms_settles_at_its_steady_state():
    curves = long_run({"kind": "diffusion_lms", "step_size": 0.005}).curves
    assert curves.mse[2:].mean() == pytest.approx(0.005 * 3 / (2 * 5), rel=0.06)


@pytest.mark.parametrize(
    ("protocol", "inflation"),
    [
        ({"kind": "diffusion_lms"}, 1.25**2 / 1.5),
        ({"kind": "diffusion_lms", "gain": 2}, 4 / 3),
        ({"kind": "innovations", "gain": 2}, 4 / 3),
        ({"kind": "diffusion_rls"}, 1),
    ],
)
def test_decaying_steps_reach_their_asymptotic_error(protocol, inflation):
    table = long_run(protocol).replicates
    assert table.mse.mean() / np.mean(table.pooled_error**2) == pytest.approx(inflation, rel=0.1)


def test_the_shootout_gives_each_protocols_cheapest_setting():
    grids = [
        {
            "protocol": [{"kind": "consensus", "start": 100, "label": "fixed"}],
            "protocol.period": [50, 100],
            "protocol.rounds": [1, 6],
        },
        {
            "protocol": [
                {"kind": "residual", **SCHEDULE, "label": "residual"},
                {"kind": "tree", "period": 900, "label": "late"},
            ]
        },
    ]
    results = simnet.sweep(SCENARIOS / "shootout.yaml", target=1.3, set={"sweep": grids})
    answers = {name: (cost, settings) for name, cost, _, settings in results.by_protocol}
    assert answers["fixed"] == ("124,992", "ζ = 50, rounds = 6")
    assert answers["late"] == ("", "no cell qualifies")
    assert results.best.protocol == "residual"


def test_rls_is_stable_when_each_agent_sees_one_direction():
    data = {"kind": "linear", "theta": [1, 1], "sigma_x": 1e-4, "mean": [[1, i] for i in range(4)]}
    scenario = small(steps=1000, data=data, protocol="diffusion_rls", replicates=20)
    plain = final(scenario)
    assert plain.error < plain.local_error
    assert final(scenario, set={"protocol.ridge": 1}).error < 0.5


def test_divergence_is_named():
    results = simnet.run(small(steps=2000, protocol={"kind": "diffusion_lms", "step_size": 5}))
    assert results.summary.error[0] == np.inf
    assert results.notes == ["The estimates diverged."]
