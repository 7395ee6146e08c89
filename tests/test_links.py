"""Links against closed forms, published values, and a simulator that we did not write."""

import numpy as np
import pytest
import simpy
import wire
from hypothesis import given
from hypothesis import strategies as st
from ns.packet.packet import Packet
from ns.port.port import Port
from ns.port.wire import Wire
from support import both_engines, final, samples_of, small, write_table

import simnet
from simnet.agent.codecs import Float32, Float64, SharedExponent, Significant
from simnet.agent.protocol import Protocol
from simnet.network.radios import lora_airtime

PAIR = {"kind": "path", "agents": 2}
#: Microjoules for a byte on the CC2420: 17.4 and 18.8 mA at 3 V, for 32 µs.
SENT, HEARD = 1.6704, 1.8048
ONE_ROUND = {"kind": "consensus", "period": 20, "rounds": 1}


def long_run(link, rounds=8000):
    protocol = {"kind": "consensus", "period": 20, "rounds": rounds}
    return simnet.run(
        small(graph=PAIR, link=link, protocol=protocol, replicates=4), trace=True, engine="batched"
    )


@pytest.mark.parametrize(("burst", "length"), [(None, 1 / 0.8), (4, 4)])
def test_loss_rate_and_burst_length(burst, length):
    results = long_run({"loss": 0.2, "burst": burst, "latency": "1 ms"})
    assert results.summary.dropped[0] / results.summary.messages[0] == pytest.approx(0.2, rel=0.05)
    lost = np.concatenate(
        [rows.arrived.isna() for _, rows in results.trace.groupby("sender")]
    ).astype(int)
    assert lost.sum() / np.sum(np.diff(lost) == 1) == pytest.approx(length, rel=0.08)


def test_tries_for_each_message():
    summary = long_run({"loss": 0.3, "retries": 3}, 4000).summary.iloc[0]
    unacknowledged = 1 - 0.7**2
    tries = (1 - unacknowledged**4) / (1 - unacknowledged)
    assert summary.frames / summary.messages == pytest.approx(tries, rel=0.01)
    assert summary.dropped / summary.messages == pytest.approx(0.3**4, rel=0.2)
    assert summary.acks / summary.frames == pytest.approx(0.7, rel=0.01)


def test_a_fragmented_message_needs_every_frame():
    summary = long_run({"loss": 0.1, "max_payload": 16}, 4000).summary.iloc[0]
    assert summary.frames == 3 * summary.messages
    assert summary.delivered / summary.messages == pytest.approx(0.9**3, rel=0.015)


def test_jitter_is_exponential():
    trace = long_run({"latency": 1, "jitter": 0.5}, 5000).trace
    extra = trace.arrived - trace.sent - 1
    assert (extra.mean(), extra.std(), extra.min()) == pytest.approx((0.5, 0.5, 0), abs=0.02)


def test_churn_keeps_agents_down_for_their_share_and_spell():
    scenario = small(steps=4000, faults=[{"churn": {"up": 60, "down": 20}}])
    down = ~samples_of(scenario, range(25)).present
    assert down.mean() == pytest.approx(0.25, abs=0.015)
    assert down.sum() / np.sum(np.diff(down.astype(int), axis=0) == 1) == pytest.approx(
        20.7, rel=0.06
    )


def test_churn_starts_in_its_steady_state_and_keeps_to_its_span():
    churn = {"churn": {"up": 60, "down": 20}, "from": 2, "until": 15}
    down = ~samples_of(small(faults=[churn]), range(500)).present
    expected = [0.25 * (2 <= step < 15) for step in range(1, 21)]
    np.testing.assert_allclose(down.mean(axis=(1, 2)), expected, rtol=0.15)


def test_lora_airtimes_are_the_published_ones():
    assert lora_airtime(10, 7) == 41_216_000
    # From SF11 up a block has 8 bits fewer: 12.25 + 8 + 5 × 12 symbols, each of 16.384 ms.
    assert lora_airtime(50, 11) == 1_314_816_000
    assert lora_airtime(50, 12) == 2_301_952_000


def test_a_bandwidth_takes_the_place_of_loras_formula():
    link = {"preset": "lora", "medium": "dedicated", "bandwidth": 8000}
    assert final(small(graph=PAIR, link=link, protocol=ONE_ROUND)).lag == pytest.approx(0.053)


@both_engines
def test_lora_waits_out_its_duty_cycle(engine):
    trace = simnet.run(
        small(graph=PAIR, link={"preset": "lora", "medium": "dedicated"}, steps=5),
        trace=True,
        engine=engine,
    ).trace
    airtime = lora_airtime(40 + 13, 7) / 1e9
    assert trace.arrived[0] - trace.sent[0] == pytest.approx(airtime)
    assert trace.sent[2] - trace.sent[0] == pytest.approx(100 * airtime)


@both_engines
def test_a_broadcast_is_charged_once_and_each_receiver_pays_its_energy(engine):
    link = {"preset": "ieee802154", "medium": "dedicated", "broadcast": True, "cost_per_byte": 0.5}
    results = simnet.run(
        small(graph={"kind": "star", "agents": 4}, link=link, steps=5), engine=engine
    )
    summary = results.summary.iloc[0]
    assert (summary.messages, summary.delivered, summary.bytes, summary.cost) == (
        8,
        12,
        8 * 57,
        8 + 4 * 57,
    )
    assert (summary.payload_bytes, summary.header_bytes) == (8 * 40, 8 * 17)
    hub, leaf = 2 * 57 * (SENT + 3 * HEARD), 2 * 57 * (SENT + HEARD)
    np.testing.assert_allclose(results.agents.joules * 1e6, [hub, leaf, leaf, leaf])


@both_engines
@pytest.mark.parametrize(
    ("preset", "rate", "header", "frames", "sent", "received"),
    [
        ("ieee802154", 250e3, 17, 16, SENT, HEARD),
        ("ble", 1e6, 17, 8, 0.1152, 0.1104),
        ("wifi", 6e6, 64, 2, 1.52, 1.252),
    ],
)
def test_the_joules_and_the_airtime_of_a_radio(
    preset, rate, header, frames, sent, received, engine
):
    data = {"kind": "linear", "theta": {"shape": [1, 20]}}  # The sums are 230 numbers.
    scenario = small(
        graph=PAIR,
        data=data,
        link={"preset": preset, "medium": "dedicated", "acknowledged": False},
        protocol=ONE_ROUND,
    )
    summary, size = final(scenario, engine=engine), 230 * 8 + frames * header
    assert (summary.frames, summary.bytes) == (2 * frames, 2 * size)
    assert summary.lag == pytest.approx(8 * size / rate, rel=1e-5)
    microjoules = 2 * size * (sent + received)
    assert summary.joules == pytest.approx(microjoules * 1e-6, 1e-5)


@both_engines
def test_the_joules_of_retries_and_acknowledgements(engine):
    write_table("g.csv", {"source": [0, 1], "target": [1, 0], "loss": [0, 1 - 1e-12]})
    link = {
        "preset": "ieee802154",
        "medium": "dedicated",
        "retries": 2,
        "joules_per_frame": "100 uJ",
    }
    scenario = small(graph={"kind": "file", "path": "g.csv"}, link=link, protocol=ONE_ROUND)
    # Nothing that 1 sends arrives, so each tries three times. 1 hears and acknowledges all three.
    agents = simnet.run(scenario, engine=engine).agents
    assert agents.frames.tolist() == [3, 3]
    assert agents.bytes.tolist() == [3 * 57, 3 * (57 + 11)]
    assert agents.joules[1] * 1e6 == pytest.approx(3 * (100 + (57 + 11) * SENT + 57 * HEARD))
    # Without loss, each sends and hears one frame of 57 bytes and one acknowledgement of 11.
    summary = final(scenario | {"graph": PAIR}, engine=engine)
    assert summary.joules * 1e6 == pytest.approx(2 * (100 + (57 + 11) * (SENT + HEARD)))


@both_engines
@pytest.mark.parametrize(("broadcast", "rest"), [(False, 3 * 0.04 / 0.1), (True, 0.04 / 0.1)])
def test_a_duty_cycle_is_divided_among_links_unless_they_broadcast(broadcast, rest, engine):
    link = {"bandwidth": 8000, "duty_cycle": "10%", "broadcast": broadcast}  # 40 ms a message.
    scenario = small(graph={"kind": "star", "agents": 4}, link=link, steps=5)
    trace = simnet.run(scenario, trace=True, engine=engine).trace
    assert trace.query("sender == '0'").sent.unique() == pytest.approx([5, 5 + rest])


@both_engines
def test_a_broadcast_goes_at_the_pace_of_its_slowest_link(engine):
    write_table("g.csv", {"source": [0, 0], "target": [1, 2], "bandwidth": [3200, 320]})
    graph = {"kind": "file", "path": "g.csv"}
    scenario = small(graph=graph, link={"broadcast": True}, protocol=ONE_ROUND)
    trace = simnet.run(scenario, trace=True, engine=engine).trace.sort_values("sender")
    assert (trace.arrived - trace.sent).tolist() == pytest.approx([1, 1, 0.1, 1])


@pytest.mark.parametrize("kind", ["consensus", "push_sum", "gossip", "tree"])
@pytest.mark.parametrize(
    "trouble", [{"link": {"loss": 1, "burst": 2}}, {"faults": [{"agent": i} for i in range(4)]}]
)
def test_total_failure_neither_hangs_nor_gives_nan(kind, trouble):
    protocol = {"kind": kind, "period": 5} | ({} if kind == "tree" else {"rounds": 2})
    summary = final(small(protocol=protocol, **trouble))
    assert summary.delivered == 0
    missing = summary.index[~np.isfinite(summary.to_numpy(float))].tolist()
    of_silence = list(summary.filter(like="local_").keys())
    assert missing == (of_silence if "faults" in trouble else [])  # No rows.


@pytest.mark.parametrize(("bandwidth", "latency"), [(8000, 0.05), (800, 0), (80_000, 2)])
def test_queueing_agrees_with_ns_py(bandwidth, latency):
    rng = np.random.default_rng(1)
    gaps = np.round(rng.exponential(0.15, 60) * rng.integers(0, 2, 60), 3).tolist()
    counts = rng.integers(1, 20, 60).tolist()

    class Bursts(Protocol):
        kind, branches = "bursts", True

        def run(self, agent):
            agent.publish(np.zeros((*agent.model.shape, 1, 1)))
            for gap, count in zip(gaps, counts, strict=True) if agent.index == 0 else ():
                yield from agent.sleep(gap)
                agent.send(1, np.zeros((count, 1, 1)))

    env, arrivals = simpy.Environment(), []
    port = Port(env, rate=bandwidth)
    port.out = Wire(env, delay_dist=lambda: latency)
    port.out.out = type("Sink", (), {"put": lambda self, packet: arrivals.append(env.now)})()

    def source():
        for number, (gap, count) in enumerate(zip(gaps, counts, strict=True)):
            yield env.timeout(gap)
            port.put(Packet(env.now, 8 * count + 10, number))

    env.process(source())
    env.run()
    link = {"bandwidth": bandwidth, "latency": latency, "header_bytes": 10}
    trace = simnet.run(small(graph=PAIR, link=link, protocol=Bursts()), trace=True).trace
    np.testing.assert_allclose(trace.arrived, arrivals, atol=1e-8)


codecs = st.one_of(
    st.sampled_from([Float64(), Float32()]),
    st.builds(Significant, bits=st.integers(1, 53)),
    st.builds(SharedExponent, bits=st.integers(2, 52)),
)


@given(codecs, st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9))
def test_a_codec_is_charged_the_length_of_bytes_that_decode_to_what_it_delivers(codec, values):
    values = np.array(values)
    message = wire.encode(codec, values)
    assert len(message) == codec.size(len(values))
    np.testing.assert_array_equal(wire.decode(codec, message, len(values)), codec.round(values))
    np.testing.assert_array_equal(codec.round(codec.round(values)), codec.round(values))


@pytest.mark.parametrize("codec", [Float32(), Significant(bits=20), SharedExponent(bits=21)])
def test_codecs_have_the_range_of_float32_and_saturate_beyond_it(codec):
    within = np.array([[1e-37, 1e38, -1e38]])
    np.testing.assert_allclose(codec.round(within), within, rtol=1e-5)
    beyond = codec.round(np.array([[1e39, -1e300]])).ravel() * [1, -1]
    assert np.all((beyond > 1e38) & (beyond < 3.5e38))


@given(st.integers(2, 30))
def test_rounding_errors_are_within_their_bounds(bits):
    values = np.random.default_rng(bits).normal(size=(5, 200)) * np.logspace(-20, 20, 200)
    assert np.all(
        np.abs(Significant(bits=bits).round(values) - values) <= 2.0**-bits * np.abs(values)
    )
    error = np.abs(SharedExponent(bits=bits).round(values) - values)
    assert np.all(error <= np.abs(values).max(axis=0) / (2 ** (bits - 1) - 0.5))
