"""What simnet is timed against. Usage: python rivals.py NAME ARGUMENT...

Each does less than simnet on the same row: none keeps a ledger, an interval or an average.
"""

import sys

import numpy as np


def floor(replicates, steps, agents, features, outputs):
    """Draw the samples and add up x xᵀ and y xᵀ, which no simulator can avoid."""
    rng, width = np.random.Generator(np.random.SFC64(0)), features + outputs
    block = min(steps, max(64, 2**17 // (agents * width)))
    samples = np.empty((agents, block, width))
    for _ in range(replicates):
        total = 0
        for first in range(0, steps, block):
            some = samples if first + block <= steps else samples[:, : steps - first].copy()
            rng.standard_normal(out=some)
            total = total + some.swapaxes(1, 2)[:, :features] @ some


def numpy_script(
    replicates, steps, agents, features, outputs, period, rounds, every, loss_percent=0
):
    """One consensus cell on a ring as a NumPy user would write it, with both baselines."""
    rng = np.random.default_rng(0)
    theta = rng.standard_normal((features, outputs))
    shift = np.roll(np.eye(agents), 1, axis=1)
    mixing = np.linalg.matrix_power((np.eye(agents) + shift + shift.T) / 3, rounds)
    sums, held = np.zeros((replicates, agents, features, features + outputs)), None

    def error(sums):
        beta, alpha = sums[..., :features], sums[..., features:]
        fit = np.linalg.solve(beta + 1e-9 * np.eye(features), alpha)
        return np.linalg.norm(fit - theta, 2, axis=(-2, -1)).mean()

    for step in range(every, steps + 1, every):
        phase = step // period * period
        for start, stop in [
            (step - every, max(phase, step - every)),
            (max(phase, step - every), step),
        ]:
            if start == stop:
                continue
            x = rng.standard_normal((replicates, agents, stop - start, features))
            y = x @ theta + rng.standard_normal((*x.shape[:3], outputs))
            sums = sums + x.swapaxes(2, 3) @ np.concatenate([x, y], axis=3)
            if stop == phase:
                mixed = sums.reshape(replicates, agents, -1)
                for _ in range(rounds if loss_percent else 0):
                    weights = (
                        (shift + shift.T)
                        / 3
                        * (rng.random((replicates, agents, agents)) > loss_percent / 100)
                    )
                    mixed = mixed + weights @ mixed - weights.sum(axis=2, keepdims=True) * mixed
                held = error((mixed if loss_percent else mixing @ mixed).reshape(sums.shape))
        record = held, error(sums), error(sums.sum(axis=1))
    print(record)


def numpy_sweep(replicates):
    """ring6's 5 periods × 6 stops. Cells share their samples, and a stop is a prefix."""
    rng, theta = np.random.default_rng(0), np.array([[1.6, 0.8], [0.3, 0.3]])
    shift = np.roll(np.eye(6), 1, axis=1)
    mixing = np.linalg.matrix_power((np.eye(6) + shift + shift.T) / 3, 38)
    records, stops = np.arange(20, 3001, 20), np.array([100, 200, 400, 800, 1620, 3000])

    def errors(sums):
        fits = np.linalg.solve(sums[..., :2], sums[..., 2:])
        return np.linalg.norm(fits - theta, 2, axis=(-2, -1)).mean(axis=1)

    for _ in range(replicates // 100):
        # Axes: replicates, agents, blocks of five steps, steps, and x beside y.
        samples = rng.standard_normal((100, 6, 600, 5, 4))
        samples[..., :2] *= 3
        samples[..., 2:] += samples[..., :2] @ theta
        sums = (samples[..., :2].swapaxes(3, 4) @ samples).cumsum(axis=2)
        at_records = sums[:, :, records // 5 - 1]
        alone, curves = errors(at_records), [errors(at_records.sum(axis=1, keepdims=True))]
        for period in (5, 10, 20, 50, 100):
            latest = np.minimum(records, stops[:, None]) // period * period
            seen, where = np.unique(np.maximum(latest, period), return_inverse=True)
            copies = sums[:, :, seen // 5 - 1]
            mixed = errors((mixing @ copies.reshape(100, 6, -1)).reshape(copies.shape))
            curves.append(np.where(latest > 0, mixed[:, where], alone[:, None]))
    print(curves[3][:, 4, -1].mean())


def numpy_lms(replicates, steps, agents, taps, every):
    """Adapt-then-combine LMS on a ring, with the pooled least-squares fit at each record."""
    rng, step_size = np.random.default_rng(0), 0.3 / taps
    truth, mixing = rng.standard_normal(taps), _ring_weights(agents)
    theta, sums = np.zeros((replicates, agents, taps)), np.zeros((replicates, taps, taps + 1))
    for _ in range(steps // every):
        x = rng.standard_normal((replicates, every, agents, taps))
        y = x @ truth + rng.standard_normal(x.shape[:3])
        for t in range(every):
            miss = y[:, t] - np.einsum("ran,ran->ra", theta, x[:, t])
            theta = mixing @ (theta + (step_size * miss)[..., None] * x[:, t])
        rows = np.concatenate([x, y[..., None]], axis=3).reshape(replicates, -1, taps + 1)
        sums += rows[..., :taps].swapaxes(1, 2) @ rows
        pooled = np.linalg.solve(sums[..., :taps] + 1e-9 * np.eye(taps), sums[..., taps:])[..., 0]
        record = np.mean((theta - truth) ** 2), np.mean((pooled - truth) ** 2)
    print(record)


def _ring_weights(agents):
    shift = np.roll(np.eye(agents), 1, axis=1)
    return (np.eye(agents) + shift + shift.T) / 3


def _target():
    """A, Q and each agent's row of H, as in scenarios/target.yaml."""
    moves, noise = [[1, 1], [0, 1]], [[1 / 300, 1 / 200], [1 / 200, 1 / 100]]
    return np.kron(np.eye(2), moves), np.kron(np.eye(2), noise), np.eye(4)[[0, 0, 0, 2, 2, 2]]


def numpy_kalman(replicates, steps, loss_percent):
    """The hybrid filter and the central one. Without loss, replicates share their covariances."""
    rng, (a, q, h), full = np.random.default_rng(0), _target(), _ring_weights(6)
    push, seen, inv = np.linalg.cholesky(q), h[:, :, None] * h[:, None], np.linalg.inv
    state, central = rng.standard_normal((replicates, 4)), np.zeros((replicates, 4))
    estimates, p, p_central = np.zeros((6, replicates, 4)), 6 * np.eye(4), np.eye(4)
    errors = []
    for _ in range(steps):
        state = state @ a.T + rng.standard_normal((replicates, 4)) @ push.T
        y = h @ state.T + rng.standard_normal((6, replicates))
        beta, estimates = inv(a @ p @ a.T + 6 * q), estimates @ a.T
        if loss_percent:
            mixing = (full - np.eye(6) / 3) * (rng.random((replicates, 6, 6)) > loss_percent / 100)
            mixing += np.eye(6) * (1 - mixing.sum(axis=2, keepdims=True))
            alpha = (estimates.swapaxes(0, 1)[:, :, None] @ beta)[:, :, 0] + y.T[..., None] * h
            p = inv((mixing @ (beta + seen).reshape(-1, 6, 16)).reshape(-1, 6, 4, 4))
            estimates = ((mixing @ alpha)[:, :, None] @ p)[:, :, 0].swapaxes(0, 1)
        else:
            alpha = estimates @ beta + y[..., None] * h[:, None]
            p = inv(np.tensordot(full, beta + seen, 1))
            estimates = np.tensordot(full, alpha, 1) @ p
        beta = inv(a @ p_central @ a.T + q)
        p_central = inv(beta + h.T @ h)
        central = (central @ a.T @ beta + y.T @ h) @ p_central
        errors.append([4 * np.mean((each - state) ** 2) for each in (estimates, central)])
    print(np.mean(errors[steps // 4 :], axis=0))


def filterpy_loop(replicates, steps):
    """A filter for each agent, and the central one. Nothing is mixed."""
    from filterpy.kalman import KalmanFilter

    rng, (a, q, h) = np.random.default_rng(0), _target()
    push, seen = np.linalg.cholesky(q), [*np.arange(6)[:, None], np.arange(6)]
    for _ in range(replicates):
        state, filters = rng.standard_normal(4), [KalmanFilter(4, len(rows)) for rows in seen]
        for each, rows in zip(filters, seen, strict=True):
            each.F, each.Q, each.H = a, q, h[rows]
        for _ in range(steps):
            state = a @ state + push @ rng.standard_normal(4)
            y = h @ state + rng.standard_normal(6)
            for each, rows in zip(filters, seen, strict=True):
                each.predict()
                each.update(y[rows])
    print(filters[-1].x.ravel() - state)


def simpy_consensus(steps):
    """100 agents of degree 4 with 10 features: ten rounds every ten steps, a process a message."""
    import networkx as nx
    import simpy

    env, rng = simpy.Environment(), np.random.default_rng(0)
    graph = nx.random_regular_graph(4, 100, seed=1)
    queues = {agent: {other: simpy.Store(env) for other in graph[agent]} for agent in graph}

    def message(queue, sums):
        yield env.timeout(0.001)
        queue.put(sums)

    def agent(me):
        own = 0
        for phase in range(10, steps + 1, 10):
            yield env.timeout(phase - env.now)
            samples = rng.standard_normal((10, 11))
            samples[:, 10] += samples[:, :10].sum(axis=1)
            state = own = own + samples[:, :10].T @ samples
            for _ in range(10):
                for other in graph[me]:
                    env.process(message(queues[other][me], state))
                for queue in queues[me].values():
                    state = state + (yield queue.get())
                state = state / 5
            np.linalg.solve(state[:, :10], state[:, 10])

    for me in graph:
        env.process(agent(me))
    env.run()


def _ring_phases(replicates, steps, period):
    """The sums (7, 6) of six agents with a 2 × 2 Θ at each phase."""
    rng = np.random.default_rng(0)
    for _ in range(replicates):
        sums = np.zeros((6, 2, 4))
        for _ in range(period, steps + 1, period):
            samples = rng.standard_normal((6, period, 4))
            sums = sums + samples.swapaxes(1, 2)[:, :2] @ samples
            yield sums.reshape(6, 8).T


def tvopt_ring(replicates, steps, period, rounds, loss_percent):
    from tvopt import distributed_solvers, networks

    network = networks.LossyNetwork(networks.circle_graph(6), loss_percent / 100)
    for sums in _ring_phases(replicates, steps, period):
        distributed_solvers.average_consensus(network, sums, rounds)


def ns_py_ring(replicates, steps, period, rounds, loss_percent):
    """The same messages over ns.py's ports and wires, with rounds on a fixed clock."""
    import simpy
    from ns.packet.packet import Packet
    from ns.port.port import Port
    from ns.port.wire import Wire

    class Sink:
        def put(self, packet):
            pass

    env = simpy.Environment()
    ports = [Port(env, rate=250_000) for _ in range(12)]
    for port in ports:
        port.out = Wire(env, lambda: 0.002, loss_dist=lambda packet_id: loss_percent / 100)
        port.out.out = Sink()

    def agents():
        for _ in _ring_phases(replicates, steps, period):
            for number in range(rounds):
                for port in ports:
                    port.put(Packet(env.now, 56, number))
                yield env.timeout(0.004)

    env.run(env.process(agents()))


def simpy_gossip(replicates, *sizes):
    for _ in range(replicates):
        _gossip_once(*sizes)


def _gossip_once(agents, steps, features):
    """Pairwise averaging on Poisson clocks over a ring, solving once for each record."""
    import simpy

    env, rng = simpy.Environment(), np.random.default_rng(0)
    state = np.zeros((agents, features, features + 1))
    inboxes = [simpy.Store(env) for _ in range(agents)]

    def deliver(receiver, letter):
        yield env.timeout(0.002)
        inboxes[receiver].put(letter)

    def give(me, other, reply):
        state[me] /= 2
        env.process(deliver(other, (me, state[me].copy(), reply)))

    def caller(me):
        seen = 0
        while True:
            yield env.timeout(rng.exponential())
            samples, seen = rng.standard_normal((int(env.now) - seen, features + 1)), int(env.now)
            state[me] += samples[:, :features].T @ samples
            give(me, (me + (1 if rng.random() < 0.5 else -1)) % agents, False)

    def listener(me):
        while True:
            sender, half, reply = yield inboxes[me].get()
            if not reply:
                give(me, sender, True)
            state[me] += half

    for me in range(agents):
        env.process(caller(me))
        env.process(listener(me))
    for step in range(steps // 200, steps + 1, steps // 200):
        env.run(step)
        np.linalg.solve(state[..., :features] + 1e-9 * np.eye(features), state[..., features:])


def statsmodels_fits(family, workers, rows, parameters, order):
    """Only the local fits of a pilot."""
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    model = {"logistic": sm.Logit, "probit": sm.Probit, "poisson": sm.Poisson}[family]
    for _ in range(workers):
        x = sm.add_constant(rng.standard_normal((rows, parameters - 1)))
        eta = x @ np.resize([0.3, -0.3], parameters)
        noise = rng.logistic(size=rows) if family == "logistic" else rng.standard_normal(rows)
        y = rng.poisson(np.exp(eta)) if family == "poisson" else 1.0 * (noise < eta)
        for blocks in range(1, order + 1):
            for block in np.array_split(np.arange(rows), blocks):
                model(y[block], x[block]).fit(disp=0)


def pandas_table(path, separator=",", decimal="."):
    """Read a table, and fit it pooled and by site."""
    import pandas as pd

    table = pd.read_csv(path, sep=separator, decimal=decimal, dtype={"site": str})
    for rows in [table, *(rows for _, rows in table.groupby("site"))]:
        np.linalg.lstsq(rows[["u", "v", "w"]].assign(one=1.0), rows.y)


def networkx_graph(path):
    """Read a graph, check that it is connected, and make its Metropolis weights."""
    import json

    import networkx as nx

    suffix = path.rpartition(".")[2]
    if suffix == "json":
        with open(path) as file:
            graph = nx.node_link_graph(json.load(file), edges="edges")
    elif suffix == "positions":
        places = {int(row[0]): row[1:] for row in np.loadtxt(path)}
        graph = nx.random_geometric_graph(places, 1.5, pos=places)
    else:
        graph = getattr(nx, f"read_{suffix}")(path)
    assert nx.is_connected(graph)
    degree = dict(graph.degree)
    print(sum(1 / (1 + max(degree[a], degree[b])) for a, b in graph.edges))


def matplotlib_figures(count):
    """Figures of 30 lines each, as PNG, PDF and SVG."""
    import io

    from matplotlib.figure import Figure

    for _ in range(count):
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        for line in range(30):
            axes.loglog(np.arange(1, 151), (1 + line) / np.arange(1, 151), label=str(line))
        figure.legend()
        for kind in ("png", "pdf", "svg"):
            figure.savefig(io.BytesIO(), format=kind, dpi=200)


if __name__ == "__main__":
    globals()[sys.argv[1]](*(int(word) if word.isdigit() else word for word in sys.argv[2:]))
