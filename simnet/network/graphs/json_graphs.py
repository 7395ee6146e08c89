"""Graphs in JSON, as networkx, D3, Cytoscape, vis.js and graphology write them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from simnet.io.files import read_text
from simnet.network.graphs.described import Edge, Node, described_graph, nested, node_name
from simnet.network.graphs.direction import is_one_way
from simnet.network.graphs.raw_graph import RawGraph
from simnet.schema.errors import InputError, listed

Object = dict[str, Any]


def read_json(path: Path, ends: tuple[str, str] | None) -> RawGraph:
    return graph_of_json(read_text(path), path, ends)


def graph_of_json(text: str, path: Path, ends: tuple[str, str] | None) -> RawGraph:
    document = json.loads(text)
    nodes, links = _nodes_and_links(path, document)
    source, target = ends or (("from", "to") if _all_have(links, "from") else ("source", "target"))
    if links and not (source in links[0] and target in links[0]):
        raise InputError(
            f"{path}: the first edge has the keys [{listed(links[0])}]. "
            "Name its ends with `columns: {source: ..., target: ...}`."
        )
    mentions = [link.pop(end, None) for link in links for end in (source, target)]
    # A simulation in D3 puts the nodes themselves in place of their ids.
    mentions = [m.get("id", m.get("index")) if isinstance(m, dict) else m for m in mentions]
    numbered = all(type(mention) is int for mention in mentions)
    keys = ("id", "key") if numbered else ("id", "key", "name")
    key = next((key for key in keys if any(key in node for node in nodes)), None)
    ids = [node.get(key) if key else place for place, node in enumerate(nodes)]
    by_place = numbered and "elements" not in document and _by_place(path, document, ids, mentions)
    if by_place:
        mentions = [ids[place] for place in mentions]

    options = document.get("options")
    is_directed = isinstance(options, dict) and options.get("type") in ("directed", "mixed")
    directed = is_one_way(document.get("directed"), is_directed)
    directed |= "adjacency" in document  # Which lists an edge at both its ends.
    edges = [
        Edge(a, b, directed and link.get("undirected") is not True, link)
        for a, b, link in zip(mentions[::2], mentions[1::2], links, strict=True)
    ]
    about = document.get("graph")
    crs = about.get("crs", "") if isinstance(about, dict) else ""
    raw = described_graph(path, list(map(Node, ids, nodes)), edges, crs)
    note = "Took the edges' ends for places in the list of nodes, counted from 0."
    return replace(raw, notes=(note,)) if by_place else raw


def _all_have(objects: list[Object], key: str) -> bool:
    return all(key in item and "source" not in item for item in objects)


def _nodes_and_links(path: Path, document: Any) -> tuple[list[Object], list[Object]]:
    lists = document.get("elements", document) if isinstance(document, dict) else None
    keys = lists.keys() & {"edges", "links", "adjacency"} if isinstance(lists, dict) else ()
    if lists is None or len(keys) != 1 or "nodes" not in lists:
        raise InputError(
            f"{path} is JSON, but not an object with `nodes` and one of `edges`, `links` or "
            "`adjacency`. Save the graph as networkx's node_link_data does."
        )
    (key,) = keys
    # Cytoscape and graphology keep attributes one level down.
    inner = "data" if "elements" in document else "attributes"
    nodes = _objects(lists["nodes"], "nodes", inner)
    if inner == "data" and any("parent" in node for node in nodes):
        raise nested(path)
    if key != "adjacency":
        return nodes, _objects(lists[key], key, inner)
    if not isinstance(lists[key], list) or len(lists[key]) != len(nodes):
        raise ValueError("`adjacency` does not have one list for each node")
    return nodes, [
        link | {"source": node.get("id"), "target": link.get("id")}
        for node, links in zip(nodes, lists[key], strict=True)
        for link in _objects(links, key, inner)
    ]


def _objects(items: Any, key: str, inner: str) -> list[Object]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"`{key}` is not a list of objects")
    return [item[inner] | item if isinstance(item.get(inner), dict) else item for item in items]


def _by_place(path: Path, document: Object, ids: list[Any], ends: list[int]) -> bool:
    """Whether ends are places in the list of nodes, as in D3 3 and networkx 1, and not ids."""
    if not ends or min(ends) < 0 or max(ends) >= len(ids):
        return False
    if isinstance(document.get("graph"), list) and "adjacency" not in document:
        return True  # Only networkx 1 wrote a list there.
    if any(type(name) is int for name in ids):
        return False
    names = list(map(node_name, ids))
    if set(map(str, ends)) <= set(names) and any(names[end] != str(end) for end in ends):
        raise InputError(
            f"{path} has ids as text and the edges' ends as numbers, which could be ids or "
            "places in the list of nodes. Write both the same way."
        )
    return True
