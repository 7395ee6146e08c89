"""Advice that would mislead: silence that strands agents, lucky digits, idle keys and free talk."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from support import cell_of, final

import simnet
from simnet.report.choose import View
from simnet.report.console import closing_lines
from simnet.scenario.document import Document
from simnet.study.execute import Options
from simnet.study.tuning.confirm import without_idle_keys
from simnet.study.tuning.race import Race
from simnet.study.tuning.trials import Trials

BASE = {
    "steps": 60,
    "replicates": 10,
    "graph": {"kind": "ring", "agents": 4},
    "data": {"kind": "linear", "theta": [1, 2]},
    "protocol": {"kind": "consensus", "period": 10, "rounds": 3},
}
RELAYS = {"data.rows": [0, 0, 60, 60]}


def tune(**options):
    return simnet.tune(BASE, **{"jobs": 1, "protocols": "tree", "plots": False} | options)


@pytest.mark.parametrize("target", [0.3, 2])
def test_silence_is_no_answer_for_agents_without_rows(target):
    swept = simnet.sweep(BASE, set=RELAYS, stop=[0, 60], target=target)
    assert swept.summary.no_rows.tolist() == [0.5, 0.5]
    assert swept.summary.pareto[1]
    for results in swept, tune(set=RELAYS, target=target):
        assert results.best.bytes > 0
        assert results.finding.startswith("The cheapest")
        assert "50% of agents have no rows, and so no estimate of their own" in results.finding
    assert "no communication" not in simnet.run(BASE, set=RELAYS).finding


@pytest.mark.parametrize(
    ("key", "values", "target", "best"),
    [("data.sigma_noise", [1, 2], 0.12, 1), ("graph.agents", [3, 12], 0.07, 12)],
)
def test_each_problem_has_its_own_floor_and_is_named_once(key, values, target, best):
    results = tune(target=target, vary={key: values})
    assert results.best[key] == best
    assert results.tried.query(f"error <= {target}").settings.str.endswith(f"= {best}").all()
    assert results.finding.count(f"{key.partition('.')[2]} = ") == 1


def test_a_whole_section_can_be_varied():
    results = tune(target=0.15, vary={"link": [{"header_bytes": 9}, {"header_bytes": 2}]})
    assert yaml.safe_load(results.tuned)["link"] == {"header_bytes": 2}


@pytest.mark.parametrize("theta", [[1], [1, 2], [-7.9, 0, 7.9]])
def test_no_few_bits_hit_a_nudged_theta(theta):
    data = cell_of(BASE | {"data": {"kind": "linear", "theta": theta}}).scenario.data
    step = 2 ** np.floor(np.log2(np.abs(theta).max()))
    for seed in range(10):
        moved = np.ravel(data.nudged(0, np.random.default_rng(seed)).theta) / step
        assert 1 <= np.abs(moved).max() < 2
        assert np.abs(moved - theta / step).max() < 1
        scaled = moved * 2 ** np.arange(10)[:, None]
        assert np.sqrt(np.mean((scaled - np.rint(scaled)) ** 2, axis=1)).min() > 0.15


def test_the_winner_holds_for_other_digits():
    results = tune(set=RELAYS, target=0.3)
    assert results.tried.error.min() > 0.7 * results.best.pooled_error
    others = [[1.3, 2.3], [0.7, 2.7], [1.15, 3.4], [0.4, 2.9]]
    tuned = yaml.safe_load(results.tuned)
    assert np.mean([final(tuned, set={"data.theta": each}).error for each in others]) < 0.3


def test_it_pays_nothing_where_nothing_arrives():
    assert tune(set={"link.loss": 1}, budget=1000).best.bytes == 0


def test_the_closest_to_a_target_out_of_reach_is_no_noisy_minimum(monkeypatch):
    figures = Race._figures

    def flattering_silence(race, summary, *rest):
        metric, cost, margin = figures(race, summary, *rest)
        return metric if cost else metric / 3, cost, margin

    monkeypatch.setattr(Race, "_figures", flattering_silence)
    row = tune(target=0.01).summary.iloc[0]
    assert row.error == pytest.approx(row.pooled_error, rel=0.05)
    lone = tune(target=0.01, set={"graph": {"kind": "complete", "agents": 1}}).summary.iloc[0]
    assert lone.error <= lone.local_error * (1 + 1e-9)


@pytest.mark.parametrize(
    ("cost", "key"), [("joules", "link.preset"), ("cost", "link.cost_per_byte")]
)
def test_free_talk_is_refused_before_the_search(cost, key, monkeypatch):
    monkeypatch.delattr(Race, "run")
    free = {"target": 0.12, "minimize": cost, "set": {"link.cost_per_message": 0}}
    with pytest.raises(simnet.InputError, match=key):
        tune(**free)
    with pytest.raises(AttributeError, match="run"):
        tune(**free, vary={"link.joules_per_frame": [0, 1], "link.cost_per_byte": [0, 1]})


def test_keys_without_effect_are_dropped():
    cases = [
        ({"kind": "tree", "stop": 0}, {"trigger": 1.2}),
        ({"kind": "diffusion_lms", "step_size": 0.05}, {"gain": 3}),
        ({"kind": "consensus", "period": 30, "rounds": 1}, {"chebyshev": True}),
        ({"kind": "consensus", "period": 30, "rounds": 2, "chebyshev": True}, {}),
    ]
    trials = Trials(Document.load(BASE), range(4), Options(jobs=1))
    plain = without_idle_keys([{"protocol": a | b} for a, b in cases], trials, View())
    assert plain == [{"protocol": kept} for kept, _ in cases]
    assert yaml.safe_load(tune(target=9).tuned)["protocol"] == {"kind": "tree", "stop": 0}


def test_a_plug_in_winner_s_command_its_overlay_and_its_folder():
    Path("my own.py").write_text(
        "from simnet.protocols.tree import Tree\nclass Own(Tree):\n    kind = 'own_tree'\n"
    )
    tuned = tune(target=0.15, protocols="own_tree", plugins=["my own.py"], out="V")
    assert closing_lines(tuned).endswith("simnet run V/tuned.yaml --plugin 'my own.py'")
    both = simnet.plot("V", simnet.sweep(BASE, zeta=[10, 20]))
    assert both.manifest["name"] == "tuned, consensus"
    assert f"(tuned, own_tree, {tuned.best.settings})" in both.finding
    assert both.figures
    with pytest.raises(simnet.InputError, match="earlier search"):
        simnet.run("V/tuned.yaml", out="V", plots=False)
    assert simnet.load("V").finding == tuned.finding
    simnet.run("V/tuned.yaml", out="V", plots=False, force=True)
    assert not Path("V/tried.csv").exists()


def test_findings_about_silence():
    assert "0 bytes, as no phase took place" in simnet.run(BASE, set={"protocol.stop": 0}).finding
    finding = simnet.sweep(BASE, budget=1, metric="error_worst").finding
    assert finding.startswith("No cell stays within 1 byte. Silence does, with error")
    few_bits = {"protocol.codec": {"kind": "significant", "bits": 2}, "data.theta": [1.3, 2.4]}
    finding = simnet.sweep(BASE, set=few_bits, stop=[10, 20]).finding
    assert "than silence" in finding
    assert "edge of the grid" not in finding


def test_the_figure_by_agent_is_of_the_cell_that_the_finding_names():
    results = simnet.sweep(BASE, stop=[0, 5, 10, 15, 60], target=1e-6)  # Too many to show all.
    assert "The closest is cell 4" in results.finding
    drawn = results.figures["error_by_agent"].axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(drawn, results.agents.query("cell == 4").error)
