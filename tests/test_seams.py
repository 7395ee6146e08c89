"""Each seam takes a part that is written here alone, and both engines give its known effect."""

import numpy as np
import pytest
from support import both_engines, cell_of, dense_weights, estimates_of, samples_of, small

import simnet
from simnet.data.glm import Logistic
from simnet.data.linear import Linear
from simnet.engine.metrics import METRICS, Metric
from simnet.estimation import sums
from simnet.models.least_squares import LeastSquares
from simnet.network.medium import Dedicated

THETA = np.array([1.0, -2.0])
PATH = {"kind": "path", "agents": 5}


def fits(scenario, step, weights=None, replicate=0):
    """(agents, features): least squares on the samples up to `step`, with the sums weighted."""
    samples = samples_of(scenario, range(replicate, replicate + 1))
    x, y = samples.x[:step, ..., 0], samples.y[:step, 0, :, 0]
    weights = np.eye(x.shape[-1]) if weights is None else weights
    alpha = np.einsum("ij,tj,tnj->in", weights, y, x)
    beta = np.einsum("ij,tnj,tmj->inm", weights, x, x)
    return np.linalg.solve(beta, alpha[..., None])[..., 0]


class Slotted(Dedicated):
    """A transmission starts only on a multiple of `slot` seconds."""

    kind = "slotted_for_tests"
    slot: float

    def transmit(self, air, sent, part, ready, talks):
        slot = round(self.slot * 1e9)
        return super().transmit(air, sent, part, -(-ready // slot) * slot, talks)


@both_engines
@pytest.mark.parametrize(
    ("protocol", "hops"), [({"kind": "consensus", "rounds": 3}, 3), ({"kind": "tree"}, 4)]
)
def test_a_medium_decides_when_messages_start(engine, protocol, hops):
    link, slot = {"latency": 0.01, "bandwidth": 1e12}, 0.3
    scenario = small(graph=PATH, link=link, protocol={**protocol, "period": 5})
    medium = {"link.medium": {"kind": Slotted.kind, "slot": slot}}
    plain, slotted = (simnet.run(scenario, set=keys, engine=engine) for keys in ({}, medium))

    # Phases are due at 5, 10, 15 and 20 s, and their first slots are at 5.1, 10.2, 15 and 20.1 s.
    under_way = (hops - 1) * slot + link["latency"]
    assert slotted.summary.lag[0] == pytest.approx(0.2 + under_way, abs=1e-6)
    assert slotted.summary.time[0] == pytest.approx(20.1 + under_way, abs=1e-6)
    assert slotted.summary.bytes[0] == plain.summary.bytes[0]
    np.testing.assert_allclose(estimates_of(slotted), estimates_of(plain))


class TrimmedMean(simnet.Rule):
    """Of an agent and its two neighbours on a ring, that is the median."""

    kind = "trimmed_for_tests"

    def combine(self, agent, own, heard, arrived):
        neighbours = heard.reshape(len(own), -1, 2, own.shape[-1])
        return np.median(np.concatenate([neighbours, own[:, :, None]], axis=2), axis=2)


class MixesFits(simnet.Protocol):
    kind = "mixes_fits_for_tests"
    rule: simnet.Rule
    codec: simnet.Codec = simnet.FLOAT64

    def run(self, agent):
        own = yield from agent.observe_until(agent.steps)
        agent.publish((yield from agent.mix(own.solve(), 2, self.codec, rule=self.rule)))


@both_engines
@pytest.mark.parametrize("codec", ["float64", "float32"])
def test_a_rule_replaces_the_weighted_mean(engine, codec):
    protocol = {"kind": MixesFits.kind, "rule": TrimmedMean.kind, "codec": codec}
    scenario = small(graph={"kind": "ring", "agents": 7}, protocol=protocol)
    expected = fits(scenario, 20)
    for _ in range(2):
        sent = expected.astype(codec).astype(float)
        expected += np.median([np.roll(sent, shift, axis=0) for shift in (-1, 0, 1)], axis=0) - sent
    np.testing.assert_allclose(estimates_of(simnet.run(scenario, engine=engine)), expected, 1e-11)


class RunningMean(simnet.Filter):
    """Sends the mean of all that it has been given."""

    total, count = 0, 0

    def outgoing(self, value):
        self.total, self.count = self.total + value, self.count + 1
        return self.total / self.count


class Halved(simnet.Filter):
    def incoming(self, value):
        return value / 2


class AddsNeighboursFits(simnet.Scheduled):
    kind = "adds_fits_for_tests"
    codec: simnet.Codec

    def run(self, agent):
        chain = RunningMean(Halved(self.codec))
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            inbox = yield from agent.exchange(own.solve(), chain)
            agent.publish(agent.sum_over_links(inbox.value))


@both_engines
def test_filters_keep_state_and_chain_to_a_codec(engine):
    protocol = {"kind": AddsNeighboursFits.kind, "period": 5, "codec": "float32"}
    scenario = small(graph=PATH, protocol=protocol)
    results = simnet.run(scenario, engine=engine)

    sent = np.mean([fits(scenario, step) for step in (5, 10, 15, 20)], axis=0).astype("float32")
    adjacent = np.eye(5, k=1) + np.eye(5, k=-1)
    np.testing.assert_allclose(estimates_of(results), adjacent @ sent / 2, rtol=1e-11)
    assert results.summary.payload_bytes[0] == 4 * adjacent.sum() * sent[0].nbytes


class Fading(LeastSquares):
    ages = True

    def aged(self, estimate, steps):
        return estimate * 0.9**steps


class FadingData(Linear):
    kind = "fading_for_tests"

    def build(self, agents, seed):
        source = super().build(agents, seed)
        source.model = Fading
        return source


@both_engines
@pytest.mark.parametrize(("latency", "delay"), [(0.01, 0), (2.5, 2)])
def test_a_model_ages_an_estimate_from_the_step_of_its_phase(engine, latency, delay):
    scenario = small(
        record_every=1,
        data={"kind": FadingData.kind, "theta": THETA, "sigma_noise": 0},
        link={"latency": latency},
        protocol={"kind": "consensus", "period": 7, "rounds": 1},
    )
    results = simnet.run(scenario, engine=engine)

    # Without noise each fit is exact, so all the error is from age. Local fits are never old.
    curve = results.curves[results.curves.step >= 4]
    age = np.where(curve.step < 7 + delay, 0, (curve.step - delay) % 7 + delay)
    np.testing.assert_allclose(curve.error, (1 - 0.9**age) * np.linalg.norm(THETA), atol=1e-9)
    np.testing.assert_allclose(estimates_of(results), np.tile(0.9**6 * THETA, (4, 1)))


@both_engines
def test_a_row_in_the_table_of_metrics_gives_columns_with_an_interval(engine, monkeypatch):
    def taxicab(difference):
        return np.abs(difference).sum(axis=(0, 1))

    monkeypatch.setitem(METRICS, "l1", Metric("L1", taxicab, main=True))
    scenario = small(graph=PATH, replicates=5)
    results = simnet.run(scenario, engine=engine, jobs=1)

    def errors(weights):
        estimates = np.array([fits(scenario, 20, weights, replicate) for replicate in range(5)])
        return np.abs(estimates - THETA).sum(axis=2).mean(axis=1)

    mixed = errors(np.linalg.matrix_power(dense_weights(cell_of(scenario)), 2))
    margin = 2.7764451052 * mixed.std(ddof=1) / np.sqrt(5)  # Student's t, with 4 degrees.
    expected = {
        "l1": mixed.mean(),
        "l1_low": mixed.mean() - margin,
        "l1_high": mixed.mean() + margin,
        "local_l1": errors(np.eye(5)).mean(),
        "pooled_l1": errors(np.ones((5, 5))).mean(),
    }
    for table in (results.summary, results.curves):
        assert table.iloc[-1][list(expected)].to_dict() == pytest.approx(expected)
    np.testing.assert_allclose(results.replicates.l1, mixed)


def test_cells_that_publish_the_same_sums_share_their_solves(monkeypatch):
    solved, least_squares = [], sums.least_squares

    def counted(*arguments):
        solved.extend(arguments[0][0])  # Several are solved side by side.
        return least_squares(*arguments)

    def solves(**vary):
        solved.clear()
        vary = {f"protocol.{key}": values for key, values in vary.items()}
        simnet.sweep(
            small(steps=40, record_every=10, plot={"from_step": 40}),
            vary=vary,
            engine="batched",
            jobs=1,
        )
        return len(solved)

    monkeypatch.setattr(sums, "least_squares", counted)
    # At each of the four records: the two baselines, and one for each distinct estimate.
    assert solves(period=[10]) == 4 * 3
    assert solves(period=[1, 2, 5, 10]) == 4 * 3
    assert solves(period=[1, 2, 5, 10], rounds=[2, 3]) == 4 * 4


class Jammed(Dedicated):
    kind = "jammed_for_tests"

    def transmit(self, air, sent, part, ready, talks):
        arrivals = super().transmit(air, sent, part, ready, talks)
        sent.block(part, np.ones(arrivals.shape, bool))
        return arrivals


class DeclaredJammed(Jammed):
    kind = "declared_jammed_for_tests"
    loses = True


@both_engines
def test_what_a_medium_blocks_is_not_heard(engine):
    with pytest.raises(simnet.CellsFailed, match="must set loses = True"):
        simnet.run(small(link={"medium": Jammed()}), engine=engine)
    summary = simnet.run(
        small(link={"medium": DeclaredJammed(), "timeout": 1}), engine=engine
    ).summary
    assert summary.delivered[0] == 0
    assert summary.error[0] == pytest.approx(summary.local_error[0])


def test_a_medium_that_waits_needs_a_timeout_under_loss():
    link = {"medium": Slotted(slot=0.3), "loss": 1e-12}
    with pytest.raises(simnet.InputError, match=r"link\.timeout: is missing"):
        simnet.run(small(link=link))
    assert simnet.run(small(link=link | {"timeout": 1})).summary.dropped[0] == 0


def test_a_model_of_ones_own_has_sums_only_for_least_squares():
    class Own(simnet.Model):
        local = pooled = None

    sources = Linear(theta=[1, 2]), Logistic(theta=[1, 2])
    assert [Own(each.build(["a"], 0)).has_sums for each in sources] == [True, False]
