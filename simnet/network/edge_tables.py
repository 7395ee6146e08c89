"""Reading edge lists and adjacency tables, and telling the two apart."""

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simnet.network.families import number_nodes
from simnet.network.raw_graph import RawGraph, by_column
from simnet.schema.errors import InputError
from simnet.schema.numerals import DecimalMark, is_numeral, numbers
from simnet.schema.sheet import Grid, Row, plain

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
    if form != "adjacency":
        for candidate in [ends] if ends else END_NAMES:
            found = grid.find_header({plain(name) for name in candidate}.issubset)
            if found:
                return _named_edges(grid, *found, candidate)
        if ends:
            raise grid.missing(ends)
    delimiter, rows = grid.unnamed()
    if form == "adjacency" or (form is None and _is_adjacency(grid, rows)):
        return _adjacency(grid, delimiter, rows, decimal)
    return _unnamed_edges(grid, delimiter, rows)


def _named_edges(grid: Grid, delimiter: str, header: Row, ends: Sequence[str]) -> RawGraph:
    counts = Counter(plain(cell) for cell in header[1])
    others = [name for name in counts if name and name not in map(plain, ends)]
    sheet = grid.below(delimiter, header, [*ends, *others])
    mentions = np.column_stack([sheet.filled(end) for end in ends]).ravel().tolist()
    names, pairs = number_nodes(mentions)
    return RawGraph(
        names,
        pairs.reshape(-1, 2),
        None,
        {name: sheet.columns[name].tolist() for name in others},
        lambda edge: f"{grid.path}, line {sheet.lines[edge]}",
    )


def _unnamed_edges(grid: Grid, delimiter: str, rows: list[Row]) -> RawGraph:
    first = rows[0][1][:2]
    later = {cell.strip() for _, cells in rows[1:] for cell in cells[:2]}
    numbered = all(map(is_numeral, later)) and not any(map(is_numeral, first))
    if later and (numbered or (first in (["u", "v"], ["a", "b"]) and later.isdisjoint(first))):
        return _named_edges(grid, delimiter, rows[0], [cell.strip() for cell in first])
    sheet = grid.sheet(delimiter, ((line, cells[:2]) for line, cells in rows), {"1": 0, "2": 1}, 2)
    mentions = np.column_stack([sheet.filled("1"), sheet.filled("2")]).ravel().tolist()
    names, pairs = number_nodes(mentions)
    graph = RawGraph(
        names, pairs.reshape(-1, 2), None, {}, lambda edge: f"{grid.path}, line {rows[edge][0]}"
    )
    extras = [delimiter.join(cells[2:]).strip(delimiter) for _, cells in rows]
    if all(extra.startswith("{") for extra in extras):  # As networkx writes them.
        try:
            parsed = {extra: dict(ast.literal_eval(extra)) for extra in set(extras)}
            return replace(graph, attributes=by_column([parsed[extra] for extra in extras]))
        except (ValueError, SyntaxError, TypeError):
            raise InputError(f"{grid.path}: an edge's {{...}} is not a plain mapping.") from None
    note = f"Used the first two columns of {grid.path.name}; to use others, give it a header."
    return replace(graph, notes=(note,)) if any(extras) else graph


def _labels(rows: list[Row]) -> tuple[list[str] | None, bool]:
    """The names above the columns, if there are any, and whether each row starts with its name."""
    top = [cell.strip() for cell in rows[0][1]]
    if len(rows) == len(top) + 1:
        return top, len(rows[1][1]) > len(top)
    sides = [cells[0].strip() for _, cells in rows[1:]]
    if not is_numeral(top[0]) and len(rows) == len(top) and set(top[1:]) == set(sides):
        return top[1:], True
    return None, False


def _is_adjacency(grid: Grid, rows: list[Row]) -> bool:
    names, sided = _labels(rows)
    body = [cells[sided:] for _, cells in rows[names is not None :]]
    width = len(body[0])
    if not all(is_numeral(cell) or not cell.strip() for cell in body[0]):
        return False
    if sided or width > 8 or (width > 3 and len(body) == width):
        return True
    if len(body) != width or any(len(cells) != width for cells in body):
        return False
    if body == [list(column) for column in zip(*body, strict=True)] and not any(
        cells[i].strip("01. ") for i, cells in enumerate(body)
    ):
        return True
    if width == 3 and all(cell.strip() in ("0", "1") for cells in body for cell in cells):
        raise InputError(
            f"{grid.path} could be an edge list or an adjacency table. "
            "Set format: edges or format: adjacency."
        )
    return False


def _adjacency(
    grid: Grid, delimiter: str, rows: list[Row], decimal: DecimalMark | None
) -> RawGraph:
    names, sided = _labels(rows)
    body = rows[names is not None :]
    if names and sided:
        by_name = {cells[0].strip(): (line, cells) for line, cells in body}
        if by_name.keys() != set(names):
            raise InputError(f"{grid.path} names its rows and its columns differently.")
        body = [by_name[name] for name in names]
    names = names or [str(i) for i in range(len(body))]
    if len(set(names)) < len(names):
        raise InputError(f"{grid.path}, line {rows[0][0]}: a name is repeated. Rename one.")
    for line, cells in body:
        if len(cells) - sided != len(names):
            raise InputError(
                f"{grid.path}, line {line}: {len(cells) - sided} entries, but the adjacency table "
                f"has {len(names)} rows. Make it square, or set format: edges."
            )
    columns = {name: i + sided for i, name in enumerate(names)}
    sheet = grid.sheet(delimiter, iter(body), columns, len(names) + sided)
    for column in sheet.columns.values():
        column[column == ""] = "0"  # A blank in an adjacency table is a missing link.
    entries = numbers(sheet, names, decimal).T
    pairs = np.argwhere(entries != 0)
    return RawGraph(
        names,
        pairs,
        True,
        {"weight": entries[entries != 0].tolist()},
        lambda edge: f"{grid.path}, line {sheet.lines[pairs[edge, 0]]}",
    )
