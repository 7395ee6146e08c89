"""The streaming protocols against closed forms and direct computation."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import signal, stats
from support import (
    DATA,
    MOLENE,
    RING6,
    SCENARIOS,
    both_engines,
    cell_of,
    dense_weights,
    estimates_of,
    final,
    needs_data,
    samples_of,
    small,
)

import simnet
from simnet.agent.agent import Agent
from simnet.protocols.consensus import Consensus
from simnet.protocols.tree import Tree


def test_the_rings_traffic_and_errors():
    summary = final(RING6, set={"steps": 1620, "replicates": 1000})
    assert (summary.messages, summary.bytes, summary.cost) == (36_936, 2_068_416, 36_936)
    assert summary.error == pytest.approx(0.0060, rel=0.04)
    assert summary.pooled_error == pytest.approx(summary.error, rel=1e-5)
    assert summary.local_error == pytest.approx(0.0148, rel=0.03)
    assert summary.error_q95 == pytest.approx(0.0098, rel=0.05)
    assert summary.mse == pytest.approx(2 * 2 / (9 * (6 * 1620 - 2 - 1)), rel=0.07)
    assert simnet.check(RING6).traffic["bytes"] == 2_068_416
    assert simnet.check(RING6).rho.high == pytest.approx(2 / 3)


def test_few_rounds_inflate_the_squared_error_by_the_diagonal_of_w():
    settings = {"steps": 200, "replicates": 4000, "sweep": {"protocol.rounds": [1, 2, 3, 5, 60]}}
    mse = simnet.sweep(RING6, set=settings, jobs=1).summary.mse.to_numpy()
    np.testing.assert_allclose(mse[:4] / mse[4], [2, 1.407, 1.177, 1.035], rtol=0.025)


@both_engines
@pytest.mark.parametrize("graph", [{"kind": "star", "agents": 5}, {"kind": "ring", "agents": 150}])
def test_the_mixed_sums_themselves(engine, graph):
    """A common factor would cancel in α β⁻¹, so publish β as if it were the estimate."""

    class ShowsBeta(Consensus):
        def run(self, agent):
            own = yield from agent.observe_until(agent.steps)
            fast = yield from agent.mix(own, self.rounds)
            by_exchange = yield from Agent.mix(agent, own, self.rounds)
            agent.publish(np.stack([fast.beta[0], by_exchange.beta[0]]))

    data = {
        "kind": "linear",
        "theta": {"shape": [2, 3]},
        "mean": {"kind": "spread", "low": 0, "high": 5},
    }
    scenario = small(graph=graph, data=data, protocol=ShowsBeta(rounds=3))
    x = samples_of(scenario).x[..., 0]
    mixing = np.linalg.matrix_power(dense_weights(cell_of(scenario)), 3)
    expected = mixing @ np.einsum("ta,tna->an", x[:, 0], x)
    np.testing.assert_allclose(
        estimates_of(simnet.run(scenario, engine=engine)), np.tile(expected, 2)
    )


def direct_estimates(table, agent, features, response, mixing, step):
    groups = [rows[:step] for _, rows in table.groupby(agent, sort=False)]
    designs = [sm.add_constant(rows[features].to_numpy(), has_constant="add") for rows in groups]
    beta = np.tensordot(mixing, [x.T @ x for x in designs], 1)
    alpha = mixing @ [
        x.T @ rows[response].to_numpy() for x, rows in zip(designs, groups, strict=True)
    ]
    return np.linalg.solve(beta, alpha[..., None])[..., 0]


@both_engines
def test_on_a_table_every_estimate_equals_the_direct_computation(engine):
    path, settings = SCENARIOS / "grunfeld.yaml", {"protocol.period": 6, "protocol.rounds": 3}
    results = simnet.run(path, set=settings, engine=engine)
    table = sm.datasets.grunfeld.load_pandas().data
    mixing = np.linalg.matrix_power(dense_weights(cell_of(path)), 3)
    expected = direct_estimates(table, "firm", ["value", "capital"], "invest", mixing, 18)
    np.testing.assert_allclose(estimates_of(results), expected, rtol=1e-9)
    assert results.estimates.feature[:3].tolist() == ["intercept", "value", "capital"]
    assert results.estimates.agent[0] == "General Motors"
    fit = sm.OLS(table.invest, sm.add_constant(table[["value", "capital"]])).fit()
    error = np.linalg.norm(expected - fit.params.to_numpy(), axis=1).mean()
    assert results.summary.error[0] == pytest.approx(error)
    assert results.summary.standard_error[0] == pytest.approx(np.linalg.norm(fit.bse))
    assert results.summary.pooled_ratio[0] < 100


@needs_data
def test_molene():
    scenario = {
        "graph": "ring",
        "data": MOLENE,
        "protocol": {"kind": "consensus", "period": 24, "rounds": 7},
    }
    mixing = np.linalg.matrix_power(dense_weights(cell_of(scenario)), 7)
    expected = direct_estimates(
        pd.read_csv(MOLENE["path"]), "station", ["td", "u", "ff"], "t", mixing, 744
    )
    np.testing.assert_allclose(estimates_of(simnet.run(scenario)), expected, rtol=1e-5, atol=1e-9)
    pooled = json.loads((DATA / "pooled_fits.json").read_text())["molene/molene_hourly.csv"]["coef"]
    by_tree = simnet.run(scenario | {"protocol": {"kind": "tree", "period": 744}})
    np.testing.assert_allclose(estimates_of(by_tree), [list(pooled.values())] * 37, rtol=1e-6)


@both_engines
def test_tree_is_exact_in_two_messages_an_agent(engine):
    summary = final(
        small(graph={"kind": "grid", "agents": 12}, protocol={"kind": "tree", "period": 10}),
        engine=engine,
    )
    assert summary.distance_to_pooled < 1e-13
    assert (summary.messages, summary.uplink_bytes, summary.downlink_bytes) == (
        44,
        22 * 40,
        22 * 16,
    )


@both_engines
def test_tree_reports_the_share_of_samples_that_reached_the_root(engine):
    scenario = small(graph={"kind": "path", "agents": 5}, faults=[{"link": [0, 1]}])
    assert final(
        scenario | {"protocol": {"kind": "tree"}}, engine=engine
    ).coverage == pytest.approx(0.8)


def test_without_phases_agents_hold_their_local_estimates():
    curves = simnet.run(small(), set={"protocol.stop": 0}).curves
    assert (curves.error == curves.local_error).all()
    assert not curves.bytes.any()


@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "tree", "period": 7, "growth": 1.5},
        {"kind": "tree", "period": 90},
        {"kind": "tree", "stop": 0},
        "newton",
    ],
)
def test_check_forecasts_the_traffic(protocol):
    scenario = small(steps=100, replicates=1, protocol=protocol, link={"preset": "ble"})
    traffic, summary = simnet.check(scenario).traffic, final(scenario)
    assert traffic == pytest.approx(summary[list(traffic)].to_dict(), 1e-4)


def test_check_warns_when_deadlines_outlast_the_period():
    link = {"loss": 0.1, "timeout": "3 s"}
    assert "rounds × timeout is 6 s, which exceeds the 5 s" in str(simnet.check(small(link=link)))
    assert "warning" not in str(simnet.check(small(link=link), set={"protocol.period": 6}))


def test_schedules():
    assert list(Tree(period=20, start=30, stop=85).phases(1000)) == [40, 60, 80]
    assert list(Tree(period=10, start=100, growth=1.1).phases(135)) == [100, 110, 130]
    growing = Tree(period=10, start=100, growth=1.4, stop=1620)
    assert list(growing.phases(3000)) == [100, 140, 200, 280, 400, 560, 790, 1110, 1560]


@both_engines
@pytest.mark.parametrize("directed", [False, True])
def test_push_sum_reaches_the_pooled_estimate_at_30_percent_loss(engine, directed):
    graph = {"kind": "ring", "agents": 6, "directed": directed}
    protocol = {"kind": "push_sum", "period": 20, "rounds": 400}
    results = simnet.run(small(graph=graph, link={"loss": 0.3}, protocol=protocol), engine=engine)
    assert results.summary.dropped[0] > 0.25 * results.summary.messages[0]
    assert results.agents.distance_to_pooled.max() < 1e-9


def test_push_sum_survives_an_agent_that_never_hears():
    protocol = {"kind": "push_sum", "period": 20, "rounds": 800}
    faults = [{"link": [0, 1]}, {"link": [0, 3]}]
    agents = simnet.run(small(protocol=protocol, faults=faults)).agents
    assert agents.error[0] == pytest.approx(agents.local_error[0])
    assert agents.error.max() < 1


@pytest.mark.parametrize("link", [{}, {"loss": 0.3, "latency": 0.2, "jitter": 0.5}])
def test_gossip_reaches_the_pooled_fit_of_a_table(link):
    settings = {
        "steps": 400,
        "replicates": 1,
        "protocol": {"kind": "gossip"},
        "link": link,
        "graph": "complete",
    }
    summary = final(SCENARIOS / "grunfeld.yaml", set=settings)
    assert summary.distance_to_pooled < 1e-5 * summary.local_error
    calls = 11 * 400
    assert summary.messages == pytest.approx(calls * (2 - link.get("loss", 0)), rel=0.05)
    assert summary.delivered + summary.dropped == summary.messages


def test_system_samples_are_trajectories_of_the_system():
    a, b, c, d = [[0.8, 0.2], [-0.3, 0.5]], [[1, 0], [0.5, 2]], [[1, -1]], [[0.3, 0.1]]
    data = {"kind": "system", "A": a, "B": b, "C": c, "D": d, "horizon": 5, "sigma_noise": 0}
    samples = samples_of(small(data=data))
    inputs = samples.x[7, :, 2, 0].reshape(5, 2)[::-1]
    _, outputs, _ = signal.dlsim((a, b, c, d, 1), inputs)
    assert samples.y[7, 0, 2, 0] == pytest.approx(outputs[-1, 0])


def test_features_follow_their_means_and_scales():
    scales = [[1, 2], [3, 4], [5, 6], [7, 8]]
    mean = {"kind": "ramp", "low": 0, "high": 50, "steps": 10}
    data = {
        "kind": "linear",
        "theta": [[1, -2]],
        "sigma_x": scales,
        "mean": mean,
        "sigma_noise": 0.5,
    }
    samples = samples_of(small(data=data), range(1500))
    np.testing.assert_allclose(
        samples.x.mean(axis=(1, 2, 3)), np.minimum(5 * np.arange(1, 21), 50), atol=0.2
    )
    np.testing.assert_allclose(samples.x[10:].std(axis=(0, 3)).T, scales, rtol=0.03)
    assert np.std(samples.y[:, 0] - samples.x[:, 0] + 2 * samples.x[:, 1]) == pytest.approx(
        0.5, rel=0.01
    )


def test_the_interval_and_the_percentile_are_those_of_all_chunks_together():
    results = simnet.run(small(replicates=1300, graph={"kind": "ring", "agents": 1}))
    errors, summary = results.replicates.error, results.summary.iloc[0]
    expected = stats.t.interval(0.95, 1299, errors.mean(), stats.sem(errors))
    assert (summary.error_low, summary.error_high) == pytest.approx(expected)
    assert summary.error_q95 == pytest.approx(np.quantile(errors, 0.95))


def test_target_and_budget_name_a_cell():
    def answer(**question):
        return simnet.sweep(
            RING6, zeta=[20, 100], stop=[400, 800, 3000], set={"replicates": 50}, **question
        )

    assert answer(target=0.0095).best[["protocol.period", "protocol.stop"]].tolist() == [100, 800]
    assert answer(budget=800_000).best.bytes == 766_080
    assert "No communication is needed" in answer(target=0.05).finding
    assert answer(target=1e-5).best is None
