"""Graph files as other programs write them give the graph that was meant, or the true cause."""

import json
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite
from support import refusal, small
from test_graphs import ONE_WAY, both_ways, from_file, links_of, topology_of

import simnet
from simnet.network.graphs.files import GraphFile
from simnet.network.graphs.positions import Positions


def read(name, text=None, agents=None, **options):
    if text is not None:
        Path(name).write_text(text)
    return GraphFile(path=name, **options).build(agents, 0)


def values_of(topology, key="latency"):
    ends = zip(topology.sender, topology.receiver, topology.link_values[key], strict=True)
    return {(topology.names[a], topology.names[b]): value for a, b, value in ends}


def as_json(convert, **options):
    return lambda graph, path: Path(path).write_text(json.dumps(convert(graph, **options)))


def by_pandas(**options):
    return lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path, **options)


WRITERS = {
    "g.graphml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.gml": lambda graph, path: nx.write_gml(nx.relabel_nodes(graph, str), path),
    "g.json": as_json(nx.node_link_data, edges="edges"),
    "adjacency.json": as_json(nx.adjacency_data),
    "g.cyjs": as_json(nx.cytoscape_data),
    "g.edgelist": nx.write_edgelist,
    "comma.edgelist": lambda graph, path: nx.write_edgelist(graph, path, delimiter=","),
    "multiline.adjlist": nx.write_multiline_adjlist,
    "g.csv": by_pandas(),
    "g.tsv": by_pandas(sep="\t", index=False),
}


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("shape", [nx.grid_2d_graph(2, 3), nx.wheel_graph([3, 0, 4, 1, 2])])
def test_what_networkx_and_pandas_write(name, kind, shape):
    graph, expected = kind(), {}
    for i, (a, b) in enumerate(shape.edges, 1):
        graph.add_edge(a, b, latency=np.float64(i * 1e-5) if "list" in name else i * 1e-5)
        expected[str(a), str(b)] = i * 1e-5
        if not graph.is_directed():
            expected[str(b), str(a)] = i * 1e-5
    WRITERS[name](graph, name)
    options = {"name_by": "label"} if name == "g.gml" else {}
    if name.endswith(("list", "sv")) and graph.is_directed():
        options["directed"] = True
    assert values_of(read(name, **options)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "write",
    [
        nx.write_graphml,
        nx.write_gexf,
        nx.write_gml,
        WRITERS["g.json"],
        lambda graph, path: mmwrite(path, nx.to_scipy_sparse_array(graph)),
        lambda graph, path: mmwrite(path, nx.to_numpy_array(graph)),
        lambda graph, path: np.savetxt(path, nx.to_numpy_array(graph)),
        lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
        lambda graph, path: nx.to_pandas_adjacency(graph, dtype=bool).to_csv(path, index=False),
        lambda graph, path: pd.DataFrame(graph.edges, columns=["a", "b"]).to_csv(path),
    ],
)
def test_the_content_tells_the_format(write):
    write(nx.petersen_graph(), "g.mtx")
    Path("g.mtx").rename("g.txt")
    assert links_of(read("g.txt")) == both_ways(nx.petersen_graph().edges)


@pytest.mark.parametrize("graph", [nx.grid_2d_graph(2, 3), nx.petersen_graph()])
def test_adjacency_lists_tuples_and_pajek(graph):
    nx.write_adjlist(graph, "g.adjlist")
    nx.write_edgelist(graph, "g.txt", data=False)
    nx.write_pajek(nx.relabel_nodes(graph, str), "g.net")
    for topology in read("g.adjlist"), read("g.txt"), read("g.net", name_by="label"):
        assert links_of(topology) == both_ways(graph.edges)
    nx.write_adjlist(graph, "g.txt")
    assert "format: adjlist" in refusal(small(graph={"kind": "file", "path": "g.txt"}))


def test_node_link_json_with_tuples_places_and_parallel_edges():
    graph = nx.MultiGraph()
    graph.add_nodes_from([((0, "a"), {"pos": (0, 0)}), ((1, "b"), {"pos": (3000, 4000)})])
    graph.add_edges_from([((0, "a"), (1, "b"), {"loss": loss}) for loss in (1, 0.25, 0.5)])
    WRITERS["g.json"](graph, "g.json")
    topology = read("g.json", km_per_second=10)
    assert topology.names == ["(0, 'a')", "(1, 'b')"]
    assert topology.link_values["latency"].tolist() == [0.5, 0.5]
    assert topology.link_values["loss"].tolist() == [0.25, 0.25]


def graphml(body, keys="", default="undirected"):
    nodes = "".join(f'<node id="{i}"/>' for i in "123") * ("<node" not in body)
    return f'<graphml>{keys}<graph edgedefault="{default}">{nodes}{body}</graph></graphml>'


MIXED = {
    "g.graphml": graphml(
        '<edge source="2" target="1"/><edge source="2" target="3" directed="false"/>',
        default="directed",
    ),
    "g.gexf": '<gexf><graph><nodes><node id="1"/><node id="2"/><node id="3"/></nodes><edges><edge '
    'source="2" target="1" type="directed"/><edge source="2" target="3"/></edges></graph></gexf>',
    "g.gml": "graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] "
    "edge [ source 2 target 1 directed 1 ] edge [ source 2 target 3 ] ]",
    "g.net": "*Vertices 3\n*Arcs\n2 1\n*Edges\n2 3 1.5\n",
    "lists.net": "% two lists\n*vertices 3\n*Arcslist\n2 1 3\n*Edgeslist\n3 2\n",
    "matrix.net": "*Vertices 3\n*Matrix\n0 0 0\n1 0 1\n0 1 0\n",
    "gephi.csv": "Source,Target,Type,Id\n2,1,Directed,0\n2,3,Undirected,1\n",
    "osmnx.csv": "u,v,key,oneway\n2,1,0,True\n2,3,0,False\n",
    "g.csv": "link_id,from_node,to_node,bidirectional\n1,2,1,no\n2,2,3,yes\n",
    "d3.json": '{"directed": true, "nodes": [{"id": "1"}, {"id": "2"}, {"id": "3"}], "links": ['
    '{"source": 1, "target": 0}, {"source": 1, "target": 2}, {"source": 2, "target": 1}]}',
}


@pytest.mark.parametrize("name", MIXED)
def test_each_edge_keeps_its_direction(name):
    assert links_of(read(name, MIXED[name])) == {("2", "1"), ("2", "3"), ("3", "2")}
    assert read(name, directed=False).links == 4
    assert "directed: false" in refusal(small(graph=from_file(name, MIXED[name])))
    assert "directed: false" in refusal(small(graph=from_file(name, MIXED[name]), protocol=ONE_WAY))


@pytest.mark.parametrize("name", MIXED)
def test_a_damaged_file_never_gives_a_traceback(name):
    text = MIXED[name]
    for cut in range(0, len(text), 2):
        for damaged in text[:cut], text[:cut] + text[cut + 3 :]:
            with suppress(simnet.InputError):
                read(name, damaged)


def test_numbers_mean_what_their_writer_meant():
    text = "graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 latency 5e-05 ] ]"
    assert values_of(read("g.gml", text))["0", "1"] == 5e-5
    key = '<key id="k" for="all" attr.name="latency"><default>0.25</default></key>'
    text = graphml('<edge source="1" target="2"/>', key)
    assert values_of(read("g.graphml", text))["2", "1"] == 0.25


def test_repeated_deliveries_are_averaged_and_dead_links_left_out():
    text = "src,dst,pdr\na,b,1\na,b,0.2\na,b,0\na,b,NA\nb,a,0\nb,c,0.9\nc,b,0.5\n"
    topology = read("g.csv", text, columns={"delivery": "pdr"})
    expected = {("a", "b"): 0.6, ("b", "c"): 0.1, ("c", "b"): 0.5}
    assert values_of(topology, "loss") == pytest.approx(expected)
    for said in "Averaged", "deliver nothing", "src and dst":
        assert said in " ".join(topology.notes)


def test_ids_and_labels_that_disagree():
    nx.write_gml(nx.star_graph([3, 0, 1, 2]), "g.gml")
    with pytest.raises(simnet.InputError, match="name_by: label"):
        read("g.gml", agents=list("0123"))
    assert "name_by: label" in read("g.gml").notes[0]
    for name_by, hub in ("label", "3"), ("id", "0"):
        topology = read("g.gml", agents=list("0123"), name_by=name_by)
        assert topology.names[topology.out_degree.argmax()] == hub
    with pytest.raises(simnet.InputError, match="no 'city'"):
        read("g.gml", name_by="city")


def test_degrees_are_not_taken_for_metres():
    graph = nx.Graph([("Paris", "London")])
    graph.add_nodes_from([("Paris", {"x": 2.3522, "y": 48.8566})])
    graph.add_nodes_from([("London", {"x": -0.1278, "y": 51.5074})])
    nx.write_graphml(graph, "bare.graphml")
    graph.graph["crs"] = "epsg:4326"
    nx.write_graphml(graph, "osmnx.graphml")
    Path("p.csv").write_text("X,Y\n2.3522,48.8566\n-0.1278,51.5074\n")
    places = {"path": "p.csv", "radius": "400 km", "km_per_second": 1}
    for topology in (
        read("osmnx.graphml", km_per_second=1),
        read("bare.graphml", km_per_second=1, coordinates="degrees"),
        Positions(**places, coordinates="degrees").build(None, 0),
    ):
        assert topology.link_values["latency"] == pytest.approx(343.56, abs=0.05)
    for bare in {"kind": "file", "path": "bare.graphml"}, {"kind": "positions", **places}:
        assert "coordinates: degrees" in refusal(small(graph=bare | {"km_per_second": 1}))
        metres = topology_of(bare | {"km_per_second": 1, "coordinates": "metres"})
        assert metres.link_values["latency"] == pytest.approx(np.hypot(2.48, 2.6508) / 1000)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.txt", "3 3\n1 2\n2 3\n3 1\n", "numbers of nodes and edges"),
        ("g.csv", "link,a,b\n1,2,3\n2,3,1\n3,1,2\n4,1,3\n", "which of link, a, b"),
        ("g.csv", "source,target,from,to\n1,2,3,4\n", "which of"),
        ("g.csv", "0,5,6\n1,6,7\n2,7,5\n3,5,8\n", "third column"),
        ("g.txt", "site 1 site 2\nsite 2 site 3\n", "names with spaces"),
        ("g.txt", "New York Boston {}\n", "names have spaces"),
        ("g.txt", '"from" "to"\n"1" "a" "b"\n"2" "b" "c"\n', "row.names"),
        ("g.txt", "0 1 {'latency': Decimal(1)}\n", "line 1: latency is 'Decimal(1)'"),
        ("g.csv", "source,target,direction\n1,2,up\n", "set `directed`"),
        ("g.csv", "source,target,delivery\n1,2,0.9\n2,3,0\n", "disconnected"),
        ("g.txt", "digraph G {\n 1 -> 2;\n}\n", "Graphviz DOT files are not read"),
        ("g.txt", "c a path\np edge 2 1\ne 1 2\n", "DIMACS"),
        ("g.txt", "/* by igraph */\ngraph {\n 0 -- 1;\n}\n", "DOT"),
        ("g.txt", "# a\nb 0.5\n# b\nc 0.5\n# c\nd 0.5\n", "LGL"),
        ("g.txt", "0 1 2 3 4\n1 2 3 4 0\n", "transpose"),
        ("g.csv", ",7,5\n7,,3\n5,3,\n", "write id in the corner"),
        ("g.csv", "from,to\n1,2\n2,NA\n", "line 3: an end is NA"),
        ("g.csv", "0,1\na,b\nb,c\n", "If this is a header"),
        ("g.g6", "IheA@GUAo\n", "graph6"),
        ("g.graphml", graphml('<edge source="1" target="4"/>'), "'4' is not among the ids"),
        ("g.graphml", graphml('<node id="1"><graph/></node>'), "nested"),
        ("g.graphml", graphml('<node id="1"/><node id="1"/>'), "twice"),
        ("g.xml", "<osm/>", "<osm>"),
        ("g.json", "[1, 2]", "is JSON, but"),
        ("g.json", '{"nodes": [1], "links": []}', "list of objects"),
        ("g.json", '{"nodes": [], "links": [{"a": 1, "b": 2}]}', "columns: {source"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 1\n", "square"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 1\n", "not valid mtx"),
    ],
)
def test_refusals_give_the_true_cause(name, text, cause):
    assert cause in refusal(small(graph=from_file(name, text)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("source,target\na,b\nb,c\nc;d\n", "line 4: column 'target' is empty"),
        ("source,target\na,b\nb,c\nd\n", "line 4: column 'target' is empty"),
        ("source,target\na,#b\n#b,c\nc,a\n", "line 3: this could be a comment"),
        ("1 -- 2\n2 -- 3\n", "line 1: -- is no node"),
    ],
)
def test_no_row_of_edges_is_lost_or_misread(text, cause):
    Path("e.csv").write_text(text)
    assert cause in refusal(small(graph={"kind": "file", "path": "e.csv"}))


def test_a_repeated_header_is_no_edge():
    Path("e.csv").write_text("source,target\na,b\nsource,target\nb,target\nEOF\n")
    topology = GraphFile(path="e.csv").build(None, 0)
    assert list(topology.names) == ["a", "b", "target"]
    assert "'source target', 'EOF'" in topology.notes[-1]


def test_a_networkx_graph_with_durations_and_equal_ids():
    graph = nx.DiGraph()
    graph.add_nodes_from(range(5))
    latencies = [np.timedelta64(5, "ns"), pd.Timedelta("2ms"), timedelta(seconds=3), pd.NA]
    graph.add_edges_from((0, i + 1.0, {"latency": each}) for i, each in enumerate(latencies))
    topology = GraphFile(path=graph).build(None, 0)
    assert list(topology.names) == [*"01234"]
    np.testing.assert_allclose(topology.link_values["latency"], [5e-9, 2e-3, 3, np.nan])
