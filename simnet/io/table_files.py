"""From a delimited file or a workbook to a frame: which lines are samples, and what they hold."""

from dataclasses import replace
from pathlib import Path

from simnet.io import bulk
from simnet.io.frame import Frame, Labels, Wanted
from simnet.io.numerals import column_of_numbers, decimal_mark, is_value
from simnet.io.sheet import WORKBOOK, Body, Grid, plain
from simnet.schema.errors import InputError, listed, suggest


def read_frame(path: Path, wanted: Wanted) -> Frame:
    grid = Grid(path, wanted.sheet)
    body = _headless(grid, wanted) if wanted.names else _headed(grid, wanted)
    body = _from_first_sample(body, wanted)
    is_long = len(grid.utf8) > bulk.LONG_BYTES and body.delimiter not in (" ", WORKBOOK)
    frame = (is_long and bulk.read(body, wanted)) or _cell_by_cell(body, wanted)
    skipped = listed((repr(text[:40]) for text in body.skipped), 4)
    notes = [f"Skipped lines that are not samples: {skipped}."] if skipped else []
    return replace(frame, notes=[*notes, *grid.notes])


def _cell_by_cell(body: Body, wanted: Wanted) -> Frame:
    sheet = body.sheet()
    mark = wanted.decimal or decimal_mark(sheet, list(wanted.numeric))
    return Frame(
        len(sheet.lines),
        {k: column_of_numbers(sheet, k, mark, missing) for k, missing in wanted.numeric.items()},
        {name: Labels.of(sheet.columns[name].tolist()) for name in wanted.textual},
        sheet.place,
    )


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

    def fitting(delimiter: str) -> int:
        size = len(names)
        return sum(len(c) >= size and not "".join(c[size:]).strip() for c in widths[delimiter])

    if not fitting(delimiter := max(widths, key=fitting)):
        width = max(len(rows[-1]) if rows else 0 for rows in widths.values())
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
        if any(is_value(cell) for cell, _ in own) or (own and all(a in b for a, b in own)):
            body.skipped.update(dict.fromkeys(" ".join(c).strip() for _, c in top[:number]))
            return replace(body, header_line=top[number - 1][0]) if number else body
    return body
