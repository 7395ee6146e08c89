"""Certificates and plans allow for float64 where the signal dwarfs the noise."""

import pytest

import simnet


def loud(mean, **sections):
    return {
        "steps": 200,
        "replicates": 200,
        "graph": {"kind": "ring", "agents": 4},
        "data": {"kind": "linear", "theta": [1e4, -1e4], "mean": mean, "sigma_noise": 0.01},
        "protocol": {"kind": "consensus", "period": 10, "rounds": 6},
        **sections,
    }


@pytest.mark.parametrize("assume", [None, {}], ids=["noise known", "noise unknown"])
@pytest.mark.parametrize("mean", [0, 100, 1000, 3000, 20_000, 50_000])
def test_a_certificate_holds_or_is_withheld(mean, assume):
    scenario = loud(mean, assume=assume)
    table = simnet.run(scenario, set={"protocol.stop": {"target": 0.002}}).replicates
    stopped = table[table.converged == 1]
    assert len(stopped) == 0 or stopped.within_target.mean() >= 0.93  # Less chance.
    if mean == 0:
        assert len(stopped) == len(table)
    if mean == 50_000:
        assert len(stopped) == 0


def test_a_plan_holds_or_is_refused():
    plans = [simnet.plan(loud(mean), target=0.002) for mean in (0, 1000)]
    assert all(plan.holds for plan in plans)
    assert plans[0].stop < plans[1].stop
    with pytest.raises(simnet.InputError, match="rounding in float64"):
        simnet.plan(loud(50_000), target=0.002)


def test_the_drawn_bounds_hold_too():
    results = simnet.run(loud(50_000))
    assert results.summary.error_q95[0] < results.bounds.bound.iloc[-1]


def test_a_run_says_when_its_errors_are_mostly_rounding():
    quiet, rounded = (simnet.run(loud(mean, replicates=20)) for mean in (1000, 1e6))
    assert not any("rounding" in note for note in quiet.notes)
    assert "mostly from rounding" in rounded.notes[0]
