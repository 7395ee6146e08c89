"""A networkx graph, given in place of a file."""

import hashlib
import json
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from simnet.io.files import composed
from simnet.schema.base import FilePath
from simnet.schema.in_memory import InMemory, is_instance


class HeldGraph(InMemory):
    """It is read as node-link JSON, and so gives what its saved file does."""

    def __init__(self, graph: Any) -> None:
        from networkx import node_link_data

        data = node_link_data(graph, edges="edges")
        # An edge may spell the node 2 as 2.0, which Python takes for the same.
        declared = {node: node for node in graph}
        for edge in data["edges"]:
            edge.update(source=declared[edge["source"]], target=declared[edge["target"]])
        self.text = composed(json.dumps(data, default=_plain, skipkeys=True, ensure_ascii=False))
        self.name = f"graph-{hashlib.sha256(self.text.encode()).hexdigest()[:16]}.json"

    def content(self, twins: Iterable[Self]) -> bytes:
        return self.text.encode()

    def __str__(self) -> str:
        return "the networkx graph"


def _plain(value: Any) -> Any:
    if isinstance(value, timedelta | np.timedelta64):
        seconds = value / np.timedelta64(1, "s")
        return None if np.isnan(seconds) else f"{seconds} s"
    if str(value) in ("<NA>", "NaT"):  # The gaps of pandas.
        return None
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _graph_or_path(given: Any, path: ValidatorFunctionWrapHandler) -> Any:
    if is_instance(given, "networkx", "Graph"):
        return HeldGraph(given)
    return given if isinstance(given, HeldGraph) else path(given)


GraphPath = Annotated[FilePath, WrapValidator(_graph_or_path), PlainSerializer(lambda path: path)]
