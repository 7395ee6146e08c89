"""The text that networkx writes, where nodes may be tuples and attributes are Python's dicts."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from simnet.io.files import read_text
from simnet.io.sheet import Row
from simnet.network.graphs.edges import number_nodes
from simnet.network.graphs.raw_graph import RawGraph, Record, by_column
from simnet.schema.errors import InputError

_TUPLE = r"\((?:[^()]|\([^()]*\))*\)"
DICT = re.compile(r"""\{(\s*['"].*)?\}\s*$""", re.M)
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")


def has_python(text: str) -> bool:
    """Whether a line ends in a dict or has a tuple, whose commas and spaces split nothing."""
    return bool(DICT.search(text) or ("(" in text and re.search(r"(?m)(^|\s)\(\S+, ", text)))


def python_rows(text: str) -> tuple[str, list[Row]]:
    """The delimiter, and the rows that are not comments. A tuple or a dict is one cell."""
    lines = [
        (number, *line.strip().partition("{"))
        for number, line in enumerate(_NUMPY_SCALAR.sub(r"\1", text).splitlines(), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    outside = [re.sub(_TUPLE, "", line[1]) for line in lines[:100]]
    delimiter = next((d for d in "\t;,|" if 2 * sum(d in o for o in outside) > len(outside)), " ")
    splitters = r"\s" if delimiter == " " else delimiter
    cell = re.compile(rf"(?=[^\s{delimiter}])(?:{_TUPLE}|[^{splitters}])+")
    return delimiter, [
        (number, cell.findall(head) + [brace + rest] * len(brace))
        for number, head, brace, rest in lines
    ]


def edges_with_dicts(path: Path, rows: Sequence[Row], nodes: Sequence[str] = ()) -> RawGraph:
    """From rows of two ends and perhaps a dict. `nodes` may name some that have no edge."""
    parsed: dict[str, Record] = {"{}": {}}
    dicts = [cells[-1] if cells and cells[-1].startswith("{") else "" for _, cells in rows]
    for (line, cells), text in zip(rows, dicts, strict=True):
        if len(cells) - bool(text) != 2:
            raise InputError(
                f"{path}, line {line}: expected two names and then {{...}}. If names have spaces, "
                "write the file with another delimiter; for an adjacency list, set format: adjlist."
            )
        if text and text not in parsed:
            parsed[text] = _mapping(text, f"{path}, line {line}")
    names, mentions = number_nodes([*nodes, *(c.strip() for _, cells in rows for c in cells[:2])])
    pairs = np.asarray(mentions[len(nodes) :], np.intp).reshape(-1, 2)
    attributes = by_column([parsed[text or "{}"] for text in dicts])
    return RawGraph(names, pairs, None, attributes, lambda edge: f"{path}, line {rows[edge][0]}")


def _mapping(text: str, place: str) -> Record:
    """Values stay text, so that one which is no literal matters only if it is used."""
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if not isinstance(tree, ast.Dict):
        raise InputError(f"{place}: {text[:80]} is not a plain mapping. Correct it.")
    return {_text(key): _text(v) for key, v in zip(tree.keys, tree.values, strict=True) if key}


def _text(node: ast.expr) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)


def read_adjacency_list(path: Path) -> RawGraph:
    """Each line has a node and its neighbours, or else a node and how many lines they take."""
    rows = [row for row in python_rows(read_text(path))[1] if row[1]]
    if any(cells[-1][0] == "{" for _, cells in rows):
        stars = list(_multiline_stars(path, iter(rows)))
    else:
        stars = [(cells[0], [(line, [cell]) for cell in cells[1:]]) for line, cells in rows]
    edges = [(line, [node, *cells]) for node, others in stars for line, cells in others]
    return replace(
        edges_with_dicts(path, edges, [node.strip() for node, _ in stars]), multigraph=True
    )


def _multiline_stars(path: Path, rows: Iterator[Row]) -> Iterator[tuple[str, list[Row]]]:
    for line, cells in rows:
        count = int(cells[1]) if len(cells) == 2 and cells[1].isdecimal() else -1
        others = list(islice(rows, max(count, 0)))
        if len(others) != count:
            problem = "expected a node and the number of its neighbours, which follow one a line."
            raise InputError(f"{path}, line {line}: {problem}")
        yield cells[0], others
