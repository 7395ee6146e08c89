"""The network's kernels, against short jobs and against plain definitions."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import assert_same_results, cell_of, small

import simnet
from simnet.agent.codecs import FLOAT64, Float32, SharedExponent, Significant
from simnet.agent.masks import where
from simnet.agent.message import Layout
from simnet.engine.mixing import Mixing
from simnet.engine.traffic import Stack
from simnet.schema.kernels import compiling
from simnet.schema.randomness import uniform

SLOW = {"latency": 0.05, "bandwidth": 4000}
LINKS = {
    "lossless": SLOW,
    "jitter": SLOW | {"jitter": 0.1, "broadcast": True},
    "loss": SLOW | {"loss": 0.2},
    "late": SLOW | {"loss": 0.1, "jitter": 0.1, "timeout": 0.2, "broadcast": True},
    "frames": SLOW | {"loss": 0.3, "retries": 2, "max_payload": 15, "header_bytes": 3},
    "bursts": SLOW | {"loss": 0.3, "retries": 1, "burst": 3},
}
PROTOCOLS = {
    "consensus": {"kind": "consensus", "rounds": 5},
    "rounded": {"kind": "consensus", "rounds": 3, "codec": {"kind": "significant", "bits": 9}},
    "push_sum": {"kind": "push_sum", "rounds": 3},
    "residual": {"kind": "residual", "rounds": 3},
}


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_long_job_has_the_traffic_times_and_estimates_of_a_short_one(link, protocol, monkeypatch):
    monkeypatch.setattr("simnet.network.channel._MESSAGES_AT_ONCE", 500)  # Two rounds.
    scenario = small(
        steps=18,
        replicates=17,
        record_every=1,
        graph={"kind": "scale_free", "agents": 7},
        link=LINKS[link],
        protocol=PROTOCOLS[protocol] | {"period": 6},
    )
    results = []
    for limit in (math.inf, -1):
        monkeypatch.setattr("simnet.study.tasks.WORTH_COMPILING_SECONDS", limit)
        results.append(simnet.run(scenario, engine="batched", trace=True, jobs=1))
    assert_same_results(*results)
    pd.testing.assert_frame_equal(results[0].trace, results[1].trace, check_exact=True)


@pytest.mark.parametrize("latency", [0.001, 0.05])
@pytest.mark.parametrize("trace", [False, True])
def test_phases_too_large_to_remember_are_charged_by_their_totals(
    latency, trace, either_way, monkeypatch
):
    protocol = {"kind": "consensus", "period": 6, "rounds": 30}
    scenario = small(steps=36, record_every=1, link={"latency": latency}, protocol=protocol)
    expected = simnet.run(scenario, engine="batched", trace=trace)
    monkeypatch.setattr("simnet.engine.arrays._REMEMBERED_NUMBERS", 200)
    monkeypatch.setattr("simnet.engine.ledger._STACKED_ROUNDS", 15)
    monkeypatch.setattr("simnet.engine.ledger._MOST_REPEATS", 4)
    made, make = [], Stack.__init__
    monkeypatch.setattr(Stack, "__init__", lambda *given: made.append(make(*given)))
    assert_same_results(simnet.run(scenario, engine="batched", trace=trace), expected)
    if latency == 0.001 and not trace:  # No record falls within a phase.
        assert len(made) < 12  # Two for each phase, if all were timed.


def test_time_cannot_overflow(either_way, monkeypatch):
    monkeypatch.setattr("simnet.scenario.limits.NEVER", math.inf)
    protocol = {"kind": "consensus", "period": 5, "rounds": 100}
    scenario = small(link={"jitter": 2e7}, protocol=protocol)
    with pytest.raises(simnet.SimnetError, match="146 years"):
        simnet.run(scenario, engine="batched")


def test_uniform_numbers_are_splitmix64s(either_way):
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    drawn = uniform(np.array([[1234567, 0]], np.uint64), np.arange(1, 4)[:, None])
    assert drawn[:, 0].tolist() == [(bits >> 11) / 2**53 for bits in published]


@pytest.mark.parametrize("codec", [FLOAT64, Float32()])
def test_an_infinite_number_goes_only_where_its_messages_arrive(codec, either_way):
    weights = cell_of(small()).network.weights
    topology, numbers = weights.topology, np.ones((1, 4, 16))
    numbers[0, 0] = np.inf
    arrived = np.ones((1, topology.links, 16), bool)
    arrived[:, topology.receiver == 1] = False
    with np.errstate(all="ignore"):
        mixed = Mixing((4, 16)).mixed(numbers, Layout(numbers, codec), weights, 1, arrived)
    assert mixed[0, 1:3] == pytest.approx(1)
    assert np.all(mixed[0, [0, 3]] > 1e37)


@pytest.mark.parametrize("replicates", [1, 16])
@pytest.mark.parametrize("rounds", [1, 2, 19])
def test_a_missing_neighbours_weight_stays_at_home(rounds, replicates, either_way):
    weights = cell_of(small(graph={"kind": "scale_free", "agents": 7})).network.weights
    topology, rng = weights.topology, np.random.default_rng(0)
    numbers = rng.normal(size=(3, 7, replicates))
    arrived = rng.random((rounds, topology.links, replicates)) < 0.5
    expected = numbers.copy()
    for heard in arrived:
        gaps = expected[:, topology.sender] - expected[:, topology.receiver]
        pulls = gaps * heard * weights.on_links[:, None]
        np.add.at(expected, (slice(None), topology.receiver), pulls)
    mixing, layout = Mixing((7, replicates)), Layout(numbers, FLOAT64)
    assert mixing.mixed(numbers, layout, weights, rounds, arrived) == pytest.approx(expected)


def awkward_numbers(bits):
    """Ties, their neighbours, and the ends of the range, in messages of three."""
    rng = np.random.default_rng(bits)
    ties = rng.integers(-(2 ** min(bits + 1, 53)), 2 ** min(bits + 1, 53), 90).astype(float)
    ends = [0, np.nan, np.inf, -np.inf, 1e300, 5e-324, 2.0**127, 2.0**126, 2.0**-128, -(2.0**-129)]
    edges = [1 - 2.0**-bits, 1, 3, 1.5, -0.75]
    plain = np.concatenate(
        [ties, ends, edges, rng.normal(size=60) * 10.0 ** rng.integers(-45, 45, 60)]
    )
    near = np.concatenate([plain, np.nextafter(plain, 0), np.nextafter(plain, 1e308)])
    return np.hstack([rng.permutation(near).reshape(3, -1), [near, near / 3, np.zeros_like(near)]])


def fraction(number):
    return Fraction(float(np.nan_to_num(number)))


@pytest.mark.parametrize("bits", [1, 2, 12, 52, 53])
def test_significant_bits_round_half_to_even(bits, either_way):
    def rounded(number):
        most = (1 - Fraction(2) ** -bits) * 2**127
        number = max(-most, min(fraction(number), most))
        step = Fraction(2) ** (math.frexp(number)[1] - bits)
        return float(round(number / step) * step) if abs(number) >= 2.0**-128 else 0.0

    numbers = awkward_numbers(bits).T
    expected = [[rounded(number) for number in row] for row in numbers]
    np.testing.assert_array_equal(Significant(bits=bits).round(numbers), expected)


@pytest.mark.parametrize("bits", [2, 12, 52])
def test_a_shared_exponent_is_the_least_at_which_all_fit(bits, either_way):
    def rounded(message):
        numbers, most = [fraction(number) for number in message], 2 ** (bits - 1) - 1
        largest = max(map(abs, numbers))
        lowest = min(max(-127, math.frexp(largest)[1] - 2), 127)
        for exponent in range(lowest, 128):
            step = Fraction(2) ** (exponent - bits + 1)
            if round(largest / step) <= most:
                break
        return [float(max(-most, min(round(n / step), most)) * step) for n in numbers]

    numbers = awkward_numbers(bits)
    expected = np.transpose([rounded(message) for message in numbers.T])
    np.testing.assert_array_equal(SharedExponent(bits=bits).round(numbers), expected)


def test_float32_saturates_and_keeps_nan(either_way):
    numbers, largest = awkward_numbers(24), float(np.finfo(np.float32).max)
    expected = np.clip(numbers, -largest, largest).astype(np.float32)
    np.testing.assert_array_equal(Float32().round(numbers), expected)


@pytest.mark.parametrize("mask_shape", [(5, 9), (5, 1), (0, 9)])
def test_where_is_numpys(mask_shape):
    rng = np.random.default_rng(0)
    mask, (one, other) = rng.random(mask_shape) < 0.5, rng.random((2, 3, 2, mask_shape[0], 9))
    one[0] = np.nan
    with compiling():
        np.testing.assert_array_equal(where(mask, one, other), np.where(mask, one, other))
        np.testing.assert_array_equal(where(mask, one[::2]), np.where(mask, one[::2], 0))


@pytest.mark.parametrize("loss", [0, 0.2])
@pytest.mark.parametrize("size", [3, 1e100])
@pytest.mark.parametrize(
    "protocol",
    [
        *({"kind": "tracking", "rule": rule} for rule in ("clipped", "ios", "fit")),
        {"kind": "tracking", "rule": {"kind": "fit", "tolerate": 2}},
        {"kind": "diffusion_lms", "rule": {"kind": "trimmed", "tolerate": 2}},
        {"kind": "tracking", "privacy": {"epsilon": 9, "delta": 0.1, "x_bound": 2, "y_bound": 3}},
    ],
    ids=str,
)
def test_rules_and_privacy_give_a_long_job_the_same(protocol, size, loss, monkeypatch):
    scenario = small(
        steps=24,
        replicates=9,
        graph={"kind": "scale_free", "agents": 9, "attach": 4},
        data={"kind": "linear", "theta": {"shape": [2, 3]}},
        link={"loss": loss},
        faults=[{"agent": 8, "lies": {"kind": "noise", "size": size}}],
        protocol=protocol | {"period": 8, "rounds": 2},
    )
    results = []
    for limit in (math.inf, -1):
        monkeypatch.setattr("simnet.study.tasks.WORTH_COMPILING_SECONDS", limit)
        results.append(simnet.run(scenario, engine="batched", jobs=1))
    assert_same_results(*results)
