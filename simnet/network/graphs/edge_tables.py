"""Reading graphs from tables: edge lists here, and adjacency tables by way of `adjacency`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from simnet.io.files import composed
from simnet.io.numerals import DecimalMark, is_numeral
from simnet.io.sheet import Grid, Row, Sheet, plain
from simnet.network.graphs.adjacency import is_adjacency, read_adjacency
from simnet.network.graphs.edges import number_nodes
from simnet.network.graphs.networkx_text import DICT, edges_with_dicts, has_python, python_rows
from simnet.network.graphs.raw_graph import NO_VALUE, RawGraph
from simnet.schema.errors import InputError, listed

#: A third name is one that must be there too.
END_NAMES = [
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("from", "to"),
    ("from node", "to node"),
    ("fromnodeid", "tonodeid"),
    ("sender", "receiver"),
    ("node1", "node2"),
    ("node 1", "node 2"),
    ("node a", "node b"),
    ("u", "v", "key"),
]
_NAME_THE_ENDS = "with `columns: {source: ..., target: ...}`"


def read_table(
    grid: Grid,
    form: str | None,
    ends: tuple[str, str] | None,
    is_value: Callable[[str], bool],
    decimal: DecimalMark | None,
) -> RawGraph:
    """`is_value` knows the plain names of columns that cannot be ends."""
    candidates = [ends] if ends else END_NAMES
    grid.drop_comments(candidates)
    if form != "adjacency":
        if found := next(filter(None, map(grid.find_header, candidates)), None):
            header = set(map(plain, found[1][1]))
            known = [names[:2] for names in candidates if header.issuperset(map(plain, names))]
            return _under_header(grid, *found, [name for names in known for name in names])
        if ends:
            raise grid.missing(ends)
    text = composed(grid.utf8.decode())
    delimiter, rows = python_rows(text) if has_python(text) else grid.unnamed()
    if any(DICT.match(cells[-1]) for _, cells in rows if cells):
        return edges_with_dicts(grid.path, rows)
    if form == "adjacency" or (form is None and is_adjacency(grid, rows)):
        return read_adjacency(grid, delimiter, rows, decimal)
    # Words above numbered nodes are a title, or a header if they are as many as the columns.
    start = next((i for i, (_, cells) in enumerate(rows) if any(map(is_numeral, cells[:2]))), 0)
    if start and all(is_numeral(cell) for _, cells in rows[start:] for cell in cells[:2]):
        above, rows = rows[start - 1], rows[start:]
        if len(above[1]) == len(rows[0][1]):
            others = [
                cell.strip() for cell in above[1] if cell.strip() and not is_value(plain(cell))
            ]
            return _under_header(grid, delimiter, above, others)
    if form is None:
        _refuse_other_meanings(grid, delimiter, rows)
    sheet = grid.sheet(delimiter, ((line, cells[:2]) for line, cells in rows), {"1": 0, "2": 1}, 2)
    note = f"Used the first two columns of {grid.path.name}; to use others, give it a header."
    has_more = any(any(cells[2:]) for _, cells in rows)
    return replace(_edges(sheet, ["1", "2"]), notes=(note,) * has_more)


def _edges(sheet: Sheet, ends: Sequence[str]) -> RawGraph:
    """The sheet's other columns are the edges' attributes."""
    mentions = np.column_stack([sheet.filled(end) for end in ends]).ravel().tolist()
    names, pairs = number_nodes(mentions)
    words = [name for name in names if not name.isdecimal()]
    if len(words) == 1 and words[0] in NO_VALUE:
        problem = f"an end is {words[0]}, among numbered nodes. Fill it in, or delete the row."
        raise sheet.error(mentions.index(words[0]) // 2, problem)
    others = {name: cells.tolist() for name, cells in sheet.columns.items() if name not in ends}
    return RawGraph(names, pairs.reshape(-1, 2), None, others, sheet.place, sheet=sheet)


def _under_header(grid: Grid, delimiter: str, header: Row, ends: Sequence[str]) -> RawGraph:
    line, cells = header
    if len(ends) != 2:
        problem = f"which of {listed(filter(None, cells), 24)} are an edge's ends?"
        raise grid.error(line, f"{problem} Name them {_NAME_THE_ENDS}.")
    others = [name for name in map(plain, cells) if name and name not in map(plain, ends)]
    body = grid.below(delimiter, header, [*ends, *others])
    if (
        delimiter != ","
        and all(any(row[len(cells) :]) for _, row in body.rows())
        and any(body.rows())
    ):
        problem = "every row has more cells than this header. Name each column"
        raise grid.error(line, f"{problem}; in R, write with row.names = FALSE.")
    source, target = (cells[body.positions[end]].strip() for end in ends)
    note = f"Took the edges' ends from the columns {source} and {target}."
    return replace(_edges(body.sheet(), ends), notes=(note, *body.notes()))


def _refuse_other_meanings(grid: Grid, delimiter: str, rows: list[Row]) -> None:
    """Without a header, the first two columns are the ends only if they can be nothing else."""

    def doubt(line: int, problem: str) -> InputError:
        return grid.error(line, f"{problem}; if each row begins with an edge, set format: edges.")

    table = [[cell for cell in map(str.strip, cells) if cell] for _, cells in rows]
    line, top = rows[0][0], table[0]
    if len(top) > 2 and not top[1].strip("-<=>:"):
        problem = f"{top[1]} is no node. Remove it from each row, or add a header"
        raise grid.error(line, f"{problem} such as: source arrow target.")
    later = {cell for cells in table[1:] for cell in cells[:2]}
    counts = [int(cell) for cell in top if cell.isdecimal()]
    if later and len(counts) == len(top) > 1:
        for nodes, edges in [(counts[0], counts[-1]), (counts[-1], counts[0])]:
            if nodes >= len(later) and len(table) - 1 in (edges, 2 * edges):
                problem = "this could be the numbers of nodes and edges. If so, begin it with #"
                raise doubt(line, problem)
    if (
        later
        and later.isdisjoint(top[:2])
        and not all(any(map(is_numeral, c)) for c in (top[:2], later))
    ):
        problem = f"{' and '.join(top[:2])} appear nowhere else. If this is a header, name its"
        raise doubt(line, f"{problem} columns {_NAME_THE_ENDS}; if it is a title, begin it with #")
    remedy = (
        "For a node and its neighbours on each line, set format: adjlist; for other columns, add "
        "a header with source and target; put quotation marks around names with spaces"
    )
    for (at, _), cells in zip(rows, table, strict=True):
        if len(cells) != len(top):
            raise doubt(at, f"{len(cells)} cells, where the first row has {len(top)}. {remedy}")
    if len(top) > max(4, len(table)):
        raise doubt(line, "more columns than rows. If each column is an edge, transpose the table")
    if len(top) > 2:
        first, second, third = ({cells[i] for cells in table} for i in range(3))
        counts_rows = any(first == {str(i + n) for i in range(len(table))} for n in (0, 1))
        shared = len(second & third)
        if (shared > 1 and (counts_rows or shared > len(second & first))) or (
            delimiter == " " and not any(map(is_numeral, third))
        ):
            raise doubt(line, f"the third column could hold nodes too. {remedy}")
