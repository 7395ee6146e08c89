"""Both engines against hand-made timelines, a literal simpy model, and each other."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from literal import Literal
from support import assert_same_results, both_engines, estimates_of, final, small, write_table

import simnet

PAIR = {"kind": "path", "agents": 2}
#: With one feature and one output, a message is 16 bytes.
SCALAR = {"kind": "linear", "theta": [[1.0]]}


@pytest.fixture(autouse=True)
def any_timeout(monkeypatch):
    """The engines must be right even where a timeout would be refused as dropping everything."""
    monkeypatch.setattr("simnet.scenario.limits._check_timeout", lambda *_: None)


def traced(engine, **sections):
    results = simnet.run(small(data=SCALAR, **sections), engine=engine, trace=True)
    return results, results.trace[(results.trace.sender == "0") & (results.trace.receiver == "1")]


@both_engines
def test_a_round_takes_transmission_plus_latency(engine):
    link = {"latency": "30 ms", "bandwidth": 1600, "header_bytes": 4}  # 20 bytes take 100 ms.
    results, trace = traced(engine, graph=PAIR, link=link, steps=5)
    assert trace.sent.tolist() == [5, 5.13]
    assert trace.arrived.tolist() == [5.13, 5.26]
    assert trace.bytes.tolist() == [20, 20]
    assert results.summary.loc[0, ["lag", "time"]].tolist() == pytest.approx([0.26, 5.26])


@both_engines
def test_a_message_queues_behind_the_one_on_its_link(engine, tmp_path):
    # 1 hears 0 at once, so its second message waits for the slow link to finish its first.
    (tmp_path / "g.csv").write_text("source,target,bandwidth\n0,1,128\n1,0,1e12\n")
    graph = {"kind": "file", "path": tmp_path / "g.csv"}
    protocol = {"kind": "consensus", "period": 5, "rounds": 3}
    _, trace = traced(engine, graph=graph, protocol=protocol, steps=5)
    assert trace.sent.tolist() == [5, 6, 7]
    assert trace.arrived.tolist() == [6, 7, 8]


@both_engines
def test_an_overrunning_phase_starts_late_with_the_sums_of_its_own_step(engine):
    protocol = {"kind": "consensus", "period": 2, "rounds": 2}
    results, trace = traced(engine, graph=PAIR, link={"latency": 1.5}, protocol=protocol, steps=6)
    assert trace.sent.tolist() == [2, 3.5, 5, 6.5, 8, 9.5]
    assert trace.step.tolist() == [2, 2, 4, 4, 6, 6]
    curves = results.curves.set_index("step")
    assert curves.messages.tolist() == [0, 2, 4, 4, 6, 8]
    # The first estimate lands at 5 s exactly: too late for record 4, in time for record 5.
    assert curves.error[4] == curves.local_error[4]
    assert curves.error[[5, 6]].tolist() == pytest.approx([curves.pooled_error[2]] * 2)
    summary = results.summary.iloc[0]
    assert (summary.lag, summary.time, summary.messages) == (5, 11, 12)
    assert summary.error == pytest.approx(summary.pooled_error)
    assert "cannot keep up" in results.notes[-1]


@both_engines
def test_retries_hold_the_link_until_each_acknowledgement_is_due(engine):
    link = {
        "latency": 0.1,
        "bandwidth": 640,
        "header_bytes": 2,
        "ack_bytes": 4,
        "max_payload": 6,
        "retries": 2,
    }
    results, trace = traced(engine, graph=PAIR, link=link, steps=5)
    # Frames of 8, 8 and 6 bytes; each slot adds 2 × 100 ms and 50 ms of acknowledgement.
    assert trace.sent.tolist() == [5, 6.025]
    assert trace.arrived.tolist() == [5.875, 6.9]
    summary = results.summary.iloc[0]
    assert (summary.frames, summary.acks, summary.bytes) == (12, 12, 4 * (22 + 12))


@both_engines
def test_a_late_message_is_dropped(engine):
    link = {"latency": 0.3, "timeout": 0.2, "loss": 1e-12}
    results, trace = traced(engine, graph=PAIR, link=link, steps=5)
    assert trace.sent.tolist() == [5, 5.2]
    assert trace.arrived.isna().all()
    assert results.summary.error[0] == pytest.approx(results.summary.local_error[0])


@st.composite
def networks(draw, churn=False):
    agents = draw(st.integers(2, 6))
    kind = draw(st.sampled_from(["ring", "path", "star", "complete", "erdos_renyi"]))
    link = {
        "latency": draw(st.sampled_from([0, 0.01, 0.25, 1])),
        "jitter": draw(st.sampled_from([0, 0.05, 0.4])),
        "bandwidth": draw(st.sampled_from([None, 800, 8000])),
        "loss": draw(st.sampled_from([0, 0.1, 0.4])),
        "burst": draw(st.sampled_from([None, 3])),
        "retries": draw(st.sampled_from([0, 0, 2])),
        "timeout": draw(st.sampled_from([None, None, 0.5])),
        "header_bytes": draw(st.sampled_from([0, 5])),
        "max_payload": draw(st.sampled_from([None, 15])),
        "broadcast": draw(st.booleans()),
    }
    spans = st.fixed_dictionaries(
        {"from": st.sampled_from([0, 3, 4.5])}, optional={"until": st.sampled_from([6, 9.25])}
    )
    subjects = [{"agent": 0}, {"agent": agents - 1}] + [{"link": [0, 1]}] * (kind != "erdos_renyi")
    subjects += [{"churn": {"up": 3, "down": 1}}] * churn
    faults = st.lists(st.builds(dict.__or__, st.sampled_from(subjects), spans), max_size=2)
    return small(
        seed=draw(st.integers(0, 1000)),
        steps=12,
        record_every=draw(st.sampled_from([1, 5])),
        graph={"kind": kind, "agents": agents},
        link=link,
        faults=draw(faults),
    )


CONSENSUS, TREE = {"kind": "consensus", "period": 3, "rounds": 3}, {"kind": "tree", "period": 3}


@st.composite
def uneven_networks(draw):
    """A scenario, and the rows of its graph's file, in which each direction has its own values."""
    scenario = draw(networks())
    agents = scenario["graph"]["agents"]
    edges = [(draw(st.integers(0, agent - 1)), agent) for agent in range(1, agents)]
    edges += [(agents - 2, agents - 1)] * ((agents - 2, agents - 1) not in edges)
    values = st.tuples(
        st.sampled_from(["", 0, 0.02, 0.3]),
        st.sampled_from(["", 400, 16_000]),
        st.sampled_from(["", 0, 0.5] if draw(st.booleans()) else [""]),
    )
    rows = [(*pair, *draw(values)) for edge in edges for pair in (edge, edge[::-1])]
    scenario["graph"] = {"kind": "file", "path": "g.csv", "directed": True}
    scenario["link"]["duty_cycle"] = draw(st.sampled_from([1, 0.5, 0.125]))
    slow = st.fixed_dictionaries({"agent": st.integers(0, agents - 1), "slow": st.just(0.35)})
    scenario["faults"] += draw(st.lists(slow, max_size=1))
    return scenario, rows


def assert_agrees_with_the_literal_model(scenario):
    energy = {"joules_per_byte_sent": 3, "joules_per_byte_received": 0.7, "joules_per_frame": 11}
    scenario = scenario | {"replicates": 1, "link": scenario["link"] | energy}
    model = Literal(scenario)
    for engine in ("agents", "batched"):
        results = simnet.run(scenario, engine=engine, trace=True)
        for name in ("messages", "frames", "delivered", "dropped"):
            assert results.summary[name][0] == model.totals[name], name
        trace = results.trace
        sent, arrived = np.rint(trace[["sent", "arrived"]].fillna(-1e-9).to_numpy() * 1e9).T
        ends = trace.sender.map(int), trace.receiver.map(int)
        assert sorted(zip(sent, *ends, arrived, trace.bytes, strict=True)) == sorted(model.trace)
        assert results.summary.bytes[0] == sum(size for _, size in model.charges)
        assert results.summary.joules[0] == pytest.approx(model.joules.total())
        for agent in results.agents.itertuples():
            assert agent.bytes == model.bytes_sent[int(agent.agent)]
            assert agent.joules == pytest.approx(model.joules[int(agent.agent)])
        np.testing.assert_allclose(
            estimates_of(results), model.estimates(12, math.inf)[:, 0], atol=1e-6
        )
        for record in results.curves.itertuples():
            before = (record.step + 1) * 10**9
            assert record.bytes == sum(size for time, size in model.charges if time < before)
            errors = np.linalg.norm(model.estimates(record.step, before) - [1, -2], axis=(1, 2))
            assert record.error == pytest.approx(errors.mean(), abs=1e-6)


@settings(max_examples=110)
@given(networks(), st.sampled_from([CONSENSUS, TREE]))
def test_both_engines_agree_with_the_literal_model(scenario, protocol):
    assert_agrees_with_the_literal_model(scenario | {"protocol": protocol})


@settings(max_examples=80)
@given(uneven_networks(), st.sampled_from([CONSENSUS, TREE]))
def test_they_agree_with_it_on_uneven_links_duty_cycles_and_slow_agents(network, protocol):
    scenario, rows = network
    columns = ["source", "target", "latency", "bandwidth", "loss"]
    write_table("g.csv", dict(zip(columns, zip(*rows, strict=True), strict=True)))
    assert_agrees_with_the_literal_model(scenario | {"protocol": protocol})


PROTOCOLS = [
    CONSENSUS,
    TREE,
    CONSENSUS | {"codec": "float32"},
    TREE | {"codec": {"kind": "significant", "bits": 30}},
    {"kind": "push_sum", "period": 3, "rounds": 4},
]


@settings(max_examples=80)
@given(networks(churn=True), st.sampled_from(PROTOCOLS))
def test_the_engines_agree_on_every_table_and_account_for_every_message(scenario, protocol):
    scenario = scenario | {"protocol": protocol, "replicates": 3}
    stops = {"stop": [0, 6, 12]}
    agents, batched = (simnet.sweep(scenario, engine=e, **stops) for e in ("agents", "batched"))
    assert_same_results(agents, batched, rtol=1e-4)
    assert np.isfinite(batched.curves.to_numpy(float)).all()
    if not scenario["link"]["broadcast"]:
        ledger = batched.replicates
        assert (ledger.delivered + ledger.dropped == ledger.messages).all()
    per_agent = batched.agents.groupby("cell").sum(numeric_only=True)
    for name in ("messages", "bytes", "delivered", "dropped", "cost"):
        np.testing.assert_allclose(per_agent[name], batched.summary[name])


@settings(max_examples=30)
@given(networks(churn=True), st.sampled_from(PROTOCOLS))
def test_a_cell_of_a_sweep_equals_its_own_run(scenario, protocol):
    swept = simnet.sweep(
        scenario | {"protocol": protocol}, zeta=[2, 3], stop=[7, 12], engine="batched"
    )
    alone = simnet.run(scenario | {"protocol": protocol | {"stop": 7}}, engine="batched")
    for table in ("summary", "curves"):
        mine = getattr(swept, table).query("cell == 2")
        expected = getattr(alone, table).drop(columns=["cell", "pareto"], errors="ignore")
        np.testing.assert_allclose(
            mine[expected.columns].to_numpy(float), expected.to_numpy(float), rtol=1e-4, atol=1e-7
        )


@both_engines
def test_results_do_not_depend_on_how_samples_are_cut_into_windows(engine, monkeypatch):
    scenario = small(steps=90, record_every=40, link={"latency": 4})
    whole = simnet.run(scenario, engine=engine)
    monkeypatch.setattr("simnet.data.stream.WINDOW_NUMBERS", 1)
    assert_same_results(simnet.run(scenario, engine=engine), whole)


def test_a_replicate_depends_on_neither_the_protocol_nor_the_number_of_replicates():
    lossy = {"link": {"loss": 0.3}}
    few = simnet.run(small(replicates=3, **lossy), engine="agents").replicates
    many = simnet.run(small(replicates=600, **lossy), engine="batched").replicates
    other = simnet.run(small(replicates=3, protocol=TREE)).replicates
    np.testing.assert_allclose(few, many[:3])
    np.testing.assert_allclose(few.local_error, other.local_error)
    assert many.dropped.nunique() > 5


@settings(max_examples=4)
@given(networks(churn=True))
def test_results_do_not_depend_on_the_number_of_workers(scenario):
    scenario = scenario | {"replicates": 1100}
    one, two = (
        simnet.sweep(scenario, stop=[5, 12], jobs=jobs, engine="batched") for jobs in (1, 2)
    )
    assert_same_results(one, two, rtol=0)


@both_engines
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_lone_agent_has_its_local_error_for_free(engine, protocol):
    summary = final(
        small(graph={"kind": "ring", "agents": 1}, protocol=protocol, steps=12), engine=engine
    )
    assert summary.bytes == 0
    assert summary.error == pytest.approx(summary.local_error, rel=1e-5)
