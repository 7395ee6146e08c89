"""Every protocol keeps the contract, the contract catches cheats, and plug-ins get everything."""

import re
import subprocess
import sys
from pathlib import Path
from unittest import SkipTest

import numpy as np
import pytest
from support import ROOT, command, small

import simnet
from simnet import testing

PROTOCOLS = [
    {"kind": "consensus", "period": 10, "rounds": 3},
    {"kind": "consensus", "period": 10, "rounds": 3, "chebyshev": True},
    {"kind": "consensus", "period": 20, "rounds": 2, "blend": True, "forgetting": 0.999},
    {"kind": "tracking", "period": 5, "codec": "float32"},
    {"kind": "push_sum", "period": 10, "rounds": 3},
    {"kind": "gossip", "period": 10},
    {"kind": "tree", "period": 10, "growth": 1.2},
    {"kind": "tree", "period": 10, "trigger": 1.5},
    {"kind": "residual", "period": 10, "growth": 1.3},
    {"kind": "diffusion_lms", "period": 5},
    {"kind": "diffusion_rls", "period": 5},
    {"kind": "diffusion_lms", "period": 5, "order": "cta"},
    {"kind": "diffusion_rls", "period": 5, "share_measurements": True},
    {"kind": "kalman", "period": 5},
    {"kind": "innovations", "period": 5},
    {"kind": "newton", "rounds": 3, "bits": 6},
    {"kind": "csl", "rounds": 2, "average": True},
    {"kind": "aee"},
    {"kind": "pooling"},
]


def test_every_built_in_kind_is_checked():
    built_in = {
        name
        for name, kind in simnet.Protocol.kinds.items()
        if kind.__module__.startswith("simnet.")
    }
    assert built_in == {protocol["kind"] for protocol in PROTOCOLS}


@pytest.mark.parametrize("check", testing.CHECKS)
@pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda protocol: protocol["kind"])
def test_the_contract(protocol, check):
    check(protocol)


class Cheat(simnet.Scheduled):
    kind = "cheat"
    how: str

    def stop_is_prefix(self):
        return True

    def run(self, agent):
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            if self.how == "peeks":
                agent.publish(own.pooled().solve())
            elif self.how == "rolls dice":
                agent.publish(own.solve() + np.random.default_rng().normal())
            elif self.how == "looks ahead":
                agent.publish(own.solve() * self.last_step(agent.steps))
            elif self.how == "trusts the silence":
                total = (yield from agent.reduce(own)).total
                agent.publish((yield from agent.broadcast(total and total.solve())).value)
            elif self.how == "never learns":
                agent.publish(0 * own.solve())


@pytest.mark.parametrize(
    ("how", "check", "reason"),
    [
        ("peeks", testing.reads_only_what_it_was_sent, "never reached it"),
        ("peeks", testing.agrees_on_both_engines, "engines disagree"),
        ("peeks", testing.agrees_on_both_engines_under_loss, "engines disagree"),
        ("rolls dice", testing.repeats_itself_on_the_same_seed, "one seed differ"),
        ("looks ahead", testing.stop_is_a_prefix_if_declared, "not the beginning"),
        ("never learns", testing.talks_and_pays_for_all, "sent nothing"),
        ("trusts the silence", testing.survives_loss, "at 10% loss"),
        ("never learns", testing.error_falls_with_data, "nine times the data"),
    ],
)
def test_the_contract_catches_a_cheat(how, check, reason):
    with pytest.raises(AssertionError, match=reason):
        check(Cheat(period=10, how=how))


CHEBYSHEV = {"kind": "consensus", "period": 10, "rounds": 3, "chebyshev": True}


class Branching(simnet.Protocol):
    kind, branches = "branching", True

    def run(self, agent):
        yield from agent.sleep(1)


@pytest.mark.parametrize(
    ("protocol", "check", "reason"),
    [
        (CHEBYSHEV, testing.reads_only_what_it_was_sent, "without loss"),
        (CHEBYSHEV, testing.agrees_on_both_engines_under_loss, "without loss"),
        (CHEBYSHEV, testing.survives_loss, "without loss"),
        (Branching(), testing.agrees_on_both_engines, "one engine"),
        ("aee", testing.stop_is_a_prefix_if_declared, "does not declare"),
    ],
)
def test_a_check_that_does_not_apply_is_a_skip(protocol, check, reason):
    with pytest.raises(SkipTest, match=reason):
        check(protocol)


def test_a_mistyped_protocol_is_an_error_and_no_skip():
    with pytest.raises((simnet.InputError, SkipTest)) as caught:
        testing.survives_loss({"kind": "tree", "period": 0})
    assert caught.type is not SkipTest


def test_check_protocol_goes_on_after_a_skip_and_needs_no_pytest():
    program = """
import sys
sys.modules["pytest"] = None
import simnet.testing

class Gullible(simnet.Scheduled):  # It declares no prefix, and fails only the last check.
    kind = "gullible"

    def run(self, agent):
        for step in self.phases(agent.steps):
            total = (yield from agent.reduce((yield from agent.observe_until(step)))).total
            agent.publish((yield from agent.broadcast(total and total.solve())).value)

simnet.testing.check_protocol(Gullible(period=10))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "AssertionError: at 10% loss" in done.stderr


class Unruly(simnet.Scheduled):
    kind, branches = "unruly", True
    how: str

    def run(self, agent):
        own = yield from agent.observe_until(1)
        if self.how == "no link":
            agent.send((agent.index + 2) % 4, own)
        elif self.how == "never called" and agent.index:
            yield from agent.mix(own)
        elif self.how == "shape":
            agent.publish(np.zeros(2))


@pytest.mark.parametrize("how", ["no link", "never called", "shape"])
def test_breaking_the_interface_is_explained(how):
    with pytest.raises(simnet.CellsFailed, match=how):
        simnet.run(small(protocol=Unruly(how=how)))


def guide_plugins():
    blocks = re.findall(
        r"```python\n# (\w+\.py)\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.S
    )
    for name, code in blocks:
        Path(name).write_text(code, "utf-8")
    return dict(blocks)


def test_the_guides_protocol_is_short_and_keeps_the_contract():
    assert len(guide_plugins()["averaging.py"].splitlines()) <= 25
    simnet.check(small(protocol={"kind": "averaging"}), plugins=["averaging.py"])
    testing.check_protocol({"kind": "averaging", "period": 10})


@pytest.mark.parametrize("kind", ["one_hop", "via_root", "chatty"])
def test_the_guides_other_protocols_keep_the_contract(kind):
    guide_plugins()
    simnet.check(small(protocol=kind), plugins=["more.py"])
    testing.check_protocol({"kind": kind, "period": 10})


def test_the_guides_trigger_and_choco_save_bytes_on_the_batched_engine():
    sources = guide_plugins()
    assert all(len(sources[name].splitlines()) < 30 for name in ("triggered.py", "choco.py"))

    def summary(scenario, *protocols):
        options = {"plugins": ["triggered.py", "choco.py", "top_k.py"], "engine": "batched"}
        return simnet.sweep(scenario, vary={"protocol": protocols}, **options).summary

    moving = small(data={"kind": "linear", "theta": [1, -2], "drift": 0.02}, steps=200)
    always = {"kind": "triggered", "threshold": 0}
    rows = summary(moving, {"kind": "kalman", "worth": 1}, always, "triggered")
    assert rows.error[1] == pytest.approx(rows.error[0])
    assert rows.bytes[2] < rows.bytes[0] / 2
    assert rows.average_error[2] < rows.local_average_error[2]

    wide = small(data={"kind": "linear", "theta": {"shape": [1, 10]}}, steps=600)
    lms = {"kind": "diffusion_lms", "step_size": 0.01}
    rows = summary(wide, lms, {"kind": "choco", "gossip": 1}, {"kind": "choco", "codec": "top_k"})
    assert rows.error[1] == pytest.approx(rows.error[0])
    assert rows.bytes[2] == 600 * 8 * 10
    assert rows.error[2] < 1.3 * rows.error[0]


def test_plugged_in_kinds_get_validation_sweeps_and_workers():
    plugins = [f"--plugin={name}" for name in guide_plugins() if not name.startswith("test_")]
    Path("s.yaml").write_text(
        "replicates: 600\nsteps: 40\ngraph: {kind: wheel, agents: 5}\ndata: {kind: heavy_tails}\n"
        "protocol: {kind: averaging, period: 10}\n"
        "sweep: {protocol: [averaging, {kind: tree, period: 10, codec: float16}]}\n"
    )
    assert command("check", "s.yaml").returncode == 2
    refused = command("check", "s.yaml", *plugins, "--set", "data.freedom=0")
    assert "data.freedom" in refused.stderr
    done = command("sweep", "s.yaml", *plugins, "--jobs", 2, "--out", "out", "--no-plots")
    assert done.returncode == 0, done.stderr
    assert simnet.load("out").summary.bytes[1] == 4 * 4 * (5 + 2) * 2


def test_a_scenario_file_never_runs_code():
    Path("s.yaml").write_text("graph: !!python/object/apply:os.mkdir [ran]\n")
    assert command("check", "s.yaml").returncode == 2
    assert not Path("ran").exists()


def test_a_default_may_be_written_as_in_a_scenario():
    class Short(Branching):
        codec: simnet.Codec = "float32"

    assert Short().codec.size(3) == 12
