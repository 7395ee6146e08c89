"""Lies, faulty sensors and robust rules, by hand and against literal recursions."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support import (
    SCENARIOS,
    assert_same_results,
    both_engines,
    estimates_of,
    final,
    refusal,
    samples_of,
    small,
)

import simnet
from simnet.rules.fit import Fit

LIARS = yaml.safe_load((SCENARIOS / "liars.yaml").read_text("utf-8")) | {"sweep": []}
COMPLETE = {"kind": "complete", "agents": 5}


class Once(simnet.Protocol):
    kind = "once"
    values: list[float]
    rule: simnet.Rule
    rounds: int = 1

    def run(self, agent):
        yield from agent.observe_until(1)
        own = np.take(self.values, agent.ids) * np.array([1, -1])[None, :, None, None]
        agent.publish((yield from agent.mix(own, self.rounds, rule=self.rule)))


def first_of(protocol, engine="auto", **sections):
    results = simnet.run(small(graph=COMPLETE, protocol=protocol, **sections), engine=engine)
    return estimates_of(results)[0]


@both_engines
@pytest.mark.parametrize(
    ("rule", "expected"), [("mean", 2.4), ("trimmed", 1), ("clipped", 0.8), ("ios", 0.5)]
)
def test_each_rule_by_hand(rule, expected, engine):
    protocol = Once(values=[0, -1, 1, 2, 10], rule=rule)
    assert first_of(protocol, engine) == pytest.approx([expected, -expected])


@pytest.mark.parametrize(("rule", "expected"), [("trimmed", 2), ("clipped", 2.4), ("ios", 2)])
def test_of_equal_neighbours_only_so_many_are_dropped(rule, expected):
    protocol = Once(values=[0, 3, 3, 3, 3], rule={"kind": rule, "tolerate": 2})
    assert first_of(protocol)[0] == pytest.approx(expected)


@both_engines
def test_little_sends_its_honest_neighbours_mean_less_their_deviation(engine):
    faults = [{"agent": 4, "lies": {"kind": "little", "size": 2}}]
    protocol = Once(values=[0, 1, 2, 5, 12], rule="mean", rounds=2)
    lie = 2 - 2 * np.std([0, 1, 2, 5])
    assert first_of(protocol, engine, faults=faults)[0] == pytest.approx((4 * 4 + lie) / 5)


@both_engines
@pytest.mark.parametrize("kind", ["consensus", "push_sum"])
def test_a_flip_negates_alpha_and_only_the_honest_are_scored(kind, engine):
    protocol = {"kind": kind, "period": 20, "rounds": 1}
    scenario = small(graph=COMPLETE, protocol=protocol, replicates=1, target=0.6)
    results = simnet.run(scenario | {"faults": [{"agent": 4, "lies": "flip"}]}, engine=engine)
    values = samples_of(scenario).values[..., 0].transpose(2, 0, 1)

    def error(rows, signs=1):
        rows = rows.reshape(-1, 3)
        return np.linalg.norm(np.linalg.lstsq(rows[:, :2], signs * rows[:, 2])[0] - [1, -2])

    row, fooled = results.summary.iloc[0], error(values, np.repeat([1, 1, 1, 1, -1], 20))
    assert [row.error, row.error_worst, row.error_q95] == pytest.approx([fooled] * 3)
    assert row.within_target == (fooled <= 0.6) != (error(values) <= 0.6)
    assert row.pooled_error == pytest.approx(error(values[:4]))
    assert row.local_error == pytest.approx(np.mean([error(rows) for rows in values[:4]]))
    assert row.average_error == pytest.approx(results.agents.average_error[:4].mean())
    assert results.agents.honest.tolist() == [1, 1, 1, 1, 0]


def test_a_lie_lasts_from_and_until():
    def error(**span):
        return final(small(faults=[{"agent": 1, "lies": "flip", **span}])).error

    assert error(until=20) == error(**{"from": 21}) < error(**{"from": 20}) / 2


@pytest.mark.parametrize(
    ("fault", "reads"),
    [({"stuck": 3}, lambda y: 3), ({"gain": 2, "offset": -1}, lambda y: 2 * y - 1)],
)
def test_a_sensor_misreads_y_for_its_span(fault, reads):
    expected = samples_of(small()).values.copy()
    expected[4:9, 2, 1] = reads(expected[4:9, 2, 1])
    faults = [{"agent": 1, "from": 5, "until": 10, **fault}]
    assert samples_of(small(faults=faults)).values == pytest.approx(expected)


@pytest.mark.parametrize("drift", [0, 0.05])
def test_the_baselines_do_not_see_a_faulty_sensor(drift):
    data = {"kind": "linear", "theta": [1, -2], "drift": drift}
    rows = [final(small(data=data, faults=[{"agent": 1, "gain": gain}])) for gain in (1, 50)]
    for name in ("pooled_error", "local_error", "pooled_average_mse", "local_average_error"):
        assert rows[0][name] == pytest.approx(rows[1][name])
    assert rows[1].error > 10 * rows[0].error


class Narrow(simnet.Lie):
    """Claims a shifted Θ, with a β of this `size` along one feature and a millionth across."""

    kind = "narrow"
    size: float
    shift: float

    def tell(self, known):
        beta = self.size * np.diag([1e-6, 1, 1e-6])[..., None, None] + 0 * known.truth[0]
        theta = np.array([1, -1 + self.shift, 0.5])[None, :, None, None]
        return simnet.Sums.of((theta * beta).sum(axis=1)[None], beta).packed


@pytest.mark.parametrize(("size", "shift"), [(2e4, 0.5), (1e-20, 1e23), (1, 1e160), (1, 1e25)])
def test_fit_holds_out_against_lies_made_for_it(size, shift):
    test_fit_holds_out_among_unlike_agents(Narrow(size=size, shift=shift))


def test_tuning_tries_the_rules_and_figures_show_the_honest():
    scenario = small(graph=COMPLETE, faults=[{"agent": 0, "lies": "flip"}], replicates=10)
    fixed = {"protocol.period": 20, "protocol.rounds": 1, "protocol.codec": "float64"}
    results = simnet.tune(scenario, target=0.25, protocols=["tracking"], set=fixed)
    assert results.summary.error[0] < 0.25
    drawn = simnet.run(scenario).figures["error_by_agent"].axes[0].lines[0]
    assert len(drawn.get_ydata()) == 4


@pytest.mark.parametrize(
    "lie",
    ["flip", {"kind": "noise", "size": 1e3}, "noise", "little", {"kind": "little", "size": -3}],
)
def test_fit_holds_out_among_unlike_agents(lie):
    faults = [{"agent": agent, "lies": lie} for agent in (0, 10)]
    row = final(LIARS | {"faults": faults, "replicates": 40, "record_every": 200})
    assert row.error < 4 * row.pooled_error


@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "consensus", "rounds": 2, "rule": "clipped"},
        {"kind": "tracking", "rule": "ios", "codec": "float32"},
        {"kind": "diffusion_lms", "rule": "trimmed"},
        {"kind": "innovations", "rule": "ios"},
        {"kind": "diffusion_rls", "rule": "clipped"},
        {"kind": "kalman", "rule": "fit"},
    ],
    ids=lambda protocol: protocol["kind"],
)
def test_the_engines_agree_on_a_radio_and_a_rule_helps(protocol):
    faults = [{"agent": 2, "lies": {"kind": "noise", "size": 30}}]
    data = {"kind": "linear", "theta": [1, -2], "drift": 0.01}
    scenario = small(graph=COMPLETE, data=data, faults=faults, protocol=protocol | {"period": 5})
    radio = scenario | {"link": {"preset": "ieee802154", "loss": 0.1}}
    runs = [simnet.run(radio, engine=engine) for engine in ("agents", "batched")]
    assert_same_results(*runs, rtol=1e-4)
    assert final(scenario).error < final(scenario, set={"protocol.rule": "mean"}).error / 2


def test_too_few_neighbours_are_noted():
    notes = simnet.run(small(protocol={"kind": "tracking", "rule": "fit"})).notes
    assert any("4 of 4 agents have no more than 2 neighbours" in note for note in notes)


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"protocol": {"kind": "tracking", "rule": "trimmed"}}, "β indefinite"),
        ({"protocol": {"kind": "diffusion_lms", "rule": "fit"}}, "fit judges sums"),
        ({"protocol": "tree", "faults": [{"agent": 0, "lies": "flip"}]}, "tree does not"),
        ({"faults": [{"link": [0, 1], "lies": "flip"}]}, "go with `agent`"),
        ({"faults": [{"agent": 9, "stuck": 0}]}, "faults[0].agent"),
        ({"faults": [{"agent": i, "gain": 2} for i in range(4)]}, "no honest agent"),
    ],
)
def test_what_cannot_work_is_refused(sections, cause):
    assert cause in refusal(small(**sections))


def test_guarantees_decline():
    with pytest.raises(simnet.InputError, match="faulty sensors or lies"):
        simnet.plan(small(faults=[{"agent": 0, "gain": 2}]), target=0.1, check=False)


class FitOnce(simnet.Protocol):
    kind = "fit_once"

    def run(self, agent):
        own = yield from agent.observe_until(agent.steps)
        agent.publish((yield from agent.mix(own, rule=Fit())))


@both_engines
def test_fit_is_its_formula(engine, either_way):
    data = {"kind": "linear", "theta": {"shape": [2, 3]}, "theta_spread": 1}
    data["sigma_x"] = np.outer([1, 0.5, 2, 1, 3], units := np.array([1, 10, 0.1])).tolist()
    data["mean"] = np.outer([3, 0.5, -2, 1, 0], units).tolist()
    scenario = small(graph=COMPLETE, data=data, protocol=FitOnce(), replicates=1)
    rows = samples_of(scenario).values[..., 0].transpose(2, 0, 1)
    alpha, beta = (part.swapaxes(1, 2) @ rows[..., :3] for part in (rows[..., 3:], rows[..., :3]))
    inverse, norms = np.linalg.inv, np.linalg.norm(beta / np.outer(units, units), axis=(1, 2))
    for i, estimate in enumerate(estimates_of(simnet.run(scenario, engine=engine))):
        traces, shares = np.trace(inverse(beta[i]) @ beta, axis1=1, axis2=2), 1
        for sizes in (norms, traces):
            shares = np.minimum(shares, max(sizes[i], np.sort(np.delete(sizes, i))[-2]) / sizes)
        a, b = (each * shares[:, None, None] for each in (alpha, beta))
        gaps = a @ inverse(b) - (a.sum(0) - a) @ inverse(b.sum(0) - b)
        squares = np.einsum(
            "jli,jik,jlk->j", gaps, inverse(inverse(b) + inverse(b.sum(0) - b)), gaps
        )
        squares[i] = 1e-99
        weights = (squares < squares.max()) * np.sqrt(np.minimum(1, np.sort(squares)[-3] / squares))
        expected = np.tensordot(weights, a, 1) @ inverse(np.tensordot(weights, b, 1))
        assert estimate == pytest.approx(expected.ravel())


def test_a_lie_changes_none_of_the_protocols_random_numbers():
    privacy = {"epsilon": 1, "delta": 1e-5, "x_bound": 3, "y_bound": 3}
    scenario = small(protocol={"kind": "tracking", "period": 5, "privacy": privacy})
    lies = [{"kind": "noise", "size": 0}, "flip"], [0, 100]
    faults = [[{"agent": 0, "lies": lie, "from": start}] for lie, start in zip(*lies, strict=True)]
    errors = simnet.sweep(scenario, vary={"faults": faults}).summary.error
    assert errors[0] == pytest.approx(errors[1])


def test_a_target_below_the_honest_pooled_error_is_not_hopeless():
    """Half of the sensors are all but sound, and their samples help."""
    faults = [{"agent": agent, "gain": 1.001} for agent in range(3)]
    scenario = small(graph=COMPLETE, faults=faults, replicates=40, steps=40)
    target = 0.8 * final(scenario).pooled_error
    results = simnet.tune(scenario, target=target, protocols="tree")
    assert results.best.error <= target and results.best.bytes < 150
    assert not any("hitting the digits" in note for note in results.notes)


@pytest.mark.parametrize("rule", ["trimmed", "clipped", "ios"])
@pytest.mark.parametrize("wild", [np.nan, np.inf])
def test_a_rule_leaves_out_what_is_not_finite(rule, wild, either_way):
    protocol = Once(values=[0, 1, 1, 1, 0], rule=rule).model_copy(
        update={"values": [0, 1, 1, 1, wild]}
    )
    assert 0 < first_of(protocol, "batched")[0] < 1


@both_engines
def test_little_does_not_count_a_fellow_liar(engine):
    faults = [{"agent": agent, "lies": {"kind": "little", "size": 0}} for agent in (3, 4)]
    protocol = Once(values=[0, 1, 2, 5, 12], rule="mean", rounds=2)
    assert first_of(protocol, engine, faults=faults)[0] == pytest.approx((3 * 4 + 2 * 1) / 5)


@pytest.mark.parametrize("unit", [1, 100])
def test_fit_holds_out_whatever_the_units_of_another_feature(unit):
    data = {"kind": "linear", "theta": [1, -1, 0.5], "sigma_x": [[unit, 1, 1]] * 20}
    for shift in (0.1, 0.2, 0.4):
        faults = [{"agent": agent, "lies": Narrow(size=1e6, shift=shift)} for agent in (0, 10)]
        row = final(LIARS | {"data": data, "faults": faults, "replicates": 40, "record_every": 200})
        assert row.error < 3.5 * row.pooled_error


def test_fit_on_a_table_does_not_depend_on_the_units():
    table, errors = pd.read_csv(SCENARIOS / "grunfeld.csv"), []
    for unit in (1, 1e-6):
        data = {"kind": "table", "agent": "firm", "features": ["value", "capital"]}
        data |= {"response": "invest", "path": table.assign(value=unit * table.value)}
        protocol = {"kind": "consensus", "period": 20, "rounds": 5, "rule": "fit"}
        errors.append(final({"graph": "complete", "data": data, "protocol": protocol}).error_in_se)
    assert errors[0] == pytest.approx(errors[1])


class Singular(simnet.Lie):
    """A β of five features that is singular to rounding, though no pivot shows it."""

    kind = "singular"
    seed: int

    def tell(self, known):
        rng = np.random.default_rng(self.seed)
        root = np.diag([1, *rng.uniform(0.0032, 0.005, 4)]) + np.diag(rng.uniform(0.9, 1, 4), -1)
        beta = (root @ root.T)[..., None, None] + 0 * known.truth[0]
        return simnet.Sums.of(1e13 + 0 * beta[:1], beta).packed


def test_a_lie_cannot_hide_in_the_rounding_of_its_beta():
    scenario = LIARS | {"data": {"kind": "linear", "theta": [1] * 5}, "replicates": 3}
    lies = [[{"agent": 0, "lies": Singular(seed=seed)}] for seed in range(12)]
    scenario = {key: value for key, value in scenario.items() if key != "sweep"}
    summary = simnet.sweep(scenario, vary={"faults": lies}, checks_plugins=False).summary
    assert all(summary.error < 4 * summary.pooled_error)
