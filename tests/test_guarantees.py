"""Bounds, plans and certified stops: they must hold, and be tight enough to use."""

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import (
    RING6,
    SCENARIOS,
    assert_same_results,
    cell_of,
    command,
    dense_weights,
    final,
    refusal,
    small,
)

import simnet
from simnet.estimation.bounds import gaussian_norm

LOSSY = {"link.loss": 0.1}


def covers(share, confidence, replicates):
    return share >= stats.binom.ppf(1e-4, replicates, confidence) / replicates


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 7), (2, 2), (3, 8), (12, 12)])
@pytest.mark.parametrize("risk", [0.01, 0.3])
def test_the_norm_of_a_gaussian_matrix(rows, columns, risk):
    norms = np.linalg.norm(
        np.random.default_rng(0).normal(size=(8000, rows, columns)), 2, axis=(1, 2)
    )
    bound = gaussian_norm(rows, columns, risk)
    assert covers(np.mean(norms <= bound), 1 - risk, 8000)
    assert bound < 1.25 * np.quantile(norms, 1 - risk)
    if rows == 1:
        assert bound == pytest.approx(stats.chi.isf(risk, columns))


@pytest.mark.parametrize(
    "graph",
    [
        {"kind": "path", "agents": 9},
        {"kind": "scale_free", "agents": 1100},
        {"kind": "grid", "agents": 1200},
    ],
)
def test_the_spread_of_weights_is_an_upper_limit(graph, monkeypatch):
    monkeypatch.setattr("simnet.network.powers._SPARSE_PRODUCTS", 1_500_000)
    cell = cell_of(small(graph=graph))
    weights = dense_weights(cell)
    for rounds in (1, 2, 7, 16, 60):
        power, spread = np.linalg.matrix_power(weights, rounds), cell.network.powers.spread(rounds)
        squares = np.max(np.sum(power**2, axis=1))
        assert power.max() <= spread.largest * (1 + 1e-9)
        assert squares <= spread.squares * (1 + 1e-9) <= (1.01 if rounds < 3 else 4) * squares


@st.composite
def models(draw):
    kind = draw(st.sampled_from(["ring", "star", "path", "erdos_renyi", "scale_free"]))
    size = draw(st.sampled_from([1, 30]))
    mean = draw(
        st.sampled_from(
            [
                0,
                size,
                {"kind": "one_feature", "low": 0, "high": size},
                {"kind": "spread", "low": -size, "high": size},
                {"kind": "wave", "low": 0, "high": size, "period": 23},
            ]
        )
    )
    data = {
        "kind": "linear",
        "theta": {"shape": [draw(st.integers(1, 3)), draw(st.integers(1, 5))]},
        "mean": mean,
    }
    data |= {
        "sigma_x": draw(st.sampled_from([2, {"kind": "spread", "low": 1, "high": 1.5}])),
        "sigma_noise": 0.5,
    }
    protocol = {"kind": "consensus", "period": 5, "rounds": draw(st.sampled_from([1, 2, 5, 20]))}
    graph = {"kind": kind, "agents": draw(st.integers(3, 14))}
    return small(
        seed=draw(st.integers(0, 99)),
        steps=150,
        record_every=150,
        replicates=500,
        graph=graph,
        data=data,
        protocol=protocol,
    )


confidences = st.sampled_from([0.6, 0.9, 0.99])


@settings(max_examples=30)
@given(models(), confidences, st.sampled_from([40, 150]))
def test_bounds_cover_every_agent(scenario, confidence, steps):
    bounds = simnet.bounds(scenario, [steps], confidence=confidence).iloc[0]
    protocols = {
        "local": scenario["protocol"] | {"stop": 0},
        "pooled": {"kind": "tree", "period": steps},
    }
    for name, protocol in (protocols | {"communicated": scenario["protocol"]}).items():
        results = simnet.run(
            scenario | {"steps": steps, "protocol": protocol, "target": bounds[name]}
        )
        assert covers(results.agents.within_target.min(), confidence, 500), name


@settings(max_examples=30)
@given(models(), confidences, st.booleans())
def test_a_certified_stop_covers_every_agent(scenario, confidence, knows_model):
    # Without the model's help the radius is wider, and needs a target that it can reach in time.
    step = 50 if knows_model else 25
    target = simnet.bounds(scenario, [step], confidence=confidence).communicated[0]
    scenario["protocol"]["stop"] = {"target": target, "confidence": confidence}
    results = simnet.run(scenario if knows_model else scenario | {"assume": {}}, jobs=1)
    assert results.summary.converged[0] > 0.9
    assert results.replicates.query("converged == 1").radius.le(target).all()
    assert covers(results.agents.within_target.min(), confidence, 500)


def test_the_plan_for_the_ring_is_tight_and_runs_again(tmp_path):
    plan = simnet.plan(RING6, target=0.02, out="out", plots=False, set={"replicates": 1000})
    assert (plan.period, plan.rounds) == (20, 38)
    assert 400 <= plan.stop <= 520
    assert plan.traffic["bytes"] == plan.stop // 20 * 38 * 12 * 56 == plan.results.summary.bytes[0]
    assert plan.coverage >= 0.95
    assert plan.trade.S.is_monotonic_decreasing
    assert simnet.bounds(RING6, [plan.stop - 20]).communicated[0] > 0.02
    assert (
        yaml.safe_load((tmp_path / "out" / "planned.yaml").read_text())["protocol"]["stop"]
        == plan.stop
    )
    assert final("out/planned.yaml").error == plan.results.summary.error[0]


def test_the_plan_reads_assume_and_not_the_data():
    assume = {"sigma_x": [3, 3], "sigma_noise": 1, "mean_norm": 0}
    other = {"data.sigma_noise": 0.01, "data.sigma_x": 3, "assume": assume}
    plans = [simnet.plan(RING6, target=0.02, check=False, set=settings) for settings in ({}, other)]
    assert plans[0].stop == plans[1].stop
    wrong = simnet.plan(RING6, target=0.02, set=other | {"data.sigma_noise": 3})
    assert wrong.coverage < 0.5
    assert "break assume.sigma_noise" in wrong.results.notes[0]


def test_a_deadline_gets_one_phase_with_the_fewest_rounds_that_land_in_time():
    plan = simnet.plan(RING6, target=0.02, by=700, set={"link.latency": "10 s"})
    assert plan.period == plan.stop
    assert plan.results.summary.time[0] < 701
    assert plan.traffic["messages"] == 12 * plan.rounds
    fewer = {"protocol.rounds": plan.rounds - 1}
    assert simnet.bounds(RING6, [700 - 10 * (plan.rounds - 1)], set=fewer).communicated[0] > 0.02


def test_silence_and_the_impossible():
    silent = simnet.plan(RING6, target=0.05, by=1000)
    assert (silent.stop, silent.results.summary.bytes[0]) == (0, 0)
    assert silent.coverage >= 0.95
    hopeless = simnet.plan(RING6, target=0.005)
    assert hopeless.stop is None
    assert f"would take {hopeless.steps_needed:,} steps" in hopeless.finding
    longer = {"steps": hopeless.steps_needed}
    assert simnet.plan(RING6, target=0.005, check=False, set=longer).stop == hopeless.steps_needed


@pytest.mark.parametrize("assume", [None, {}])
def test_the_online_stop_on_the_ring(assume):
    results = simnet.run(SCENARIOS / "certified.yaml", set={"assume": assume, "replicates": 600})
    summary = results.summary.iloc[0]
    assert 400 < summary.stop_step < (450 if assume is None else 500)
    assert covers(summary.within_target, 0.95, 600)
    # Each phase also pays for the agreement: a count up and a flag down, and the noise if unknown.
    agreement = 5 * (4 + 1) + (0 if assume is None else 5 * (16 + 8))
    assert summary.bytes == pytest.approx(summary.stop_step / 20 * (38 * 12 * 56 + agreement))


@pytest.mark.parametrize("assume", [None, {}])
def test_the_engines_stop_at_the_same_steps(assume):
    protocol = {"kind": "consensus", "period": 2, "rounds": 2, "stop": {"target": 0.35}}
    scenario = small(steps=60, replicates=6, protocol=protocol, assume=assume, link={"jitter": 0.1})
    agents, batched = (simnet.run(scenario, engine=engine) for engine in ("agents", "batched"))
    assert_same_results(agents, batched)
    assert batched.replicates.stop_step.nunique() > 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (LOSSY, "lost messages"),
        ({"protocol.codec": "float32"}, "rounded"),
        ({"data.drift": 0.1}, "drift"),
        ({"protocol.chebyshev": True}, "chebyshev"),
        ({"graph.kind": "star", "weights": "best_constant", "protocol.rounds": 1}, "negative"),
    ],
)
def test_no_guarantee_is_given_where_none_holds(settings, cause):
    assert cause in refusal(SCENARIOS / "certified.yaml", set=settings)
    with pytest.raises(simnet.InputError, match=cause):
        simnet.plan(RING6, target=0.02, set=settings)
    assert simnet.run(RING6, set=settings | {"steps": 40, "replicates": 2}).bounds.empty


def test_a_table_is_certified_with_its_assumptions_named_and_never_planned():
    grunfeld = SCENARIOS / "grunfeld.yaml"
    results = simnet.run(grunfeld, set={"protocol.stop": {"target": 25}})
    assert results.summary.radius[0] <= 25
    assert "independent from row to row" in results.notes[0]
    done = command("plan", grunfeld, "--target", 1)
    assert done.returncode == 2
    assert "Gaussian features" in done.stderr


def test_bound_curves_lie_above_the_errors():
    results = simnet.run(RING6, set={"replicates": 50})
    assert (results.bounds.bound > results.curves.error).all()
    assert results.bounds.bound.iloc[-1] == simnet.bounds(RING6, [1620]).communicated[0]
    assert "95% bound" in [
        text.get_text() for text in results.figures["error_vs_time"].legends[0].texts
    ]


def test_the_bound_curve_allows_for_estimates_that_land_late():
    results = simnet.run(
        RING6, set={"link": {"preset": "lora", "medium": "dedicated"}, "replicates": 50}
    )
    assert (results.bounds.bound > results.curves.error).all()


def test_a_plan_counts_the_wait_for_its_estimate():
    assert (
        simnet.plan(
            RING6, target=0.02, set={"link": {"preset": "lora", "medium": "dedicated"}}, check=False
        ).stop
        == 0
    )
    plan = simnet.plan(RING6, target=0.02, set={"link": {"latency": 1}, "replicates": 20})
    assert f"By step {20 + 25 * 38}," in plan.finding
    assert plan.results.summary.lag[0] == 20 + 25 * 38 - 500


def test_a_plan_says_when_its_assumptions_are_false():
    wrong = {"assume": {"sigma_x": 3, "sigma_noise": 0.5, "mean_norm": 0}}
    assert "break assume" in str(simnet.plan(RING6, target=0.02, set=wrong, check=False))
    assert "FAILED" in str(simnet.plan(RING6, target=0.02, set=wrong))
    assert "passed" in str(simnet.plan(RING6, target=0.02))


def test_limits_on_features_are_not_trusted_for_a_table():
    protocol = {"kind": "consensus", "rounds": 4, "stop": {"target": 1e-9}}
    radii = [
        final(
            SCENARIOS / "grunfeld.yaml",
            set={"protocol": protocol, "assume": {"sigma_noise": 1, **limits}},
        ).radius
        for limits in ({}, {"sigma_x": 1e-6, "mean_norm": 0})
    ]
    assert radii[0] == radii[1]


def test_nothing_is_guaranteed_where_rounding_rivals_the_error():
    assert (
        final(SCENARIOS / "certified.yaml", set={"data.mean": 1e6, "replicates": 5}).converged == 0
    )
    with pytest.raises(simnet.InputError, match="centre"):
        simnet.plan(RING6, target=0.02, set={"data.mean": 1e6})
