"""The finding says what is so, and the same wherever it is read."""

import html
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import ROOT, cell_of, command, dense_weights, small

import simnet
from simnet.report.choose import View, best_row, worth_having
from simnet.report.console import closing_lines
from simnet.report.latex import with_margin

FORMATS = ROOT / "tests" / "formats"
EDGE = "edge of the grid"


def swept(vary=None, set=None, **options):
    return simnet.sweep(small(replicates=30), vary=vary, set=set, plots=False, **options)


@pytest.mark.parametrize("metric", ["error", "average_mse", "error_worst"])
def test_it_begins_with_a_setting_that_is_worse_than_silence(metric):
    data = {"kind": "linear", "theta": [1, 1, 1, 1], "mean": 3000}
    results = swept(set={"data": data, "steps": 200, "protocol.codec": "float32"}, metric=metric)
    basis, row = metric.removesuffix("_worst"), results.summary.iloc[0]
    against = f"{basis} {row[basis]:.3g}, against {row[f'local_{basis}']:.3g}"
    assert results.finding.startswith(f"Worse than silence: {against}")
    assert row.pareto == (metric == "error_worst")


def test_lost_messages_and_a_silent_root_come_first():
    results = swept(set={"protocol": {"kind": "tree", "period": 20}, "link.loss": 1})
    assert results.finding.startswith("No better than silence, so not worth its cost")
    assert "dropped (100%). 75% of agents never heard from the root." in results.finding
    assert sorted(results.agents.unheard) == [0, 1, 1, 1]
    sound = swept(set={"protocol": {"kind": "tree"}})
    assert sound.summary.unheard[0] == 0
    assert sound.finding.startswith("The run ends with error")


def test_it_keeps_to_one_metric_and_names_the_last_phase():
    results = swept(set={"protocol.stop": 19}, metric="mse")
    row = results.summary.iloc[0]
    assert row.last_phase == 15
    assert results.finding == (
        f"The run has mse {row.mse:.3g} (95% interval {row.mse_low:.3g} to {row.mse_high:.3g}) "
        f"for {row.bytes:,.0f} bytes, with the last phase at step 15. With no communication the "
        f"mse is {row.local_mse:.3g}, and with all samples pooled {row.pooled_mse:.3g}."
    )


def test_an_idle_key_and_an_edge_that_can_be_passed():
    finding = swept({"protocol.period": [2, 5]}).finding
    assert "ζ has no effect on the final error; judge by average_error" in finding
    assert EDGE not in finding
    assert EDGE not in swept({"protocol.period": [5, 20]}).finding
    assert EDGE not in swept({"protocol.stop": [5, 20]}).finding
    assert EDGE not in swept({"protocol.rounds": [1, 30]}).finding  # It is as good as pooling.
    assert EDGE not in swept({"data.sigma_noise": [1, 2]}).finding
    finding = swept({"protocol.period": [2, 10]}, metric="average_error").finding
    assert "no effect" not in finding
    assert f"{EDGE} (smallest ζ); simnet tune" in finding


def test_a_target_that_only_the_mean_meets():
    row = swept().summary.iloc[0]
    results = swept(target=row.error * 1.01)
    share = 100 * results.summary.meets_target[0]
    assert f"target only within noise, and {share:.3g}% of single agents" in results.finding
    assert "noise" not in swept(target=row.error_high * 1.01).finding
    assert "misses the target only within noise" in swept(target=row.error * 0.99).finding
    assert "Even with all samples pooled" in swept(target=0.01).finding


def test_a_close_runner_up_is_named_wherever_the_finding_is_read():
    vary = {"protocol.stop": [5, 19, 20]}
    results = swept(vary, {"protocol.period": 1}, keeps_replicates=True)
    assert results.compare(1, 2).p_value > 0.05
    assert "The paired difference in error cannot tell it from cell" in results.finding
    written = swept(vary, {"protocol.period": 1}, keeps_replicates=False, out="out")
    assert written.finding == results.finding == simnet.load("out").finding
    other = simnet.plot("out", y="mse", out="out").finding
    assert other == swept(vary, {"protocol.period": 1}, metric="mse").finding
    assert other in html.unescape(Path("out/report.html").read_text("utf-8"))
    assert "average_error" in closing_lines(written).splitlines()[0]
    assert "cannot tell" not in swept({"protocol.stop": [5, 20]}).finding


def test_rounding_is_no_accuracy_and_silence_counts_for_averages():
    summary = {"bytes": np.array([9, 5, 1]), "pooled_error": np.full(3, 0.1)}
    summary |= {"distance_to_pooled": np.array([1e-16, 4e-16, 1e-3])}
    assert best_row(summary, View("distance_to_pooled")) == 1
    assert best_row(summary, View("distance_to_pooled", target=2e-16)) == 0
    summary |= {"average_mse": np.array([1.0, 2, 4]), "local_average_mse": np.full(3, 3)}
    assert worth_having(summary, View("average_mse")).tolist() == [True, True, False]


def test_a_run_that_cannot_confirm_is_not_said_to_have_missed():
    results = swept(set={"protocol": {"kind": "newton", "rounds": 1, "literal": True}})
    assert results.summary.converged[0] == 0
    assert results.summary.distance_to_pooled[0] < 1e-12
    assert any("could not confirm reaching the pooled estimate" in note for note in results.notes)


def test_averages_are_refused_without_steps_and_never_win_a_mixed_sweep():
    with pytest.raises(simnet.InputError, match=r"newton .* no average_error .* Use error"):
        swept(set={"protocol": "newton"}, metric="average_error", out="out")
    assert not Path("out").exists()
    mixed = swept({"protocol": [{"kind": "newton"}, {"kind": "tree"}]}, metric="average_error")
    assert (mixed.best.cell, mixed.summary.pareto.tolist()) == (1, [False, True])
    with pytest.raises(simnet.InputError, match="cell 0 has no average_error"):
        mixed.compare(0, 1)


def test_compare_is_the_paired_t_test():
    results = swept({"protocol.stop": [10, 20]})
    for metric in ("error", "average_mse"):
        a, b = (rows[metric] for _, rows in results.replicates.groupby("cell"))
        expected, found = stats.ttest_rel(a, b), results.compare(0, 1, metric)
        assert (found.difference, found.low, found.high, found.p_value) == pytest.approx(
            (a.mean() - b.mean(), *expected.confidence_interval(), expected.pvalue)
        )
    assert repr(results.compare(1, 1)).startswith("<error of cell 1 − cell 1: 0 (95% interval 0 to")
    for mistake, words in [
        (lambda: results.compare(0, 2), "no cell 2"),
        (lambda: results.compare(0, 1, "error_q95"), "single replicates have no"),
        (lambda: simnet.plot(results, results).compare(0, 1), "overlay"),
        (lambda: swept(set={"replicates": 1}).compare(0, 0), "at least 2 replicates"),
    ]:
        with pytest.raises(simnet.InputError, match=words):
            mistake()


def test_weights_are_the_matrix_that_was_used():
    scenario = small(graph={"kind": "star", "agents": 4})
    simnet.run(scenario, out="out", plots=False)
    table = simnet.load("out").weights.pivot(index="receiver", columns="sender", values="weight")
    np.testing.assert_array_equal(table.fillna(0), dense_weights(cell_of(scenario)))
    for kind in ("tree", "push_sum", "gossip", "newton"):
        rounds = {} if kind == "tree" else {"rounds": 1}
        assert simnet.run(small(), set={"protocol": {"kind": kind} | rounds}).weights.empty


@pytest.mark.parametrize(
    ("mean", "margin", "text"),
    [
        (0.0088812, 0.000123, r"$0.00888 \pm 0.00012$"),
        (0.5, 0.0996, r"$0.50 \pm 0.10$"),
        (12345, 678, r"$12340 \pm 680$"),
        (3.456e-7, 2.1e-9, r"$(3.456 \pm 0.021) \times 10^{-7}$"),
        (0.12345, np.nan, "$0.123$"),
        (np.inf, np.nan, r"$\infty$"),
    ],
)
def test_digits_follow_the_interval(mean, margin, text):
    assert with_margin(mean, margin) == text


def test_the_latex_table_keeps_text_as_text():
    results = swept({"protocol": [{"kind": "tree", "label": r"5% & \input{x}_"}]}, out="out")
    text = Path("out/summary.tex").read_text("utf-8")
    assert text == results.to_latex() == simnet.load("out").to_latex()
    assert r"5\% \& \textbackslash{}input\{x\}\_ & $0." in text


def test_both_formats_give_a_finding_and_overlay():
    old, new = simnet.load(FORMATS / "1"), simnet.load(FORMATS / "2")
    assert (old.manifest["format_version"], new.manifest["format_version"]) == (1, 2)
    assert {name: len(table["cell"]) for name, table in new.tables.items()} == {
        name: len(table["cell"]) for name, table in old.tables.items()
    } | {"weights": 14}
    assert "last phase at step 8" in new.finding
    assert "error 0.195 (95% interval 0 to 1.04) for 640 bytes." in old.finding
    assert "mse 0.0473 for 640 bytes." in simnet.plot(old, y="mse").finding
    both = simnet.plot(old, new, y="average_error", out="both")
    assert both.best.cell >= 2
    done = command("plot", FORMATS / "1", "--y", "average_error", "--out", "out")
    assert done.returncode
    assert "these results have no average_error" in done.stderr


def test_a_period_that_wins_by_dividing_the_stop_is_no_reason_to_go_smaller():
    results = simnet.sweep(small(steps=80, replicates=200), zeta=[5, 30, 50], stop=[80])
    assert "a larger ζ that divides S" in results.finding
    assert "smallest ζ" not in results.finding


def test_the_latex_table_has_the_baselines_that_all_cells_share():
    def rows(**vary):
        results = simnet.sweep(small(replicates=30), vary=vary)
        return results.summary.iloc[0], results.to_latex().splitlines()

    cell, lines = rows(**{"data.theta": [[1, 2], [3, 4]]})
    assert lines[3] == r"theta & error & average error & bytes \\"
    assert lines[5].startswith("{[[1.0, 2.0]]} & $0.")  # A bare [ would belong to \midrule.
    assert lines[-4:-2] == [
        rf"\multicolumn{{1}}{{l}}{{{title}}} & ${final:.3g}$ & ${mean:.3g}$ & {cost} \\"
        for title, final, mean, cost in [
            ("No communication", cell.local_error, cell.local_average_error, "$0$"),
            ("All samples pooled", cell.pooled_error, cell.pooled_average_error, "--"),
        ]
    ]
    assert "multicolumn" not in "".join(rows(**{"data.sigma_noise": [1, 2]})[1])


def test_seeds_are_counted_and_not_chosen_among():
    results = simnet.sweep(small(), vary={"seed": range(6)}, target=0.14)
    errors = results.summary.error
    assert results.finding == (
        f"Over 6 seeds, the error is {errors.mean():.3g} on average ({errors.min():.3g} to "
        f"{errors.max():.3g}), for 2,560 bytes. {sum(errors <= 0.14)} of them have error ≤ 0.14."
    )
    assert "by luck" in simnet.sweep(small(), zeta=[5, 10], vary={"seed": [1, 2]}).finding
    lost = simnet.sweep(small(link={"loss": 1}), vary={"seed": [1, 2]}, metric="average_error")
    for warning in ("were dropped", "That is no better than silence", "Steps before 2"):
        assert warning in lost.finding


def test_a_key_that_is_idle_only_beside_the_winners_other_settings():
    results = simnet.sweep(small(replicates=50), zeta=[10, 4], stop=[10, 12], budget=700)
    assert "With its other settings, S has no effect" in results.finding


def test_the_finding_says_which_steps_an_average_leaves_out():
    assert "Steps before 2 do not count" in simnet.sweep(small(), metric="average_error").finding
    assert "do not count" not in simnet.sweep(small()).finding


def test_the_latex_table_marks_a_protocol_that_falls_short():
    fixed = {"protocol.period": 20, "protocol.codec": "float64", "protocol.rounds": 1}
    scenario = small(graph={"kind": "ring", "agents": 12}, replicates=20)
    results = simnet.tune(scenario, target=0.12, protocols="tree,tracking", set=fixed)
    rows = {line.split(" & ")[0] for line in results.to_latex().splitlines()}
    assert {"tree", r"tracking$^\dagger$"} <= rows
    assert r"No setting was found with error $\le$ $0.12$" in results.to_latex()
