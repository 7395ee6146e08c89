"""What is refused before any work, and what is near it and must still run."""

import tracemalloc

import numpy as np
import pytest
from support import cell_of, final, refusal, samples_of, small

import simnet
from simnet.data.pooled_fit import WORST_CONDITION


def wide(features):
    return {"kind": "linear", "theta": {"shape": [1, features]}}


def complete(agents):
    return {"kind": "complete", "agents": agents}


TOO_LARGE = {
    "graph: push_sum keeps sums on each of 249,500 links, which would take 10.3 GB": small(
        graph=complete(500), data=wide(100), protocol={"kind": "push_sum", "rounds": 1}
    ),
    "graph: gossip keeps sums on about": small(
        graph=complete(500), data=wide(100), protocol={"kind": "gossip", "rounds": 10}
    ),
    "protocol.rounds: gives about 80,000,000,000 exchanges": small(
        protocol={"kind": "gossip", "rounds": 10**9}
    ),
    "link: is too slow for this gossip": small(
        data=wide(100),
        link={"preset": "lora", "medium": "dedicated"},
        protocol={"kind": "gossip", "rounds": 1000},
    ),
    "protocol.rounds: is 1,000, and each round keeps figures": small(
        graph=complete(500), protocol={"kind": "newton", "rounds": 1000}
    ),
    "link: frames × attempts × links is 520 × 64 × 9,900": small(
        graph=complete(100), data=wide(10), link={"max_payload": 1, "retries": 63}
    ),
    "link.max_payload: cuts a message into over": small(data=wide(160), link={"max_payload": 1}),
    "link.max_payload: cuts a message": small(
        data=wide(160), link={"max_payload": 1}, protocol="gossip"
    ),
    "link: a message of 1,001,992 bytes": small(data=wide(499), link={"bandwidth": 1e-3}),
}


@pytest.mark.parametrize("words", TOO_LARGE)
def test_a_cell_that_is_too_large_is_refused_as_it_is_built(words):
    with pytest.raises(simnet.InputError) as caught:
        cell_of(TOO_LARGE[words])
    assert words in str(caught.value)


@pytest.mark.parametrize(
    "sections",
    [
        {"graph": complete(500), "data": wide(100)},
        {"graph": complete(500), "data": wide(100), "protocol": "gossip"},
        {"graph": complete(500), "protocol": "newton"},
        {"data": wide(100), "protocol": {"kind": "gossip", "rounds": 1000}},
        {"data": wide(160), "link": {"max_payload": 1}, "protocol": "diffusion_lms"},
    ],
)
def test_its_neighbours_that_need_little_are_accepted(sections):
    assert cell_of(small(**sections)).world.steps == 20


def test_a_scale_free_graph_is_measured_before_it_is_drawn(monkeypatch):
    monkeypatch.setattr("networkx.barabasi_albert_graph", None)
    graph = {"kind": "scale_free", "agents": 100_000, "attach": 101}
    assert "about 20,179,598 one-way links" in refusal(small(graph=graph))


def test_the_remembered_timing_of_rounds_is_bounded(monkeypatch):
    monkeypatch.setattr("simnet.engine.arrays._REMEMBERED_NUMBERS", 4000)
    scenario = small(steps=1, replicates=1, graph={"kind": "path", "agents": 2})

    def peak(rounds):
        tracemalloc.start()
        final(scenario | {"protocol": {"kind": "push_sum", "rounds": rounds}}, engine="batched")
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)  # The first run imports modules.
    assert peak(300) * 1.5 > peak(1200)


POISSON = {"kind": "poisson", "theta": [0, 1]}
CHURN = [{"churn": {"up": 1, "down": 1}}]


@pytest.mark.parametrize(
    ("sections", "axis", "words"),
    [
        ({"replicates": 10**7}, {"seed": [*range(6)]}, "The tables would have"),
        ({"plot": {"x": "protocol.stop"}}, {"seed": [1]}, "plot.x: cannot be"),
        ({"data": wide(160)}, {"link.max_payload": [None, 1]}, "over 100,000 frames"),
        ({}, {"link.latency": [0, "7000 d"]}, "until year 153"),
        ({"link": {"loss": 0.1}}, {"link.timeout": [1, "7000 d"]}, "until year 153"),
        ({"protocol": "gossip"}, {"link.bandwidth": [1], "protocol.rounds": [10**6]}, "year"),
        ({"faults": CHURN, "steps": 10**5}, {"link.timeout": [1, 1000]}, "over 50,000,000 spells"),
        ({"faults": CHURN}, {"link.timeout": [1, "2000 d"]}, "faults: churn this fast"),
        ({"data": POISSON, "protocol": "aee"}, {"data.sigma_x": [1, 30]}, "xᵀθ passed"),
    ],
)
def test_check_and_sweep_refuse_alike(sections, axis, words):
    scenario = small(**sections, sweep=axis)
    assert words in refusal(scenario)
    with pytest.raises(simnet.InputError, match=words):
        simnet.sweep(scenario)


def test_a_run_that_ends_just_in_time_is_accepted():
    scenario = small(link={"latency": "6600 d"})
    assert simnet.check(scenario).cells == 1
    assert final(scenario).time == 8 * 6600 * 86400 + 5


def wave(low, high, period):
    return {"kind": "wave", "low": low, "high": high, "period": period}


def between(kind, low, high, **more):
    return {"kind": kind, "low": low, "high": high, **more}


SYSTEM = {"kind": "system", "A": [[0.5]], "B": [[1]], "C": [[1]], "horizon": 3}
#: For a large mean m, a data section, and whether some m makes it ill-conditioned.
FEATURES = {
    "alike": (lambda m: {"mean": m}, True),
    "alone": (lambda m: {"theta": [1], "mean": m}, False),
    "one large": (lambda m: {"mean": [m, 0]}, False),
    "small spread": (lambda m: {"mean": -1, "sigma_x": 1 / m}, True),
    "exact intercept": (lambda m: {"mean": [1, m], "sigma_x": [0, 1]}, True),
    "large intercept": (lambda m: {"mean": [m, 1], "sigma_x": [0, 1]}, False),
    "two noiseless": (lambda m: {"mean": [[1, m + i] for i in range(4)], "sigma_x": 0}, True),
    "by agent": (lambda m: {"mean": between("one_feature", 0, m)}, False),
    "spread": (lambda m: {"mean": between("spread", -m, m)}, True),
    "idle agents": (lambda m: {"mean": [[m, m]] * 3 + [[m, 0]], "rows": [300, 9, 9, 0]}, True),
    "one odd row": (
        lambda m: {"mean": [[m, m]] * 3 + [[m, m + 900]], "rows": [300] * 3 + [1]},
        True,
    ),
    "wave": (lambda m: {"mean": wave(0, m, 7)}, False),
    "four on a wave": (lambda m: {"theta": [1] * 4, "mean": wave(0, m, 7)}, True),
    "short ramp": (lambda m: {"mean": between("ramp", m, 0, steps=3)}, True),
    "ramp of scales": (lambda m: {"mean": m, "sigma_x": between("ramp", 0, 9, steps=900)}, True),
    "system": (lambda m: SYSTEM | {"mean": m}, True),
    "logistic": (lambda m: {"kind": "logistic", "theta": [0, 0], "mean": m}, True),
    "uniform": (
        lambda m: {"kind": "poisson", "theta": [0, 0], "mean": m, "features": "uniform"},
        True,
    ),
    "logistic by agent": (
        lambda m: {"kind": "logistic", "theta": [0, 0], "mean": between("spread", m, 2 * m)},
        False,
    ),
}


@pytest.mark.parametrize("name", FEATURES)
def test_synthetic_features_are_refused_when_their_samples_are_ill_conditioned(name, monkeypatch):
    section, ever = FEATURES[name]
    refusals = []
    for mean in 10 ** np.arange(4, 10, 0.25):
        data = section(float(mean))
        data = data if "kind" in data else {"kind": "linear", "theta": [1, -1]} | data
        scenario = small(steps=300, data=data, protocol="aee")
        with monkeypatch.context() as patch:
            patch.setattr("simnet.scenario.limits.check_conditioning", lambda *_: None)
            x = np.hstack([*samples_of(scenario).x[..., 0]]).T
        excess = np.linalg.cond(np.linalg.qr(x / np.linalg.norm(x, axis=0)).R) / WORST_CONDITION
        try:
            cell_of(scenario)
            refusals.append("")
        except simnet.InputError as error:
            refusals.append(str(error))
        assert bool(refusals[-1]) == (excess > 1) or abs(excess - 1) < 0.1
    assert any("data.mean: the features are nearly collinear" in each for each in refusals) == ever


def test_features_that_repeat_exactly_still_get_the_fit_of_least_norm():
    data = {"kind": "linear", "theta": [1, 1, 0, 1], "mean": [2, 2, 0, 0], "sigma_x": [0, 0, 0, 1]}
    assert final(small(steps=500, data=data)).pooled_error < 0.1
