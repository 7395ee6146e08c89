"""Agents of very unequal sizes: the results are right, and the cost follows the rows that exist."""

import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from support import both_engines, cell_of, estimates_of, samples_of, write_table

import simnet
from simnet.data.stream import Stream
from simnet.data.tables.source import TableSource
from simnet.estimation.families import Gaussian
from simnet.estimation.pilot import level_weights, pilot

SIZES = [40, 900, 1, 130, 40, 65, 3]
MODELS = {"gaussian": sm.OLS, "logistic": sm.Logit, "probit": sm.Probit, "poisson": sm.Poisson}
LINEAR = {"kind": "linear", "theta": [[1.0, -2.0]]}


@pytest.fixture
def small_pieces(monkeypatch):
    """So that a few rows cross many windows and tiles."""
    monkeypatch.setattr("simnet.data.stream.WINDOW_NUMBERS", 600)
    monkeypatch.setattr("simnet.estimation.likelihood._TILE_NUMBERS", 600)


def table(sizes=SIZES, family="gaussian"):
    """A scenario, and each row's agent, x and y."""
    rng = np.random.default_rng(0)
    agent = np.repeat(range(len(sizes)), sizes)
    x = sm.add_constant(rng.normal(size=len(agent)))
    eta = x @ [0.3, 0.5]
    y = {"gaussian": eta + rng.normal(size=len(x)), "poisson": rng.poisson(np.exp(eta))}
    y = y.get(family, 1 * (rng.logistic(size=len(x)) < eta))
    path = write_table("skewed.csv", {"a": agent, "u": x[:, 1], "y": y})
    data = {"kind": "table", "path": path, "agent": "a", "features": "u", "response": "y"}
    return {"graph": "star", "data": data | {"family": family}}, agent, x, y


def fitted(family, x, y):
    model = MODELS[family](y, x)
    return model.fit() if family == "gaussian" else model.fit(disp=0, tol=1e-12)


def stream_of(scenario, replicates=1):
    stream = cell_of(scenario | {"protocol": "newton"}).world.open(range(replicates))
    stream.keep_rows()
    return stream


def rows_of(data, worker, replicate=0):
    return data.columns[:, data.first[replicate, worker] :][:, : data.count[replicate, worker]]


@both_engines
@pytest.mark.parametrize(
    ("family", "protocol"),
    [
        *((family, "newton") for family in MODELS),
        ("logistic", {"kind": "newton", "pilot_order": 3, "curvature": "stale"}),
        ("poisson", {"kind": "csl", "root": "1"}),
        ("gaussian", "pooling"),
        ("gaussian", {"kind": "tree", "period": 300}),
    ],
)
def test_the_pooled_fit_matches_statsmodels(family, protocol, engine, small_pieces):
    scenario, _, x, y = table(family=family)
    results = simnet.run(scenario | {"protocol": protocol}, engine=engine)
    np.testing.assert_allclose(estimates_of(results)[0], fitted(family, x, y).params, atol=1e-6)


@both_engines
def test_aee_is_least_squares_on_the_workers_that_have_a_fit(engine, small_pieces):
    scenario, agent, x, y = table()
    estimates = simnet.run(scenario | {"protocol": "aee"}, engine=engine).estimates
    reference = fitted("gaussian", x[agent != 2], y[agent != 2])
    np.testing.assert_allclose(estimates.value[:2], reference.params)
    np.testing.assert_allclose(estimates.standard_error.dropna(), reference.bse)


def test_local_fits_and_pilots_match_statsmodels(small_pieces):
    scenario, agent, x, y = table(family="poisson")
    data = stream_of(scenario, replicates=2).likelihood()
    assert not data.fit.valid[2].any()
    for worker in (0, 1, 3, 4, 5):
        whole = fitted("poisson", x[agent == worker], y[agent == worker]).params
        np.testing.assert_allclose(data.fit.theta[:, worker].T, [whole] * 2, atol=1e-8)
        rows = rows_of(data, worker, 1).T
        halves = np.split(rows, [len(rows) // 2])
        mean = sum(len(h) * fitted("poisson", h[:, :2], h[:, 2]).params for h in halves) / len(rows)
        expected = np.dot(level_weights(len(rows), 2), [whole, mean])
        np.testing.assert_allclose(pilot(data, 2)[0][:, worker, 1], expected, atol=1e-7)


def test_derivatives_are_those_of_each_chosen_workers_own_rows(small_pieces):
    scenario, agent, x, y = table()
    theta = np.random.default_rng(1).normal(size=(2, len(SIZES), 1))
    where = np.arange(len(SIZES))[:, None] != 3
    loss, gradient, hessian = stream_of(scenario).likelihood().at(theta, where)
    for worker in range(len(SIZES)):
        own = (agent == worker) & where[worker]
        residual = x[own] @ theta[:, worker, 0] - y[own]
        np.testing.assert_allclose(loss[worker, 0], residual @ residual / 2)
        np.testing.assert_allclose(gradient[:, worker, 0], residual @ x[own])
        np.testing.assert_allclose(hessian[:, :, worker, 0], x[own].T @ x[own])


def test_rows_and_outages_only_take_samples_away(small_pieces):
    sizes = [30, 0, 200, 7, 90]
    everyone = {"graph": {"kind": "star", "agents": 5}, "steps": 220, "protocol": "newton"}
    drawn = samples_of(everyone | {"data": LINEAR}, range(3)).values
    scenario = everyone | {"data": LINEAR | {"rows": sizes}}
    scenario["faults"] = [{"agent": 4, "from": 10.5, "until": 60.5}]
    present = np.repeat(np.arange(220)[:, None, None] < np.array(sizes)[:, None], 3, axis=2)
    present[10:60, 4] = False
    samples = samples_of(scenario, range(3))
    np.testing.assert_array_equal(samples.present, present)
    np.testing.assert_allclose(samples.values, drawn * present[:, None], rtol=1e-12)
    stream = stream_of(scenario, replicates=3)
    data = stream.likelihood()
    for step in (5, 3, 100, 150, 220):
        np.testing.assert_array_equal(stream.count(step), present[:step].sum(axis=0))
    for worker, replicate in np.ndindex(5, 3):
        kept = rows_of(data, worker, replicate)
        wanted = drawn[present[:, worker, replicate], :, worker, replicate].T
        np.testing.assert_allclose(kept[:, kept[0].argsort()], wanted[:, wanted[0].argsort()])
        assert worker == 1 or not np.allclose(kept, wanted), "they are not shuffled"


@both_engines
def test_forgetting_is_weighted_least_squares(engine, small_pieces):
    scenario, agent, x, y = table()
    protocol = {"kind": "tree", "period": 450, "forgetting": 0.998}
    results = simnet.run(scenario | {"protocol": protocol}, engine=engine)
    weights = 0.998 ** -(np.arange(len(y)) - np.searchsorted(agent, agent))
    np.testing.assert_allclose(estimates_of(results)[0], sm.WLS(y, x, weights).fit().params)


@both_engines
@pytest.mark.parametrize("kind", ["residual", "diffusion_rls", "diffusion_lms", "innovations"])
def test_running_out_of_rows_is_like_drawing_zeros(kind, engine, small_pieces, monkeypatch):
    scenario = table()[0] | {"protocol": {"kind": kind, "period": 300}, "record_every": 300}
    narrow = estimates_of(simnet.run(scenario, engine=engine))
    drawing = Stream.drawing  # At step 0 it names everyone, so nobody is left out.
    monkeypatch.setattr(Stream, "drawing", lambda stream, step, *part: drawing(stream, 0, *part))
    np.testing.assert_allclose(narrow, estimates_of(simnet.run(scenario, engine=engine)))


def counted(monkeypatch, owner, name, size):
    """A list of the `size` of what each call returns."""
    sizes, original = [], getattr(owner, name)

    def spy(*arguments, **keywords):
        result = original(*arguments, **keywords)
        sizes.append(size(result))
        return result

    monkeypatch.setattr(owner, name, spy)
    return sizes


@pytest.mark.parametrize("synthetic", [False, True])
@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "newton", "pilot_order": 2},
        {"kind": "tree", "period": 4000, "forgetting": 0.999},
    ],
)
def test_memory_follows_the_rows(protocol, synthetic, monkeypatch):
    monkeypatch.setattr("simnet.data.stream.WINDOW_NUMBERS", 2**14)
    sizes = [4000] + [2] * 299
    scenario = table(sizes)[0] | {"protocol": protocol, "replicates": 1, "record_every": 4000}
    if synthetic:
        scenario |= {"data": LINEAR | {"rows": sizes}, "graph": {"kind": "star", "agents": 300}}
    simnet.run(scenario, engine="batched", jobs=1)  # Imports are not to be counted.
    tracemalloc.start()
    try:
        simnet.run(scenario, engine="batched", jobs=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    padded = 8 * 3 * len(sizes) * max(sizes)
    assert peak < padded / 4


@both_engines
@pytest.mark.parametrize("kind", ["newton", "tree", "residual", "diffusion_lms"])
def test_work_follows_the_rows(kind, engine, small_pieces, monkeypatch):
    sizes = [3] * 20 + [6000] + [3] * 20
    read, open_table = [], TableSource.open

    def open_counted(source, replicates):
        reader = open_table(source, replicates)
        return lambda steps: read.append(reader(steps)) or read[-1]

    monkeypatch.setattr(TableSource, "open", open_counted)
    fetched = counted(monkeypatch, Stream, "samples", lambda samples: samples.held[:, 0].size)
    evaluated = counted(monkeypatch, Gaussian, "terms", lambda terms: terms[0].size)
    protocol = kind if kind == "newton" else {"kind": kind, "period": 3000}
    simnet.run(table(sizes)[0] | {"protocol": protocol}, engine=engine, jobs=1)
    rows = sum(sizes)
    assert rows <= sum(samples.held[:, 0].size for samples in read) < 1.2 * rows
    assert len(read) < 40
    runs_alone_too = kind == "diffusion_lms"
    assert sum(fetched) < 1.5 * rows * (1 + runs_alone_too)
    assert len(fetched) < (10 if engine == "batched" else 300) + 500 * runs_alone_too
    assert sum(evaluated) < 8 * rows


def test_an_agent_that_has_finished_holds_no_windows_back(small_pieces, monkeypatch):
    released, release = [], Stream.release
    monkeypatch.setattr(
        Stream, "release", lambda s, step: released.append(step) or release(s, step)
    )
    protocol = {"kind": "tree", "period": 2000, "forgetting": 0.999}
    simnet.run(table([2000, 3])[0] | {"protocol": protocol}, engine="agents", jobs=1)
    assert max(released) > 1500
