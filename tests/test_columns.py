"""Columns, choices and figures hold the numbers that the manual says they hold."""

import numpy as np
import pytest
from support import estimates_of, final, samples_of, small

import simnet

THETA = np.array([[1.0, -2.0, 0.5], [0.3, 0, 1]])


def test_the_errors_of_one_replicate_follow_from_its_estimates():
    data = {"kind": "linear", "theta": THETA.tolist()}
    scenario = small(data=data, replicates=1, graph={"kind": "path", "agents": 6})
    results, samples = simnet.run(scenario), samples_of(scenario)
    x, y = (part[..., 0].transpose(2, 0, 1) for part in (samples.x, samples.y))
    local, pooled = (np.linalg.pinv(x) @ y).mT, np.linalg.lstsq(np.vstack(x), np.vstack(y))[0].T
    differences = estimates_of(results).reshape(6, 2, 3) - THETA
    errors = np.linalg.norm(differences, 2, axis=(1, 2))
    expected = {
        "error": errors.mean(),
        "error_worst": errors.max(),
        "error_q95": np.quantile(errors, 0.95),
        "mse": np.sum(differences**2) / 6,
        "local_error": np.linalg.norm(local - THETA, 2, axis=(1, 2)).mean(),
        "pooled_error": np.linalg.norm(pooled - THETA, 2),
        "distance_to_pooled": np.linalg.norm(differences + THETA - pooled, 2, axis=(1, 2)).mean(),
    }
    for table in (results.summary, results.replicates, results.curves):
        last = table.iloc[-1].filter(expected).to_dict()
        assert len(last) >= 6
        assert last == pytest.approx({name: expected[name] for name in last})
    np.testing.assert_allclose(results.agents.error, errors)
    assert results.summary[["error_low", "error_high"]].isna().all(axis=None)


def test_within_target_counts_the_agents_whose_error_is_at_most_that():
    errors = simnet.run(small(replicates=1)).agents.error
    for factor, share in [(0.999, 0.75), (1.001, 1)]:
        assert final(small(replicates=1, target=factor * errors.max())).within_target == share


def test_the_interval_of_an_error_ends_at_zero():
    curves = simnet.run(small()).curves
    assert (curves.error_high > 2 * curves.error).any()
    np.testing.assert_allclose(
        curves.error_low, np.maximum(2 * curves.error - curves.error_high, 0)
    )


def test_a_drifting_theta_is_scored_against_that_of_the_latest_sample():
    data = {"kind": "linear", "theta": [1], "drift": 0.5, "sigma_noise": 0}
    summary = final(small(data=data, protocol={"kind": "tree", "forgetting": 1e-12}))
    assert max(summary.error, summary.average_error, summary.pooled_error) < 1e-9
    assert final(small(data=data, protocol="tree")).error > 0.1


def test_the_share_that_never_certified_is_named():
    protocol = {"kind": "consensus", "period": 5, "rounds": 2, "stop": {"target": 0.33}}
    results = simnet.run(small(replicates=20, protocol=protocol))
    missed = results.replicates.converged.eq(0).mean()
    assert 0 < missed < 1
    assert f"{missed:.0%} of replicates never certified the target." in results.notes


@pytest.mark.parametrize(("plot", "first"), [({}, 10), ({"from_step": 50}, 50)])
def test_the_pooled_ratio_is_the_worst_from_its_first_step_on(plot, first):
    protocol = {"kind": "tree", "start": 20}
    results = simnet.run(small(steps=100, replicates=20, protocol=protocol, plot=plot))
    ratios = results.curves.set_index("step").eval("error / pooled_error")
    assert results.summary.pooled_ratio[0] == pytest.approx(ratios.loc[first:].max())
    assert ratios.loc[first:].max() < ratios.max()


def test_times_are_seconds_and_figures_say_their_unit():
    results = simnet.run(small(step_time="30 min"))
    assert results.curves.time.tolist() == [1800 * step for step in range(1, 21)]
    axes = results.figures["error_vs_time"].axes[0]
    assert axes.get_xlabel() == "Simulated time (h)"
    np.testing.assert_allclose(
        axes.lines[0].get_xydata(), results.curves[["time", "error"]] / [3600, 1]
    )


def test_the_bytes_of_links_are_means_over_replicates():
    results = simnet.run(small(replicates=3, protocol={"kind": "tree", "period": 10, "root": 0}))
    links = results.links.set_index(["sender", "receiver"]).bytes
    assert (links["1", "0"], links["0", "1"]) == (2 * 40, 2 * 16)
    assert links.sum() == results.summary.bytes[0]


def test_cost_has_a_price_for_messages_and_one_for_bytes():
    summary = final(small(link={"cost_per_message": 3, "cost_per_byte": 0.25, "header_bytes": 2}))
    assert summary.cost == 4 * 2 * 8 * (3 + 0.25 * 42)


@pytest.fixture(scope="module")
def swept():
    """Its first cell stops so early that silence would beat it."""
    return simnet.sweep(small(steps=200, replicates=30), zeta=[5, 7], stop=[7, 100, 200])


def test_the_pareto_front_leaves_out_what_another_cell_or_silence_beats(swept):
    summary = swept.summary
    rivals = [(0, summary.local_error[0]), *zip(summary.bytes, summary.error, strict=True)]
    beaten = [
        any(cost <= row.bytes and error < row.error for cost, error in rivals)
        for row in summary.itertuples()
    ]
    assert summary.pareto.tolist() == [not each for each in beaten]
    assert summary.error[0] > summary.local_error[0]


def test_a_cell_may_use_up_the_budget_or_the_target_exactly():
    cell = final(small(), set={"protocol.period": 10})
    assert simnet.sweep(small(), zeta=[10, 1], budget=cell.bytes).best.bytes == cell.bytes
    exact = simnet.sweep(small(), zeta=[10, 7]).summary.error.min()
    assert simnet.sweep(small(), zeta=[10, 7], target=exact).best.error == exact


def test_an_overlay_keeps_each_runs_curve():
    runs = [simnet.run(small(protocol=kind)) for kind in ("tree", "tracking")]
    lines = simnet.plot(*runs).figures["error_vs_time"].axes[0].lines
    for run in runs:
        assert any(np.array_equal(line.get_ydata(), run.curves.error) for line in lines)


def test_the_figures_of_a_sweep_show_its_summary(swept):
    summary, axes = swept.summary, swept.figures["error_vs_bytes"].axes[0]
    points = np.vstack([each.get_offsets() for each in axes.collections if any(each.get_urls())])
    assert sorted(points.tolist()) == sorted(summary[["bytes", "error"]].to_numpy().tolist())
    levels = {line.get_label(): line.get_ydata()[0] for line in axes.lines if len(line.get_ydata())}
    assert levels["No communication"] == summary.local_error[0]
    assert levels["All samples pooled"] == summary.pooled_error[0]
    axes = swept.figures["heatmap"].axes[0]
    table = summary.pivot(index="protocol.period", columns="protocol.stop", values="average_error")
    np.testing.assert_array_equal(axes.images[0].get_array(), table)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["5", "7"]
