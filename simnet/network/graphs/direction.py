"""The words by which files say whether an edge is one-way."""

from typing import Any

import numpy as np

from simnet.io.sheet import plain
from simnet.network.graphs.raw_graph import RawGraph
from simnet.schema.base import Array
from simnet.schema.errors import InputError

_YES = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
_NO = {word: not yes for word, yes in _YES.items()}
_ONE_WAY = {
    **dict.fromkeys(["directed", "unidirectional", "one way", "oneway", "forward", "->"], True),
    **dict.fromkeys(["undirected", "bidirectional", "two way", "both", "mutual", "<->"], False),
}
_WORDS_BY_COLUMN = {
    **dict.fromkeys(["directed", "is directed", "oneway", "one way"], _YES | _ONE_WAY),
    **dict.fromkeys(["undirected", "bidirectional", "two way"], _NO),
    **dict.fromkeys(["direction", "type"], _ONE_WAY),
}


def _word(cell: Any) -> str:
    return plain(str(cell)).replace("-way", " way")


def is_one_way(stated: Any, default: bool = False) -> bool:
    """The meaning of a format's own mark of direction, which may be absent."""
    if stated is None:
        return default
    if (one_way := _WORDS_BY_COLUMN["directed"].get(_word(stated))) is None:
        raise ValueError(f"{stated!r} is no direction")
    return one_way


def column_of_direction(raw: RawGraph) -> tuple[str, Array] | None:
    """The column of an edge table that gives directions, and whether each row is one-way."""
    for column, words in _WORDS_BY_COLUMN.items():
        cells = raw.attributes.get(column, ())
        meaning = {cell: words.get(_word(cell)) for cell in dict.fromkeys(cells)}
        unknown = [cell for cell, one_way in meaning.items() if one_way is None]
        if not any(meaning) or (column == "type" and len(unknown) == len(meaning)):
            continue  # A type may as well be fibre or radio.
        if unknown:
            raise InputError(
                f"{raw.locate(cells.index(unknown[0]))}: {column} is {unknown[0]!r}, which says "
                "neither one-way nor two-way. Correct it, or set `directed` for all rows."
            )
        return column, np.array([meaning[cell] for cell in cells])
    return None
