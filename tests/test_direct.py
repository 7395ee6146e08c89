"""Every protocol against its equations, iterated in plain NumPy.

A wrong step may still converge, so these compare the iterates themselves. The samples go in as a
table and the estimates come out of the results; nothing else is shared with the product.
"""

from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from scipy.special import expit
from support import both_engines, estimates_of, write_table

import simnet

STEPS, AGENTS, FEATURES, OUTPUTS = 40, 5, 3, 2
EDGES = [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4)]
LINKS = np.zeros((AGENTS, AGENTS))
LINKS[*np.transpose(EDGES + [edge[::-1] for edge in EDGES])] = 1
DEGREES = LINKS.sum(axis=0)
W = LINKS / (1 + np.maximum.outer(DEGREES, DEGREES))
W += np.diag(1 - W.sum(axis=1))
SCHEDULE = {"period": 4, "start": 8, "stop": 37}
PHASES = range(8, 37, 4)


def draw_samples():
    """x (steps, agents, features) and y (steps, agents, outputs), for agents that differ."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(STEPS, AGENTS, FEATURES)) + rng.normal(size=(AGENTS, FEATURES))
    theta = rng.normal(size=(FEATURES, OUTPUTS))
    # Agent 4 is far more precise than the others, whose estimates therefore fit its samples badly.
    return x, x @ theta + rng.normal(size=(STEPS, AGENTS, OUTPUTS)) * np.c_[[1, 1, 1, 1, 0.02]]


X, Y = draw_samples()


def table(agents, x, y, **keys):
    features = {f"x{i}": column for i, column in enumerate(x.T)}
    responses = {f"y{i}": column for i, column in enumerate(y.T)}
    path = write_table("t.csv", {"agent": agents, **features, **responses})
    names = {"agent": "agent", "features": list(features), "response": list(responses)}
    return {"kind": "table", "path": path, "intercept": False, **names, **keys}


def streaming(kind, **keys):
    agents = np.tile(range(AGENTS), STEPS)
    return {
        "graph": {"kind": "edges", "edges": EDGES},
        "data": table(agents, X.reshape(-1, FEATURES), Y.reshape(-1, OUTPUTS)),
        "protocol": {"kind": kind, **SCHEDULE, **keys},
        "replicates": 1,
        "record_every": 1,
    }


def sums(step, forgetting=1):
    """Each agent's α above its β."""
    weights = forgetting ** np.arange(step)[::-1]
    return np.einsum("t,tai,taj->aij", weights, np.dstack([Y, X])[:step], X[:step])


def solve(z):
    return z[..., :OUTPUTS, :] @ np.linalg.pinv(z[..., OUTPUTS:, :], 1e-12)


def mix(values, rounds, weights=W):
    return np.tensordot(np.linalg.matrix_power(weights, rounds), values, 1)


def alone(step, forgetting=1, ridge=0, gain=1.25, step_size=None, kind="", **others):
    """What each agent makes of its own samples."""
    if kind in ("diffusion_lms", "innovations"):
        theta = np.zeros((AGENTS, OUTPUTS, FEATURES))
        for earlier in range(1, step + 1):
            theta = theta + rate(earlier, gain, step_size) * innovation(theta, earlier)
        return theta
    return solve(sums(step, forgetting) + ridge * np.eye(OUTPUTS + FEATURES, FEATURES, -OUTPUTS))


def assert_publishes(published, scenario, engine):
    """`published` maps steps to the agents' estimates, which they hold until the next."""
    results = simnet.run(scenario, engine=engine)
    truth, held, squares, silent = solve(sums(STEPS).sum(axis=0)), None, [], []
    for step in range(1, STEPS + 1):
        held, local = published.get(step, held), alone(step, **scenario["protocol"])
        estimates = (local if held is None else held) + np.zeros((AGENTS, 1, 1))
        squares.append(np.sum((estimates - truth) ** 2) / AGENTS)
        silent.append(np.sum((local - truth) ** 2) / AGENTS)
    np.testing.assert_allclose(estimates_of(results), estimates.reshape(AGENTS, -1), rtol=1e-8)
    np.testing.assert_allclose(results.curves[["mse", "local_mse"]].T, [squares, silent], rtol=1e-7)
    averages = results.summary[["average_mse", "local_average_mse"]].iloc[0]
    np.testing.assert_allclose(averages, [np.mean(squares[3:]), np.mean(silent[3:])], rtol=1e-7)


with_and_without_forgetting = pytest.mark.parametrize("forgetting", [1, 0.9])


@both_engines
@with_and_without_forgetting
def test_consensus(forgetting, engine):
    published = {step: solve(mix(sums(step, forgetting), 2)) for step in PHASES}
    assert_publishes(published, streaming("consensus", rounds=2, forgetting=forgetting), engine)


@both_engines
@pytest.mark.parametrize("rounds", [1, 2, 5])
def test_chebyshev(rounds, engine):
    values, vectors = np.linalg.eigh(W)
    rho, polynomial = np.abs(values[:-1]).max(), Chebyshev.basis(rounds)
    weights = vectors * polynomial(values / rho) / polynomial(1 / rho) @ vectors.T
    published = {step: solve(mix(sums(step), 1, weights)) for step in PHASES}
    assert_publishes(published, streaming("consensus", rounds=rounds, chebyshev=True), engine)


@both_engines
@with_and_without_forgetting
def test_blend(forgetting, engine):
    worth = 1 / np.max(np.sum((W @ W) ** 2, axis=1))
    published = {}
    for step in range(PHASES[0], STEPS + 1):
        own = sums(step, forgetting)
        if step in PHASES:
            z = worth * mix(own, 2)
        else:
            z = forgetting * z + own - forgetting * sums(step - 1, forgetting)
        published[step] = solve(z)
    scenario = streaming("consensus", rounds=2, blend=True, forgetting=forgetting)
    assert_publishes(published, scenario, engine)


@both_engines
@with_and_without_forgetting
def test_tracking(forgetting, engine):
    published, z = {}, 0
    for step, (x, y) in enumerate(zip(X, Y, strict=True), 1):
        z = forgetting * z + np.hstack([y, x])[:, :, None] * x[:, None]
        if step in PHASES:
            z = mix(z, 2)
            published[step] = solve(z)
    assert_publishes(published, streaming("tracking", rounds=2, forgetting=forgetting), engine)


def float32(values):
    return values.astype(np.float32).astype(float)


@both_engines
def test_what_a_codec_rounds_off_stays_with_the_sender(engine):
    z = sums(36)
    for _ in range(2):
        z = z + mix(float32(z), 1) - float32(z)
    results = simnet.run(streaming("consensus", rounds=2, codec="float32"), engine=engine)
    np.testing.assert_allclose(estimates_of(results), solve(z).reshape(AGENTS, -1), rtol=1e-11)


@pytest.mark.parametrize(
    "keys",
    [
        {"kind": "consensus", "rounds": 3},
        {"kind": "consensus", "rounds": 3, "chebyshev": True},
        *({"kind": kind} for kind in ("tracking", "tree", "innovations")),
        *({"kind": f"diffusion_{kind}"} for kind in ("lms", "rls")),
    ],
    ids=str,
)
def test_every_message_goes_through_the_codec(keys):
    codecs = {"protocol.codec": ["float64", "float32"]}
    summary = simnet.sweep(streaming(**keys), vary=codecs).summary
    assert summary.bytes[0] == 2 * summary.bytes[1]


@both_engines
@with_and_without_forgetting
def test_push_sum_on_one_way_links(forgetting, engine):
    edges = [*EDGES, (4, 1), (1, 0)]
    shares = np.eye(AGENTS)
    for sender, receiver in edges:
        shares[receiver, sender] = 1
    shares /= shares.sum(axis=0)
    published = {step: solve(mix(sums(step, forgetting), 3, shares)) for step in PHASES}
    scenario = streaming("push_sum", rounds=3, forgetting=forgetting)
    scenario["graph"] |= {"edges": edges, "directed": True}
    assert_publishes(published, scenario, engine)


@both_engines
def test_push_sum_repairs_a_lost_share_with_the_next_message(engine):
    scenario = streaming("push_sum", rounds=4, start=36) | {"link": {"loss": 0.3, "latency": 0.01}}
    results = simnet.run(scenario, engine=engine, trace=True)
    trace, z, owed = results.trace, sums(36), defaultdict(float)
    for _, messages in trace.groupby(trace.groupby(["sender", "receiver"]).cumcount()):
        share = z / (DEGREES + 1)[:, None, None]
        z = share.copy()
        for message in messages.itertuples():
            link = sender, receiver = int(message.sender), int(message.receiver)
            owed[link] += share[sender]
            if not np.isnan(message.arrived):
                z[receiver] += owed.pop(link)
    assert trace.arrived.isna().sum() > 5
    np.testing.assert_allclose(estimates_of(results), solve(z).reshape(AGENTS, -1), rtol=1e-8)


@pytest.mark.parametrize("link", [{"latency": 0.3}, {"latency": 0.1, "jitter": 2, "loss": 0.2}])
def test_gossip_by_a_replay_of_its_trace(link):
    results = simnet.run(streaming("gossip", rounds=3) | {"link": link}, trace=True)
    trace = results.trace.astype({"sender": int, "receiver": int})
    events = [(row.sent, False, row) for row in trace.itertuples()]
    events += [(row.arrived, True, row) for row in trace.dropna().itertuples()]
    gained, halves, published = 0 * sums(1), defaultdict(dict), {}
    for time, arrives, row in sorted(events):  # A reply leaves before the call is taken in.
        own, on_link = sums(min(int(time), STEPS)), halves[row.sender, row.receiver]
        if not arrives:
            on_link[row.Index] = (own + gained)[row.sender] / 2
            gained[row.sender] -= on_link[row.Index]
        elif row.Index in on_link:  # It brings the halves that were lost or that it overtook.
            gained[row.receiver] += sum(on_link.pop(i) for i in list(on_link) if i <= row.Index)
            published[row.receiver] = solve((own + gained)[row.receiver]).ravel()
    np.testing.assert_allclose(estimates_of(results), [published[i] for i in range(AGENTS)])

    replies = trace[trace.sent.isin(trace.arrived)]
    calls = trace.drop(replies.index)
    answered = calls.dropna().sort_values("arrived")[["receiver", "sender", "arrived"]]
    np.testing.assert_array_equal(replies[["sender", "receiver", "sent"]], answered)
    assert 8 <= calls.sent.min() < calls.sent.max() < 38
    assert len(calls) == pytest.approx(AGENTS * 3 * (38 - 8) / 4, rel=0.25)
    assert len(calls.groupby(["sender", "receiver"])) == 2 * len(EDGES)


@both_engines
@with_and_without_forgetting
def test_tree(forgetting, engine):
    published = {step: solve(sums(step, forgetting).sum(axis=0)) for step in PHASES}
    assert_publishes(published, streaming("tree", forgetting=forgetting), engine)


@both_engines
def test_tree_with_a_trigger(engine):
    published, last = {}, 0
    for step in PHASES:
        volumes = np.linalg.det(sums(step)[:, OUTPUTS:])
        if np.any(volumes > 5 * last):
            published[step], last = solve(sums(step).sum(axis=0)), volumes
    assert 2 < len(published) < len(PHASES)
    assert_publishes(published, streaming("tree", trigger=5), engine)


@both_engines
@pytest.mark.parametrize(
    "keys", [{}, {"tolerance": 0.02}, {"tolerance": 1e-6, "codec": "float32"}], ids=str
)
def test_residual_is_within_its_tolerance_of_the_pooled_fit(keys, engine):
    curves, misses = simnet.run(streaming("residual", **keys), engine=engine).curves, []
    for step in PHASES:
        x, y = X[:step].reshape(-1, FEATURES), Y[:step].reshape(-1, OUTPUTS)
        variances = np.linalg.lstsq(x, y)[1] / (len(x) - FEATURES)
        standard_error = np.sqrt(variances.sum() * np.trace(np.linalg.inv(x.T @ x)))
        misses.append(curves.distance_to_pooled[step - 1] / standard_error)
    # The root judges the miss from one random probe, which now and then understates it.
    assert np.mean(misses) < keys.get("tolerance", 0.1) / 2
    assert np.max(misses) < keys.get("tolerance", 0.1) * 2


def innovation(theta, step):
    x, y = X[step - 1], Y[step - 1]
    return (y[..., None] - theta @ x[..., None]) * x[:, None]


def rate(step, gain=1.25, step_size=None):
    power = np.sum(X[:step] ** 2, axis=2)[..., None, None]
    return step_size or gain / (power.sum(axis=0) / FEATURES + gain * power[-1])


@both_engines
@pytest.mark.parametrize("keys", [{}, {"gain": 2}, {"step_size": 0.03}])
def test_diffusion_lms(keys, engine):
    published, theta = {}, np.zeros((AGENTS, OUTPUTS, FEATURES))
    for step in range(1, STEPS + 1):
        theta = theta + rate(step, **keys) * innovation(theta, step)
        if step in PHASES:
            published[step] = theta = mix(theta, 2)
    assert_publishes(published, streaming("diffusion_lms", rounds=2, **keys), engine)


@both_engines
@pytest.mark.parametrize(("keys", "decay"), [({}, 0.05), ({"decay": 0.6}, 0.6)])
def test_innovations(keys, decay, engine):
    published, theta = {}, np.zeros((AGENTS, OUTPUTS, FEATURES))
    for step in range(1, STEPS + 1):
        pull = (PHASES.index(step) + 1) ** -decay if step in PHASES else 0
        theta = theta + pull * (mix(theta, 2) - theta) + rate(step) * innovation(theta, step)
        if step in PHASES:
            published[step] = theta
    assert_publishes(published, streaming("innovations", rounds=2, **keys), engine)


@both_engines
@pytest.mark.parametrize(("forgetting", "ridge"), [(1, 0), (0.9, 0), (1, 2)])
def test_diffusion_rls(forgetting, ridge, engine):
    def misfit(theta, step):
        residuals = Y[:step] - np.einsum("aln,tan->tal", theta, X[:step])
        return forgetting ** np.arange(step)[::-1] @ np.sum(residuals**2, axis=2)

    published, afresh = {}, np.ones(AGENTS, bool)
    theta = np.zeros((AGENTS, OUTPUTS, FEATURES))
    for step in range(1, STEPS + 1):
        own = sums(step, forgetting)
        inverse = np.linalg.pinv(own[:, OUTPUTS:] + ridge * np.eye(FEATURES), 1e-12)
        theta = theta + innovation(theta, step) @ inverse
        theta[afresh] = (own[:, :OUTPUTS] @ inverse)[afresh]
        if step in PHASES:
            published[step] = mix(theta, 2)
            theta = published[step].copy()
            afresh = (step < 4 * FEATURES) | (misfit(theta, step) > 2 * misfit(solve(own), step))
    assert afresh.tolist() == [False] * 4 + [True]
    scenario = streaming("diffusion_rls", rounds=2, forgetting=forgetting, ridge=ridge)
    assert_publishes(published, scenario, engine)


ROWS = np.array([90, 150, 121, 60, 200])
SHARES = ROWS / ROWS.sum()
ROOT = 2


class Worker:
    """The mean loss of some rows, by its derivatives."""

    def __init__(self, family, x, y):
        self.family, self.x, self.y = family, x, y

    def mean_and_variance(self, theta):
        eta = self.x @ theta
        return {
            "gaussian": (eta, 1),
            "logistic": (expit(eta), expit(eta) * expit(-eta)),
            "poisson": (np.exp(eta), np.exp(eta)),
        }[self.family]

    def gradient(self, theta):
        return self.x.T @ (self.mean_and_variance(theta)[0] - self.y) / len(self.y)

    def hessian(self, theta):
        return self.x.T * self.mean_and_variance(theta)[1] @ self.x / len(self.y)

    def fit(self, tilt=0, proximal=0, centre=0):
        """Minimises loss(u) − ⟨tilt, u⟩ + (proximal / 2) ‖u − centre‖²."""
        u, identity = np.zeros(self.x.shape[1]), np.eye(self.x.shape[1])
        for _ in range(15):
            slope = self.gradient(u) - tilt + proximal * (u - centre)
            u = u - np.linalg.solve(self.hessian(u) + proximal * identity, slope)
        return u


def coordinated(family, kind, separated=None, **keys):
    """Workers of unequal size, and a scenario on their rows."""
    rng = np.random.default_rng(1)
    agent = np.repeat(range(AGENTS), ROWS)
    x = np.c_[np.ones(len(agent)), rng.normal(size=(len(agent), 2)) + 0.1 * agent[:, None]]
    eta = x @ [0.3, 0.5, -0.4]
    y = {
        "gaussian": eta + rng.normal(size=len(eta)),
        "logistic": 1 * (rng.logistic(size=len(eta)) < eta),
        "poisson": rng.poisson(np.exp(eta)),
    }[family]
    y = np.where(agent == separated, x[:, 1] > 0, y)
    return [Worker(family, x[agent == i], y[agent == i]) for i in range(AGENTS)], {
        "graph": {"kind": "edges", "edges": EDGES},
        "data": table(agent, x, y[:, None], family=family),
        "protocol": {"kind": kind, "literal": True, "root": ROOT, **keys},
        "replicates": 1,
    }


def by_rows(values):
    return np.tensordot(SHARES, list(values), 1)


def assert_ends_with(theta, scenario, engine):
    estimates = estimates_of(simnet.run(scenario, engine=engine))
    np.testing.assert_allclose(estimates, [theta] * AGENTS, rtol=1e-6)


each_family = pytest.mark.parametrize("family", ["logistic", "poisson"])


@both_engines
@each_family
@pytest.mark.parametrize("curvature", ["exact", "stale", "single"])
@pytest.mark.parametrize("pilot_order", [1, 2])
def test_newton(pilot_order, curvature, family, engine):
    workers, scenario = coordinated(family, "newton", curvature=curvature, pilot_order=pilot_order)
    theta = by_rows(each.fit() for each in workers)
    if pilot_order == 2:  # It depends on a shuffle, and has its own test.
        theta = estimates_of(simnet.run(scenario, set={"protocol.rounds": 0}))[0]
    for rounds in (1, 2):
        hessian = {
            "exact": by_rows(each.hessian(theta) for each in workers),
            "stale": by_rows(each.hessian(each.fit()) for each in workers),
            "single": workers[ROOT].hessian(theta),
        }[curvature]
        theta = theta - np.linalg.solve(hessian, by_rows(each.gradient(theta) for each in workers))
        scenario["protocol"]["rounds"] = rounds
        assert_ends_with(theta, scenario, engine)


@both_engines
def test_a_worker_without_a_fit_counts_only_in_the_scores(engine):
    workers, scenario = coordinated("logistic", "newton", separated=4, curvature="stale", rounds=1)
    shares = ROWS[:4] / ROWS[:4].sum()
    theta = shares @ [each.fit() for each in workers[:4]]
    hessian = np.tensordot(shares, [each.hessian(each.fit()) for each in workers[:4]], 1)
    theta = theta - np.linalg.solve(hessian, by_rows(each.gradient(theta) for each in workers))
    assert_ends_with(theta, scenario, engine)


def test_the_pilot_of_order_two_is_the_jackknife_of_random_halves():
    def jackknives(x, y):
        for chosen in combinations(range(len(y)), len(y) // 2):
            half = np.isin(range(len(y)), chosen)
            parts = [
                part.mean() * Worker("poisson", x[part], y[part]).fit() for part in (half, ~half)
            ]
            yield 2 * Worker("poisson", x, y).fit() - sum(parts)

    x = np.c_[np.ones(13), np.random.default_rng(2).normal(size=13)]
    y = np.array([1, 3, 2, 2, 4, 1, 2, 1, 1, 3, 2, 4, 3])
    choices = product(jackknives(x[:6], y[:6]), jackknives(x[6:], y[6:]))
    possible = np.array([(6 * first + 7 * second) / 13 for first, second in choices])
    scenario = {
        "graph": "path",
        "data": table([0] * 6 + [1] * 7, x, y[:, None], family="poisson"),
        "protocol": {"kind": "newton", "literal": True, "rounds": 0, "pilot_order": 2},
    }
    pilots = [estimates_of(simnet.run(scenario | {"seed": seed}))[0] for seed in range(3)]
    assert all(np.abs(possible - pilot).max(axis=1).min() < 1e-7 for pilot in pilots)
    assert np.ptp(pilots, axis=0).min() > 1e-4


@both_engines
@each_family
@pytest.mark.parametrize(
    ("proximal", "average"),
    [(0, False), (0.2, False), (0, True), (0.2, True)],
    ids=["CSL", "CEASE", "DANE", "CEASE with averaging"],
)
def test_csl(proximal, average, family, engine):
    workers, scenario = coordinated(family, "csl", proximal=proximal, average=average)
    theta = by_rows(each.fit() for each in workers)
    for rounds in (1, 2):
        pooled = by_rows(each.gradient(theta) for each in workers)
        fits = [each.fit(each.gradient(theta) - pooled, proximal, theta) for each in workers]
        theta = by_rows(fits) if average else fits[ROOT]
        scenario["protocol"]["rounds"] = rounds
        assert_ends_with(theta, scenario, engine)


@both_engines
@each_family
def test_aee(family, engine):
    workers, scenario = coordinated(family, "aee")
    hessian = by_rows(each.hessian(each.fit()) for each in workers)
    weighted = by_rows(each.hessian(each.fit()) @ each.fit() for each in workers)
    assert_ends_with(np.linalg.solve(hessian, weighted), scenario, engine)
    errors = simnet.run(scenario, engine=engine).estimates.standard_error.dropna()
    np.testing.assert_allclose(errors**2, np.diag(np.linalg.inv(ROWS.sum() * hessian)), rtol=1e-5)


@both_engines
def test_pooling(engine):
    workers, scenario = coordinated("gaussian", "pooling")
    x, y = np.vstack([each.x for each in workers]), np.hstack([each.y for each in workers])
    assert_ends_with(np.linalg.lstsq(x, y)[0], scenario, engine)
