import json
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, MOLENE, cell_of, dense_weights, final, needs_data, refusal, small

import simnet
from simnet.network.spanning_tree import spanning_tree

XIAO_BOYD = [
    pair.split("-")
    for pair in [
        "1-2",
        "2-3",
        "3-4",
        "1-5",
        "2-8",
        "2-4",
        "5-6",
        "5-7",
        "3-7",
        "4-8",
        "6-7",
        "7-8",
        "2-7",
    ]
]
ONE_WAY = {"kind": "push_sum", "rounds": 1}


def topology_of(graph, **sections):
    return cell_of(small(graph=graph, **sections)).network.topology


def links_of(topology):
    return {
        (topology.names[a], topology.names[b])
        for a, b in zip(topology.sender, topology.receiver, strict=True)
    }


def both_ways(edges):
    return {pair for a, b in edges if a != b for pair in [(str(a), str(b)), (str(b), str(a))]}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ring", nx.cycle_graph(12)),
        ("path", nx.path_graph(12)),
        ("star", nx.star_graph(11)),
        ("complete", nx.complete_graph(12)),
        ("grid", nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4))),
        ("torus", nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 4, periodic=True))),
    ],
)
def test_regular_families(kind, expected):
    assert links_of(topology_of({"kind": kind, "agents": 12})) == both_ways(expected.edges)


RANDOM = [{"kind": k} for k in ("erdos_renyi", "geometric", "small_world", "scale_free")]
RANDOM += [{"kind": "random_regular", "degree": 4}, {"kind": "erdos_renyi", "probability": 0.3}]


@given(
    st.sampled_from(RANDOM),
    st.integers(6, 30),
    st.integers(0, 99),
    st.sampled_from(["metropolis", "max_degree", "best_constant"]),
)
def test_random_graphs_are_connected_and_their_weights_average(graph, agents, seed, rule):
    cell = cell_of(small(graph=graph | {"agents": agents}, seed=seed, weights=rule))
    topology, weights = cell.network.topology, dense_weights(cell)
    reference = nx.Graph(links_of(topology))
    assert len(reference) == agents
    assert nx.eccentricity(
        reference, str(spanning_tree(topology, np.zeros(topology.links), None).root)
    ) == nx.radius(reference)
    np.testing.assert_allclose(weights, weights.T)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    rho = np.linalg.norm(weights - 1 / agents, 2)
    assert cell.network.weights.rho == pytest.approx((rho, rho), abs=1e-12)
    assert rho < 1


@pytest.mark.parametrize(
    ("graph", "rule", "rho", "digits"),
    [
        ({"kind": "edges", "edges": XIAO_BOYD}, "fastest", 0.643331, 6),
        ({"kind": "edges", "edges": XIAO_BOYD}, "best_constant", 0.7119, 4),
        ({"kind": "edges", "edges": XIAO_BOYD}, "metropolis", 0.81255, 5),
        ({"kind": "ring", "agents": 6}, "fastest", 0.6, 6),
    ],
)
def test_published_values_of_rho(graph, rule, rho, digits):
    assert round(simnet.check(small(graph=graph, weights=rule)).rho.high, digits) == rho


@pytest.mark.parametrize("rule", ["metropolis", "best_constant"])
@pytest.mark.parametrize(
    "graph", [{"kind": "ring"}, {"kind": "star"}, {"kind": "random_regular", "degree": 4}]
)
def test_the_interval_for_a_large_graph_holds_rho(graph, rule):
    cell = cell_of(small(graph=graph | {"agents": 1100}, weights=rule))
    low, high = cell.network.weights.rho
    assert (
        low - 1e-9
        <= np.abs(np.linalg.eigvalsh(dense_weights(cell) - 1 / 1100)).max()
        <= high + 1e-9
    )
    assert high - low < 0.01
    assert high < 1


def from_file(name, text, **options):
    Path(name).write_bytes(text.encode())
    return {"kind": "file", "path": name, **options}


PATH = [("0", "1"), ("1", "2"), ("2", "3")]


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n2 3\n",
        "# comment\n0\t1\n\n1\t2\n2\t3",
        "\ufeffSource;Target\r\n0;1\r\n1;2\r\n;\r\n2;3\r\n",
        "My network\n\nweight, to, from\n1,1,0\n1,2,1\n1,3,2\n",
        "left,right\n0,1\n1,2\n2,3\n",
        "0,1\n1,0\n1,2\n2,2\n2,3\n2,3\n",
        "0 1 {}\n1 2 {'weight': 2}\n2 3 {}\n",
        "0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n",
        "1;0,5;0;0\n0,5;1;2;0\n0;2;1;1\n0;0;1;1\n",
        ",0,1,2,3\n0,,1,,\n1,1,,1,\n2,,1,,1\n3,,,1,\n",
        "0,1,2,3\n0,1,0,0\n1,0,1,0\n0,1,0,1\n0,0,1,0\n",
        "0,1,0,0,\n1,0,1,0,\n0,1,0,1,\n0,0,1,0,\n",
        "id,0,1,2,3,\n1,1,0,1,0,\n0,0,1,0,0,\n2,0,1,0,1,\n3,0,0,1,0,\n",
        "0 1 0.1\n1 2 0.1\n2 3 0.2\n",
        "0 1 0.1 5\n1 2 0.1 5\n2 3 0.2 5\n3 2 0.1 5\n",
        "0,1\n1,2\n2,3\n",
        "0,1E+00,0,0\n1,0.0,1,0\n0,1E+00,0,1\n0,0.0,1,0\n",
        "# source target weight\n0 1 1\n1 2 1\n2 3 1\n",
        "source,target\n0,1\n# spare, 3\n1,2\n2,3\n",
        "Links from sensors to hub\n0 1\n1 2\n2 3\n",
    ],
)
def test_the_same_path_however_it_is_written(text):
    assert links_of(topology_of(from_file("g.csv", text))) == both_ways(PATH)


@pytest.mark.parametrize("suffix", ["graphml", "gml", "json", "links.json", "txt"])
def test_files_that_networkx_writes_keep_each_links_values(suffix):
    graph = nx.path_graph(4)
    graph.edges[1, 2].update(latency=0.25, loss=0.5)
    if suffix.endswith("json"):
        key = "links" if suffix.startswith("links") else "edges"
        Path(f"g.{suffix}").write_text(json.dumps(nx.node_link_data(graph, edges=key)))
    else:
        getattr(nx, f"write_{suffix.replace('txt', 'edgelist')}")(graph, f"g.{suffix}")
    network = cell_of(
        small(graph={"kind": "file", "path": f"g.{suffix}"}, link={"latency": 1})
    ).network
    assert links_of(network.topology) == both_ways(PATH)
    assert (network.table.latency.ravel() / 1e9).tolist() == [1, 1, 0.25, 0.25, 1, 1]
    assert network.table.loss.ravel().tolist() == [0, 0, 0.5, 0.5, 0, 0]


def test_columns_and_units_can_be_mapped():
    text = "a;b;Delay;pdr\n007;NA;2,5;90\nNA;x;1 s;\n"
    columns = {"source": "a", "target": "b", "latency": "delay", "delivery": "pdr"}
    graph = from_file("g.csv", text, columns=columns, units={"latency": "ms", "delivery": "%"})
    network = cell_of(small(graph=graph)).network
    assert network.topology.names == ["007", "NA", "x"]
    assert network.table.latency.ravel().tolist() == [2_500_000] * 2 + [10**9] * 2
    assert network.table.loss.ravel() == pytest.approx([0.1, 0.1, 0, 0])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.csv", "", "no rows"),
        ("g.csv", "source,target\n", "no rows"),
        ("g.csv", "0,1.0\n1,2.0\n2,0.0\n", "look like one agent"),
        (
            "g.csv",
            ",a,b,x\na,0,1,1\nb,1,0,1\nc,1,1,0\n",
            "names its rows and its columns differently",
        ),
        ("g.csv", "source,target\n0,1\n1,\n", "line 3"),
        ("g.csv", "source,target,loss\n0,1,20\n", "line 2: loss is '20'"),
        ("g.csv", "source,target,latency\n0,1,fast\n", "line 2: latency is 'fast'"),
        ("g.csv", "0,1\n2,3\n3,4\n", "{2, 3, 4}, {0, 1}"),
        ("g.csv", "0,2,1\n3,0,4\n1,2,0\n", "format: adjacency"),
        ("g.csv", "0,1,0,1\n1,0,1,0\n0,1,0,1\n", "Make it square"),
        ("g.csv", ",a,b,c\na,0,n/a,1\nb,1,0,1\nc,1,1,0\n", "line 2: column 'b' holds 'n/a'"),
        ("g.csv", "node_from,node_to\nann,bob\nbob,cy\n", "columns: {source"),
        ("g.csv", "source;target;bandwidth\na;b;250.000\n", "thousands separator"),
        ("g.csv", "0,1,1,0\n1,0,1\n1,1,0,1\n0,0,1,0\n", "line 2"),
        ("g.gml", "graph [ node [ id 0 ] ]", "no links"),
        ("g.gml", "graph [ node [", "not valid gml"),
        ("g.graphml", "<graphml>", "not valid graphml"),
        (
            "g.json",
            '{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 1, "target": 2}]}',
            "'1' is not among the ids",
        ),
    ],
)
def test_bad_graph_files_are_refused_for_the_true_reason(name, text, cause):
    assert cause in refusal(small(graph=from_file(name, text)))


def test_one_cell_settles_the_decimal_mark_of_all_link_values():
    text = "source;target;bandwidth;latency;loss %\na;b;250.000;0,5;1\nb;c;9 600;0,25;2\n"
    network = cell_of(small(graph=from_file("g.csv", text))).network
    assert network.table.bandwidth.ravel().tolist() == [250_000] * 2 + [9600] * 2
    assert "loss %" in network.topology.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "Lab motes, spring 2004\n1 0.5 0\n2 1.5 0\n3 9 0\n",
        "1 0,5 0\n2 1,5 0\n3 9 0,0\n",
        "# id x y\n1 .5 0\n2 1.5 0\n3 9 0\n",
    ],
)
def test_positions_without_a_plain_header(text):
    Path("p.txt").write_text(text)
    topology = topology_of({"kind": "positions", "path": "p.txt", "nearest": 1})
    assert topology.positions[:, 0].tolist() == [0.5, 1.5, 9]


def test_latency_follows_the_great_circle():
    Path("p.csv").write_text(
        "city,Latitude,Longitude\nParis,48.8566,2.3522\nLondon,51.5074,-0.1278\n"
    )
    graph = {"kind": "positions", "path": "p.csv", "km_per_second": 1000}
    latency = cell_of(small(graph=graph | {"radius": "344 km"})).network.table.latency
    assert latency[0, 0] / 1e6 == pytest.approx(343.56, abs=0.05)
    assert "disconnected" in refusal(small(graph=graph | {"radius": "343 km"}))


@needs_data
@pytest.mark.parametrize("suffix", ["gml", "graphml"])
@pytest.mark.parametrize(
    "name", ["Abilene", "Airtel", "Arpanet19728", "DeutscheTelekom", "Geant2012", "Interoute"]
)
def test_topology_zoo(name, suffix):
    text = (DATA / "zoo" / f"{name}.gml").read_text()
    expected = nx.Graph(both_ways(re.findall(r"source (\d+)\s+target (\d+)", text)))
    graph = {"kind": "file", "path": DATA / "zoo" / f"{name}.{suffix}", "km_per_second": 200_000}
    if name == "DeutscheTelekom":
        assert "its 4 parts" in refusal(small(graph=graph))
        graph["largest"] = True
        expected = expected.subgraph(max(nx.connected_components(expected), key=len))
    else:
        assert len(expected) == text.count("node [")
    topology = topology_of(graph)
    assert links_of(topology) == both_ways(expected.edges)
    assert any("parallel" in note for note in topology.notes) == (name in ("Airtel", "Interoute"))
    assert 0 < final(small(graph=graph)).lag < 0.5


@needs_data
def test_grenoble_keeps_its_one_way_links_for_push_sum():
    path = DATA / "grenoble" / "grenoble_links.csv"
    graph, table = (
        {"kind": "file", "path": path, "columns": {"delivery": "pdr"}},
        pd.read_csv(path, dtype=str),
    )
    assert links_of(topology_of(graph, protocol=ONE_WAY)) == set(
        zip(table.src, table.dst, strict=True)
    )
    assert topology_of(graph).links == 477 - 9
    summary = final(small(graph=graph, protocol=ONE_WAY, replicates=10))
    assert summary.delivered / summary.messages == pytest.approx(
        table.pdr.astype(float).mean(), abs=0.01
    )


@needs_data
def test_intel_lab_by_radius():
    path = DATA / "intel" / "mote_locs.txt"
    places = {int(row[0]): row[1:] for row in np.loadtxt(path)}
    expected = nx.random_geometric_graph(places, 7, pos=places)
    assert links_of(topology_of({"kind": "positions", "path": path, "radius": 7})) == both_ways(
        expected.edges
    )


@needs_data
def test_roads_has_one_isolated_sensor():
    graph = {"kind": "file", "path": DATA / "roads" / "los_adj.csv"}
    assert "{26}" in refusal(small(graph=graph))
    expected = both_ways(np.argwhere(np.loadtxt(graph["path"], delimiter=",")))
    assert links_of(topology_of(graph | {"largest": True})) == expected


@needs_data
def test_molene_on_the_positions_of_its_stations():
    graph = {"kind": "positions", "path": DATA / "molene" / "molene_stations.csv", "nearest": 4}
    scenario = {"graph": graph, "data": MOLENE, "protocol": {"kind": "tree", "period": 24}}
    assert "only_in_graph: true" in refusal(scenario)
    results = simnet.run(scenario, set={"data.only_in_graph": True})
    assert len(results.agents) == 49
    assert (
        simnet.check(
            scenario, set={"data.only_in_graph": True, "graph.only_with_data": True}
        ).agents
        == 32
    )
    assert results.summary.error[0] < 1e-6
    assert "Set aside" in results.notes[0]
