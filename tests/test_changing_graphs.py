"""Links that come and go, against exact moments."""

from pathlib import Path

import numpy as np
import pytest
from support import assert_same_results, both_engines, final, refusal, small

import simnet
from simnet.network.changes.waypoint import Walk, Waypoint
from simnet.schema.randomness import Purpose, stream_keys

RANDOM = {"kind": "random", "up": 0.5}
WAYPOINT = {"kind": "waypoint", "radius": 0.4, "speed": [0.05, 0.15]}


def changing(changes, graph="ring", **sections):
    return small(graph={"kind": graph, "agents": 6, "changes": changes}, **sections)


class Cosine(simnet.Protocol):
    kind = "cosine"
    rounds: int

    def run(self, agent):
        yield from agent.observe_until(1)
        start = np.cos(2 * np.pi * agent.ids / 6) / 3**0.5 + np.zeros(agent.batch)
        value = yield from agent.mix(start, self.rounds)
        agent.report("squares", 6 * value**2)
        agent.report("total", value)
        agent.report("least", (yield from agent.mix(1.0 * (start > 0.5))) < 0)
        agent.publish(value + np.zeros((1, 2, 1, 1)))


@pytest.mark.parametrize(("rounds", "exact"), [(1, 0.75), (10, 0.0353081)])
def test_disagreement_falls_at_the_exact_rate_and_absent_links_are_free(rounds, exact):
    results = simnet.run(changing(RANDOM, protocol=Cosine(rounds=rounds), steps=1, replicates=8000))
    row = results.summary.iloc[0]
    assert row.squares == pytest.approx(exact, rel=0.025)
    assert results.replicates.total.abs().max() < 1e-12  # Both directions go together.
    assert row.bytes == pytest.approx((rounds + 1) * 6 * 8, rel=0.01)
    assert row.dropped == 0


def test_links_stay_for_as_long_as_every_says():
    scenario = changing(RANDOM | {"every": "1 h"}, replicates=50)
    messages = simnet.run(scenario).replicates.messages
    assert (messages % 16 == 0).all() and messages.std() > 0


@pytest.mark.parametrize("seconds", [0, 500])
def test_speeds_have_settled_from_the_start(seconds):
    walk = Walk(
        Waypoint(radius=1, speed=(0.05, 0.15)), stream_keys(0, Purpose.CHANGES, 100, range(200))
    )
    before, after = walk.at(seconds), walk.at(seconds + 1e-3)
    assert np.abs(after - before).mean() / 1e-3 == pytest.approx(0.09102, rel=0.007)


@both_engines
def test_with_all_in_reach_a_degree_costs_a_byte_and_one_round_pools(engine):
    protocol = {"kind": "consensus", "period": 10, "rounds": 1}
    row = final(changing(WAYPOINT | {"radius": 2}, "complete", protocol=protocol), engine=engine)
    assert row.bytes == 2 * 30 * (5 * 8 + 1)
    assert row.distance_to_pooled < 1e-12


def test_no_weight_is_negative_while_degrees_change():
    scenario = changing(WAYPOINT, "complete", protocol=Cosine(rounds=1), replicates=300)
    assert final(scenario | {"link": {"loss": 0.4}}).least == 0


@pytest.mark.parametrize("changes", [RANDOM, WAYPOINT])
@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "tracking", "period": 5, "rule": "fit"},
        {"kind": "push_sum", "period": 5, "rounds": 2},
        {"kind": "diffusion_lms", "period": 4, "codec": "float32"},
        {"kind": "kalman", "period": 4},
    ],
    ids=lambda protocol: protocol["kind"],
)
def test_the_engines_agree(protocol, changes):
    link = {"loss": 0.1, "latency": "10 ms", "jitter": "5 ms"}
    sections = {"link": link, "faults": [{"agent": 1, "lies": "little"}], "protocol": protocol}
    data = {"kind": "linear", "theta": [1, -2], "drift": 0.01}
    scenario = changing(changes, "complete", data=data, **sections)
    runs = [simnet.run(scenario, engine=engine) for engine in ("agents", "batched")]
    assert_same_results(*runs, rtol=1e-4)


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        (changing(RANDOM, protocol="tree"), "graph.changes: tree needs links that stay"),
        (changing(RANDOM, protocol="gossip"), "gossip needs links that stay"),
        (changing(RANDOM, link={"preset": "ble"}), "need dedicated links"),
        (changing(RANDOM | {"up": 2}), "graph.changes.up"),
        (changing(WAYPOINT | {"speed": [0, 1]}), "graph.changes.speed"),
        (changing(WAYPOINT | {"speed": [1e6, 1e6]}), "1,000,000 legs"),
        (
            changing(RANDOM, protocol={"kind": "consensus", "rounds": 2, "stop": {"target": 1}}),
            "a graph that does not change",
        ),
    ],
)
def test_what_needs_fixed_links_is_refused(scenario, cause):
    assert cause in refusal(scenario)


def traced(text):
    Path("trace.csv").write_text(text, "utf-8")
    protocol = {"kind": "tracking", "period": 1}
    return changing({"kind": "file", "path": "trace.csv"}, protocol=protocol, replicates=200)


@both_engines
def test_contacts_last_from_and_until_in_both_directions(engine):
    scenario = traced("Source;Target;From;Until\n0;1;2;4,5\n1;0;4;6\n3;2;20;99\n")
    messages = simnet.run(scenario | {"replicates": 2}, engine=engine).curves.messages
    assert np.diff(messages, prepend=0).tolist() == [0, 2, 2, 2, 2, *[0] * 14, 2]


def test_deliveries_are_replayed_as_the_mean_of_both_directions():
    rows = "src,dst,time,pdr\n0,1,11,0.2\n0,1,0,1\n1,0,11,0.6\n4,5,16,0.5\n4,5,16,1\n"
    messages = simnet.run(traced(rows)).curves.messages
    assert messages[9] == 20
    assert messages[19] == pytest.approx(20 + 2 * (10 * 0.4 + 5 * 0.75), rel=0.02)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("source,target,when\n0,1,2\n", "needs the columns"),
        ("source,target,from,until\n0,9,1,2\n", "line 2: the graph has no agent '9'"),
        ("source,target,from,until\n0,1,1,2\n0,3,1,2\n", "line 3: the graph has no link"),
        ("source,target,from,until\n0,1,3,2\n", "until is before from"),
        ("source,target,time,delivery\n0,1,0,80\n", "from 0 to 1"),
        ("source,target,time,delivery\n0,1,1700000000,1\n", "seconds from its start"),
    ],
)
def test_a_trace_that_does_not_fit_is_refused(text, cause):
    assert cause in refusal(traced(text))


@both_engines
def test_moving_agents_keep_the_networks_total(engine):
    protocol = {"kind": "consensus", "period": 20, "rounds": 150}
    scenario = changing(WAYPOINT | {"radius": 2}, "star", protocol=protocol, replicates=1)
    assert final(scenario, engine=engine).distance_to_pooled < 1e-9
    rows = simnet.run(changing(WAYPOINT, "complete", protocol=Cosine(rounds=3)), engine=engine)
    assert rows.replicates.total.abs().max() < 1e-12


def test_nothing_is_said_of_weights_or_traffic_that_only_the_run_knows():
    checked = simnet.check(changing(WAYPOINT))
    assert checked.traffic is None and checked.rho is None
    assert "weights" not in simnet.run(changing(WAYPOINT)).tables
    assert "Remove weights" in refusal(changing(WAYPOINT, weights="max_degree"))


def test_one_file_of_measurements_can_be_both_the_graph_and_its_trace():
    """The pair c, d is outside the largest part, and the link from a to e delivers nothing."""
    rows = [f"{a},{b},{time},1" for a, b in ["ab", "ba", "be", "eb", "cd", "dc"] for time in (0, 9)]
    Path("trace.csv").write_text("\n".join(["src,dst,time,pdr", *rows, "a,e,0,0", "e,a,0,0"]))
    file = {"kind": "file", "path": "trace.csv"}
    graph = file | {"largest": True, "columns": {"delivery": "pdr"}, "changes": file}
    assert final(small(graph=graph)).messages == 4 * 2 * 4
    assert "'c' is not in the largest part" in refusal(small(graph=graph, faults=[{"agent": "c"}]))


def test_tune_without_a_protocol_names_the_real_obstacle():
    scenario = changing(WAYPOINT, link={"preset": "ble"})
    del scenario["protocol"]
    with pytest.raises(simnet.InputError, match="need dedicated links"):
        simnet.tune(scenario, target=0.1)
