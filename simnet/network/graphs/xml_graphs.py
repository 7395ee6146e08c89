"""GraphML and GEXF. networkx refuses mixed directions, and passes over defaults and nesting."""

from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

from simnet.io.files import read_bytes
from simnet.network.graphs.described import Edge, Node, described_graph, nested
from simnet.network.graphs.direction import is_one_way
from simnet.network.graphs.raw_graph import RawGraph, Record
from simnet.schema.errors import InputError


def read_xml(path: Path) -> RawGraph:
    root = fromstring(read_bytes(path).lstrip(b" \t\r\n"))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # Namespaces differ by version and writer.
    if root.tag not in ("graphml", "gexf"):
        raise ValueError(f"its root is <{root.tag}>, and only <graphml> and <gexf> are read")
    graphs = root.findall("graph")
    if len(graphs) != 1:
        raise InputError(f"{path} holds {len(graphs)} graphs. Save one to a file.")
    return _graphml(path, root, graphs[0]) if root.tag == "graphml" else _gexf(path, graphs[0])


def _graphml(path: Path, root: Element, graph: Element) -> RawGraph:
    if len(list(graph.iter("graph"))) > 1:
        raise nested(path)
    if graph.find("hyperedge") is not None:
        raise InputError(f"{path} has hyperedges, which are not read. Write them as edges.")
    keys = root.findall("key")
    titles = {key.get("id"): key.get("attr.name", key.get("id", "")) for key in keys}
    defaults = {
        tag: {
            titles[key.get("id")]: key.findtext("default")
            for key in keys
            if key.get("for", "all") in (tag, "all") and key.findtext("default")
        }
        for tag in ("graph", "node", "edge")
    }

    def values(element: Element) -> Record:
        found = dict(defaults[element.tag])
        for data in element.findall("data"):
            if data.get("key") not in titles:
                raise ValueError(f"no <key> declares {data.get('key')!r}")
            if len(data) == 0:
                found[titles[data.get("key")]] = data.text or ""
            elif (shape := data.find(".//Geometry")) is not None:  # As yEd draws a node.
                drawn = {"x": shape.get("x"), "y": shape.get("y")}
                found = drawn | {"label": data.findtext(".//NodeLabel", "")} | found
        return found

    directed = is_one_way(graph.get("edgedefault"))
    nodes = [Node(node.get("id"), values(node)) for node in graph.findall("node")]
    edges = [_edge(edge, "directed", directed, values(edge)) for edge in graph.findall("edge")]
    return described_graph(path, nodes, edges, values(graph).get("crs", ""))


def _gexf(path: Path, graph: Element) -> RawGraph:
    if any(
        graph.find(f"nodes/node{sign}") is not None for sign in ("/nodes", "/parents", "[@pid]")
    ):
        raise nested(path)
    titles: dict[tuple[str, str | None], str] = {}
    defaults: dict[str, Record] = {}
    for tag in ("node", "edge"):
        keys = graph.findall(f"attributes[@class='{tag}']/attribute")
        titles |= {(tag, key.get("id")): key.get("title", "") for key in keys}
        defaults[tag] = {key.get("title", ""): key.findtext("default", "") for key in keys}

    def values(element: Element) -> Record:
        own: dict[str, str] = {}
        for value in element.iter("attvalue"):
            key = value.get("for", value.get("id", ""))
            own.setdefault(titles.get((element.tag, key), key), value.get("value", ""))
        built_in = {key: value for key, value in element.items() if key in ("label", "weight")}
        return {**defaults[element.tag], **built_in, **own}

    directed = is_one_way(graph.get("defaultedgetype"))
    nodes = [Node(node.get("id"), values(node)) for node in graph.iter("node")]
    edges = [_edge(edge, "type", directed, values(edge)) for edge in graph.iter("edge")]
    raw = described_graph(path, nodes, edges)
    note = f"{path.name} changes over time. Used all its edges, each with its first values."
    return replace(raw, notes=(note,)) if graph.get("mode") == "dynamic" else raw


def _edge(edge: Element, mark: str, default: bool, values: Record) -> Edge:
    return Edge(edge.get("source"), edge.get("target"), is_one_way(edge.get(mark), default), values)
