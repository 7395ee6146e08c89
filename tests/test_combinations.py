"""Parts in any combination work alike on both engines, or are refused with a reason."""

from pathlib import Path

import numpy as np
import pytest
from support import assert_same_results, small

import simnet
from simnet import testing
from simnet.agent.codecs import Float32

PRIVACY = {"epsilon": 50, "delta": 1e-5, "x_bound": 3, "y_bound": 4}
KINDS = "consensus tracking push_sum tree diffusion_lms diffusion_rls innovations kalman"
CODECS = ["float64", "float32", {"kind": "shared_exponent", "bits": 10}]
LINKS = [
    {},
    {"loss": 0.2, "jitter": "10 ms"},
    {"latency": "3 s", "broadcast": True},
    {"preset": "ieee802154"},
    {"preset": "ieee802154", "medium": "scheduled"},
]
FAULTS = [
    [],
    [{"agent": 1, "lies": "little"}, {"agent": 3, "from": 6, "until": 11}],
    [{"agent": 1, "lies": "noise", "from": 8}],
    [{"agent": 2, "gain": 3}],
]
CHANGES = [
    None,
    None,
    {"kind": "random", "up": 0.7},
    {"kind": "waypoint", "radius": 0.5, "speed": [0.01, 0.1]},
]


def combination(kind, rng):
    def one_of(options):
        return options[rng.integers(len(options))]

    keys = {
        "rounds": 2,
        "codec": one_of(CODECS),
        "rule": one_of(["mean", "clipped", "ios", "fit", "trimmed"]),
        "privacy": one_of([None, PRIVACY]),
    }
    own = {k: v for k, v in keys.items() if k in simnet.Protocol.kinds[kind].model_fields}
    return small(
        graph={"kind": "complete", "agents": 5, "changes": one_of(CHANGES)},
        data={"kind": "linear", "theta": [1, -2], "drift": 0.01},
        link=one_of(LINKS),
        faults=one_of(FAULTS),
        protocol={"kind": kind, "period": 5, **own},
    )


@pytest.mark.parametrize("kind", KINDS.split())
def test_the_engines_agree_or_it_is_refused(kind):
    rng, ran = np.random.default_rng(list(kind.encode())), 0
    for _ in range(16):
        scenario = combination(kind, rng)
        try:
            batched = simnet.run(scenario, engine="batched")
        except simnet.InputError as error:
            assert error.key[0] in ("protocol", "faults", "graph"), scenario
            continue
        assert_same_results(batched, simnet.run(scenario, engine="agents"), rtol=1e-4)
        assert np.isfinite(batched.summary.error[0]), scenario
        ran += 1
    assert ran >= 3


class Differenced(simnet.Scheduled):
    kind, needs_reliable_links = "differenced", True
    rule: simnet.Rule = "mean"

    def run(self, agent):
        differences = simnet.Differences(Float32())
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            agent.publish((yield from agent.mix(own, 2, differences, rule=self.rule)))


FILE, RANDOM, WAYPOINT = {"kind": "file", "path": "trace.csv"}, *CHANGES[2:]
#: Each part at least twice, beside different others.
CASES = [
    ({"kind": "consensus", "rounds": 2, "rule": "fit"}, {"medium": "csma", "lies": "flip"}),
    ({"kind": "consensus", "rounds": 2, "privacy": PRIVACY}, {"changes": WAYPOINT}),
    ({"kind": "tracking", "rule": "ios", "privacy": PRIVACY}, {"changes": FILE, "lies": "noise"}),
    ({"kind": "push_sum", "rounds": 2, "privacy": PRIVACY}, {"changes": RANDOM, "lies": "little"}),
    ({"kind": "tree", "privacy": PRIVACY, "codec": "float32"}, {"medium": "aloha"}),
    ({"kind": "residual"}, {"medium": "scheduled"}),
    ({"kind": "diffusion_lms", "rule": "trimmed"}, {"changes": WAYPOINT, "lies": "little"}),
    ({"kind": "diffusion_rls", "rule": "clipped"}, {"medium": "aloha", "lies": "noise"}),
    ({"kind": "innovations", "rule": "trimmed", "codec": CODECS[2]}, {"changes": FILE}),
    ({"kind": "kalman", "rule": "clipped"}, {"changes": RANDOM, "lies": "flip"}),
    ({"kind": "differenced", "rule": "fit"}, {"medium": "scheduled", "lies": "little"}),
    ({"kind": "differenced", "rule": "ios"}, {}),
]


@pytest.mark.parametrize(("protocol", "parts"), CASES, ids=[case[0]["kind"] for case in CASES])
def test_the_contract_holds_beside_other_parts(protocol, parts):
    rows = (f"{i},{j},0,0.8\n" for i, j in [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4)])
    Path("trace.csv").write_text("source,target,time,delivery\n" + "".join(rows))
    testing.check_protocol(protocol | {"period": 10}, **parts)


@pytest.mark.parametrize(
    ("protocol", "parts", "reason"),
    [
        ({"kind": "differenced"}, {"changes": RANDOM}, "a graph that does not change"),
        ({"kind": "differenced"}, {"medium": "csma"}, "csma loses frames"),
        ({"kind": "tracking"}, {"changes": RANDOM, "medium": "aloha"}, "need dedicated links"),
        ({"kind": "tree"}, {"lies": "flip"}, "only protocols that exchange or mix"),
        ({"kind": "push_sum", "rounds": 1, "rule": "ios"}, {}, "those that mix under W"),
        ({"kind": "kalman", "privacy": PRIVACY}, {}, "the sums of each phase"),
    ],
)
def test_the_contract_passes_on_a_refusal(protocol, parts, reason):
    with pytest.raises(simnet.InputError, match=reason):
        testing.check_protocol(protocol, **parts)


def test_a_rule_refuses_what_it_cannot_mix_in_a_plug_in_too():
    with pytest.raises(simnet.CellsFailed, match="trimmed is for estimates only"):
        simnet.run(small(protocol=Differenced(rule="trimmed")))


class Dice(simnet.Lie):
    kind = "dice"

    def tell(self, known):
        return known.truth + np.random.default_rng().normal()


class Flicker(simnet.Changes):
    kind = "flicker"

    def build(self, topology, seconds):
        def open_links(links, seed, replicates):
            rng = np.random.default_rng()
            return lambda time, turn: rng.random((len(links), len(replicates))) < 0.5

        return open_links


@pytest.mark.parametrize("agents", [5, 40])
@pytest.mark.parametrize(("lies", "changes"), [("dice", None), ("flip", "flicker")])
def test_a_lie_or_a_change_with_dice_of_its_own_is_caught(lies, changes, agents):
    graph = {"kind": "ring", "agents": agents, "changes": changes}
    with pytest.raises(simnet.InputError, match="no single answer"):
        simnet.run(small(graph=graph, faults=[{"agent": 1, "lies": lies}]))
    with pytest.raises(AssertionError, match="one seed differ"):
        testing.repeats_itself_on_the_same_seed("tracking", lies=lies, changes=changes)
