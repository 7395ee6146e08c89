"""A graph as a file states it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from simnet.io.numerals import MISSING
from simnet.io.sheet import Sheet, plain
from simnet.schema.base import Array

#: Attributes become text as Python prints them.
NO_VALUE = MISSING | {"None"}

Record = Mapping[str, Any]
#: Each plain column name, with its value on every edge or node, and "" where that has none.
Attributes = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class RawGraph:
    """`directed` holds for all edges or for each, and is None if the file does not say.

    `locate` names the place of an edge in the file.
    """

    names: Sequence[str]
    pairs: Array
    directed: bool | Array | None
    attributes: Attributes
    locate: Callable[[int], str]
    node_attributes: Attributes = field(default_factory=dict)
    #: The coordinate reference system of the nodes' x and y.
    crs: str = ""
    notes: tuple[str, ...] = ()
    #: Where the attributes came from, if they are text whose decimal mark is yet to be found.
    sheet: Sheet | None = None
    #: Whether a repeated edge is a link of its own, and not another measurement of the same.
    multigraph: bool = False


def by_column(records: Sequence[Record]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        name = plain(str(key))  # Keys that differ only in case fill each other's gaps.
        earlier = columns.get(name, [""] * len(records))
        columns[name] = [
            record.get(key, "") if cell == "" else cell
            for cell, record in zip(earlier, records, strict=True)
        ]
    return columns
