"""Draws the figures in this folder, and prints the measured tables of docs/. Run `make figures`."""

import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import simnet
from simnet.estimation.pilot import pilot
from simnet.report.figures import save_figure
from simnet.report.figures.style import COLOURS, MARKERS, SETTINGS
from simnet.scenario.cells import expand
from simnet.scenario.document import Document

HERE = Path(__file__).parent
SCENARIOS = HERE.parent / "scenarios"
LOGISTIC = {"kind": "logistic", "theta": [0.5, 0.5, -0.5], "features": "uniform"}


def save(figure, name):
    with (HERE / f"{name}.png").open("wb") as file:
        save_figure(figure, file, "png")


def show(title, rows):
    print(
        f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='{:.4g}'.format)}",
        flush=True,
    )


def examples():
    ring = simnet.sweep(SCENARIOS / "ring6.yaml")
    save(ring.figures["error_vs_bytes"], "ring6")
    save(ring.figures["heatmap"], "ring6_heatmap")
    save(simnet.run(SCENARIOS / "ring6.yaml").figures["error_vs_time"], "ring6_bounds")
    names = "loss radios floor variants bits drift diffusion target liars privacy moving"
    for name in names.split():
        save(next(iter(simnet.sweep(SCENARIOS / f"{name}.yaml").figures.values())), name)
    save(simnet.run(SCENARIOS / "hospitals.yaml").figures["forest"], "hospitals")
    crowded = {
        "link.stagger": "20 ms",
        "protocol": {"kind": "consensus", "rounds": 1, "period": 720},
    }
    save(
        simnet.run(SCENARIOS / "radios.yaml", set=crowded, trace=True).figures["timeline"], "frames"
    )
    save(simnet.sweep(SCENARIOS / "split.yaml").figures["error_vs_time"], "split")


def shootout():
    """The table of docs/tuning.md. It takes about ten minutes."""
    large = {"graph": {"kind": "random_regular", "agents": 60, "degree": 3}, "replicates": 32}
    data = {"kind": "linear", "theta": {"shape": [1, 10]}}
    cases = {
        "the ring": {},
        "the ring on 802.15.4": {"link": {"preset": "ieee802154"}},
        "60 agents": large | {"data": data},
        "60 agents, condition number 1e5": large | {"data": data | {"mean": 100}},
    }
    for name, settings in cases.items():
        results = simnet.tune(SCENARIOS / "shootout.yaml", target=1.25, set=settings)
        show(f"Bytes for a pooled_ratio of 1.25: {name}", results.by_protocol)
        print(*results.notes, sep="\n")
        if not settings:
            save(results.figures["pooled_ratio_vs_bytes"], "shootout")


def workers(count, rows, replicates, data=LOGISTIC, **protocol):
    sizes = {"graph": {"kind": "star", "agents": count}, "steps": rows, "replicates": replicates}
    return {**sizes, "data": data, "protocol": {"kind": "newton", "literal": True, **protocol}}


def typical_distance(scenario):
    return np.exp(np.log(simnet.run(scenario).replicates.distance_to_pooled + 1e-17).mean())


def likelihood(scenario):
    (cell,) = expand(Document.load(scenario), sweep=False)
    return cell.world.open(range(cell.replicates)).likelihood()


def coordinator():
    rates = likelihood(workers(500_000, 12, 4, {"kind": "exponential", "theta": [1]}))
    estimates = {order: pilot(rates, order)[0] for order in (1, 2, 3)}
    show(
        "Pilot bias, m = 12",
        [{"r": r, "bias": e.mean() - 1, "se": e.std() / e.size**0.5} for r, e in estimates.items()],
    )
    show(
        "Geometric mean distance by round",
        [
            {"curvature": c}
            | {q: typical_distance(workers(200, 100, 200, curvature=c, rounds=q)) for q in range(4)}
            for c in ("exact", "stale", "single")
        ],
    )
    sizes, errors = [50, 100, 200, 400, 800], []
    for rows in sizes:
        data = likelihood(workers(2000, rows, 4))
        each = data.at(data.pooled().fit.theta).hessian / rows
        exact, stale = (h.mean(axis=2, keepdims=True) for h in (each, data.fit.hessian / rows))
        errors.append([np.linalg.norm(h - exact, axis=(0, 1)).mean() for h in (stale, each)])
    show(
        "Slope of Hessian error on m: stale, single",
        np.polyfit(np.log(sizes), np.log(errors), 1)[:1],
    )
    variants = [
        {"rounds": 0},
        {},
        {"curvature": "stale"},
        {"curvature": "single"},
        {"bits": 8},
        {"kind": "csl"},
    ]
    rows = []
    for protocol in variants:
        runs = [
            workers(20, 200, 20, **{"rounds": 2, "literal": literal} | protocol)
            for literal in (True, False)
        ]
        bytes_ = [
            simnet.run(run).summary.loc[0, ["uplink_bytes", "downlink_bytes"]] / 19 for run in runs
        ]
        rows.append([protocol, *bytes_[0], *bytes_[1]])
    linear = {"kind": "linear", "theta": [1, 2, 3]}
    for kind, data in [("aee", LOGISTIC), ("pooling", linear)]:
        summary = simnet.run(workers(20, 200, 2, data, kind=kind)).summary
        rows.append([kind, *summary.loc[0, ["uplink_bytes", "downlink_bytes"]] / 19, None, None])
    show("Bytes a worker, p = 3, q = 2: up and down, literal and not", rows)
    rows = []
    for bits, shift in [(4, 0), (8, 0), (4, 2)]:
        data = LOGISTIC | {"mean": {"kind": "spread", "low": -shift, "high": shift}}
        scenario = workers(100, 100, 200, data, rounds=8, bits=bits, tolerance=1e-12)
        results = [
            simnet.run(scenario, set={"protocol.literal": literal}) for literal in (True, False)
        ]
        exact = simnet.run(workers(100, 100, 1, data))
        error = np.linalg.norm(exact.estimates.standard_error.dropna())
        literal, differences = (
            np.mean(r.replicates.distance_to_pooled**2) ** 0.5 / error for r in results
        )
        rows.append(
            {
                "b": bits,
                "shift": shift,
                "floor × 2^b": literal * 2**bits,
                "differences": differences,
            }
        )
    show("Distance in standard errors after 8 rounded rounds", rows)
    ring = workers(10, 30, 200, {"kind": "logistic", "theta": [0.5] * 5}, literal=False, rounds=20)
    lossy = simnet.sweep(
        ring | {"graph": {"kind": "ring", "agents": 10}},
        vary={"protocol.rounds": [0, 20], "link.loss": [0, 0.02, 0.05, 0.2, 0.5]},
    )
    show("Under loss", lossy.summary[["protocol.rounds", "link.loss", "error", "pooled_error"]])
    ten = {"kind": "logistic", "theta": [0.5, *[0.5, -0.5] * 4, 0.5], "features": "uniform"}
    singles = [
        simnet.run(
            workers(100, 80, 200, ten, curvature="single", rounds=40, literal=literal)
        ).summary
        for literal in (True, False)
    ]
    show("single at m = 8p, literal and not", pd.concat(singles)[["failed", "converged"]])


def frontier():
    """The slope of log(√N · distance) on log N: negative inside the frontier, positive outside."""
    protocols = {
        "average": {"rounds": 0},
        "single": {"curvature": "single"},
        "stale": {"curvature": "stale"},
        "exact": {},
    }
    designs = [
        (1, [16, 48, 144], 2000),
        (2, [16, 32, 64], 400),
        (3, [12, 20, 32], 100),
    ]
    data, slopes = (
        {"kind": "exponential", "theta": [1], "power": 4},
        {name: [] for name in protocols},
    )
    choices = [
        {"kind": "newton", "literal": True, "rounds": 1, **each} for each in protocols.values()
    ]
    for power, sizes, replicates in designs:
        tables = [
            simnet.sweep(
                workers(m**power, m, replicates, data), vary={"protocol": choices}
            ).replicates
            for m in sizes
        ]
        distances = [
            np.log(table.distance_to_pooled).groupby(table.cell).mean() for table in tables
        ]
        for name, slope in zip(
            protocols, np.polyfit((power + 1) * np.log(sizes), distances, 1)[0], strict=True
        ):
            slopes[name].append(slope + 0.5)
    alphas = [power / (power + 1) for power, _, _ in designs]
    show("Frontier slopes", {"α": alphas, **slopes})
    with matplotlib.rc_context(SETTINGS):
        figure = Figure(figsize=(7, 4.2))
        axes = figure.subplots()
        axes.axhline(0, color="black", linewidth=0.8)
        for (name, values), colour, marker in zip(slopes.items(), COLOURS, MARKERS, strict=False):
            axes.plot(alphas, values, marker=marker, color=colour, label=name)
        axes.set_xticks(alphas, ["1/2", "2/3", "3/4"])
        axes.set(
            xlabel="α = log K / log N", ylabel="Slope of log(√N · distance to pooled) on log N"
        )
        figure.legend(loc="outside right upper")
    save(figure, "frontier")


def true_minimum(scenario, target, most):
    """The first S, on a grid of 2%, at which the agent with the most uneven weights has 95%."""
    stops = np.unique(np.geomspace(0.3 * most, 1.05 * most, 64).astype(int))
    settings = {
        "steps": int(stops[-1]),
        "record_every": int(stops[-1]),
        "protocol.period": 1,
        "target": target,
    }
    (cell,) = expand(Document.load(scenario), sweep=False)
    power = np.linalg.matrix_power(
        cell.network.weights.matrix(dense=True), cell.scenario.protocol.rounds
    )
    agents = simnet.sweep(scenario, stop=stops, set=settings, plots=False).agents
    worst = agents[agents.agent == str(np.sum(power**2, axis=1).argmax())]
    return stops[worst.within_target.to_numpy() >= 0.95].min()


def tightness():
    ring = {"graph": {"kind": "ring", "agents": 6}, "replicates": 4000, "steps": 3000}
    ring |= {"data": {"kind": "linear", "theta": [[1.6, 0.3], [0.8, 0.3]], "sigma_x": 3}}
    ring |= {"protocol": {"kind": "consensus", "period": 10, "rounds": 38}}
    sparse = {"graph": {"kind": "random_regular", "agents": 300, "degree": 4}, "replicates": 1000}
    sparse |= {"protocol": ring["protocol"] | {"rounds": 8}}
    grid = sparse | {"graph": {"kind": "grid", "agents": 225}}

    def with_data(**changes):
        return ring | {"data": ring["data"] | changes, "replicates": 1000}

    cases = {
        "ring6": (ring, 0.02),
        "300 agents of degree 4, T = 8": (ring | sparse, 0.01),
        "15 × 15 grid, T = 8": (ring | grid, 0.018),
        "20 features, 1 output": (with_data(theta={"shape": [1, 20]}), 0.04),
        "20 features, 20 outputs": (with_data(theta={"shape": [20, 20]}), 0.06),
        "means of 3 at every agent": (with_data(mean=3), 0.02),
        "means from −3 to 3, T = 2": (
            with_data(mean={"kind": "spread", "low": -3, "high": 3})
            | {"protocol": ring["protocol"] | {"rounds": 2}},
            0.02,
        ),
        "a mean of 6 in one feature an agent": (
            with_data(mean={"kind": "one_feature", "low": 0, "high": 6}),
            0.012,
        ),
    }
    rows = []
    for name, (scenario, target) in cases.items():
        planned = simnet.plan(scenario, target=target, check=False).stop
        settings = {
            "protocol.stop": {"target": target},
            "steps": 2 * planned,
            "record_every": 2 * planned,
        }
        known, unknown = (
            simnet.run(scenario, set=settings | {"assume": assume}).summary.iloc[0]
            for assume in (None, {"sigma_x": 3, "mean_norm": 9 * ("mean" in scenario["data"])})
        )
        online = min(known.stop_step, planned)
        least = true_minimum(scenario, target, online)
        steps = {"planned": planned, "online": known.stop_step, "unknown noise": unknown.stop_step}
        rows.append(
            {"case": name, "ε": target, "minimum": least}
            | steps
            | {f"{k} ratio": v / least for k, v in steps.items()}
            | {"coverage": known.within_target}
        )
    show("Tightness at 95%", rows)


if __name__ == "__main__":
    parts = [examples, shootout, coordinator, frontier, tightness]
    for part in [globals()[name] for name in sys.argv[1:]] or parts:
        part()
