"""What the formats share that declare their nodes and then their edges."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simnet.io.files import composed
from simnet.network.graphs.raw_graph import RawGraph, Record, by_column
from simnet.schema.errors import InputError


class Node(NamedTuple):
    id: Any
    attributes: Record


class Edge(NamedTuple):
    source: Any
    target: Any
    directed: bool
    attributes: Record


def node_name(value: Any) -> str:
    """JSON holds a tuple as a list, which is named as Python prints the tuple."""
    name = str(_as_tuple(value))
    return name if name.isascii() else composed(name.encode(errors="replace").decode())


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value


def nested(path: Path) -> InputError:
    return InputError(f"{path} has graphs nested in its nodes, which are not read. Ungroup them.")


def described_graph(
    path: Path, nodes: Sequence[Node], edges: Sequence[Edge], crs: Any = ""
) -> RawGraph:
    """Nodes are keyed by id, in the file's order."""
    if any(node.id in (None, "") for node in nodes):
        raise InputError(f"{path} has a node without an id. Give it one.")
    names = [node_name(node.id) for node in nodes]
    index = {name: i for i, name in enumerate(names)}
    if len(index) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InputError(f"{path} declares the node {name!r} twice. Give each its own id.")
    ends = [end for edge in edges for end in edge[:2]]
    if None in ends:
        raise InputError(f"{path}: edge number {ends.index(None) // 2 + 1} lacks one of its ends.")

    def locate(edge: int) -> str:
        return f"{path}, edge {node_name(edges[edge].source)} – {node_name(edges[edge].target)}"

    pairs = np.array([index.get(node_name(end), -1) for end in ends], np.intp)
    if (pairs < 0).any():
        at = int(pairs.argmin())
        raise InputError(
            f"{locate(at // 2)}: {node_name(ends[at])!r} is not among the ids of the nodes. "
            "Declare that node, or correct the edge."
        )
    pairs = pairs.reshape(-1, 2)
    directed = np.array([edge.directed for edge in edges], bool)
    pairs[~directed] = np.sort(pairs[~directed])  # So that b – a is parallel to a – b.
    return RawGraph(
        names,
        pairs,
        directed,
        by_column([edge.attributes for edge in edges]),
        locate,
        by_column([node.attributes for node in nodes]),
        str(crs),
        multigraph=True,
    )
