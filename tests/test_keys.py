"""Keys and units of a scenario do what the manual says, as seen in the results."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import yaml
from support import command, final, refusal, samples_of, small, write_table

import simnet


def graph_of(graph):
    links = simnet.run(small(graph=graph, steps=1, replicates=1)).links
    return nx.Graph(zip(links.sender.map(int), links.receiver.map(int), strict=True))


def test_the_keys_of_generated_graphs():
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(2, 6))
    for keys in (
        {"rows": 2, "agents": 12},
        {"columns": 6, "agents": 12},
        {"rows": 2, "columns": 6},
    ):
        assert nx.utils.graphs_equal(graph_of({"kind": "grid", **keys}), nx.Graph(grid.edges))
    assert graph_of({"kind": "scale_free", "agents": 40, "attach": 3}).size() == 3 * 37
    for rewire in (0, 0.5):
        edges = graph_of(
            {"kind": "small_world", "agents": 100, "degree": 6, "rewire": rewire}
        ).edges
        assert len(edges) == 300
        assert np.mean([3 < abs(a - b) < 97 for a, b in edges]) == pytest.approx(rewire, abs=0.08)


@pytest.mark.parametrize(
    ("keys", "density"),
    [
        ({"kind": "erdos_renyi"}, 2 * np.log(150) / 150),
        ({"kind": "erdos_renyi", "probability": 0.3}, 0.3),
        # The chance that two points of the unit square are within r = 0.4.
        ({"kind": "geometric", "radius": 0.4}, np.pi * 0.4**2 - 8 / 3 * 0.4**3 + 0.4**4 / 2),
    ],
)
def test_the_density_of_random_graphs(keys, density):
    assert nx.density(graph_of(keys | {"agents": 150})) == pytest.approx(density, rel=0.1)


def test_the_nearest_places_in_three_dimensions():
    places = np.random.default_rng(0).random((20, 3))
    write_table("p.csv", dict(zip("xyz", places.T, strict=True)))
    nearest = np.argsort(np.linalg.norm(places - places[:, None], axis=2))[:, 1:4]
    expected = nx.Graph(dict(enumerate(nearest.tolist())))
    graph = graph_of({"kind": "positions", "path": "p.csv", "nearest": 3})
    assert nx.utils.graphs_equal(graph, expected)


def test_max_degree_weights():
    graph = nx.lollipop_graph(4, 3)
    weights = np.eye(7) - nx.laplacian_matrix(graph).toarray() / (1 + 4)
    scenario = small(graph={"kind": "edges", "edges": list(graph.edges)}, weights="max_degree")
    assert simnet.check(scenario).rho.high == pytest.approx(np.linalg.norm(weights - 1 / 7, 2))


@pytest.mark.parametrize(("root", "hops"), [(None, 2), (3, 3), (0, 4)])
def test_a_tree_is_as_deep_as_its_root_makes_it(root, hops):
    protocol = {"kind": "tree", "period": 20, "root": root}
    scenario = small(graph={"kind": "path", "agents": 5}, link={"latency": 1}, protocol=protocol)
    assert final(scenario).lag == 2 * hops


STEP, FEATURE, AGENT = np.ogrid[1:21, :3, :4]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ({"kind": "spread"}, 1 + AGENT),
        ({"kind": "one_feature"}, np.where(FEATURE == AGENT % 3, 4, 1)),
        ({"kind": "ramp", "steps": 6}, np.minimum(1 + STEP / 2, 4)),
        (
            {"kind": "wave", "period": 7},
            2.5 + 1.5 * np.sin(2 * np.pi * (STEP / 7 + AGENT / 4 + FEATURE / 6)),
        ),
    ],
)
def test_patterns(pattern, expected):
    mean = pattern | {"low": 1, "high": 4}
    x = samples_of(small(data={"kind": "linear", "theta": [1, 1, 1], "sigma_x": 0, "mean": mean})).x
    np.testing.assert_allclose(x[..., 0], expected + np.zeros((20, 3, 4)))


def test_rows_end_each_agents_samples():
    x = samples_of(small(data=small()["data"] | {"rows": [0, 7, 20, 13]})).x[:, 0, :, 0]
    np.testing.assert_array_equal(x != 0, STEP[:, 0] <= [0, 7, 20, 13])


def test_a_negative_count_is_refused_with_its_line():
    path = write_table("t.csv", {"x": [1, 2, 3, 4], "y": [2, 0, -1, 3]})
    data = {"kind": "table", "path": path, "features": ["x"], "response": "y", "family": "poisson"}
    assert "line 4: y is -1" in refusal(small(data=data, steps=None, protocol="newton"))


@pytest.mark.parametrize(
    ("key", "units"),
    [
        ("latency", {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}),
        ("bandwidth", {"bit/s": 1, "kbps": 1e3, "Mb/s": 1e6, "Gbit/s": 1e9, "B/s": 8, "kB/s": 8e3}),
        ("joules_per_frame", {"J": 1, "mJ": 1e-3, "uJ": 1e-6, "nJ": 1e-9}),
    ],
)
def test_units(key, units):
    values = [f"5 {unit}" for unit in units]
    column = simnet.sweep(small(steps=1), vary={f"link.{key}": values}).summary[f"link.{key}"]
    np.testing.assert_allclose(column, 5 * np.array([*units.values()]))


def test_a_budget_in_kilobytes_counts_thousands():
    Path("s.yaml").write_text(yaml.safe_dump(small()))
    done = command("sweep", "s.yaml", "--zeta", "5,10", "--budget", "2.55kB", "--no-plots")
    assert "within 2,550 bytes" in done.stdout
