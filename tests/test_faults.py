"""Outages against a plain reading of the list of faults, and the work that a long list takes."""

import inspect
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import both_engines, cell_of, small

import simnet
from simnet.network import faults
from simnet.network.conditions import Conditions

SECOND = 10**9


def conditions_of(listed, replicates=2):
    network = cell_of(small(faults=listed)).network
    return Conditions(network.faults, 0, range(replicates)), network.topology


@st.composite
def outage(draw):
    agent, start = draw(st.integers(0, 3)), draw(st.integers(0, 8))
    subject = draw(st.sampled_from([{"agent": agent}, {"link": [agent, (agent + 1) % 4]}]))
    length = draw(st.none() | st.integers(0, 4))
    return subject | {"from": start, "until": None if length is None else start + length}


@settings(max_examples=100)
@given(st.lists(outage(), min_size=1, max_size=12))
def test_outages_match_a_plain_reading(listed):
    def meets(time, subject):
        return any(
            fault["from"] * SECOND <= time
            and (fault["until"] is None or time < fault["until"] * SECOND)
            and set(fault.get("link") or [fault["agent"]]) == subject
            for fault in listed
        )

    times = (np.arange(14)[:, None] * SECOND + [-1, 0, 1]).ravel()[1:]
    conditions, graph = conditions_of(listed)
    down = [[meets(time, {agent}) for time in times] for agent in range(4)]
    cut = [
        [meets(time, {receiver}) or meets(time, {sender, receiver}) for time in times]
        for sender, receiver in zip(graph.sender, graph.receiver, strict=True)
    ]
    assert (~conditions.agent_up(np.arange(4), np.tile(times, (4, 1)))).tolist() == down
    assert (~conditions.link_works(np.arange(8), np.tile(times, (8, 1)))).tolist() == cut
    assert (~conditions.awake(times, np.arange(4))[..., 1].T).tolist() == down


def test_churn_keeps_to_its_span_and_is_the_same_for_samples_and_messages():
    churn = {"churn": {"up": 3, "down": 1}}
    listed = [churn | {"from": 5, "until": 10}, churn | {"from": 15}]
    conditions, _ = conditions_of(listed, replicates=400)
    times = np.arange(20) * SECOND
    down = ~conditions.awake(times, np.arange(4))
    share = np.repeat([0, 0.25, 0, 0.25], 5)
    np.testing.assert_allclose(down.mean(axis=(1, 2)), share, rtol=0.2)
    for time, expected in zip(times, down, strict=True):
        assert (~conditions.agent_up(np.arange(4), np.full((4, 1), time)) == expected).all()
    apart = ~conditions.agent_up(np.arange(4), times[[4, 5, 9, 10], None])
    assert (apart == down[[4, 5, 9, 10], range(4)]).all()


def lines_run(work):
    """How many lines of the modules `faults` and `conditions` it runs."""
    files = {faults.__file__, inspect.getfile(Conditions)}
    count, earlier = 0, sys.gettrace()

    def tracer(frame, event, _):
        nonlocal count
        count += event == "line"
        return tracer if frame.f_code.co_filename in files else None

    sys.settrace(tracer)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return count


@both_engines
@pytest.mark.parametrize(
    "subject", [{"agent": 0}, {"link": [0, 1]}, {"churn": {"up": 3, "down": 1}}], ids=str
)
def test_work_is_linear_in_listed_faults(engine, subject):
    def work(count):
        listed = [subject | {"from": i, "until": i + 0.5} for i in range(count)]
        scenario = small(steps=count, replicates=1, faults=listed)
        return lines_run(lambda: simnet.run(scenario, engine=engine, jobs=1))

    assert work(120) < 5 * work(30)
