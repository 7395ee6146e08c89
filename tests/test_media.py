"""Shared media against closed forms, ns-3 and their own rules."""

import json

import numpy as np
import pytest
from support import (
    DATA,
    assert_same_results,
    cell_of,
    final,
    needs_data,
    refusal,
    small,
    write_table,
)

import simnet
from simnet.network.air import Air
from simnet.network.media.csma import bit_error_rate
from simnet.network.media.scheduled import colours
from simnet.schema.kernels import compiling

PAIR = {"kind": "path", "agents": 2}
CSMA = {"preset": "ieee802154"}


def one_round(graph, link, payload, runs, upwards=False):
    """The log of one operation, in which all talk."""
    network = cell_of(small(graph=graph, link=link, protocol={"kind": "tree", "root": 0})).network
    route, log = network.up if upwards else network.everywhere, []
    air = Air(network, 0, range(runs), runs, log.append)
    sent = air.open(network.framing(route, payload), 0, 0, 0)
    with compiling():
        for hop in route.hops:
            air.transmit(sent, hop.outgoing, np.array(0), None)
    return sent


def delivery(sent):
    return (sent.arrival < 2**62).mean(axis=0)


def within_noise(values, expected, error=0, slack=0):
    return (
        abs(values.mean() - expected)
        <= 3 * np.hypot(values.std() / len(values) ** 0.5, error) + slack
    )


def test_the_bit_error_rates():
    rates = [bit_error_rate(1 / k) for k in (1, 2, 3)]
    assert rates == pytest.approx([1.615e-4, 0.01659, 0.06581], rel=5e-4)


def test_a_lone_frame_waits_for_its_backoff():
    sent = one_round(PAIR, CSMA | {"stagger": 0}, 56, 4000, upwards=True)
    waits = (sent.arrival[0] - 73 * 32_000) / 1e3
    assert set(waits) == {320 * units + 128 + 192 for units in range(8)}
    assert within_noise(waits, 1440)


def test_two_agents_that_broadcast_together_deliver_seven_in_eight():
    sent = one_round(PAIR, CSMA | {"stagger": 0, "broadcast": True}, 56, 20_000)
    assert within_noise(delivery(sent), 7 / 8)


@pytest.mark.parametrize(
    ("capture", "first_survives"), [(True, (1 - 1.615e-4) ** (8 * 73)), (False, 0)]
)
def test_of_two_hidden_frames_at_most_the_first_survives(capture, first_survives):
    link = CSMA | {
        "stagger": 0,
        "retries": 0,
        "capture": capture,
        "medium": {"kind": "csma", "min_be": 0},
    }
    sent = one_round({"kind": "star", "agents": 3}, link, 56, 10_000, upwards=True)
    for arrival in sent.arrival:  # Neither is favoured.
        assert within_noise(1.0 * (arrival < 2**62), first_survives / 2)


def test_aloha_has_its_closed_form():
    link = {"preset": "lora", "stagger": "60 s"}
    sent = one_round({"kind": "star", "agents": 101}, link, 56, 1000, upwards=True)
    assert sent.framing.airtime.max() == 128_256_000
    assert within_noise(delivery(sent), 0.6546)


def ns3_cases():
    path = DATA / "ns3" / "lr-wpan.json"
    return json.loads(path.read_text())["cases"] if path.exists() else []


@needs_data
@pytest.mark.parametrize("case", ns3_cases(), ids=lambda case: case["name"])
def test_csma_agrees_with_ns3(case):
    name, mac, expected = case["topology"], dict(case["mac"]), case["ns3"]
    kind = name.partition("-")[0].rstrip("0123456789")
    agents = int(name.partition("-")[0].removeprefix(kind)) + (kind == "star")
    link = CSMA | {"retries": mac.pop("max_retries"), "stagger": f"{case['spread_us']} us"}
    link |= {"medium": {"kind": "csma", **mac}, "broadcast": "broadcast" in name}
    link |= {"hears": "all"} if "allhear" in name else {}
    graph = {"kind": kind.replace("clique", "complete"), "agents": agents}
    sent = one_round(graph, link, case["payload"], 1000, upwards=kind == "star")
    mean, error = expected["delivery_ratio"].values()
    assert within_noise(delivery(sent), mean, error, 0.005)
    mean, error = expected["transmissions_per_frame"].values()
    transmissions = sent.fate.sent.sum(axis=(0, 1))[sent.framing.route.charged[:, 0]].mean(axis=0)
    assert within_noise(transmissions, mean, error, 0.03 * mean)


GRID = {"kind": "grid", "agents": 9}
PRESETS = ["ieee802154", "ble", "lora", "wifi"]
FAULTS = [
    {"agent": 4, "from": "3 h", "until": "9 h"},
    {"link": [0, 1]},
    {"churn": {"up": "9 h", "down": "1 h"}},
]


def hourly(link, protocol="tree", **sections):
    return small(graph=GRID, link=link, protocol=protocol, step_time="1 h", steps=12) | sections


@pytest.mark.parametrize("medium", ["scheduled", "csma", "aloha"])
@pytest.mark.parametrize(
    ("protocol", "link", "faults"),
    [
        (
            {"kind": "consensus", "period": 6, "rounds": 2},
            {"broadcast": True, "stagger": "9 ms"},
            [],
        ),
        ({"kind": "tree", "period": 3, "trigger": 3}, {"max_payload": 20, "hears": "all"}, []),
        ({"kind": "residual", "period": 6, "rounds": 2}, {"latency": "2 ms"}, []),
        ({"kind": "tree", "period": 2}, {"loss": 0.2, "burst": 3, "jitter": "1 ms"}, FAULTS),
        (
            {"kind": "push_sum", "period": 6, "rounds": 2},
            {"duty_cycle": "5%", "listening": "always"},
            [],
        ),
        ({"kind": "newton", "rounds": 2}, {"retries": 0}, FAULTS[:1]),
    ],
    ids=range(6),
)
def test_the_engines_agree_and_all_is_accounted_for(medium, protocol, link, faults):
    scenario = hourly(CSMA | link | {"medium": medium}, protocol, faults=faults, replicates=3)
    results = simnet.run(scenario, engine="batched", trace=True)
    assert_same_results(results, simnet.run(scenario, engine="agents", trace=True))
    first, outcomes = results.replicates.iloc[0], results.frames.outcome.value_counts()
    on_air = results.frames.query("outcome != 'no access'").drop_duplicates(["sender", "sent"])
    failed = results.frames.query("outcome == 'no access'").drop_duplicates(["sender", "sent"])
    assert (first.frames, first.access_failures) == (len(on_air), len(failed))
    assert (first.collisions, first.acks) == (
        outcomes.get("collided", 0),
        outcomes.get("acknowledged", 0),
    )
    assert first.delivered + first.dropped == len(results.trace)
    seconds = results.agents.filter(like="_seconds")
    np.testing.assert_allclose(seconds.sum(axis=1), results.summary.time[0], 1e-12)
    assert (seconds >= 0).all(axis=None)
    assert results.agents.joules.sum() == pytest.approx(results.summary.joules[0])
    assert results.curves.joules.is_monotonic_increasing
    for _, own in on_air.groupby("sender"):  # One radio.
        assert (own.sent.to_numpy()[1:] >= own.ended.to_numpy()[:-1] - 1e-9).all()


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("broadcast", [False, True])
@pytest.mark.parametrize(
    "graph", [GRID, {"kind": "star", "agents": 20}, {"kind": "complete", "agents": 8}]
)
def test_the_defaults_deliver(preset, broadcast, graph):
    for protocol in (
        {"kind": "tree", "period": 6},
        {"kind": "consensus", "period": 6, "rounds": 2},
    ):
        scenario = hourly(
            {"preset": preset, "broadcast": broadcast}, protocol, graph=graph, replicates=10
        )
        summary = final(scenario)
        least = 0.94 if broadcast or preset == "lora" else 0.99
        assert summary.delivered >= least * (summary.delivered + summary.dropped)


def test_no_attempt_outlasts_its_window():
    link = CSMA | {"timeout": "12 ms", "stagger": "11 ms"}
    results = simnet.run(hourly(link, {"kind": "consensus", "rounds": 3}), trace=True)
    frames = results.frames.query("outcome != 'no access'")
    sent, ended = (frames[name] - 3600 * frames.step for name in ("sent", "ended"))
    assert ((ended + 863e-6) // 0.012 == sent // 0.012).all()
    assert results.summary.frames[0] < results.summary.messages[0]


@pytest.mark.parametrize(
    ("graph", "count"), [({"kind": "ring", "agents": 6}, 3), (GRID | {"agents": 25}, 5)]
)
def test_the_colours_of_a_schedule(graph, count):
    assert (
        len(set(colours(cell_of(small(graph=graph, link={"preset": "ble"})).network.table)))
        == count
    )


@needs_data
def test_the_colours_of_the_intel_lab():
    graph = {"kind": "positions", "path": DATA / "intel" / "mote_locs.txt", "radius": 6}
    assert len(set(colours(cell_of(small(graph=graph, link={"preset": "ble"})).network.table))) == 6


@pytest.mark.parametrize(
    "protocol", ["tree", {"kind": "consensus", "rounds": 2}, {"kind": "gossip", "rounds": 30}]
)
@pytest.mark.parametrize(
    "more", [{}, {"broadcast": True}, {"loss": 0.3, "retries": 2, "max_payload": 30}]
)
def test_a_schedule_has_no_overlap(protocol, more):
    scenario = hourly(
        {"preset": "ble", **more}, protocol, graph=GRID | {"agents": 16}, steps=2, step_time="20 ms"
    )
    results = simnet.run(scenario, trace=True)
    assert_same_results(results, simnet.run(scenario, trace=True, engine="batched"))
    frames = (
        results.frames
        if len(results.frames)
        else results.trace.dropna().rename(columns={"arrived": "ended"})
    )
    topology = cell_of(scenario).network.topology
    disturbs = np.eye(16, dtype=bool)
    disturbs[topology.sender, topology.receiver] = True
    sender, receiver = (frames[end].astype(int).to_numpy() for end in ("sender", "receiver"))
    sent, ended = frames.sent.to_numpy(), frames.ended.to_numpy() - 1e-9
    together = (sent[:, None] < ended) & (sent < ended[:, None])
    same = (sender[:, None] == sender) & (sent[:, None] == sent)
    assert (together & ~same).any()
    assert not (together & ~same & disturbs[sender[:, None], receiver]).any()


def test_a_schedule_keeps_the_guarantees_and_carrier_sense_says_how_to():
    protocol = {"kind": "consensus", "period": 5, "rounds": 3, "stop": {"target": 0.5}}
    plain, scheduled = (
        final(small(protocol=protocol, link=link)) for link in ({}, {"preset": "wifi"})
    )
    assert (scheduled.error, scheduled.stop_step) == (plain.error, plain.stop_step)
    assert "link.medium: scheduled does not" in refusal(small(protocol=protocol, link=CSMA))
    assert "Set link.medium to scheduled or dedicated" in refusal(
        small(protocol="gossip", link=CSMA)
    )


@pytest.mark.parametrize("medium", ["dedicated", "scheduled", "aloha"])
def test_a_duty_cycle_counts_acknowledgements(medium):
    link = {"preset": "lora", "retries": 1, "medium": medium} | {"stagger": "1 s"}
    results = simnet.run(
        small(graph=PAIR, link=link, steps=1, protocol={"kind": "consensus", "rounds": 60})
    )
    share = results.agents.transmit_seconds / results.summary.time[0]
    assert 0.004 < share.min() <= share.max() < 0.0102


def test_the_timeline_shows_frames_backoff_and_collisions():
    results = simnet.run(
        hourly(CSMA | {"stagger": 0}, {"kind": "consensus", "rounds": 1}), trace=True
    )
    figure = results.figures["timeline"]
    assert {"Heard", "Collided", "Backoff"} <= {text.get_text() for text in figure.legends[0].texts}
    assert {round(bar.get_width(), 7) for bar in figure.axes[0].patches} == {0.001824}


@pytest.mark.parametrize("kind", ["csl", "newton"])
def test_a_replicate_that_has_converged_keeps_no_more_windows(kind):
    scenario = small(graph=PAIR, link={"preset": "ble"}, protocol=kind, steps=12, replicates=6)
    scenario |= {"data": {"kind": "logistic", "theta": [1, -1]}, "steps": 30}
    results = simnet.run(scenario, engine="batched")
    assert results.replicates.bytes.nunique() > 1
    assert_same_results(results, simnet.run(scenario, engine="agents"))


def test_no_replicate_breaks_the_ties_of_another():
    link = CSMA | {"stagger": 0, "max_payload": 16}
    scenario = hourly(link, {"kind": "consensus", "rounds": 1}, steps=4, replicates=6)
    assert_same_results(*(simnet.run(scenario, engine=each) for each in ("batched", "agents")))


@pytest.mark.parametrize("preset", ["ieee802154", "ble", "lora"])
def test_an_agent_alone_only_sleeps(preset):
    scenario = hourly({"preset": preset}, "tracking", graph=PAIR | {"agents": 1})
    agent = simnet.run(scenario, engine="agents").agents.iloc[0]
    assert (agent.joules, agent.sleep_seconds) == (0, 12 * 3600)


def test_turns_that_outlast_the_timeout_are_refused_before_the_run():
    with pytest.raises(simnet.InputError, match="but the turns take"):
        cell_of(hourly({"preset": "ble", "timeout": "1 ms"}))


@pytest.mark.parametrize("medium", ["scheduled", "csma"])
def test_no_answer_comes_back_on_a_one_way_link(medium):
    write_table("g.csv", {"source": [0, 1, 2], "target": [1, 2, 0]})
    graph = {"kind": "file", "path": "g.csv", "directed": True}
    protocol = {"kind": "push_sum", "rounds": 1, "period": 12}
    summary = final(hourly(CSMA | {"medium": medium}, protocol, graph=graph))
    assert (summary.delivered, summary.frames) == (3, 3 * 4)


def test_acknowledgements_lengthen_the_rest_when_windows_are_short():
    link = {"preset": "lora", "acknowledged": True, "timeout": "20 s", "stagger": "19 s"}
    protocol, graph = {"kind": "consensus", "rounds": 100}, {"kind": "complete", "agents": 3}
    results = simnet.run(small(graph=graph, link=link, steps=1, protocol=protocol))
    assert 0.007 < results.agents.transmit_seconds.max() / results.summary.time[0] < 0.0102


def test_without_a_collision_the_timeline_shows_the_busiest_stretch():
    link, protocol = {"preset": "ble", "timeout": "1 s"}, {"kind": "tree", "root": 1}
    scenario = hourly(link, protocol, steps=1, graph={"kind": "star", "agents": 9})
    # Six leaves send up, and later the hub sends down to seven.
    scenario["faults"] = [{"agent": 2, "until": "3600.5 s"}]
    results = simnet.run(scenario, trace=True)
    assert len(results.figures["timeline"].axes[0].patches) == 7
