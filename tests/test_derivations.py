"""Bounds, certificates and plans against the formulas of docs/guarantees.md, worked out afresh.

Simulation cannot show a misplaced share of the risk: the bounds have more slack than that.
"""

from math import gamma, log, pi, sqrt

import numpy as np
import pytest
from scipy.stats import binom, chi2
from support import both_engines, final, samples_of, small

import simnet


def u(risk):
    return sqrt(2 * log(1 / risk))


def g(rows, columns, risk):
    edelman = sqrt(pi) * gamma((rows + columns - 1) / 2) / gamma(rows / 2) / gamma(columns / 2)
    return min(
        sqrt(chi2.isf(risk, rows * columns)),
        sqrt(rows) + sqrt(columns) + u(risk),
        sqrt(chi2.isf(risk / edelman, rows + columns - 1)),
    )


def least_eigenvalue(t, n, w, risk, zero_means):
    return (sqrt(t - (1 if zero_means else n + 1) * w) - sqrt(w) * (sqrt(n) + u(risk))) ** 2


def chevet(t, n, w, s, risk):
    return sqrt(t * s) + w * (sqrt(n) + u(risk))


def covariance_limit(t, n, w, s, low, high, mean_norm, risk):
    """The smaller of the limits on ‖C‖ in steps 2 and 3."""
    first = w / low**2 / least_eigenvalue(t, n, w, risk, low == high and not mean_norm)
    risk /= 4 if mean_norm else 2
    least = least_eigenvalue(t, n, w, risk, low == high)
    if low == high:
        least = max(least, t - sqrt(2 * (n + 2) * t * s * log(n / risk)))
    a, c = np.linspace(0, t * mean_norm**2, 2000), high * sqrt(w) * g(n, n, risk)
    above = w * (a + 2 * c * np.sqrt(a)) + (high * chevet(t, n, w, s, risk)) ** 2
    return min(first, np.max(above / (a - 2 * c * np.sqrt(a) + low**2 * least) ** 2))


@pytest.mark.parametrize("confidence", [0.8, 0.99])
@pytest.mark.parametrize(("w", "s"), [(1, 1), (0.1, 0.1), (0.3, 0.08)])
@pytest.mark.parametrize(
    ("low", "high", "mean_norm"), [(2, 2, 0), (2, 2.2, 0), (2, 2, 0.5), (2, 2.2, 0.5)]
)
def test_the_bound_in_advance(low, high, mean_norm, w, s, confidence):
    risk = 1 - confidence
    expected = min(
        0.7
        * g(2, 3, (1 - share) * risk)
        * sqrt(covariance_limit(60, 3, w, s, low, high, mean_norm, share * risk))
        for share in (0.03, 0.1, 0.3)
    )
    assume = simnet.Assume(sigma_x=(low, high), sigma_noise=0.7, mean_norm=mean_norm)
    bound = simnet.error_bound(60, (2, 3), simnet.Spread(w, s), assume, confidence)
    # Only the grid over the means' share a may add to it.
    assert 1 - 1e-9 < bound / expected < (1.005 if mean_norm and w > s else 1 + 1e-9)


@both_engines
@pytest.mark.parametrize(
    ("sigma_x", "assume"),
    [
        (1, {"sigma_noise": 0.8}),
        (1, {}),
        ([0.1, 1, 1, 1], {}),  # With one weak direction, the Frobenius norm's bound is the smaller.
        (1, {"sigma_x": 1, "mean_norm": 0.05, "sigma_noise": 0.8}),
        (1, {"sigma_x": 1, "mean_norm": 0.05}),
    ],
    ids=str,
)
def test_the_certified_radius(sigma_x, assume, engine):
    """On a complete graph whose agents give themselves much more weight than each other."""
    agents, outputs, n, t, phases, risk = 12, 3, 4, 900, 3, 0.1
    weights = 0.15 * np.eye(agents) + 0.85 / agents
    protocol = {"kind": "consensus", "period": t // phases, "rounds": 1}
    scenario = small(
        steps=t,
        replicates=1,
        graph={"kind": "complete", "agents": agents},
        weights=weights.tolist(),
        data={"kind": "linear", "theta": {"shape": [outputs, n]}, "sigma_x": sigma_x},
        protocol=protocol | {"stop": {"target": 1e-9, "confidence": 1 - risk}},
        assume=assume,
    )
    scenario["data"]["sigma_noise"] = 0.5
    samples = samples_of(scenario)
    x, y = (part[..., 0].transpose(2, 0, 1) for part in (samples.x, samples.y))
    s = np.sum(weights[0] ** 2)
    w = 1 / agents + sqrt((1 - 1 / agents) * (s - 1 / agents))
    side_risk, noise = risk / 10 / phases, assume.get("sigma_noise")
    risk -= risk / 10 * ((noise is None) + ("sigma_x" in assume))
    if noise is None:
        squares = sum(np.linalg.lstsq(*own)[1].sum() for own in zip(x, y, strict=True))
        noise = sqrt(squares / chi2.ppf(side_risk, agents * outputs * (t - n)))
    inverse = 1 / np.linalg.eigvalsh(np.tensordot(weights, x.mT @ x, 1))
    c, level = w * inverse, log(1 / risk)
    frobenius = outputs * c.sum(1) + 2 * np.sqrt(outputs * level * np.sum(c**2, 1))
    radii = [g(outputs, n, risk) * np.sqrt(c.max(1)), np.sqrt(frobenius + 2 * level * c.max(1))]
    if "sigma_x" in assume:
        root = sqrt(t * s) * assume["mean_norm"] + chevet(t, n, w, s, side_risk)
        radii.append(g(outputs, n, risk) * root * inverse.max(1))
    assert set(np.argmin(radii, axis=0)) == {2 if "sigma_x" in assume else int(sigma_x != 1)}
    results = simnet.run(scenario, engine=engine)
    np.testing.assert_allclose(results.agents.radius, noise * np.min(radii, axis=0), rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "assume", "broken"),
    [
        ({"sigma_x": [1, 3]}, {"sigma_x": [1, 3]}, None),
        ({"sigma_x": [1, 3]}, {"sigma_x": [1.1, 3]}, "sigma_x"),
        ({"sigma_x": [1, 3]}, {"sigma_x": [1, 2.9]}, "sigma_x"),
        ({"mean": [3, -4]}, {"mean_norm": 5}, None),
        ({"mean": [3, -4]}, {"mean_norm": 4.9}, "mean_norm"),
        ({"mean": {"kind": "spread", "low": -2, "high": 1}}, {"mean_norm": 2.83}, None),
        ({"mean": {"kind": "spread", "low": -2, "high": 1}}, {"mean_norm": 2.82}, "mean_norm"),
    ],
)
def test_data_that_break_an_assumption_are_named(data, assume, broken):
    text = str(simnet.check(small(data=small()["data"] | data, assume=assume)))
    assert f"break assume.{broken}," in text if broken else "break assume" not in text


def test_the_stored_bounds_are_those_of_one_agent_and_of_all():
    steps, assume = [50, 100], simnet.Assume(sigma_x=1, sigma_noise=1, mean_norm=0)
    stored = simnet.run(small(steps=100, record_every=50)).bounds
    for column, agents in [("local_bound", 1), ("pooled_bound", 4)]:
        expected = simnet.error_bound(steps, (1, 2), simnet.Spread.equal(agents), assume)
        np.testing.assert_allclose(stored[column], expected)


PLANNED = small(steps=5000, graph={"kind": "ring", "agents": 12})


@pytest.mark.parametrize("confidence", [0.7, 0.999])
def test_a_plan_stops_at_the_first_phase_whose_bound_meets_the_target(confidence):
    plan = simnet.plan(PLANNED, target=0.06, confidence=confidence, check=False)
    bounds = simnet.bounds(PLANNED, [plan.stop - 5, plan.stop], confidence=confidence)
    assert bounds.communicated[0] > 0.06 >= bounds.communicated[1] == plan.bound
    assert plan.trade.bytes.tolist() == (plan.trade.S // 5 * plan.trade["T"] * 24 * 40).tolist()


def test_a_plan_stops_no_sooner_than_the_schedule_starts():
    assert simnet.plan(PLANNED, target=0.06, check=False).stop < 700
    assert simnet.plan(PLANNED, target=0.06, check=False, set={"protocol.start": 703}).stop == 705


@pytest.mark.parametrize("by", [260, 280, 300, 320])
def test_a_deadline_gets_no_round_more_than_it_needs(by):
    scenario = PLANNED | {"graph": {"kind": "ring", "agents": 40}}
    rounds = simnet.plan(scenario, target=0.035, by=by, check=False).rounds
    fewer, enough = (
        simnet.bounds(scenario, [by], set={"protocol.rounds": each}).communicated[0]
        for each in (rounds - 1, rounds)
    )
    assert fewer > 0.035 >= enough


def test_a_plan_on_a_tree_waits_for_the_way_up_and_the_way_down():
    scenario = PLANNED | {"protocol": {"kind": "tree", "period": 50}, "link": {"latency": 2}}
    plan = simnet.plan(scenario, target=0.06, check=False)
    assert f"By step {plan.stop + 2 * 6 * 2}," in plan.finding
    assert final(scenario, set={"protocol.stop": plan.stop}).lag == 2 * 6 * 2


def test_a_plans_check_fails_only_beyond_the_chance_of_its_worst_agent():
    assume = {"sigma_x": 1, "sigma_noise": 1, "mean_norm": 0}
    scenario, verdicts = PLANNED | {"steps": 200, "replicates": 100, "assume": assume}, set()
    for noise in (1.5, 1.7, 1.8, 2.2):
        plan = simnet.plan(scenario, target=0.15, set={"data.sigma_noise": noise})
        assert plan.coverage == plan.results.agents.within_target.min()
        assert plan.holds == (12 * binom.cdf(round(100 * plan.coverage), 100, 0.95) > 1e-3)
        verdicts.add(plan.holds)
    assert verdicts == {True, False}
