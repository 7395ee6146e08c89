"""The rows of the benchmark table."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import yaml

ROOT = Path(__file__).parent.parent
RIVALS = str(Path(__file__).with_name("rivals.py"))
AS_IN_THE_SCRIPT = {
    "protocol.period": [5, 10, 20, 50, 100],
    "protocol.stop": [100, 200, 400, 800, 1620, 3000],
}


@dataclass
class Rival:
    """`share` is the part of simnet's work that the command does; its time is scaled up to all."""

    name: str
    command: list
    share: float = 1


@dataclass
class Row:
    name: str
    scenario: dict
    rivals: list
    command: str = "run"
    options: dict = field(default_factory=dict)
    #: Makes the input files, in the working folder.
    prepare: object = None
    plugin: str | None = None
    #: A column of the summary to give as a rate, in place of a rival.
    per_second: str | None = None


def rival(name, *arguments, share=1):
    return Rival(name, [RIVALS, *arguments], share)


def ring(
    replicates, steps, agents, features, outputs, period=20, rounds=10, every=None, **sections
):
    return {
        "replicates": replicates,
        "steps": steps,
        "record_every": every or steps // 200,
        "graph": {"kind": "ring", "agents": agents},
        "link": {"latency": "2 ms", "bandwidth": "100 Mbit/s"},
        "data": {"kind": "linear", "theta": {"shape": [outputs, features]}},
        "protocol": {"kind": "consensus", "period": period, "rounds": rounds},
        **sections,
    }


def floor(*sizes):
    return rival("floor", "floor", *sizes)


def against_numpy(name, *sizes, period=20, every=None, loss=0, **sections):
    every = every or sizes[1] // 200
    script = rival("NumPy script", "numpy_script", *sizes, period, 10, every, loss)
    scenario = ring(*sizes, period, 10, every, **sections)
    scenario["link"] |= {"loss": loss / 100}
    return Row(name + f", {loss}% loss" * bool(loss), scenario, [script])


def regular(agents, steps, **link):
    graph = {"kind": "random_regular", "agents": agents, "degree": 4}
    return ring(1, steps, agents, 10, 1, 10, 10, graph=graph, link={"latency": "1 ms", **link})


def workers(family, count, rows, parameters, **protocol):
    data = {"kind": family, "theta": np.resize([0.3, -0.3], parameters).tolist()}
    graph = {"kind": "star", "agents": count}
    return {"replicates": 1, "steps": rows, "graph": graph, "data": data, "protocol": protocol}


def ring6(**changes):
    return yaml.safe_load((ROOT / "scenarios" / "ring6.yaml").read_text("utf-8")) | changes


def write_table(path, rows, sites, **dialect):
    import pandas as pd

    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 4)).round(5), columns=[*"uvwy"])
    table.assign(site=sites(rng, rows)).to_csv(path, index=False, **dialect)


def write_graph(path):
    import json

    graph = nx.random_regular_graph(4, 30_000, seed=0)
    suffix = path.rpartition(".")[2]
    if suffix == "json":
        Path(path).write_text(json.dumps(nx.node_link_data(graph, edges="edges")))
    elif suffix == "positions":
        np.savetxt(path, [(i, i % 200, i // 200) for i in range(30_000)], "%d")
    else:
        getattr(nx, f"write_{suffix}")(graph, path)


def targets():
    lossy = {"loss": 0.05, "jitter": "0.5 ms"}
    yield Row(
        "ring6 sweep, 10,000 replicates",
        ring6(replicates=10_000, sweep=AS_IN_THE_SCRIPT),
        [rival("NumPy sweep", "numpy_sweep", 10_000)],
        "sweep",
    )
    script = rival("simpy script", "simpy_consensus", 1000)
    yield Row(
        "agents engine, 100 agents", regular(100, 1000), [script], options={"engine": "agents"}
    )
    script = rival("simpy script", "simpy_consensus", 1000, share=0.01)
    yield Row("10,000 agents, loss and jitter", regular(10_000, 1000, **lossy), [script])
    yield Row(
        "100,000 agents, 100 steps", regular(100_000, 100, **lossy) | {"record_every": 5}, [script]
    )
    radios = {"graph": {"kind": "grid", "agents": 1024}, "link": {"preset": "ieee802154"}}
    yield Row(
        "csma on a 32 × 32 grid",
        ring(10, 1000, 1024, 2, 1, 50, 10, step_time="1 min", **radios),
        [],
        per_second="frames",
    )
    yield Row("check, ring of 100,000", ring(1, 1000, 100_000, 10, 1), [], "check")
    newton = workers("logistic", 4096, 256, 10, kind="newton", pilot_order=2, rounds=2)
    yield Row(
        "newton, 4,096 logistic workers",
        newton,
        [rival("statsmodels", "statsmodels_fits", "logistic", 4096, 256, 10, 2)],
    )
    yield Row(
        "plan, 10,000 agents", regular(10_000, 1000), [], "plan", {"target": 0.05, "check": False}
    )


def shapes():
    yield against_numpy("small job: Θ 2 × 2, 10 replicates", 10, 1000, 6, 2, 2)
    yield against_numpy("Θ 3 × 3", 4000, 3000, 6, 3, 3, every=20)
    yield against_numpy("Θ 8 × 8", 1250, 3000, 6, 8, 8, every=20)
    yield against_numpy("Θ 8 × 8", 1250, 3000, 6, 8, 8, every=20, loss=10)
    yield against_numpy("Θ 2 × 2", 7000, 3000, 6, 2, 2, every=20, loss=10)
    yield against_numpy("Θ 20 × 20", 350, 3000, 6, 20, 20, every=20)
    yield against_numpy("200 features", 16, 4000, 6, 200, 1)
    yield against_numpy("record_every: 1", 1000, 3000, 6, 2, 2, every=1)
    yield against_numpy("ζ = 1", 8000, 3000, 6, 2, 2, period=1, every=20)
    yield against_numpy("a million steps", 64, 1_000_000, 6, 2, 2)
    dense = {"kind": "erdos_renyi", "agents": 1000, "probability": 0.5}
    yield against_numpy("dense graph of 1,000", 100, 1000, 1000, 3, 1, graph=dense)
    axes = {"protocol.period": [*range(1, 101)], "protocol.stop": [*range(30, 3001, 30)]}
    one_period = rival("NumPy script", "numpy_script", 100, 3000, 6, 2, 2, 50, 38, 20, share=0.01)
    yield Row("10,000 cells", ring6(replicates=100, sweep=axes), [one_period], "sweep")
    rivals = [
        rival(name, script, 10, 3000, 20, 10, 10, share=0.01)
        for name, script in [("tvopt", "tvopt_ring"), ("ns.py", "ns_py_ring")]
    ]
    lossy = against_numpy("libraries", 1000, 3000, 6, 2, 2, every=20, loss=10)
    yield Row(lossy.name, lossy.scenario, rivals)
    for taps, replicates in [(64, 400), (128, 100)]:
        protocol = {"kind": "diffusion_lms", "step_size": 0.3 / taps}
        yield Row(
            f"LMS with {taps} taps",
            ring(replicates, 2000, 20, taps, 1, protocol=protocol),
            [rival("NumPy script", "numpy_lms", replicates, 2000, 20, taps, 10)],
        )


def kinds():
    sizes, mixing = (3000, 2000, 20, 4, 1), {"period": 20, "rounds": 10}
    mixers = "consensus tracking push_sum diffusion_lms diffusion_rls innovations"
    protocols = {kind: {"kind": kind, **mixing} for kind in mixers.split()}
    protocols |= {kind: {"kind": kind, "period": 20} for kind in ("tree", "residual")}
    protocols["codec float32"] = protocols["consensus"] | {"codec": "float32"}
    for codec in ("significant", "shared_exponent"):
        protocols[f"codec {codec}"] = protocols["consensus"] | {
            "codec": {"kind": codec, "bits": 12}
        }
    for loss, replicates in [(0, 3000), (10, 1500)]:
        for name, protocol in protocols.items():
            yield against_numpy(name, replicates, *sizes[1:], loss=loss, protocol=protocol)
    system = {"kind": "system", "A": [[0.5]], "B": [[1]], "C": [[1]], "horizon": 4}
    yield against_numpy("data system", *sizes, data=system)
    script = rival("simpy script", "simpy_gossip", 20, 20, 2000, 4)
    yield Row("gossip", ring(20, 2000, 20, 4, 1, protocol="gossip"), [script])
    yield Row(
        "send and receive",
        ring(20, 2000, 20, 4, 1, protocol="halving"),
        [script],
        plugin=str(Path(__file__).with_name("halving.py")),
    )
    for family, kind in [("probit", "newton"), ("poisson", "csl"), ("logistic", "aee")]:
        fits = rival("statsmodels", "statsmodels_fits", family, 4000, 300, 6, 1)
        yield Row(f"{kind}, {family}", workers(family, 4000, 300, 6, kind=kind), [fits])
    rate = {"data": {"kind": "exponential", "theta": [2]}}
    yield Row(
        "pooling, exponential",
        workers("", 50_000, 200, 1, kind="pooling") | rate,
        [floor(1, 200, 50_000, 1, 1)],
    )


def adaptive():
    protocol = {"kind": "diffusion_lms", "step_size": 0.3 / 4}
    yield Row(
        "adaptive: diffusion LMS",
        ring(2000, 2000, 20, 4, 1, protocol=protocol),
        [rival("NumPy script", "numpy_lms", 2000, 2000, 20, 4, 10)],
    )
    target = yaml.safe_load((ROOT / "scenarios" / "target.yaml").read_text("utf-8"))
    target |= {"sweep": [], "steps": 1000}
    yield Row(
        "adaptive: Kalman",
        target | {"replicates": 10_000},
        [
            rival("NumPy script", "numpy_kalman", 10_000, 1000, 0),
            rival("filterpy loop", "filterpy_loop", 20, 1000, share=0.002),
        ],
    )
    yield Row(
        "adaptive: Kalman, 20% loss",
        target | {"replicates": 1000, "link": {"loss": 0.2}},
        [rival("NumPy script", "numpy_kalman", 1000, 1000, 20)],
    )


def files():
    data = {
        "kind": "table",
        "path": "table.csv",
        "agent": "site",
        "features": [*"uvw"],
        "response": "y",
    }
    table = {
        "graph": "ring",
        "data": data,
        "protocol": {"kind": "consensus", "period": 100, "rounds": 10},
    }
    for name, separator, decimal in [("commas", ",", "."), ("semicolons", ";", ",")]:
        yield Row(
            f"table of 5 million rows, {name}",
            table | {"data": data | {"path": f"{name}.csv"}},
            [rival("pandas script", "pandas_table", f"{name}.csv", separator, decimal)],
            prepare=partial(
                write_table,
                f"{name}.csv",
                5_000_000,
                lambda rng, n: rng.integers(0, 200, n),
                sep=separator,
                decimal=decimal,
            ),
        )
    # By Zipf's law: the largest site has 38% of the rows, and most have under ten.
    yield Row(
        "skewed table, a million rows",
        {"graph": "star", "data": data | {"path": "skewed.csv"}, "protocol": "newton"},
        [rival("pandas script", "pandas_table", "skewed.csv")],
        prepare=lambda: write_table("skewed.csv", 10**6, lambda rng, n: rng.zipf(1.5, n) % 10_000),
    )
    for suffix in ("edgelist", "graphml", "gml", "json", "positions"):
        path = f"graph.{suffix}"
        graph = {"kind": "positions", "radius": 1.5} if suffix == "positions" else {"kind": "file"}
        scenario = ring(1, 200, 0, 1, 1, 200, 1, 200, graph=graph | {"path": path})
        yield Row(
            f"{suffix}, 30,000 agents",
            scenario,
            [rival("networkx script", "networkx_graph", path)],
            prepare=lambda path=path: write_graph(path),
        )
    yield Row(
        "ring6 with figures and report",
        ring6(),
        [rival("matplotlib script", "matplotlib_figures", 4)],
        "sweep",
        {"plots": True},
    )


def growth():
    """Each with a tenth of the size, as the rival."""
    yield "agents", ring(1, 200, 100_000, 2, 1, every=10), ring(1, 200, 10_000, 2, 1, every=10)
    yield "steps", ring(20, 500_000, 6, 2, 2), ring(20, 50_000, 6, 2, 2)
    yield "replicates", ring(10_000, 1000, 6, 2, 2), ring(1000, 1000, 6, 2, 2)


def parts():
    """Each against the plain run. It writes a file of contacts in the working folder."""
    graph = {"kind": "small_world", "agents": 20, "degree": 6, "rewire": 0}
    plain = ring(2000, 4000, 20, 3, 1, 50, 5, graph=graph)
    sums, lms = plain["protocol"], {"kind": "diffusion_lms", "period": 50, "rounds": 5}
    privacy = {"epsilon": 1, "delta": 1e-5, "x_bound": 3, "y_bound": 3}
    moving = {"kind": "waypoint", "radius": 0.5, "speed": [0.01, 0.03]}
    contacts = {"kind": "file", "path": "contacts.csv"}
    rng = np.random.default_rng(0)
    Path(contacts["path"]).write_text(
        "source,target,time,delivery\n"
        + "".join(
            f"{i},{(i + step) % 20},{time},{rng.random():.2f}\n"
            for time in range(0, 4000, 100)
            for i in range(20)
            for step in (1, 2, 3)
        )
    )
    changes = {
        "stuck sensor": {"faults": [{"agent": 0, "stuck": 0}]},
        **{lie: {"faults": [{"agent": 0, "lies": lie}]} for lie in ("flip", "noise", "little")},
        **{rule: {"protocol": sums | {"rule": rule}} for rule in ("clipped", "ios", "fit")},
        "trimmed": {"protocol": lms | {"rule": "trimmed"}},
        "privacy": {"protocol": sums | {"privacy": privacy}},
        "random links": {"graph": graph | {"changes": {"kind": "random", "up": 0.5}}},
        "links from a file": {"graph": graph | {"changes": contacts}},
        "waypoint": {"graph": graph | {"changes": moving}},
    }
    for name, change in changes.items():
        yield name, plain | change, plain | {"protocol": lms if name == "trimmed" else sums}


def in_parallel():
    """Timed by the wall clock, against one worker."""
    yield "two workers, 20,000 replicates", ring6(replicates=20_000)
    yield "two workers, 30,000 steps", ring6(replicates=4000, steps=30_000, record_every=200)
