"""Parts in any combination work alike on both engines, or are refused with a reason."""

import numpy as np
import pytest
from support import assert_same_results, small

import simnet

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
