"""Planned calls and lone messages, against a plain event loop and each other."""

import heapq
from collections import defaultdict

import numpy as np
import pytest
from support import small

import simnet
from simnet.network.air import Air


class Channelled(simnet.Dedicated):
    """One channel for all links, so that the order of all messages matters."""

    kind = "channelled"

    def transmit(self, air, sent, part, ready, talks):
        return super().transmit(air, sent, part, np.maximum(ready, air.free.max(axis=0)), talks)


class Asked(simnet.Dedicated):
    """Like its parent, but it must be asked about every message."""

    kind = "asked"

    def transmit(self, air, sent, part, ready, talks):
        return super().transmit(air, sent, part, ready, talks)


BURSTS = {"bandwidth": 900, "max_payload": 16, "retries": 2, "loss": 0.3, "burst": 3}
FAULTS = [{"agent": 1, "from": 5, "until": 9}, {"churn": {"up": 5, "down": 2}}]
NETWORKS = [
    {},
    {"link": {"latency": 0.1, "jitter": 2, "loss": 0.2}},
    {"link": {"bandwidth": 200, "latency": 0.2}},
    {"link": {"bandwidth": 900, "broadcast": True}},
    {"link": BURSTS},
    {"link": {"latency": 0.4, "retries": 1, "bandwidth": 2000}, "faults": FAULTS},
    {"link": {"medium": Channelled(), "bandwidth": 4000, "latency": 0.1}},
]


def gossip(**sections):
    protocol = {"kind": "gossip", "period": 2, "rounds": 2}
    return small(
        **{"protocol": protocol, "steps": 20, "record_every": 3, "replicates": 3} | sections
    )


def tables(scenario, engine):
    return simnet.run(scenario, engine=engine, trace=True, checks_plugins=False).tables


def assert_same(first, second):
    for table, columns in first.items():
        for name, column in columns.items():
            if column.dtype.kind in "fi":
                np.testing.assert_allclose(column, second[table][name], 1e-7, 1e-10, err_msg=name)


@pytest.mark.parametrize("network", NETWORKS)
def test_calls_timed_ahead_go_as_those_sent_one_by_one(network, either_way, monkeypatch):
    monkeypatch.setattr("simnet.engine.calls._MAIL_AT_ONCE", 200)  # Many stretches.
    assert_same(tables(gossip(**network), "batched"), tables(gossip(**network), "agents"))


@pytest.mark.parametrize("link", [{"bandwidth": 400, "jitter": 1, "loss": 0.1}, BURSTS])
def test_an_idle_link_does_what_the_medium_would_say(link):
    asked = link | {"medium": Asked(), "timeout": 100}
    assert_same(tables(gossip(link=link), "agents"), tables(gossip(link=asked), "agents"))


@pytest.mark.parametrize("engine", ["agents", "batched"])
def test_calls_and_replies_share_their_queues(engine):
    free_run = tables(gossip(link={"latency": 1000}), engine)["trace"]
    ends = zip(free_run["sent"], free_run["sender"], free_run["receiver"], strict=True)
    waiting = sorted((time, a, b, True) for time, a, b in ends if time < 1000)
    trace = tables(gossip(link={"latency": 0.25, "bandwidth": 400}), engine)["trace"]
    airtime, free, starts = trace["bytes"][0] * 8 / 400, defaultdict(float), []
    while waiting:
        ready, sender, receiver, is_call = heapq.heappop(waiting)
        starts.append(max(ready, free[sender, receiver]))
        free[sender, receiver] = starts[-1] + airtime
        if is_call:
            heapq.heappush(waiting, (starts[-1] + airtime + 0.25, receiver, sender, False))
    np.testing.assert_allclose(trace["sent"], sorted(starts), atol=1e-8)


def test_a_frame_counts_in_the_record_in_which_it_starts():
    result = tables(gossip(link={"bandwidth": 100, "max_payload": 8}, replicates=1), "batched")
    trace, curves = result["trace"], result["curves"]
    starts = trace["sent"][:, None] + 0.64 * np.arange(trace["bytes"][0] // 8)
    expected = [8 * np.sum(starts < step + 1) for step in curves["step"]]
    np.testing.assert_allclose(curves["bytes"], expected)


@pytest.mark.parametrize("engine", ["agents", "batched"])
def test_the_air_is_opened_for_many_messages_at_once(engine, monkeypatch):
    opened, original = [], Air.open_lone
    monkeypatch.setattr(Air, "open_lone", lambda *a: opened.append(1) or original(*a))
    scenario = gossip(steps=100, replicates=1 if engine == "agents" else 10, link={"loss": 0.1})
    messages = tables(scenario, engine)["replicates"]["messages"].sum()
    assert 0 < len(opened) < messages / 10


def test_an_alarm_ends_only_the_wait_that_is_for_its_time():
    woken = []

    class Waits(simnet.Protocol):
        kind, branches = "waits", True

        def run(self, agent):
            if agent.index:
                value = np.ones((1, 1, 1))
                agent.send(0, value)
                value += 1
            for until in (2, 5, 5, 2) if agent.index == 0 else ():
                letter = yield from agent.receive(until)
                woken.append((agent.now, letter and letter.value.item()))
            agent.publish(np.zeros((*agent.model.shape, 1, 1)))

    graph = {"kind": "edges", "edges": [(0, 1)]}
    tables(small(protocol=Waits(), graph=graph, link={"latency": 1}, replicates=1), "agents")
    assert woken == [(1, 1), (5, None), (5, None), (5, None)]
