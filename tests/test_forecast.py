"""`check` foretells many rounds from a few."""

import pytest
from support import cell_of, final, small

import simnet
from simnet.data.linear import LinearSource
from simnet.engine.forecast import forecast
from simnet.network.air import Air

LOGISTIC = {"kind": "logistic", "theta": [0.5, 1]}
RADIO = {"preset": "ble", "medium": "dedicated", "latency": "3 ms", "retries": 1, "max_payload": 30}


class Hastening(simnet.Scheduled):
    kind = "hastening"
    rounds: int

    def run(self, agent):
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            agent.publish((yield from agent.mix(own, self.rounds**2 // 100)))


def foretold(scenario):
    cell = cell_of(scenario)
    return forecast(cell.world, cell.network, cell.scenario.protocol)


@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "consensus", "period": 6, "rounds": 151},
        {"kind": "consensus", "period": 6, "rounds": 151, "chebyshev": True},
        {"kind": "push_sum", "period": 20, "rounds": 151},
        {"kind": "diffusion_lms", "period": 4, "growth": 2, "rounds": 151},
        {"kind": "residual", "period": 10, "rounds": 100},
        {"kind": "newton", "rounds": 31, "literal": True},
        {"kind": "newton", "rounds": 31, "literal": True, "curvature": "stale", "bits": 9},
        {"kind": "csl", "rounds": 31, "literal": True, "average": True},
        {"kind": "newton", "rounds": 1000},
        Hastening(period=10, rounds=151),
    ],
    ids=str,
)
def test_the_traffic_of_many_rounds_is_exact(protocol):
    scenario = small(replicates=1, protocol=protocol, link=RADIO)
    traffic = simnet.check(scenario).traffic
    assert traffic == pytest.approx(final(scenario)[list(traffic)].to_dict(), rel=1e-12)


@pytest.mark.parametrize("span", [{"from": 101}, {"until": 101}])
def test_a_coordinator_on_fewer_rows_meets_the_same_outages(span):
    scenario = small(steps=101, replicates=1, protocol="aee", faults=[{"agent": 2} | span])
    scenario["data"] = {"kind": "linear", "theta": [1, 2, 3]}  # Its 60 rows do not divide 101 s.
    assert simnet.check(scenario).traffic["delivered"] == final(scenario).delivered


@pytest.mark.parametrize("loss", [0, 0.1])
@pytest.mark.parametrize("period", [1, 10])
def test_the_end_of_many_rounds_is_foretold(loss, period):
    protocol = {"kind": "consensus", "period": period, "rounds": 150}
    scenario = small(replicates=1, protocol=protocol, link={"latency": "20 ms", "loss": loss})
    expected = foretold(scenario)
    assert expected.phase_seconds == pytest.approx(3)
    assert expected.last_seconds == pytest.approx(final(scenario).time, abs=0.05)


@pytest.mark.parametrize("loss", [0, 0.1])
@pytest.mark.parametrize(
    ("protocol", "many"),
    [
        ({"kind": "consensus"}, 10**9),
        ({"kind": "push_sum"}, 10**9),
        ({"kind": "newton", "literal": True}, 1000),
        ({"kind": "newton"}, 1000),
    ],
    ids=str,
)
def test_the_work_of_check_does_not_grow_with_rounds(protocol, many, loss, monkeypatch):
    operate, operations = Air.open, []

    def counted(*arguments):
        operations[-1] += 1
        assert operations[-1] < 500
        return operate(*arguments)

    monkeypatch.setattr(Air, "open", counted)
    for rounds in (200, many):
        operations.append(0)
        checked = simnet.check(small(protocol=protocol | {"rounds": rounds}, link={"loss": loss}))
    assert operations[0] == operations[1]
    if many == 10**9:
        assert checked.traffic["messages"] == 20 * many * 8


def test_rows_that_cannot_change_the_traffic_are_not_drawn(monkeypatch):
    scale, steps_drawn = LinearSource.shift_and_scale, []

    def counted(self, x, steps):
        steps_drawn.append(len(steps))
        scale(self, x, steps)

    monkeypatch.setattr(LinearSource, "shift_and_scale", counted)
    simnet.check(small(steps=10**6, protocol={"kind": "newton", "literal": True}))
    assert 0 < sum(steps_drawn) < 100


def test_a_fit_that_goes_on_is_foretold_with_a_proviso(monkeypatch):
    monkeypatch.setattr("simnet.engine.forecast._MOST_ROUNDS", 4)
    protocol = {"kind": "newton", "curvature": "single", "tolerance": 1e-30, "rounds": 7}
    scenario = small(steps=50, replicates=1, data=LOGISTIC, protocol=protocol)
    checked = simnet.check(scenario)
    assert "if it needs all its rounds" in str(checked)
    assert checked.traffic["bytes"] == pytest.approx(final(scenario).bytes, rel=0.05)
    assert "if it" not in str(simnet.check(small(protocol="newton")))
