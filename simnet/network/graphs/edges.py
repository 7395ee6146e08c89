"""Graphs given as pairs of names."""

import re
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from simnet.network.graphs.graph import GivenGraph
from simnet.network.topology import Topology
from simnet.schema.base import Array, Name
from simnet.schema.errors import InputError

#: As a spreadsheet may rewrite a whole number.
_FLOAT = re.compile(r"\d+\.0+|\d(\.\d+)?[eE]\+\d\d?")


class Edges(GivenGraph):
    """Pairs of names. Agents are ordered by number if all are numbers, else as first mentioned."""

    kind = "edges"
    edges: Annotated[list[tuple[Name, Name]], Field(min_length=1)]
    directed: bool = False

    def build(self, named_by_data: Sequence[str] | None, seed: int) -> Topology:
        names, pairs = number_nodes([name for edge in self.edges for name in edge])
        return Topology.of_edges(names, pairs, directed=self.directed)


def number_nodes(mentions: Sequence[str]) -> tuple[list[str], Array]:
    """The distinct names in the agents' order, and each mention as an index into them."""
    mentioned = dict.fromkeys(mentions)
    names = list(mentioned)
    if all(name.isdecimal() for name in names):
        names.sort(key=int)
    for name in filter(_FLOAT.fullmatch, names):
        if f"{float(name):.0f}" in mentioned and float(name) % 1 == 0:
            raise InputError(f"{name} and {float(name):.0f} look like one agent. Write it one way.")
    index = {name: i for i, name in enumerate(names)}
    return names, np.array([index[name] for name in mentions])
