"""From a delimited file or a workbook to a frame: which lines are samples, and what they hold."""

from dataclasses import replace
from pathlib import Path

from simnet.io import bulk
from simnet.io.frame import TOTAL, Frame, Labels, Wanted
from simnet.io.numerals import column_of_numbers, decimal_mark, is_value
from simnet.io.sheet import WORKBOOK, Body, Grid, plain
from simnet.schema.errors import InputError, suggest


def read_frame(path: Path, wanted: Wanted) -> Frame:
    grid = Grid(path, wanted.sheet)
    body = _headless(grid, wanted) if wanted.names else _headed(grid, wanted)
    body = _from_first_sample(replace(body, has_footers=True), wanted)
    _refuse_total(body)
    is_long = len(grid.utf8) > bulk.LONG_BYTES and body.delimiter not in (" ", WORKBOOK)
    frame = (is_long and bulk.read(body, wanted)) or _cell_by_cell(body, wanted)
    return replace(frame, notes=body.notes())


def _cell_by_cell(body: Body, wanted: Wanted) -> Frame:
    sheet = body.sheet()
    mark = wanted.decimal or decimal_mark(sheet, list(wanted.numeric))
    return Frame(
        len(sheet.lines),
        {k: column_of_numbers(sheet, k, mark, missing) for k, missing in wanted.numeric.items()},
        {name: Labels.of(sheet.columns[name].tolist()) for name in wanted.textual},
        sheet.place,
    )


def _refuse_total(body: Body) -> None:
    """A last row that begins with Total, as no other does. The file's end shows if there may be."""
    last_line = b"".join(body.grid.utf8[-10_000:].rstrip(b",;|\t \r\n").splitlines()[-1:])
    start = last_line.lstrip(b',;|\t "').decode(errors="replace")
    if body.delimiter == WORKBOOK or TOTAL.match(start):
        firsts = [(n, next(filter(None, map(str.strip, cells)))) for n, cells in body.rows()]
        for line, word in firsts[-1:]:
            if TOTAL.fullmatch(word) and all(word != other for _, other in firsts[:-1]):
                raise body.grid.error(line, f"this is a {word!r}, not a sample. Delete it.")


def _headed(grid: Grid, wanted: Wanted) -> Body:
    if found := grid.find_header(wanted.columns):
        return grid.below(*found, wanted.columns)
    line, cells = grid.likeliest_header(wanted.columns)
    if 2 * sum(map(is_value, cells)) > len(cells):
        problem = (
            f"holds values, so the file seems to have no header. Name its {len(cells)} columns"
        )
        raise grid.error(line, f"this {problem} with `names`.")
    raise grid.missing(wanted.columns)


def _headless(grid: Grid, wanted: Wanted) -> Body:
    """The delimiter is the one that most often gives as many cells as there are names."""
    names = list(map(plain, wanted.names or ()))
    for name in wanted.columns:
        if plain(name) not in names:
            raise InputError(f"`names` lacks {name!r}. {suggest(name, wanted.names or ())}")
    widths = {each: [cells for _, cells in grid.top(each)] for each in grid.delimiters}

    def fitting(delimiter: str) -> tuple[int, int]:
        """Decimal commas may give as many cells, but fewer of them are numbers."""
        size = len(names)
        rows = [c for c in widths[delimiter] if len(c) >= size and not "".join(c[size:]).strip()]
        return len(rows), sum(
            is_value(cell) and " " not in cell.strip() for c in rows for cell in c
        )

    if not fitting(delimiter := max(widths, key=fitting))[0]:
        width = max(len(rows[-1]) if rows else 0 for rows in widths.values())
        if not width:
            raise InputError(f"{grid.path} is empty.")
        raise InputError(f"{grid.path} has {width} columns, and `names` has {len(names)}.")
    body = grid.below(delimiter, (0, list(wanted.names or ())), wanted.columns)
    found = grid.find_header(wanted.columns)
    if found and grid.below(*found, wanted.columns).positions != body.positions:
        raise grid.error(found[1][0], "this header and `names` disagree. Remove `names`.")
    return body


def _from_first_sample(body: Body, wanted: Wanted) -> Body:
    """Lines of units and titles come first, and have words where all numbers should be."""
    places = {body.positions[name]: missing for name, missing in wanted.numeric.items()}
    for number, (_, cells) in enumerate(top := body.top()):
        own = [(cells[i].strip(), missing) for i, missing in places.items() if i < len(cells)]
        is_title = (
            not body.header_line and not any(a for a, _ in own) and not any(map(is_value, cells))
        )
        is_incomplete = own and not is_title and all(a in b for a, b in own)
        if is_incomplete or any(is_value(cell) for cell, _ in own):
            body.skipped.update(dict.fromkeys(" ".join(c).strip() for _, c in top[:number]))
            return replace(body, header_line=top[number - 1][0]) if number else body
    return body
