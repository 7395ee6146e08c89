"""The calibration, an audit of the real mechanism, and the price in accuracy."""

import dp_accounting
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm
from support import assert_same_results, final, refusal, small, write_table

import simnet
from simnet.estimation import privacy
from simnet.protocols.parts.private import Private

PRIVACY = {"epsilon": 1, "delta": 1e-5, "x_bound": 3, "y_bound": 5}
SIX = {"graph": {"kind": "ring", "agents": 6}, "data": {"kind": "linear", "theta": [1, -1]}}


def test_z_is_the_published_one():
    assert privacy.noise_multiplier(1, 1e-5) == pytest.approx(3.7306316348, abs=1e-9)


@pytest.mark.parametrize("epsilon", [1e-4, 0.1, 1, 8, 300])
@pytest.mark.parametrize("delta", [1e-30, 1e-9, 1e-5, 0.5])
def test_z_is_that_of_dp_accounting(epsilon, delta):
    expected = dp_accounting.get_sigma_gaussian(epsilon, delta)
    assert privacy.noise_multiplier(epsilon, delta) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.01, 1e-3), (1, 1e-9), (20, 1e-6), (3, 0.3)])
def test_z_gives_delta_by_the_definition(epsilon, delta):
    z = privacy.noise_multiplier(epsilon, delta)
    excess = lambda x: norm.pdf(x, 1, z) - np.exp(epsilon) * norm.pdf(x, 0, z)  # noqa: E731
    begins = 0.5 + epsilon * z**2
    assert quad(excess, begins, begins + 12 * z, epsabs=0)[0] == pytest.approx(delta, rel=1e-6)


@given(st.floats(0.1, 5), st.floats(0.1, 5), st.integers(1, 2))
def test_no_replacement_moves_the_sums_by_more_than_the_sensitivity(x_bound, y_bound, outputs):
    rows = 20 * np.random.default_rng(0).standard_t(2, (2, 2 + outputs, 20_000))
    rows *= np.repeat([x_bound, y_bound], [2, outputs])[:, None]
    rows = privacy.clipped(rows, 2, x_bound, y_bound)
    products = rows[:, :, None] * rows[:, None, :2]
    largest = np.linalg.norm(products[0] - products[1], axis=(0, 1)).max()
    assert 0.9 < largest / privacy.sensitivity(x_bound, y_bound) <= 1 + 1e-12


class Wiretap(Private):
    """Reports what it would send, along the difference between the two rows of the audit."""

    kind = "wiretap"

    def run(self, agent):
        sums = yield from self.memory(agent).until(1)
        rows = np.array([[1, 0, 1], [0.5, 0.75**0.5, -1]])
        gap = np.outer(rows[0], rows[0, :2]) - np.outer(rows[1], rows[1, :2])
        assert np.linalg.norm(gap) == pytest.approx(2.1213203)
        agent.publish(sums)
        seen = np.einsum("ij,ij...", gap, np.concatenate([sums.beta, sums.alpha]))
        agent.report("seen", seen, where=agent.ids == 0)


def test_the_audit_tells_the_worst_two_rows_apart_by_one_over_z():
    seen = []
    for u, v, y in [(1, 0, 1), (5, 75**0.5, -10)]:  # The second is clipped to a tenth.
        columns = {"site": [*"abb"], "u": [u, 1, 0], "v": [v, 0, 1], "y": [y, 2, 3]}
        data = {"kind": "table", "path": write_table(f"{u}.csv", columns), "agent": "site"}
        data |= {"features": ["u", "v"], "response": "y", "intercept": False}
        protocol = Wiretap(privacy=PRIVACY | {"x_bound": 1, "y_bound": 1})
        scenario = {"graph": "path", "data": data, "protocol": protocol, "replicates": 20_000}
        seen.append(simnet.run(scenario).replicates.seen)
    assert (seen[0] - seen[1]).mean() / seen[0].std() == pytest.approx(1 / 3.7306, rel=0.015)


@pytest.mark.parametrize(("period", "mse"), [(20, 0.18), (100, 0.029), (4000, 7.6e-4)])
def test_talking_more_often_is_worse(period, mse):
    protocol = {"kind": "tree", "period": period, "privacy": PRIVACY | {"centre": False}}
    row = final(SIX | {"steps": 4000, "replicates": 300, "protocol": protocol})
    assert row.mse == pytest.approx(mse, rel=0.2)


def test_centring_removes_the_bias_of_clipping():
    data = {"kind": "linear", "theta": [5, -5]}
    protocol = {"kind": "tree", "period": 125, "growth": 2, "privacy": PRIVACY | {"y_bound": 3}}
    scenario = SIX | {"steps": 4000, "data": data, "protocol": protocol}
    mse = simnet.sweep(scenario, vary={"protocol.privacy.centre": [True, False]}).summary.mse
    assert mse[0] < 1e-3 and mse[1] > 0.1


@pytest.mark.parametrize("kind", ["consensus", "tracking", "push_sum", "tree"])
def test_the_engines_agree_and_with_no_need_of_noise_nothing_changes(kind):
    protocol = {"kind": kind, "period": 5, "forgetting": 0.99}
    protocol |= {} if kind == "tree" else {"rounds": 2}
    scenario = small(protocol=protocol | {"privacy": PRIVACY}, link={"loss": 0.2})
    runs = [simnet.run(scenario, engine=engine) for engine in ("agents", "batched")]
    assert_same_results(*runs, rtol=1e-5)
    loose = {"epsilon": 1e4, "delta": 0.5, "x_bound": 5, "y_bound": 10}
    errors = [
        final(small(steps=400, protocol=protocol | {"period": 200, "privacy": each})).error
        for each in (None, loose)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.15)


@pytest.mark.parametrize(
    ("protocol", "cause"),
    [
        ({"kind": "tree", "trigger": 2}, "protocol.trigger: reveals"),
        ({"kind": "consensus", "rounds": 2, "blend": True}, "protocol.blend"),
        ({"kind": "consensus", "rounds": 2, "stop": {"target": 0.1}}, "noise of privacy"),
        ({"kind": "diffusion_lms"}, "protocol.privacy: diffusion_lms cannot take it"),
    ],
)
def test_what_acts_on_raw_sums_is_refused(protocol, cause):
    assert cause in refusal(small(protocol=protocol | {"privacy": PRIVACY}))


def test_tuning_gives_no_rival_the_raw_samples():
    scenario = small(protocol={"kind": "tree", "privacy": PRIVACY})
    with pytest.raises(simnet.InputError, match="residual cannot keep the samples private"):
        simnet.tune(scenario, target=1, protocols=["tree", "residual"])


def test_phases_with_no_samples_add_no_noise():
    protocol = {"kind": "tree", "period": 100, "privacy": PRIVACY}
    scenario = SIX | {"steps": 800, "data": SIX["data"] | {"rows": [100] * 6}, "protocol": protocol}
    errors = simnet.sweep(scenario, stop=[100, 800]).summary.error
    assert errors[1] == pytest.approx(errors[0])


def test_with_slight_noise_all_samples_weigh_alike():
    loose = {"epsilon": 1e4, "delta": 0.5, "x_bound": 6, "y_bound": 15}
    data = SIX["data"] | {"rows": [800, *[100] * 5], "theta_spread": 1}
    protocol = {"kind": "tree", "period": 50, "growth": 2, "privacy": loose}
    row = final(SIX | {"steps": 800, "data": data, "protocol": protocol})
    assert row.distance_to_pooled < 0.02


def test_one_round_is_repaired_alike_in_all_that_mix():
    protocols = [
        {"kind": kind, "period": 100, "rounds": 1, "privacy": PRIVACY}
        for kind in ("consensus", "tracking", "push_sum")
    ]
    errors = simnet.sweep(SIX | {"steps": 100}, vary={"protocol": protocols}).summary.error
    assert errors.tolist() == pytest.approx([errors[0]] * 3)


def test_readings_that_are_in_several_samples_are_refused():
    columns = {"site": [*"ab"] * 9, "t": np.arange(18) // 2, "u": np.arange(18) % 5}
    path = write_table("t.csv", columns | {"y": np.arange(18) % 7})
    table = {"kind": "table", "path": path, "agent": "site", "time": "t", "response": "y"}
    for data in [table | {"features": ["u"], "lags": {"y": [1]}}, SIX["data"] | {"delay_line": 1}]:
        protocol = {"kind": "tree", "privacy": PRIVACY}
        scenario = small(graph={"kind": "path", "agents": 2}, data=data, protocol=protocol)
        assert "a reading into several" in refusal(scenario)
