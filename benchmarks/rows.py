"""The rows of the benchmark table."""

from dataclasses import dataclass, field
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


def against_numpy(name, *sizes, period=20, rounds=10, every=None, **sections):
    every = every or sizes[1] // 200
    script = rival("NumPy script", "numpy_script", *sizes, period, rounds, every)
    return Row(name, ring(*sizes, period, rounds, every, **sections), [script, floor(*sizes)])


def regular(agents, steps, **link):
    graph = {"kind": "random_regular", "agents": agents, "degree": 4}
    return ring(1, steps, agents, 10, 1, 10, 10, graph=graph, link={"latency": "1 ms", **link})


def workers(family, count, rows, parameters, **protocol):
    data = {"kind": family, "theta": np.resize([0.3, -0.3], parameters).tolist()}
    graph = {"kind": "star", "agents": count}
    return {"replicates": 1, "steps": rows, "graph": graph, "data": data, "protocol": protocol}


def ring6(**changes):
    return yaml.safe_load((ROOT / "scenarios" / "ring6.yaml").read_text("utf-8")) | changes


def write_table(path, rows, sites):
    import pandas as pd

    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 4)).round(5), columns=[*"uvwy"])
    table.assign(site=sites(rng, rows)).to_csv(path, index=False)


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


def targets(baselines):
    numpy_sweep, plain_simpy = (
        str(baselines / name) for name in ("numpy_sweep.py", "plain_simpy.py")
    )
    lossy = {"loss": 0.05, "jitter": "0.5 ms"}
    yield Row(
        "ring6 sweep, 2,000 replicates",
        ring6(replicates=2000, sweep=AS_IN_THE_SCRIPT),
        [Rival("numpy_sweep.py", [numpy_sweep, 2000]), floor(2000, 3000, 6, 2, 2)],
        "sweep",
    )
    yield Row(
        "agents engine, 100 agents",
        regular(100, 1000),
        [Rival("plain_simpy.py", [plain_simpy, 1000])],
        options={"engine": "agents"},
    )
    yield Row(
        "10,000 agents, loss and jitter",
        regular(10_000, 1000, **lossy),
        [Rival("plain_simpy.py", [plain_simpy, 1000], 0.01)],
    )
    yield Row(
        "100,000 agents, 100 steps",
        regular(100_000, 100, **lossy) | {"record_every": 5},
        [Rival("plain_simpy.py", [plain_simpy, 1000], 0.01)],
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
    yield against_numpy("Θ 2 × 2, 10 replicates", 10, 1000, 6, 2, 2)
    yield against_numpy("Θ 3 × 3", 500, 3000, 6, 3, 3, every=20)
    yield against_numpy("Θ 8 × 8", 100, 3000, 6, 8, 8, every=20)
    yield against_numpy("Θ 20 × 20", 30, 3000, 6, 20, 20, every=20)
    yield against_numpy("200 features", 2, 4000, 6, 200, 1)
    yield against_numpy("record_every: 1", 100, 3000, 6, 2, 2, every=1)
    yield against_numpy("ζ = 1", 500, 3000, 6, 2, 2, period=1, every=20)
    yield against_numpy("a million steps", 10, 1_000_000, 6, 2, 2)
    dense = against_numpy("dense graph of 1,000", 10, 1000, 1000, 3, 1)
    dense.scenario["graph"] = {"kind": "erdos_renyi", "agents": 1000, "probability": 0.5}
    yield dense
    axes = {"protocol.period": [*range(1, 101)], "protocol.stop": [*range(30, 3001, 30)]}
    one_period = rival("NumPy script", "numpy_script", 100, 3000, 6, 2, 2, 50, 38, 20, share=0.01)
    yield Row("10,000 cells", ring6(replicates=100, sweep=axes), [one_period], "sweep")
    lossy = ring(
        1000, 3000, 6, 2, 2, every=20, link={"latency": "2 ms", "bandwidth": 250_000, "loss": 0.1}
    )
    rivals = [
        rival(name, script, 10, 3000, 20, 10, 10, share=0.01)
        for name, script in [("tvopt", "tvopt_ring"), ("ns.py", "ns_py_ring")]
    ]
    script = rival("NumPy script", "numpy_script", 1000, 3000, 6, 2, 2, 20, 10, 20, 10)
    yield Row("10% loss, 1,000 replicates", lossy, [script, *rivals])


def kinds():
    sizes = 200, 2000, 20, 4, 1
    script = rival("NumPy script", "numpy_script", *sizes, 20, 10, 10)
    for kind in (
        "consensus",
        "tracking",
        "push_sum",
        "tree",
        "residual",
        "diffusion_lms",
        "diffusion_rls",
        "innovations",
    ):
        protocol = {"kind": kind, "period": 20} | (
            {} if kind in ("tree", "residual") else {"rounds": 10}
        )
        yield Row(kind, ring(*sizes, protocol=protocol), [script, floor(*sizes)])
    yield Row(
        "gossip",
        ring(1, 2000, 20, 4, 1, protocol="gossip"),
        [rival("simpy script", "simpy_gossip", 20, 2000, 4)],
    )
    for codec in (
        "float32",
        {"kind": "significant", "bits": 12},
        {"kind": "shared_exponent", "bits": 12},
    ):
        protocol = {"kind": "consensus", "period": 20, "rounds": 10, "codec": codec}
        yield Row(
            f"codec {codec if codec == 'float32' else codec['kind']}",
            ring(*sizes, protocol=protocol),
            [script],
        )
    system = {"kind": "system", "A": [[0.5]], "B": [[1]], "C": [[1]], "horizon": 4}
    yield Row("data system", ring(*sizes, data=system), [script, floor(*sizes)])
    for family, kind in [("probit", "newton"), ("poisson", "csl"), ("logistic", "aee")]:
        fits = rival("statsmodels", "statsmodels_fits", family, 4000, 300, 6, 1)
        yield Row(f"{kind}, {family}", workers(family, 4000, 300, 6, kind=kind), [fits])
    rate = {"data": {"kind": "exponential", "theta": [2]}}
    yield Row(
        "pooling, exponential",
        workers("", 50_000, 200, 1, kind="pooling") | rate,
        [floor(1, 200, 50_000, 1, 1)],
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
    yield Row(
        "table of 5 million rows",
        table,
        [rival("pandas script", "pandas_table", "table.csv")],
        prepare=lambda: write_table("table.csv", 5_000_000, lambda rng, n: rng.integers(0, 200, n)),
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


def in_parallel():
    """Timed by the wall clock, against one worker."""
    yield "two workers, 20,000 replicates", ring6(replicates=20_000)
    yield "two workers, 30,000 steps", ring6(replicates=4000, steps=30_000, record_every=200)
