"""Scenario text: what it means, and how it is refused."""

import contextlib
import os
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    RING6,
    SCENARIOS,
    assert_same_results,
    cell_of,
    command,
    refusal,
    small,
    write_table,
)
from typer.testing import CliRunner

import simnet
from simnet.cli import app
from simnet.scenario.cells import expand
from simnet.study.opening import open_document

BASE = """\
steps: 10
graph: {kind: ring, agents: 3}
data: {kind: linear, theta: [[1, 2]]}
protocol:
  kind: consensus
  rounds: 2
"""
EXAMPLES = sorted(SCENARIOS.glob("*.yaml"))


def written(text):
    Path("s.yaml").write_text(text, "utf-8")
    return "s.yaml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "  zeta: 5\n", "s.yaml:7: protocol.zeta: unknown key. Write it as period."),
        (BASE + "S: 5\n", "s.yaml:7: S: unknown key. Write it as protocol.stop."),
        (BASE + "replicate: 5\n", "s.yaml:7: replicate: unknown key. Did you mean replicates?"),
        (BASE + "  rounds: 3\n", "s.yaml:7: protocol.rounds: is repeated; it is also on line 6."),
        (
            BASE + "link:\n  latency: 2 msec\n",
            "s.yaml:8: link.latency: got '2 msec'; expected a number, bare or",
        ),
        (
            BASE + "link: {loss: 20}\n",
            "s.yaml:7: link.loss: got 20.0; make it less than or equal to 1.",
        ),
        (BASE + "link: {preset: zigbee}\n", "link.preset: unknown preset 'zigbee'. Choose from"),
        (
            BASE + "  period: true\n",
            "s.yaml:7: protocol.period: got 'true'; expected a whole number.",
        ),
        (BASE + "  period: 2.5\n", "got '2.5'; expected a whole number."),
        (BASE + "step_time: .nan\n", "s.yaml:7: step_time: got '.nan'"),
        (BASE.replace("  rounds: 2\n", ""), "s.yaml:4: protocol.rounds: is missing."),
        (BASE.replace("steps: 10\n", ""), "steps: is missing."),
        (
            BASE.replace("ring", "rnig"),
            "s.yaml:2: graph.kind: unknown kind 'rnig'. Did you mean ring?",
        ),
        (BASE.replace("[[1, 2]]", "[[1, 2], [3]]"), "s.yaml:3: data.theta: got"),
        (
            BASE.replace("[[1, 2]]", "[[1, 2]], mean: [1, 2, 3]"),
            "s.yaml:3: data.mean: has the shape [3]",
        ),
        (
            BASE.replace("ring, agents: 3", "edges, edges: [[a, b], [c, d]]"),
            "s.yaml:2: graph: is disconnected",
        ),
        (
            BASE + "weights: [[.5, .5, 0], [.4, .3, .3], [0, .3, .7]]\n",
            "s.yaml:5: protocol.kind: consensus needs the network's total",
        ),
        (BASE + "weights: [[.5, .5, 0], [.5, .3, .3], [0, .3, .7]]\n", "weights[1]: sums to 1.1"),
        (BASE + "weights: [[1, 0, 0], [0, 1, 0], [0, 0, 1]]\n", "ρ(W) = 1"),
        (
            BASE.replace("ring", "path") + "weights: [[0, .5, .5], [.5, 0, .5], [.5, .5, 0]]\n",
            "weights[0][2]: is 0.5, but 0 and 2 have no link",
        ),
        (BASE + "faults: [{agent: 7}]\n", "s.yaml:7: faults[0].agent: the graph has no agent '7'"),
        (
            BASE + "sweep:\n  protocol.period:\n  - 5\n  - -1\n",
            "s.yaml:10: protocol.period: got '-1'",
        ),
        (
            BASE + "sweep:\n  protocol.perod: [5]\n",
            "s.yaml:8: protocol.perod: unknown key. Did you mean period?",
        ),
        (BASE + "sweep:\n  protocol: {period: [5]}\n", "s.yaml:8: sweep.protocol: expected a list"),
        (BASE + "link: {latency: [\n", "not valid YAML"),
        ("", "is not a scenario"),
        (BASE + "seed: " + "[" * 40 + "]" * 40, "nested more than 32 deep"),
        (BASE + "seed: " + "[" * 100_000, "s.yaml:7"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(20)),
            "aliases expanded",
        ),
        (BASE.replace("agents: 3", "agents: 1e9"), "less than or equal to 1000000"),
        (BASE.replace("ring, agents: 3", "complete, agents: 100000"), "The limits are"),
        (
            BASE.replace("agents: 3", "agents: 1000").replace("[[1, 2]]", "{shape: [1, 1500]}"),
            "the limit is 2 GB",
        ),
        (
            BASE
            + "sweep: {"
            + ", ".join(f"{k}: {[*range(1, 60)]}" for k in ("seed", "steps", "replicates"))
            + "}",
            "205,379 cells",
        ),
    ],
    ids=lambda _: "",
)
def test_bad_input_names_its_place_and_remedy(text, message):
    assert message in refusal(written(text))


def test_bad_input_exits_2_with_one_line_and_writes_nothing():
    for arguments in [
        ["run", written(BASE + "  T: 5\n")],
        ["run", "missing.yaml"],
        ["sweep", RING6, "--zeta", "0"],
        ["sweep", RING6, "--metric", "eror"],
        ["plot", "."],
    ]:
        done = command(*arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert not Path("results").exists()


@pytest.mark.parametrize(
    "option", [{"engine": "batch"}, {"jobs": 0}, {"target": -1}, {"minimize": "joule"}]
)
def test_python_refuses_bad_options_too(option):
    with pytest.raises(simnet.InputError):
        simnet.sweep(small(), **option)


def test_help_does_not_wait_for_numpy():
    done = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "sweep" in done.stdout
    assert "typer" in done.stderr
    assert "numpy" not in done.stderr


def test_scalars_mean_what_people_mean():
    text = BASE.replace("ring, agents: 3", "edges, edges: [[no, 010], [010, 1e3]]").replace(
        "10\n", "1e2\n", 1
    )
    cell = cell_of(
        written(text + "seed: 010\nlink: {latency: 1e-3, bandwidth: 2 MB/s, loss: 5%}\n")
    )
    assert cell.network.topology.names == ["no", "010", "1e3"]
    assert (cell.scenario.seed, cell.scenario.steps) == (10, 100)
    assert (cell.scenario.link.latency, cell.scenario.link.bandwidth, cell.scenario.link.loss) == (
        0.001,
        16e6,
        0.05,
    )
    assert "expected a number" in refusal(small(link={"loss": True}))


def test_options_replace_one_axis_and_pin_another():
    results = simnet.sweep(
        written(BASE + "sweep: {protocol.period: [1, 2], seed: [1, 2], steps: [4, 5]}"),
        zeta=[3],
        set={"steps": 7},
    )
    assert results.summary[["protocol.period", "seed"]].to_numpy().tolist() == [[3, 1], [3, 2]]
    assert results.curves.step.max() == 7


@pytest.mark.parametrize(
    "sweep",
    [
        "{steps: [5, 900], link.preset: [ble, lora]}",
        "[{protocol: [tree, {kind: gossip, label: chat}], protocol.period: [5]}, {seed: [3]}]",
        "{link: [{preset: wifi, max_payload: null}, {}], faults: [[], [{agent: 0, from: 3 s}]]}",
        "{protocol.kind: [consensus, push_sum], replicates: [2, 3]}",
    ],
)
def test_the_stored_scenario_gives_the_same_results(sweep):
    first = simnet.sweep(
        written(
            f"{BASE}replicates: 2\nsweep: {sweep}\n".replace(
                "replicates: 2\n", "" if "replicates" in sweep else "replicates: 2\n"
            )
        ),
        out="out",
        plots=False,
    )
    again = simnet.sweep("out/scenario.yaml", plots=False)
    assert again.manifest["cells"] == first.manifest["cells"]
    assert_same_results(again, first, rtol=0)


@pytest.mark.parametrize(
    ("extra", "vary"),
    [
        ("link: {preset: ieee802154}", {"link.preset": ["ieee802154", "ble", "wifi", None]}),
        ("link: {preset: lora, header_bytes: 13}", {"link.preset": ["lora", "ble"]}),
        ("link: {preset: lora}", {"link.spreading_factor": [7, 12]}),
        ("link: {loss: 10%}", {"link.preset": ["ble"]}),
        ("sweep: {link: [{preset: ble}, {}]}", {"link.preset": ["wifi"]}),
        ("", {"steps": [4000], "link.loss": [0, 0.1]}),
        ("", {"protocol.kind": ["push_sum"]}),
    ],
)
def test_the_stored_scenario_varies_as_the_original_does(extra, vary):
    write_table("t.csv", {"x": [1, 2, 3, 4, 5, 7], "y": [2, 1, 4, 3, 6, 5]})
    table = "{kind: table, path: t.csv, features: x, response: y}"
    text = BASE.replace("{kind: linear, theta: [[1, 2]]}", table).replace("steps: 10\n", "")
    simnet.sweep(written(text + extra), out="out", plots=False)
    write_table("t.csv", {"x": range(9), "y": [2, 1, 4, 3, 6, 5, 0, 9, 9]})

    def settled(path):
        axes = [(key, values, "--vary") for key, values in vary.items()]
        cells = expand(open_document(path, None, (), axes), sweep=True)
        return [cell.scenario.settings() for cell in cells]

    assert settled("out/scenario.yaml") == settled("s.yaml")


def test_the_stored_scenario_keeps_a_null_and_text_that_looks_like_one():
    protocol = {"kind": "consensus", "rounds": 1, "label": "null"}
    graph = {"kind": "edges", "edges": [["010", "no"], ["no", "1.50"]]}
    link = {"preset": "wifi", "max_payload": None}
    scenario = small(protocol=protocol, graph=graph, link=link)
    stored = written(simnet.run(scenario).scenario)
    assert cell_of(stored).scenario.settings() == cell_of(scenario).scenario.settings()


@pytest.mark.parametrize("factor", [12, 12.0, "12", "12.0"])
def test_loras_payload_follows_the_spreading_factor_however_it_is_written(factor):
    link = cell_of(small(link={"preset": "lora", "spreading_factor": factor})).scenario.link
    assert link.max_payload == 51


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary seed=5,10 --vary seed=20", "--vary: seed: is given twice."),
        ("--set seed=1 --set seed=2", "--set: seed: is given twice."),
        ("--zeta 1 --zeta 2", "--zeta: protocol.period: is given twice."),
        ("--stop 1 --stop 2", "--stop: protocol.stop: is given twice."),
        ("--zeta 1 --vary protocol.period=2", "--vary: protocol.period: is given by --zeta too."),
        ("--set seed=1 --vary seed=2,3", "--vary: seed: is given by --set too."),
        ("--vary faults[0].until=1 --vary faults.0.until=2", "is given twice."),
        ("--set faults[0].until=1 --set faults.0.until=2", "is given twice."),
    ],
)
def test_a_key_that_is_given_twice_is_refused(options, message):
    scenario = written(BASE + "faults: [{agent: 0}]")
    done = CliRunner().invoke(app, ["sweep", scenario, *options.split()])
    assert isinstance(done.exception, simnet.InputError)
    assert message in done.exception.with_flags()


def test_two_spellings_of_a_key_are_one_axis():
    text = BASE + "faults: [{agent: 0}]\nsweep:\n  faults[0].until: [1, 2]\n"
    results = simnet.sweep(written(text), vary={"faults.0.until": [3]})
    assert results.summary["faults.0.until"].tolist() == [3]
    message = refusal(written(text + "  faults.0.until: [3]"))
    assert message.startswith("s.yaml:10")
    assert "is the same key as faults[0].until" in message


def test_an_override_is_not_undone_by_the_section_around_it():
    overrides = {"protocol.period": 10, "link.header_bytes": 100, "link": {"latency": 0.1}}
    results = simnet.sweep(small(), vary={"protocol": ["tree", "tracking"]}, set=overrides)
    assert results.summary.protocol.tolist() == ["tree period=10", "tracking period=10"]
    assert (results.summary.header_bytes == 100 * results.summary.frames).all()


@pytest.mark.parametrize(("holds", "code"), [(True, 0), (None, 0), (False, 1)])
def test_plan_exits_1_if_its_check_fails(monkeypatch, holds, code):
    monkeypatch.setattr("simnet.plan", lambda *_, **__: simnet.Plan("The finding.", holds=holds))
    done = CliRunner().invoke(app, ["plan", "s.yaml", "--target", "1"])
    assert (done.exit_code, done.stdout) == (code, "The finding.\n")


WORDS = [
    "",
    "~",
    "0",
    "-1",
    "3",
    "2.5",
    "1e400",
    "nan",
    "true",
    "x",
    "3 s",
    "50%",
    "[]",
    "[1]",
    "[[1, 2]]",
    "{}",
    "{kind: ring}",
    "{a: 1}",
    "*a",
    "'",
    ":",
    "\t",
    "é",
    "9" * 30,
    "tree",
    "[{}]",
]


@settings(max_examples=400)
@given(st.sampled_from([path for path in EXAMPLES if path.stem != "shootout"]), st.data())
def test_any_edit_gives_a_valid_scenario_or_a_clean_refusal(path, data):
    text = re.sub(r"#.*", "", path.read_text("utf-8")).replace("path: ", f"path: {SCENARIOS}/")
    for _ in range(data.draw(st.integers(1, 2))):
        spans = [match.span() for match in re.finditer(r"[\w.%]+|\{[^{}]*\}|\[[^][]*\]", text)]
        start, end = data.draw(st.sampled_from(spans))
        text = text[:start] + data.draw(st.sampled_from(WORDS)) + text[end:]
    with contextlib.suppress(simnet.InputError):
        assert simnet.check(written(text)).cells > 0


@given(st.text(st.sampled_from("a1:-,[]{}&*!|>'\"#%? \n\t\0é") | st.characters(codec="utf-8")))
def test_any_text_is_refused_cleanly(text):
    assert refusal(written(text)).startswith("s.yaml")


def test_the_schema_fits_the_examples():
    current = simnet.json_schema()
    validator = jsonschema.Draft202012Validator(current)
    validator.check_schema(current)
    for path in EXAMPLES:
        validator.validate(yaml.safe_load(path.read_text("utf-8").replace("1e-", "1.0e-")))
    for bad in ["  zeta: 5\n", "  period: 0\n", "link: {latency: 2 msec}\n"]:
        assert not validator.is_valid(yaml.safe_load(BASE + bad))


@pytest.mark.parametrize("name", simnet.examples())
def test_every_example_runs_and_draws(name):
    results = simnet.sweep(simnet.example(name), set={"replicates": 2}, jobs=1)
    assert results.summary.error.notna().all()
    assert {"error_vs_bytes", "error_vs_time"} <= results.figures.keys()
    assert simnet.examples()[name].count("?") == 1
