"""A plug-in gets one answer, the right one, on both engines, or else a clear refusal."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_same_results, both_engines, estimates_of, final, samples_of, small

import simnet
from simnet.agent.codecs import COUNTS
from simnet.testing import check_protocol, survives_loss

ENGINES = "agents", "batched"
ROWS = 20


def protocol(phase, **declarations):
    """A protocol that runs `phase(agent, own sums)` every five steps."""

    class Own(simnet.Scheduled):
        kind = "own_answer"

        def run(self, agent):
            for step in self.phases(agent.steps):
                own = yield from agent.observe_until(step)
                agent.publish(own)
                yield from phase(agent, own) or ()

        def uses_masks(self):
            return declarations.get("masks", False)

    for name, value in declarations.items():
        setattr(Own, name, value)
    return Own(period=5)


def filled(agent, value):
    """An array shaped like Θ."""
    return np.full((agent.outputs, agent.features, *agent.batch), value, float)


def sums_of(scenario, steps=ROWS):
    """α (agents, l, n) and β (agents, n, n) of the first replicate."""
    samples = samples_of(scenario)
    x, y = samples.x[:steps, ..., 0], samples.y[:steps, ..., 0]
    return np.einsum("tla,tna->aln", y, x), np.einsum("tma,tna->amn", x, x)


def failure(scenario, **options):
    with pytest.raises(simnet.SimnetError) as caught:
        simnet.run(scenario, **options)
    return str(caught.value)


def place(function, text):
    """How an error names the line of `function` that holds `text`."""
    lines, first = inspect.getsourcelines(function)
    (number,) = (first + i for i, line in enumerate(lines) if text in line)
    return f"({Path(__file__).name}, line {number})"


# Masks, links and counts.


@both_engines
def test_when_leaves_the_other_replicates_untouched(engine):
    def phase(agent, own):
        def talk():
            yield from agent.exchange(own)
            agent.publish(filled(agent, 0))
            agent.report("talked", 1)

        coin = yield from agent.broadcast(
            agent.at_root(own.alpha[0, :1]) if agent.is_root else None
        )
        wanted = coin.value[0] > ROWS
        agent.report("wanted", wanted)
        yield from agent.when(wanted, talk())

    once = protocol(phase, masks=True).model_copy(update={"period": ROWS})
    table = simnet.run(small(protocol=once, replicates=12), engine=engine).replicates
    wanted = table.wanted == 1
    assert 0 < wanted.sum() < 12
    np.testing.assert_allclose(table.error, np.where(wanted, 5**0.5, table.local_error))
    np.testing.assert_array_equal(table.talked.notna(), wanted)
    np.testing.assert_array_equal(table.messages, 3 + 8 * wanted)


ONE_WAY_RING = {"kind": "edges", "edges": [(0, 1), (1, 2), (2, 3), (3, 0)], "directed": True}


@both_engines
def test_a_tree_is_refused_on_one_way_links(engine):
    def phase(agent, own):
        yield from agent.reduce(own)

    scenario = small(protocol=protocol(phase, one_way=True), graph=ONE_WAY_RING)
    message = failure(scenario, engine=engine)
    assert "two-way" in message
    assert place(phase, "agent.reduce") in message


@both_engines
def test_an_exchange_follows_one_way_links(engine):
    def phase(agent, own):
        inbox = yield from agent.exchange(filled(agent, agent.ids))
        agent.publish(agent.sum_over_links(inbox.value))

    scenario = small(protocol=protocol(phase, one_way=True), graph=ONE_WAY_RING)
    results = simnet.run(scenario, engine=engine)
    assert estimates_of(results)[:, 0].tolist() == [3, 0, 1, 2]
    assert results.summary.messages[0] == 4 * 4


@both_engines
def test_a_count_must_fit_its_bytes(engine):
    def sending(count):
        def phase(agent, own):
            inbox = yield from agent.exchange(np.full(agent.batch, count), COUNTS)
            agent.report("heard", agent.sum_over_links(inbox.value) / 2)

        return small(protocol=protocol(phase))

    assert final(sending(2.0**32 - 1), engine=engine).heard == 2**32 - 1
    message = failure(sending(2.0**32), engine=engine)
    assert "4,294,967,296 does not fit 4 bytes" in message
    assert place(sending, "agent.exchange") in message


# Data.


@both_engines
def test_baselines_on_logistic_data_use_only_the_past(engine):
    class Streaming(simnet.Scheduled):
        kind = "own_streaming"

        def check(self, situation):
            pass

        def run(self, agent):
            for step in self.phases(agent.steps):
                yield from agent.samples_until(step)
                agent.publish(filled(agent, 0))

    def error_of_fit(x, y):
        theta = np.zeros(2)
        for _ in range(30):
            p = 1 / (1 + np.exp(-x @ theta))
            theta += np.linalg.solve(x.T * (p * (1 - p)) @ x, x.T @ (y - p))
        return np.linalg.norm(theta - [0.3, -0.5])

    data = {"kind": "logistic", "theta": [[0.3, -0.5]]}
    scenario = small(
        protocol=Streaming(period=100), data=data, steps=150, record_every=50, replicates=1
    )
    curves = simnet.run(scenario, engine=engine).curves.set_index("step")
    samples = samples_of(scenario)
    for step in (50, 100, 150):
        x, y = samples.x[:step, ..., 0].transpose(2, 0, 1), samples.y[:step, 0, :, 0].T
        local, pooled = np.mean([*map(error_of_fit, x, y)]), error_of_fit(np.vstack(x), y.ravel())
        assert curves.local_error[step] == pytest.approx(local, rel=1e-5)
        assert curves.pooled_error[step] == pytest.approx(pooled, rel=1e-5)
        assert curves.error[step] == pytest.approx(local if step < 100 else 0.34**0.5, rel=1e-5)


class Level(simnet.Data):
    """y = θ + label, with x = 1. With `moves`, θ is the step."""

    kind = "own_level"
    label: float = 0
    moves: str = ""

    def build(self, agents, seed):
        return LevelSource(len(agents), self.label, self.moves)


class LevelSource(simnet.Source):
    feature_names, output_names = ["one"], ["y"]
    random = False

    def __init__(self, agents, offset, moves):
        self.agents, self.offset, self.moves = agents, offset, moves
        self.theta, self.drifts = np.zeros((1, 1)), moves == "declared"

    def open(self, replicates):
        def read(steps):
            theta = np.array(steps, float)[:, None, None] * bool(self.moves)
            values = np.ones((len(steps), 2, self.agents, len(replicates)))
            values[:, 1] = theta + self.offset
            if self.moves == "silently":
                self.theta = theta[-1]
            truth = np.broadcast_to(theta[:, None, None], (len(steps), 1, 1, 1, len(replicates)))
            return simnet.Samples(values, 1, truth=truth if self.moves == "with truth" else None)

        return read


def test_a_data_key_named_label_tells_cells_apart():
    results = simnet.sweep(small(data=Level()), vary={"data.label": [1, 100]})
    assert results.summary.error.tolist() == pytest.approx([1, 100])


@both_engines
def test_a_moving_truth_is_scored_where_it_is(engine):
    results = simnet.run(small(data=Level(moves="with truth"), record_every=5), engine=engine)
    np.testing.assert_allclose(results.curves.pooled_error, (np.array([5, 10, 15, 20]) - 1) / 2)


@pytest.mark.parametrize("moves", ["declared", "silently"])
def test_a_source_that_moves_must_give_its_truth(moves):
    assert "Θ moves, so the source must give Samples its `truth`" in failure(
        small(data=Level(moves=moves))
    )


# Sums.


@both_engines
def test_sums_are_built_from_alpha_and_beta(engine):
    def phase(agent, own):
        agent.publish(simnet.Sums.of(own.alpha, own.beta + 7 * np.eye(2)[..., None, None]))

    data = {"kind": "linear", "theta": [[1, -2], [3, 4], [0, 5]]}
    scenario = small(protocol=protocol(phase), data=data, replicates=1)
    alpha, beta = sums_of(scenario)
    ridge = alpha @ np.linalg.inv(beta + 7 * np.eye(2))
    np.testing.assert_allclose(
        estimates_of(simnet.run(scenario, engine=engine)), ridge.reshape(4, -1)
    )


# Slips.


def changes_sums(agent, own):
    own.beta[0, 0] += 1  # slip


def forgets_to_wait(agent, own):
    agent.mix(own)  # slip


def forgets_to_wait_before_another(agent, own):
    agent.mix(own)  # slip
    yield from agent.mix(own)
    yield from agent.mix(own)


def uses_what_never_ran(agent, own):
    mean = agent.mix(own)  # slip
    agent.publish(mean.solve())


def yields_alone(agent, own):
    yield agent.mix(own)  # slip


def reads_the_clock(agent, own):
    agent.report("clock", agent.now)  # slip


@both_engines
@pytest.mark.parametrize(
    ("phase", "reason"),
    [
        (changes_sums, "read-only"),
        (forgets_to_wait, "agent.mix() does nothing without `yield from`"),
        (forgets_to_wait_before_another, "agent.mix() does nothing without `yield from`"),
        (uses_what_never_ran, "agent.mix() does nothing without `yield from`"),
        (yields_alone, "agent.mix() does nothing without `yield from`"),
        (reads_the_clock, "branches = True"),
    ],
)
def test_a_slip_names_its_own_line(phase, reason, engine):
    message = failure(small(protocol=protocol(phase)), engine=engine)
    assert reason in message
    assert place(phase, "# slip") in message


@both_engines
def test_an_operation_that_when_passes_over_is_no_slip(engine):
    def phase(agent, own):
        yield from agent.when(np.zeros(agent.batch, bool), agent.mix(own))

    assert final(small(protocol=protocol(phase)), engine=engine).messages == 0


# Reports.


def test_a_report_cannot_take_a_column_of_the_tables():
    results = simnet.run(small())
    for name in {*results.summary, *results.replicates, *results.curves} - {"protocol", "label"}:

        def phase(agent, own, name=name):
            agent.report(name, 1)

        message = failure(small(protocol=protocol(phase)), checks_plugins=False)
        assert f"a column {name!r} already" in message
        assert place(phase, "agent.report") in message


@both_engines
def test_a_reported_curve_is_the_agents_mean_at_each_record(engine):
    def phase(agent, own):
        agent.report("gauge", agent.step + agent.ids, curve=True)
        agent.report("last", agent.step)

    results = simnet.run(small(protocol=protocol(phase), record_every=4), engine=engine)
    np.testing.assert_allclose(results.curves.gauge, [np.nan, 6.5, 11.5, 16.5, 21.5])
    assert results.summary.loc[0, ["gauge", "last"]].tolist() == [21.5, 20]
    assert "last" not in results.curves


# Ids and random numbers.


def drawing(agent, own):
    """Reports each agent's draws of each step under names of their own."""
    draws = [agent.rng.random(), *agent.rng.random((2, *agent.batch))]
    for i in range(agent.network_size):
        for j, draw in enumerate(draws):
            agent.report(f"draw_{agent.step}_{i}_{j}", draw, where=agent.ids == i)


def draws_of(replicates, seed=0, masks=False, **options):
    scenario = small(
        protocol=protocol(drawing, random=True, masks=masks), replicates=replicates, seed=seed
    )
    return simnet.run(scenario, **options).replicates.filter(like="draw_").sort_index(axis=1)


@both_engines
def test_ids_number_the_agents(engine):
    def phase(agent, own):
        agent.publish(filled(agent, agent.ids))

    results = simnet.run(small(protocol=protocol(phase)), engine=engine)
    assert estimates_of(results)[:, 0].tolist() == [0, 1, 2, 3]


def test_draws_depend_only_on_seed_replicate_agent_and_turn():
    draws = draws_of(5, engine="batched")
    assert np.unique(draws).size == 5 * 4 * 4 * 3
    pd.testing.assert_frame_equal(draws, draws_of(5, engine="agents"), check_exact=True)
    pd.testing.assert_frame_equal(draws[:2], draws_of(2), check_exact=True)
    assert not np.isin(draws_of(5, seed=1), draws).any()


def test_draws_do_not_depend_on_jobs():
    alone, shared = (draws_of(25, masks=True, engine="agents", jobs=jobs) for jobs in (1, 2))
    assert np.unique(alone).size == alone.size
    pd.testing.assert_frame_equal(alone, shared, check_exact=True)


def test_draws_are_uniform_and_uncorrelated():
    draws = draws_of(2000).to_numpy()
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 1e-3
    assert np.abs(np.corrcoef(draws.T) - np.eye(48)).max() < 4.5 / 2000**0.5


def first_draws(draw):
    def phase(agent, own):
        agent.report("draw", draw(agent.rng), where=agent.ids == 1)

    return simnet.run(small(protocol=protocol(phase, random=True), replicates=2000)).replicates.draw


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng: rng.uniform(-3, 5), stats.uniform(-3, 8)),
        (lambda rng: rng.standard_normal(), stats.norm()),
        (lambda rng: rng.normal(2, 3), stats.norm(2, 3)),
    ],
)
def test_draws_follow_their_law(draw, law):
    assert stats.kstest(first_draws(draw), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("limits", "values"), [((3,), [0, 1, 2]), ((-2, 2), [-2, -1, 0, 1])])
def test_integers_are_equally_likely(limits, values):
    seen, counts = np.unique(first_draws(lambda rng: rng.integers(*limits)), return_counts=True)
    assert seen.tolist() == values
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("method", ["normal", "uniform", "integers"])
def test_each_entry_of_a_parameter_gets_its_own_draw(method):
    def phase(agent, own):
        agent.publish(getattr(agent.rng, method)(filled(agent, 0), 10**9))

    scenario = small(protocol=protocol(phase, random=True), replicates=1)
    first, second = (estimates_of(simnet.run(scenario, engine=engine)) for engine in ENGINES)
    assert np.unique(first).size == 4 * 2
    np.testing.assert_array_equal(first, second)


@both_engines
def test_on_fixed_data_drawing_must_be_declared(engine):
    def phase(agent, own):
        agent.report("draw", agent.rng.random())

    message = failure(small(protocol=protocol(phase), data=Level()), engine=engine)
    assert "random = True" in message
    assert place(phase, "agent.rng") in message
    declared = small(protocol=protocol(phase, random=True), data=Level(), replicates=3)
    assert simnet.run(declared, engine=engine).replicates.draw.nunique() == 3


def test_draws_under_when_leave_the_other_replicates_streams_alone():
    def phase(agent, own):
        def draw():
            yield from agent.exchange(agent.rng.random())

        coin = agent.rng.random()
        coin = yield from agent.broadcast(agent.at_root(coin) if agent.is_root else None)
        yield from agent.when(coin.value < 0.5, draw())
        agent.report("draw", agent.rng.random())

    scenario = small(protocol=protocol(phase, random=True, masks=True), replicates=8)
    assert_same_results(*(simnet.run(scenario, engine=engine) for engine in ENGINES))


@pytest.mark.parametrize(
    "draw",
    [lambda rng: rng.random(3), lambda rng: rng.choice([1, 2]), lambda rng: rng.exponential()],
)
def test_a_draw_that_cannot_be_batched_points_to_branches(draw):
    def phase(agent, own):
        draw(agent.rng)

    assert "branches = True" in failure(small(protocol=protocol(phase, random=True)))


# Codecs.


class Whole(simnet.Codec):
    kind = "own_whole"

    def size(self, count):
        return count

    def round(self, numbers):
        return np.floor(numbers)


class Dithered(Whole):
    kind = "own_dithered"
    random = True

    def round_at_random(self, numbers, chance):
        return np.floor(numbers + chance)


class Mixing(simnet.Scheduled):
    """Mixes 0.3, 1.3, 2.3 and 3.3."""

    kind = "own_mixing"
    codec: simnet.Codec = simnet.FLOAT64

    def run(self, agent):
        yield from agent.observe_until(agent.steps)
        mixed = yield from agent.mix(filled(agent, agent.ids + 0.3), 6, self.codec)
        agent.publish(mixed)
        agent.report("mean", mixed[0, 0])
        agent.report("first", mixed[0, 0], where=agent.ids == 0)


@both_engines
@pytest.mark.parametrize(
    ("codec", "size"),
    [(Whole(), 2), ("own_whole", 2), ("float32", 8), ({"kind": "significant", "bits": 4}, 3)],
)
def test_a_protocol_takes_a_codec_as_a_key(codec, size, engine):
    summary = final(small(protocol={"kind": "own_mixing", "codec": codec}), engine=engine)
    assert summary.payload_bytes == 6 * 8 * size


def test_a_random_codec_keeps_the_networks_total():
    scenario = small(protocol=Mixing(codec=Dithered()), replicates=6)
    results = [simnet.run(scenario, engine=engine) for engine in ENGINES]
    assert_same_results(*results)
    np.testing.assert_allclose(results[0].replicates["mean"], 1.8)
    assert results[0].replicates["first"].round(9).nunique() > 1


def test_a_codec_with_its_own_generator_is_refused():
    class Noisy(Whole):
        kind = "own_noisy"

        def round(self, numbers):
            return numbers + np.random.default_rng().normal(size=numbers.shape)

    class Branching(Mixing):
        kind = "own_branching"
        branches = True

    assert "by round_at_random" in failure(small(protocol=Mixing(codec=Noisy())))
    assert "by round_at_random" in failure(small(protocol=Branching(codec=Noisy())))


def test_a_random_codec_is_unbiased():
    table = simnet.run(small(protocol=Mixing(codec=Dithered()), replicates=2000)).replicates
    exact = final(small(protocol=Mixing()))["first"]
    assert stats.ttest_1samp(table["first"], exact).pvalue > 1e-3


@both_engines
@pytest.mark.parametrize("codec", [Whole(), Dithered()])
def test_sent_is_what_the_receivers_decode(codec, engine):
    def phase(agent, own):
        value = filled(agent, agent.ids + 0.5)
        inbox = yield from agent.exchange(value, codec)
        up = yield from agent.reduce(value, codec)
        down = yield from agent.broadcast(agent.at_root(value) if agent.is_root else None, codec)
        agent.report("rounding", abs(inbox.sent - value)[0, 0])
        agent.report("told", inbox.sent[0, 0])
        agent.report("heard", agent.sum_over_links(inbox.value)[0, 0] / 2)
        agent.report("part", up.sent[0, 0])
        agent.report("fraction", down.value[0, 0] % 1)
        assert (down.sent is not None) == agent.is_root
        if agent.is_root:
            assert (down.value == down.sent).all()
            agent.report_from_root("total", up.total[0, 0])

    scenario = small(protocol=protocol(phase, random=codec.random), replicates=5)
    table = simnet.run(scenario, engine=engine).replicates
    assert (table.rounding == 0.5).all()
    assert (table.fraction == 0).all()
    np.testing.assert_allclose(table.heard, table.told)
    np.testing.assert_allclose(4 * table.part, table.total)
    assert codec.random or (table.told[0], table.total[0]) == (1.5, 8 - 3 * 0.5)


# The check before a study, and the contract.


def uses_own_generator(agent, own):
    agent.publish(own.solve() + np.random.default_rng(0).normal(size=own.alpha.shape))


def takes_a_norm_over_the_batch(agent, own):
    agent.publish(own.solve() / np.linalg.norm(own.solve()))


def branches_undeclared(agent, own):
    if own.alpha[0, 0] > 0:
        agent.publish(own)


@both_engines
@pytest.mark.parametrize("agents", [4, 100])
@pytest.mark.parametrize(
    ("phase", "reason"),
    [
        (uses_own_generator, "on the agents engine and"),
        (takes_a_norm_over_the_batch, "on the agents engine and"),
        (branches_undeclared, place(branches_undeclared, "if own")),
    ],
)
def test_a_protocol_with_two_answers_is_refused_before_its_study(phase, reason, agents, engine):
    scenario = small(protocol=protocol(phase), graph={"kind": "ring", "agents": agents})
    message = failure(scenario, engine=engine, out="results")
    assert "own_answer gives no single answer" in message
    assert reason in message
    assert not Path("results").exists()


def test_a_protocol_that_declares_its_branches_may_look_at_its_numbers():
    scenario = small(protocol=protocol(takes_a_norm_over_the_batch, branches=True), replicates=1)
    np.testing.assert_allclose(np.linalg.norm(estimates_of(simnet.run(scenario)), axis=1), 1)


def test_a_codec_with_two_answers_is_refused_in_a_built_in_protocol():
    class Scaled(Whole):
        kind = "own_scaled"

        def round(self, numbers):
            unit = np.abs(numbers).max() / 4
            return np.rint(numbers / unit) * unit

    scenario = small(protocol={"kind": "consensus", "period": 5, "rounds": 2, "codec": Scaled()})
    assert "no single answer" in failure(scenario)


def test_the_check_reaches_the_last_cell_of_a_sweep():
    def phase(agent, own):
        if agent.step % 5:
            takes_a_norm_over_the_batch(agent, own)

    with pytest.raises(simnet.InputError, match="no single answer"):
        simnet.sweep(small(protocol=protocol(phase)), zeta=[5, 10, 15, 20, 9])


def test_stored_replicates_of_one_engine_are_not_passed_off_as_the_others():
    scenario = small(protocol=protocol(takes_a_norm_over_the_batch))
    options = {"checks_plugins": False, "plots": False}
    simnet.run(scenario, engine="agents", out="results", **options)
    more = {**scenario, "replicates": 4}
    stored = simnet.run(more, engine="batched", out="results", **options)
    assert_same_results(stored, simnet.run(more, engine="batched", **options))


class Mute(simnet.Scheduled):
    kind = "own_mute"

    def run(self, agent):
        for step in self.phases(agent.steps):
            own = yield from agent.observe_until(step)
            yield from agent.mix(own)


def test_a_protocol_that_never_publishes_is_refused():
    assert "own_mute never calls agent.publish" in failure(small(protocol=Mute(period=5)))
    with pytest.raises(AssertionError, match="publishes nothing"):
        check_protocol(Mute(period=5))


def test_a_protocol_that_publishes_late_is_not_refused():
    class Late(simnet.Protocol):
        kind = "own_late"

        def run(self, agent):
            for step in self.phases(agent.steps):
                yield from agent.observe_until(step)
                if step == ROWS:
                    agent.publish(filled(agent, 0))

    assert final(small(protocol=Late())).error == pytest.approx(5**0.5)


def test_a_protocol_may_need_reliable_links():
    def phase(agent, own):
        inbox = yield from agent.exchange(own.solve())
        agent.publish(agent.sum_over_links(inbox.value) / agent.out_degree)

    with pytest.raises(AssertionError, match="at 10% loss"):
        survives_loss(protocol(phase))
    careful = protocol(phase, needs_reliable_links=True)
    check_protocol(careful)
    assert "needs links without loss" in failure(small(protocol=careful, link={"loss": 0.1}))


def on_both_engines(made, **sections):
    first, second = (simnet.run(small(protocol=made, **sections), engine=e) for e in ENGINES)
    assert_same_results(first, second)
    return second


def test_a_tuple_is_mixed_field_by_field():
    def together(agent, own):
        codecs = Halves(), simnet.FLOAT64
        agent.publish(sum((yield from agent.mix((own.solve(), own.alpha), 3, codecs))))

    def apart(agent, own):
        first = yield from agent.mix(own.solve(), 3, Halves())
        agent.publish(first + (yield from agent.mix(own.alpha, 3)))

    first, second = (on_both_engines(protocol(each)) for each in (together, apart))
    assert estimates_of(first) == pytest.approx(estimates_of(second))
    assert first.summary.payload_bytes[0] == second.summary.payload_bytes[0]


class Halves(simnet.Codec):
    """Zero is not one of its levels."""

    kind = "own_halves"

    def size(self, count):
        return count

    def round(self, numbers):
        return np.floor(numbers) + 0.5


@pytest.mark.parametrize("operation", ["exchange", "reduce"])
def test_a_silent_agent_has_told_nothing(operation):
    def phase(agent, own):
        differences, silent = simnet.Differences(Halves()), agent.ids < 0
        yield from getattr(agent, operation)(own.solve(), differences, where=silent)
        agent.report("told", np.abs(differences.told).max(axis=(0, 1)))

    assert on_both_engines(protocol(phase, masks=True)).summary.told[0] == 0


def test_a_silent_agent_mixes_its_own_value_beside_a_filtered_field():
    def beside(agent, own):
        message, codecs = (own.solve(), own.alpha), (simnet.FLOAT64, simnet.Filter())
        agent.publish((yield from agent.mix(message, 1, codecs, agent.ids > 0))[0])

    def alone(agent, own):
        agent.publish((yield from agent.mix(own.solve(), where=agent.ids > 0)))

    first, second = (on_both_engines(protocol(each, masks=True)) for each in (beside, alone))
    assert estimates_of(first) == pytest.approx(estimates_of(second))


def test_what_the_root_draws_by_itself_moves_nobodys_later_draws():
    def phase(agent, own):
        if agent.is_root:
            agent.rng.random()
        before = (yield from agent.broadcast(agent.at_root(own) if agent.is_root else None)).value
        agent.publish(before.solve() + agent.rng.normal())

    results = on_both_engines(protocol(phase, random=True))
    assert len(np.unique(estimates_of(results)[:, 0])) == len(results.agents)


def test_what_a_protocol_is_given_is_its_own_to_change():
    def phase(agent, own):
        if agent.step == 5:
            agent.link_weights *= 2
            agent.out_degree += 1
        down = yield from agent.broadcast(agent.at_root(own.solve()) if agent.is_root else None)
        down.value[...] = agent.out_degree + agent.sum_over_links(agent.link_weights)
        agent.publish(down.value)

    results = on_both_engines(protocol(phase), graph={"kind": "ring", "agents": 4})
    assert estimates_of(results) == pytest.approx(3 + 4 / 3)


def test_an_empty_message_is_a_signal():
    def phase(agent, own):
        inbox = yield from agent.exchange((None,), where=agent.ids == 0)
        agent.report("signals", agent.sum_over_links(1.0 * inbox.arrived))

    results = on_both_engines(protocol(phase, masks=True), graph={"kind": "ring", "agents": 4})
    assert results.agents.signals.tolist() == [0, 1, 0, 1]


def test_a_figure_that_is_all_rounding_is_no_disagreement():
    def phase(agent, own):
        mixed = yield from agent.mix(own)
        agent.report("condition", np.linalg.cond(np.moveaxis(mixed.beta, (0, 1), (-2, -1))))

    wide = {"kind": "linear", "theta": {"shape": [1, 200]}}
    summary = final(small(protocol=protocol(phase), data=wide, steps=100, record_every=100))
    assert 1 < summary.condition < 1e6


def test_a_branching_protocol_with_its_own_generator_is_refused():
    def phase(agent, own):
        agent.publish(filled(agent, np.random.default_rng().normal()))

    with pytest.raises(simnet.InputError, match=r"on one run and .* on another"):
        simnet.run(small(protocol=protocol(phase, branches=True)))


def test_a_protocol_that_first_publishes_late_is_checked_too():
    class Late(simnet.Protocol):
        kind = "own_late"

        def run(self, agent):
            for step in range(3000, agent.steps + 1, 3000):
                up = yield from agent.reduce((yield from agent.observe_until(step)))
                if agent.is_root:  # On the batched engine, that is everyone.
                    agent.publish(up.total)

    assert "no single answer" in failure(small(protocol=Late(), steps=3000))


@pytest.mark.parametrize(
    "codec", [{"kind": "significant", "bits": 6}, {"kind": "shared_exponent", "bits": 10}], ids=str
)
def test_the_engines_break_ties_alike_on_whole_numbers(codec, tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.integers(0, 6, (360, 2)), columns=["u", "v"])
    table["y"] = 2 * table.u - table.v + rng.integers(-2, 3, 360)
    table.to_csv(path := tmp_path / "whole.csv", index=False)
    on_both_engines(
        {"kind": "consensus", "rounds": 4, "period": 10, "codec": codec},
        data={"kind": "table", "path": path, "features": ["u", "v"], "response": "y"},
        graph={"kind": "grid", "agents": 6},
        steps=60,
    )


@pytest.mark.parametrize("kind", [np.float32, np.int64])
def test_sums_of_any_type_are_mixed_as_float64(kind):
    def as_type(chosen):
        def phase(agent, own):
            sums = simnet.Sums.of(np.rint(own.alpha), np.rint(own.beta))
            agent.publish(
                (yield from agent.mix(sums.like(sums.packed.astype(chosen)), 1, Halves()))
            )

        return estimates_of(on_both_engines(protocol(phase)))

    assert as_type(kind) == pytest.approx(as_type(float))
