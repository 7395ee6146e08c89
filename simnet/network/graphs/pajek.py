"""Pajek. networkx misreads lists of arcs, files with both arcs and edges, and unnamed vertices."""

import re
from pathlib import Path

from simnet.io.files import read_text
from simnet.io.numerals import is_numeral
from simnet.network.graphs.described import Edge, Node, described_graph
from simnet.network.graphs.raw_graph import RawGraph, Record
from simnet.network.topology import check_size
from simnet.schema.errors import InputError

_CELL = re.compile(r'"[^"]*"|\S+')
_SECTIONS = ("*network", "*vertices", "*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")


def read_pajek(path: Path) -> RawGraph:
    vertices: dict[str, Record] = {}
    edges: list[Edge] = []
    section, row = "", 0
    for line, text in enumerate(read_text(path).splitlines(), 1):
        cells = [cell.strip('"') for cell in _CELL.findall(text)]
        if not cells or cells[0].startswith("%"):
            continue
        first, *rest = cells
        if first.startswith("*"):
            section, row = first.lower(), 0
            if section not in _SECTIONS or (section == "*vertices" and vertices):
                problem = f"{first} is not read. Keep one network's vertices, edges and arcs."
                raise InputError(f"{path}, line {line}: {problem}")
            if section == "*vertices":
                if not (rest and rest[0].isdecimal()):
                    raise ValueError(f"line {line} does not give the number of vertices")
                check_size(int(rest[0]), 0)
                vertices = {str(i + 1): {} for i in range(int(rest[0]))}
        elif section == "*vertices" and first in vertices:
            vertices[first] = {"label": rest[0], **_named_values(rest[1:])} if rest else {}
        elif section in ("*edges", "*arcs") and rest:
            weight = {"weight": rest[1]} if rest[1:] and is_numeral(rest[1]) else {}
            values = {**weight, **_named_values(rest[1:])}
            edges.append(Edge(first, rest[0], section == "*arcs", values))
        elif section in ("*edgeslist", "*arcslist"):
            edges += [Edge(first, other, section == "*arcslist", {}) for other in rest]
        elif section == "*matrix" and len(cells) == len(vertices):
            row += 1
            entries = enumerate(map(float, cells), 1)
            edges += [Edge(row, other, True, {"weight": w}) for other, w in entries if w]
        else:
            raise ValueError(f"line {line} does not fit under {section or 'any *Vertices'}")
    return described_graph(path, [Node(*vertex) for vertex in vertices.items()], edges)


def _named_values(cells: list[str]) -> Record:
    """The pairs of a name and a value that end a line, after any numbers and a shape."""
    words = cells[next((i for i, cell in enumerate(cells) if not is_numeral(cell)), len(cells)) :]
    words = words[len(words) % 2 :]
    return dict(zip(words[::2], words[1::2], strict=True))
