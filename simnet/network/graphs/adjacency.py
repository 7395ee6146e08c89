"""Reading adjacency tables, and telling them from edge lists."""

import numpy as np

from simnet.io.numerals import TRUTH, DecimalMark, is_numeral, numbers, written_number
from simnet.io.sheet import Grid, Row, plain
from simnet.network.graphs.raw_graph import NO_VALUE, RawGraph
from simnet.schema.errors import InputError


def _cells(rows: list[Row]) -> list[list[str]]:
    return [[cell.strip() for cell in cells] for _, cells in rows]


def _labels(rows: list[Row]) -> tuple[list[str] | None, bool]:
    """The names above the columns, if there are any, and whether each row starts with its name."""
    top, *body = _cells(rows)
    while top and not top[-1]:
        top.pop()
    sides = {plain(cells[0]) for cells in body}
    for names in (top[1:], top):  # With a corner cell, or as R writes it.
        if len(names) == len(sides) == len(body) > 1 and sides == set(map(plain, names)):
            has_corner = len(names) < len(top)
            if not is_numeral(top[0]) if has_corner else all(len(c) > len(top) for c in body):
                return names, True
    if len(top) == len(body) and len(set(top)) == len(top) and not _is_square(rows):
        return top, False
    return None, False


def _is_square(rows: list[Row]) -> bool:
    """Allowing for empty cells at the ends of rows."""
    size = len(rows)
    return all(len(cells) >= size and not any(cells[size:]) for cells in _cells(rows))


def is_adjacency(grid: Grid, rows: list[Row]) -> bool:
    """By what the first two columns would mean as an edge list, and then by symmetry."""
    width = max(len(cells) for _, cells in rows)
    if width < 3:
        return False
    names, sided = _labels(rows)
    if sided or (not rows[0][1][0].strip() and rows[-1][1][0].strip() and len(rows) <= 2 * width):
        return True
    if len(rows) < 3:
        return False
    first, *ends = [[TRUTH.get(c.strip().lower(), c.strip()) for c in row[:2]] for _, row in rows]
    numerals = set(filter(is_numeral, {cell for pair in [first, *ends] for cell in pair}))
    if sum(cell in numerals or not cell for pair in ends for cell in pair) <= len(ends):
        return False
    values = {written_number(cell) for cell in numerals}
    if len(values) < 3 or any(value % 1 for value in values):
        return True
    body = rows[names is not None :]
    if not _is_square(body):
        return False
    table = np.array([cells[: len(body)] for cells in _cells(body)])
    symmetric = bool((table == table.T).all())
    diagonal = {cell.strip("0.,e+") for cell in table.diagonal()}
    if not symmetric and (len(diagonal) == 1 or len(body) > 4):
        raise InputError(
            f"{grid.path} could be an edge list or an adjacency table. "
            "Set format: edges or format: adjacency."
        )
    return symmetric


def _could_be_entries(names: list[str], rows: list[Row]) -> bool:
    """A symmetric table's first row equals its first column, just as names do."""
    values = np.array([written_number(name) for name in names])
    diagonal = {"".join(cells[i : i + 1]) for i, cells in enumerate(_cells(rows))}
    unordered = len(diagonal) == 1 and (np.diff(values) < 0).any()
    return bool(np.isfinite(values).all() and (unordered or (values % 1).any()))


def read_adjacency(
    grid: Grid, delimiter: str, rows: list[Row], decimal: DecimalMark | None
) -> RawGraph:
    """An entry other than 0 or blank in row i and column j is a link from i to j."""
    names, sided = _labels(rows)
    top = _cells(rows[:1])[0]
    if names is None and not top[0] and not all(is_numeral(cell) or not cell for cell in top):
        raise InputError(
            f"{grid.path} names its rows and its columns differently. Make them match; if it is "
            "an edge list, name its ends with `columns: {source: ..., target: ...}`."
        )
    body = rows[names is not None :]
    if names and sided:
        if top[0] in (*NO_VALUE, "inf", "-") and _could_be_entries(names, rows):
            raise grid.error(
                rows[0][0],
                "these could be names, or the entries of a symmetric table. If they are names, "
                "write id in the corner; if entries, write 0 on the diagonal.",
            )
        by_name = {plain(cells[0]): (line, cells) for line, cells in body}
        body = [by_name[plain(name)] for name in names]
        names = [cells[0].strip() for _, cells in body]
    names = names or [str(i) for i in range(len(body))]
    for line, cells in body:
        if len(cells) - sided < len(names) or "".join(cells[len(names) + sided :]).strip():
            raise InputError(
                f"{grid.path}, line {line}: {len(cells) - sided} entries, but the adjacency table "
                f"has {len(names)} rows. Make it square; if it is an edge list, name its columns "
                "source and target, or set format: edges; for an adjacency list, format: adjlist."
            )
    columns = {name: i + sided for i, name in enumerate(names)}
    sheet = grid.sheet(delimiter, iter(body), columns, len(names) + sided)
    for column in sheet.columns.values():
        column[column == ""] = "0"
    entries = numbers(sheet, names, decimal).T
    pairs = np.argwhere(entries != 0)
    weights = {"weight": entries[entries != 0].tolist()}
    return RawGraph(names, pairs, True, weights, lambda edge: sheet.place(pairs[edge, 0]))
