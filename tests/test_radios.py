"""Energy by state, batteries, range and routes."""

import numpy as np
import pytest
from support import both_engines, cell_of, final, refusal, small, write_table

import simnet

PAIR = {"kind": "path", "agents": 2}
ONCE = {"kind": "consensus", "rounds": 1}


def a_day(link, protocol=ONCE, **sections):
    return small(graph=PAIR, link=link, protocol=protocol, steps=24, step_time="1 h") | sections


@both_engines
def test_an_agent_is_awake_for_its_windows_and_a_guard(engine):
    link = {"preset": "ieee802154", "broadcast": True, "timeout": "100 ms", "battery": "1000 mAh"}
    results = simnet.run(a_day(link, ONCE | {"rounds": 2}), engine=engine)
    guards, sending = 80e-6 * (24 * 3600 - 23 * 0.2), 48 * 57 * 32e-6
    listening, length = 24 * 0.2 + guards - sending, 24 * 3600 + 0.2
    asleep = length - sending - listening - 24 * 1.5e-3
    awake = 3 * (17.4e-3 * sending + 18.8e-3 * listening) + 24 * 12e-6
    agent, summary = results.agents.iloc[0], results.summary.iloc[0]
    assert list(agent.filter(like="_seconds")) == pytest.approx([sending, listening, 0.036, asleep])
    worst = awake + 60e-6 * asleep
    assert [summary.joules, summary.sleep_joules, summary.joules_worst] == pytest.approx(
        [2 * awake, 120e-6 * asleep, worst]
    )
    assert summary.battery_days == pytest.approx(10_800 / worst * length / 86400)
    assert simnet.check(a_day(link, ONCE | {"rounds": 2})).traffic["joules"] == pytest.approx(
        2 * awake, 1e-4
    )


def test_a_radio_stays_awake_through_a_gap_too_short_to_sleep_in():
    link = {"preset": "ieee802154", "timeout": "99 ms"}
    agent = simnet.run(a_day(link, step_time="100 ms")).agents.iloc[0]
    assert agent.wake_seconds == pytest.approx(1.5e-3)
    assert agent.sleep_seconds == pytest.approx(0.1 - 1.5e-3, 1e-3)


def test_a_long_window_is_paid_for_as_it_passes():
    link = {"preset": "ieee802154", "timeout": "2.5 h", "clock_tolerance": 0}
    joules = simnet.run(a_day(link, ONCE | {"period": 2, "stop": 2})).curves.joules
    hours = joules[:5] / (2 * 3 * 18.8e-3 * 3600)
    assert list(hours) == pytest.approx([0, 1, 2, 2.5, 2.5], 1e-5)


def test_on_a_tree_only_the_ends_of_a_level_are_awake():
    link = {"preset": "ieee802154", "timeout": "1 s", "clock_tolerance": 0}
    scenario = a_day(link, {"kind": "tree", "period": 24}, graph={"kind": "path", "agents": 5})
    agents = simnet.run(scenario).agents
    np.testing.assert_allclose(agents.listen_seconds + agents.transmit_seconds, [2, 4, 2, 4, 2])
    dead = simnet.run(scenario | {"faults": [{"agent": 0}]}).agents
    assert dead.joules[0] == 0


def test_a_radio_that_always_listens_lasts_five_and_a_half_days():
    link = {"preset": "ieee802154", "listening": "always"}
    results = simnet.run(a_day(link))
    assert "the first battery lasts 5.54 days" in results.finding
    assert results.curves.joules[11] == pytest.approx(2 * 3 * 18.8e-3 * 12 * 3600, 1e-5)
    assert simnet.check(a_day(link)).traffic["joules"] == pytest.approx(
        results.summary.joules[0], 1e-4
    )
    gossip = final(a_day({"preset": "ieee802154", "medium": "dedicated"}, "gossip"))
    assert gossip.battery_days == pytest.approx(5.54, abs=0.01)  # It cannot know when to listen.
    assert "lasts over ten years" in simnet.run(a_day({"preset": "ble"})).finding


@pytest.mark.parametrize(("factor", "joules"), [(7, 4.8e-3), (12, 0.122)])
def test_lora_pays_for_its_whole_airtime(factor, joules):
    link = {
        "preset": "lora",
        "spreading_factor": factor,
        "medium": "dedicated",
        "receive_current": 0,
    }
    protocol = ONCE | {"codec": {"kind": "shared_exponent", "bits": 16}, "period": 24}
    summary = final(a_day(link, protocol, data={"kind": "linear", "theta": [1]}))
    assert summary.payload_bytes == 2 * 5
    assert summary.joules / 2 == pytest.approx(joules, 0.01)


@pytest.mark.parametrize(("factor", "frames"), [(7, 1), (8, 1), (9, 2), (10, 4), (12, 4)])
def test_lora_keeps_to_the_payload_of_its_rate(factor, frames):
    data, link = (
        {"kind": "linear", "theta": [1] * 5},
        {"preset": "lora", "spreading_factor": factor},
    )
    summary = final(a_day(link, data=data, steps=1))
    assert (summary.frames, summary.bytes) == (2 * frames, 2 * (160 + 13 * frames))
    if factor == 12:
        lag = final(a_day(link | {"medium": "dedicated"}, data=data, steps=1)).lag
        assert lag == pytest.approx(839.36, abs=0.01)


def test_a_price_for_bytes_takes_the_place_of_a_presets_current():
    link = {
        "preset": "wifi",
        "medium": "dedicated",
        "joules_per_byte_sent": 1,
        "joules_per_byte_received": 0,
    }
    summary = final(a_day(link))
    assert summary.joules == summary.bytes


def test_the_longest_life_is_what_is_minimised():
    for cost in ("battery_days", "joules_worst"):
        best = simnet.sweep(
            a_day({"preset": "ble"}), zeta=[1, 24, 6], minimize=cost, target=9, metric="error_worst"
        ).best
        assert best["protocol.period"] == 24
    with pytest.raises(simnet.InputError, match="joules_worst needs a radio"):
        simnet.sweep(small(), minimize="joules_worst")


def test_silence_drains_a_battery_too():
    scenario, asleep = a_day({"preset": "ieee802154", "battery": 1000}), 60e-6 * 86400
    results = simnet.sweep(scenario, zeta=[6, 24], minimize="joules_worst", budget=5)
    assert results.summary.local_joules_worst[0] == pytest.approx(asleep)
    assert results.summary.local_battery_days[0] == pytest.approx(1000 / asleep)
    assert "Nor does silence: the radio alone then takes 5.184 J" in results.finding
    just_enough = simnet.sweep(scenario, zeta=[6], minimize="joules_worst", budget=5.2)
    assert "no communication is best" in just_enough.finding
    results = simnet.run(scenario)
    share = 100 * asleep / results.summary.joules_worst[0]
    assert f"{share:.3g}% of its drain would go on with no communication" in results.finding
    listening = a_day({"preset": "ieee802154", "listening": "always"})
    assert "Nor does silence" in simnet.sweep(listening, minimize="joules", budget=9).finding


def test_a_budget_in_battery_days_is_the_least_life():
    scenario = a_day({"preset": "ieee802154", "battery": 1000, "timeout": "10 s"}, replicates=20)
    question = {"minimize": "battery_days", "metric": "average_error", "budget": 80}
    results = simnet.sweep(scenario, zeta=[1, 2, 3, 6, 24], **question)
    assert (results.summary.battery_days >= 80).tolist() == [False, True, True, True, True]
    assert results.best["protocol.period"] == 2  # 12 windows of 0.564 J, and 5.57 J besides.
    assert "within a battery life of 80 days (12.5 J a day" in results.finding
    assert simnet.tune(scenario, protocols="tree", **question).best.battery_days >= 80
    for twin in (simnet.sweep, simnet.tune):
        with pytest.raises(simnet.InputError, match=r"one link\.battery"):
            twin(scenario, vary={"link.battery": [1, 2]}, **question)


def on_a_line(metres, **link):
    write_table("p.csv", {"name": [*"abc"], "x": metres, "y": 0})
    graph = {"kind": "positions", "path": "p.csv", "nearest": 2, "coordinates": "metres"}
    return a_day(link, "tree", graph=graph)


def test_a_link_beyond_range_does_not_exist():
    checked = simnet.check(on_a_line([0, 70, 150], preset="ble"))
    assert checked.links == 4
    assert "Left out 2 of 6 one-way links" in str(checked)
    assert simnet.check(on_a_line([0, 70, 150], preset="ble", range="1 km")).links == 6


def test_a_radio_that_cannot_span_the_graph_is_refused_or_set_aside():
    far = on_a_line([0, 50, 4050], preset="ble")
    reason = "ble cannot span the graph: b and c are 4 km apart, and its range is 100 m"
    assert reason in refusal(far)
    radios = {"link.preset": ["ble", "lora", "wifi"]}
    results = simnet.sweep(
        far, vary=radios, zeta=[6, 12], minimize="joules", out="out", plots=False
    )
    assert results.summary["link.preset"].tolist() == ["lora", "lora"]
    assert f"Set aside 2 cells, since {reason}" in results.notes[0]
    assert len(simnet.sweep("out/scenario.yaml").summary) == 2
    tuned = simnet.tune(
        far, vary=radios, target=0.3, minimize="joules_worst", protocols="tree", zeta=[24]
    )
    assert "preset: lora" in tuned.tuned
    assert any(reason in note for note in tuned.notes)


def test_agents_within_earshot_disturb_each_other_without_a_link():
    def collisions(hears):
        link = {"preset": "ieee802154", "hears": hears, "stagger": 0, "broadcast": True}
        return final(on_a_line([0, 70, 150], **link) | {"protocol": ONCE}).collisions

    assert (
        collisions("200 m") == collisions("all") < collisions("140 m") == collisions("neighbours")
    )
    assert "has no positions" in refusal(a_day({"preset": "ble", "hears": "9 m"}))


def test_a_tree_avoids_a_bad_link():
    write_table("g.csv", {"source": [*"aba"], "target": [*"bcc"], "delivery": [1, 1, 0.02]})
    scenario = small(graph={"kind": "file", "path": "g.csv"}, protocol="tree")
    tree = cell_of(scenario).network.tree
    assert (tree.root, tree.parent.tolist()) == (1, [1, -1, 1])
    assert final(scenario).coverage == 1
    rooted = cell_of(scenario | {"protocol": {"kind": "tree", "root": "a"}}).network.tree
    assert (rooted.depth.tolist(), rooted.parent.tolist()) == ([0, 1, 2], [-1, 0, 1])


def test_a_tree_avoids_a_link_whose_answers_are_lost():
    rows = {"source": [*"abcbca"], "target": [*"bcaabc"]}
    for delivery in ([1, 1, 1, 1, 1, 0.02], [1, 1, 0.02, 1, 1, 1]):
        write_table("g.csv", rows | {"delivery": delivery})
        graph = {"kind": "file", "path": "g.csv", "directed": True}
        tree = cell_of(small(graph=graph, protocol={"kind": "tree", "root": "a"})).network.tree
        assert tree.parent.tolist() == [-1, 0, 1]


def test_a_battery_is_judged_over_the_time_that_the_run_really_takes():
    """LoRa's duty cycle stretches the phase far beyond the hour of samples."""
    scenario = small(steps=60, step_time="1 min", link={"preset": "lora"})
    scenario["protocol"] = {"kind": "consensus", "period": 60}
    rounds = {"protocol.rounds": [1, 3, 10]}
    summary = simnet.sweep(scenario, vary=rounds).summary
    assert summary.time[2] > 1.1 * 3600
    for row in range(3):
        days = f"{0.99 * summary.battery_days[row]} days"
        results = simnet.sweep(scenario, vary=rounds, minimize="battery_days", budget=days)
        assert results.best.cell == row


@pytest.mark.parametrize("radios", [["wifi", "ble"], ["ble", "wifi"]])
def test_silence_is_advised_on_the_radio_that_can_afford_it(radios):
    scenario = a_day({"preset": "ble", "battery": 10_000})
    silent = simnet.sweep(scenario, vary={"link.preset": radios}).summary.local_battery_days
    question = {"minimize": "battery_days", "budget": 0.999 * silent.max()}
    finding = simnet.sweep(scenario, vary={"link.preset": radios}, **question).finding
    assert "no communication is best" in finding and finding.endswith("(ble).")


def test_a_silent_radio_does_not_listen_for_gossip():
    rows = [final(a_day({"preset": "ble"}) | {"protocol": kind}) for kind in ("gossip", "tree")]
    assert rows[0].local_battery_days == rows[1].local_battery_days > 100 * rows[0].battery_days


@pytest.mark.parametrize(("cost", "budget"), [("battery_days", "5kB"), ("messages", "5kB")])
def test_a_budget_takes_only_the_units_of_its_cost(cost, budget):
    with pytest.raises(simnet.InputError, match="got '5kB'; expected"):
        simnet.sweep(a_day({"preset": "ble"}) | {"plot": {"x": cost}}, budget=budget)
