"""Reading graphs from tables: edge lists here, and adjacency tables by way of `adjacency`."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from simnet.io.numerals import DecimalMark, is_numeral
from simnet.io.sheet import Grid, Row, Sheet, plain
from simnet.network.graphs.adjacency import is_adjacency, read_adjacency
from simnet.network.graphs.edges import number_nodes
from simnet.network.graphs.raw_graph import RawGraph, by_column
from simnet.schema.errors import InputError

END_NAMES = [
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("from", "to"),
    ("sender", "receiver"),
    ("node1", "node2"),
    ("node 1", "node 2"),
    ("node a", "node b"),
]


def read_table(
    grid: Grid, form: str | None, ends: tuple[str, str] | None, decimal: DecimalMark | None
) -> RawGraph:
    candidates = [ends] if ends else END_NAMES
    grid.drop_comments(candidates)
    if form != "adjacency":
        for candidate in candidates:
            if found := grid.find_header(candidate):
                return _named_edges(grid, *found, candidate)
        if ends:
            raise grid.missing(ends)
    delimiter, rows = grid.unnamed()
    if form == "adjacency" or (form is None and is_adjacency(grid, rows)):
        return read_adjacency(grid, delimiter, rows, decimal)
    return _unnamed_edges(grid, delimiter, rows, sure=form == "edges")


def _edges(sheet: Sheet, ends: Sequence[str]) -> RawGraph:
    """The sheet's other columns are the edges' attributes."""
    mentions = np.column_stack([sheet.filled(end) for end in ends]).ravel().tolist()
    names, pairs = number_nodes(mentions)
    others = {name: cells.tolist() for name, cells in sheet.columns.items() if name not in ends}
    return RawGraph(names, pairs.reshape(-1, 2), None, others, sheet.place, sheet=sheet)


def _named_edges(grid: Grid, delimiter: str, header: Row, ends: Sequence[str]) -> RawGraph:
    others = [name for name in map(plain, header[1]) if name and name not in map(plain, ends)]
    return _edges(grid.below(delimiter, header, [*ends, *others]).sheet(), ends)


def _unnamed_edges(grid: Grid, delimiter: str, rows: list[Row], sure: bool) -> RawGraph:
    """Words above numbered nodes are a title, or a header if they are as many as the columns."""
    wordy = len(list(takewhile(lambda row: not any(map(is_numeral, row[1][:2])), rows)))
    if wordy < len(rows) and all(
        is_numeral(cell) for _, cells in rows[wordy:] for cell in cells[:2]
    ):
        if wordy and len(rows[wordy - 1][1]) == len(rows[wordy][1]):
            header = rows[wordy - 1]
            return _named_edges(grid, delimiter, header, [cell.strip() for cell in header[1][:2]])
        rows = rows[wordy:]
    first = [cell.strip() for cell in rows[0][1][:2]]
    later = {cell.strip() for _, cells in rows[1:] for cell in cells[:2]}
    if later and later.isdisjoint(first) and not any(map(is_numeral, first)) and not sure:
        raise InputError(
            f"{grid.path}, line {rows[0][0]}: {' and '.join(first)} appear nowhere else. If this "
            "is a header, name its columns with `columns: {source: ..., target: ...}`; if it is a "
            "title, begin it with #; if it is an edge, set format: edges."
        )
    sheet = grid.sheet(delimiter, ((line, cells[:2]) for line, cells in rows), {"1": 0, "2": 1}, 2)
    graph = replace(_edges(sheet, ["1", "2"]), sheet=None)  # Any attributes come from below.
    extras = [delimiter.join(cells[2:]).strip(delimiter) for _, cells in rows]
    if all(extra.startswith("{") for extra in extras):  # As networkx writes them.
        try:
            parsed = {extra: dict(ast.literal_eval(extra)) for extra in set(extras)}
            return replace(graph, attributes=by_column([parsed[extra] for extra in extras]))
        except (ValueError, SyntaxError, TypeError):
            raise InputError(f"{grid.path}: an edge's {{...}} is not a plain mapping.") from None
    note = f"Used the first two columns of {grid.path.name}; to use others, give it a header."
    return replace(graph, notes=(note,)) if any(extras) else graph
