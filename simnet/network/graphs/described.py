"""Reading the formats that describe graphs: GraphML, GML and node-link JSON."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simnet.io.files import read_bytes, read_text
from simnet.network.graphs.geography import LATITUDE_NAMES, LONGITUDE_NAMES, Places
from simnet.network.graphs.raw_graph import RawGraph, by_column
from simnet.schema.errors import InputError

_MALFORMED = (SyntaxError, ValueError, LookupError, TypeError, AttributeError)


def read_described(path: Path, form: str) -> RawGraph:
    """Parallel edges are kept, and nodes are keyed by id."""
    import networkx as nx

    try:
        if form == "graphml":
            graph = nx.read_graphml(io.BytesIO(read_bytes(path)), force_multigraph=True)
        elif form == "gml":
            # Many files have parallel edges without declaring them, which networkx refuses.
            text = re.sub(r"\bmultigraph\s+[01]\b", "", read_text(path))
            text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
            graph = nx.parse_gml(text, None)
        else:
            graph = _node_link(nx, json.loads(read_text(path)))
    except (*_MALFORMED, nx.NetworkXError) as error:
        raise InputError(f"{path} is not valid {form}: {error}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a graph.") from None
    index = {node: i for i, node in enumerate(graph)}
    names = [str(node) for node in graph]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has an id both as a number and as text. Write it one way.")
    edges = list(graph.edges(data=True))
    pairs = np.array([(index[a], index[b]) for a, b, _ in edges], np.intp).reshape(-1, 2)
    defaults = graph.graph.get("edge_default", {})
    return RawGraph(
        names,
        pairs,
        graph.is_directed(),
        by_column([{**defaults, **data} for _, _, data in edges]),
        lambda edge: f"{path}, edge {edges[edge][0]} – {edges[edge][1]}",
        _places(by_column([data for _, data in graph.nodes(data=True)])),
    )


def _node_link(nx: Any, document: Any) -> Any:
    key = next((key for key in ("edges", "links") if key in document), None)
    if key is None:
        raise ValueError("it has neither `edges` nor `links`")
    graph = nx.node_link_graph({**document, "multigraph": True}, edges=key)
    if len(graph) != len(document["nodes"]):
        raise ValueError("its node ids are repeated, or differ from those that its edges name")
    return graph


def _places(columns: Mapping[str, list[Any]]) -> Places | None:
    for across, up in [(LONGITUDE_NAMES, LATITUDE_NAMES), (("x",), ("y",))]:
        found = [next((columns[n] for n in names if n in columns), []) for names in (across, up)]
        if all(found):
            values = [[_coordinate(cell) for cell in column] for column in found]
            return Places(np.array(values).T, on_earth=up == LATITUDE_NAMES)
    return None


def _coordinate(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan
