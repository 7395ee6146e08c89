"""`simnet tune`: its answers, what it reports, and what it refuses."""

from typing import ClassVar

import numpy as np
import pytest
import yaml
from support import RING6, cell_of, command, final, small, write_table

import simnet
from simnet.protocols.consensus import Consensus
from simnet.study import running, workers
from simnet.study.tuning.race import Race
from simnet.study.tuning.space import Space
from simnet.study.tuning.surrogate import Surrogate, expected_gain
from simnet.study.tuning.trials import Trials


def ring(**sections):
    data = {"kind": "linear", "theta": [1.3, -0.7]}
    return small(**{"steps": 200, "replicates": 64, "data": data} | sections)


def tune(scenario=None, **options):
    return simnet.tune(scenario or ring(), **{"jobs": 1} | options)


def test_the_ring_needs_no_more_than_is_known_to_be_possible():
    summary = tune(RING6, target=0.01, protocols=["tree", "consensus"]).summary
    assert summary.protocol.tolist() == ["tree", "consensus"]
    assert np.all(summary.bytes <= [75, 672])
    assert np.all(summary.error_high < 0.01)


def test_it_finds_the_best_of_a_grid_that_it_is_held_to():
    grid = {"protocol.period": [10, 20, 40, 50, 100], "protocol.rounds": [1, 2, 3, 5]}
    fixed = {"protocol.codec": "float32", "protocol.growth": 1, "protocol.start": None}
    fixed |= {"protocol.stop": None, "protocol.blend": False, "protocol.chebyshev": False}
    question = {"target": 0.08, "metric": "average_error", "vary": grid, "set": fixed}
    swept, tuned = simnet.sweep(ring(), **question), tune(protocols="consensus", **question)
    assert 0 < tuned.best.bytes == swept.best.bytes
    assert set(tuned.tried.bytes) <= set(swept.summary.bytes)


def test_the_reported_figures_are_those_of_tuned_yaml_on_replicates_that_no_search_saw(monkeypatch):
    seen = {True: set(), False: set()}

    def watched(experiments, replicates, progress):
        seen[experiments[0].world.sketch].update(replicates)
        return running.run_experiments(experiments, replicates, progress)

    monkeypatch.setattr(workers, "run_experiments", watched)
    question = {"target": 0.08, "metric": "average_error", "protocols": ["tree", "tracking"]}
    results = tune(**question, out="out", plots=False)
    assert seen[False] == set(range(64))
    assert min(seen[True]) >= 64
    again = simnet.run("out/tuned.yaml").summary.iloc[0]
    assert again.average_error == pytest.approx(results.best.average_error, rel=1e-9)
    assert again.bytes == results.best.bytes == results.summary.bytes.min()
    assert final("out/tuned.yaml", set={"seed": 1}).average_error_low < 0.08
    loaded = simnet.load("out")
    assert (loaded.finding, loaded.tuned) == (results.finding, results.tuned)
    assert len(loaded.tried) == len(results.tried) > 100
    assert results.best.settings in results.finding


def test_a_setting_that_fails_its_confirmation_gives_way_to_the_next(monkeypatch):
    figures, run, confirmed = Race._figures, Trials.run, []

    def watched(trials, cells):
        summaries = run(trials, cells)
        confirmed.extend(each["average_error"][0] for each in summaries if 0 in trials.replicates)
        return summaries

    def flattered(*arguments):
        metric, cost, margin = figures(*arguments)
        return 0.93 * metric, cost, margin

    monkeypatch.setattr(Race, "_figures", flattered)
    monkeypatch.setattr(Trials, "run", watched)
    results = tune(target=0.072, metric="average_error", protocols="tree")
    assert confirmed[0] > 0.072 >= confirmed[-1] == pytest.approx(results.best.average_error)


def test_it_gains_nothing_from_a_theta_that_few_bits_happen_to_hit():
    data = {"kind": "linear", "theta": [1], "sigma_noise": 0.01}
    protocol = {"kind": "tree", "period": 200, "codec": {"kind": "shared_exponent", "bits": 3}}
    scenario, other = ring(data=data, protocol=protocol), {"data.theta": [1.09]}
    assert final(scenario).error < 0.004 < final(scenario, set=other).error_low
    results = tune(scenario, target=0.004, protocols="tree")
    assert final(yaml.safe_load(results.tuned), set=other).error < 0.006


def test_a_budget_turns_the_question_round():
    small_, large = (
        tune(budget=b, metric="average_error", protocols="tree").best for b in (60, 600)
    )
    assert small_.bytes <= 60 < large.bytes <= 600
    assert large.average_error < 0.9 * small_.average_error


def test_silence_is_the_answer_to_an_easy_target():
    results = tune(target=1, protocols=["tree"])
    assert results.best.bytes == 0
    assert results.finding.startswith("No communication is needed")


def test_a_target_below_the_pooled_error_is_given_up_soon():
    results = tune(target=1e-4, protocols=["tree", "consensus"])
    assert results.best is None
    assert "Even with all samples pooled" in results.finding
    assert results.tuned.startswith("# No setting was found")
    assert len(results.tried) < 100


def test_under_drift_it_chooses_how_fast_to_forget():
    data = {"kind": "linear", "theta": [1, 2], "drift": 0.03}
    best = tune(
        ring(data=data, replicates=16), target=0.25, metric="average_error", protocols="tree"
    ).best
    assert 0.8 < best["protocol.forgetting"] < 0.99


def test_logistic_data_leave_the_coordinator_protocols():
    data = {"kind": "logistic", "theta": [0.4, -0.3]}
    results = tune(ring(data=data, steps=60, replicates=8, protocol="newton"), target=0.25)
    assert set(results.summary.protocol) == {"newton", "csl", "aee"}
    assert results.best.error <= 0.25


class Shrunk(simnet.Scheduled):
    kind = "shrunk_for_tests"
    factor: float = 0.5
    rounds: int = 1
    tunable: ClassVar = {"factor": simnet.between(0.2, 5.0)}

    def run(self, agent):
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            agent.publish(self.factor * (yield from agent.mix(own, self.rounds)).solve())


def test_a_plug_in_declares_its_ranges_and_takes_part_only_if_named():
    results = tune(ring(protocol=Shrunk.kind), target=0.06, protocols=[Shrunk.kind])
    assert results.best["protocol.factor"] == 1
    assert results.best.bytes > 0
    assert Shrunk.kind not in set(tune(ring(steps=5, replicates=2), target=99).summary.protocol)


def test_other_sections_can_be_varied_and_a_table_has_no_fresh_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    path = write_table("t.csv", {"x": x, "y": x + rng.normal(size=200)})
    data = {"kind": "table", "path": path, "features": "x", "response": "y"}
    scenario = {"graph": {"kind": "ring", "agents": 4}, "data": data}
    results = tune(
        scenario,
        target=0.02,
        metric="error",
        protocols="tree",
        vary={"link.header_bytes": [9, 2, 5]},
    )
    assert (
        results.best["link.header_bytes"]
        == yaml.safe_load(results.tuned)["link"]["header_bytes"]
        == 2
    )
    assert any("same in every replicate" in note for note in results.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "Give target= or budget="),
        ({"protocols": ["tre"]}, "protocols: unknown kind 'tre'. Did you mean tree?"),
        ({"metric": "eror"}, "metric: cannot be 'eror'. Did you mean error?"),
        ({"zeta": [5, -1]}, "protocol.period: got -1"),
        ({"vary": {"protocol.ronds": [1]}}, "Did you mean protocol.rounds?"),
        ({"vary": {"seed": [1, 2]}}, "seed: cannot be tuned"),
        ({"vary": {"link.loss": 0.1}}, "expected a list of values"),
        ({"zeta": [5], "set": {"protocol.period": 5}}, "is given by set= too"),
        ({"protocols": ["newton"], "metric": "average_error"}, "has no average_error"),
        ({"out": "."}, "has a summary.csv that this simnet did not write"),
    ],
)
def test_a_bad_question_is_refused_before_any_work(options, message, monkeypatch):
    monkeypatch.delattr(workers, "run_experiments")
    write_table("summary.csv", {"mine": [1]})
    with pytest.raises(simnet.InputError) as caught:
        tune(**{"target": 0.1} | options)
    assert message in str(caught.value)


def test_the_command_can_be_repeated_but_spares_another_answer():
    with open("ring.yaml", "w") as file:
        yaml.safe_dump(ring(steps=30, replicates=8), file)
    tuning = (
        "tune",
        "ring.yaml",
        "--protocols",
        "push_sum",
        "--zeta",
        "5,10",
        "--vary",
        "protocol.rounds=1,2",
        "--out",
        "out",
        "--no-plots",
    )
    first, second, other = (command(*tuning, "--target", each) for each in (0.2, 0.2, 0.3))
    assert first.returncode == 0
    assert "simnet run out/tuned.yaml" in first.stdout
    assert second.stdout == first.stdout
    assert (other.returncode, "replace them with --force" in other.stderr) == (2, True)


@pytest.mark.parametrize("steps", [1, 7, 3000])
def test_every_point_is_a_valid_schedule_with_about_its_phases(steps):
    space, rng = (
        Space(Consensus, cell_of(ring(steps=steps)).world, {}, {}),
        np.random.default_rng(0),
    )
    points = space.ladder(space.scan(rng)[0]).repeat(15, axis=0)
    for point in space.near(space.near(points, rng), rng):
        keys = {k.rpartition(".")[2]: v for k, v in space.changes(point).items() if "." in k}
        schedule = {k: v for k, v in space.changes(point)["protocol"].items() if k != "kind"}
        wanted, first, last = (
            space._values(k, point[None])[0] for k in ("phases", "first", "last")
        )
        count = Consensus(**schedule, **keys).phase_count(steps)
        assert count == wanted or (0 < count < wanted and wanted > (last - first) / 2)


def test_the_surrogate_knows_what_it_has_seen_and_a_linear_trend():
    rng = np.random.default_rng(0)
    seen, unseen = rng.normal(size=(2, 40, 3))
    surrogate = Surrogate(seen, seen @ [1, 2, 3], trend=30)
    np.testing.assert_allclose(surrogate.predict(unseen)[0], unseen @ [1, 2, 3], atol=0.05)
    assert surrogate.predict(seen)[1].mean() < 0.3 * surrogate.predict(unseen)[1].mean()
    gains = np.maximum(0.5 - rng.normal(1, 2, 10**6), 0)
    assert expected_gain(0.5, np.array(1), np.array(2)) == pytest.approx(gains.mean(), rel=0.01)
