"""A graph as a file states it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simnet.io.sheet import Sheet, plain
from simnet.network.graphs.geography import Places
from simnet.schema.base import Array


@dataclass(frozen=True)
class RawGraph:
    """`attributes` maps each plain column name to its value on every edge, "" where it has none.

    `directed` is None if the file does not say. `locate` names the place of an edge in the file.
    """

    names: Sequence[str]
    pairs: Array
    directed: bool | None
    attributes: Mapping[str, Sequence[Any]]
    locate: Callable[[int], str]
    places: Places | None = None
    notes: tuple[str, ...] = ()
    #: Where the attributes came from, if they are text whose decimal mark is yet to be found.
    sheet: Sheet | None = None


def by_column(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for record in records for key in record)
    return {plain(str(key)): [record.get(key, "") for record in records] for key in keys}
