"""GML. Numbers stay as they are written, because networkx would read igraph's 5e-05 as 5."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simnet.io.files import read_text
from simnet.network.graphs.described import Edge, Node, described_graph, nested
from simnet.network.graphs.direction import is_one_way
from simnet.network.graphs.raw_graph import RawGraph
from simnet.schema.errors import InputError

_TOKEN = re.compile(r'"[^"]*"|#.*|[^\s\[\]"]+|\S')


def read_gml(path: Path) -> RawGraph:
    tokens = (token for token in _TOKEN.findall(read_text(path)) if token[0] != "#")
    graphs = _blocks(_block(tokens, closer=None), "graph")
    if len(graphs) != 1:
        raise InputError(f"{path} holds {len(graphs)} GML graphs. Save one to a file.")
    graph = graphs[0]
    nodes = [Node(node.pop("id", None), node) for node in _blocks(graph, "node")]
    if any(node.attributes.keys() & {"graph", "isGroup"} for node in nodes):
        raise nested(path)
    directed = is_one_way(graph.get("directed"))
    edges = [
        Edge(
            e.pop("source", None), e.pop("target", None), is_one_way(e.get("directed"), directed), e
        )
        for e in _blocks(graph, "edge")
    ]
    return described_graph(path, nodes, edges, graph.get("crs", ""))


def _block(tokens: Iterator[str], closer: str | None) -> dict[str, Any]:
    """Keys and values up to `closer`. The values of a repeated key make a list."""
    found: dict[str, list[Any]] = {}
    while (key := next(tokens, None)) != closer:
        token = next(tokens, None)
        if key is None or token is None:
            raise ValueError("it ends too soon, or its brackets do not match")
        if not (key[0].isalpha() or key[0] == "_") or token in ("]", '"'):
            raise ValueError(f"expected a key and a value, and found {key[:40]} {token[:40]}")
        value = _block(tokens, "]") if token == "[" else html.unescape(token.strip('"'))
        found.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in found.items()}


def _blocks(parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = parent.get(key, [])
    blocks = found if isinstance(found, list) else [found]
    if not all(isinstance(block, dict) for block in blocks):
        raise ValueError(f"`{key}` is not followed by [...]")
    return blocks
