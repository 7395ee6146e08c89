"""Graphs from a file of positions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Self

import numpy as np
from pydantic import model_validator

from simnet.io.numerals import DecimalMark, is_numeral, numbers
from simnet.io.sheet import Grid, Sheet, plain
from simnet.network.geography import LATITUDE_NAMES, LONGITUDE_NAMES, Places
from simnet.network.graphs.coordinates import Coordinates, beyond_degrees, check_metres
from simnet.network.graphs.graph import GivenGraph
from simnet.network.topology import Topology, check_size
from simnet.schema.base import Array, Count, FilePath, KeyedProblem, Name, Positive
from simnet.schema.errors import InputError, under
from simnet.schema.units import Metres

_AXES = [
    *((lon, lat) for lon in LONGITUDE_NAMES for lat in LATITUDE_NAMES),
    ("x", "y", "z"),
    ("x", "y"),
]


class Positions(GivenGraph):
    """Agents linked within `radius`, or each to its `nearest` few (and they to it).

    The file has columns x and y (and z) in metres, or lat and lon in degrees, and the agents'
    names in the column `agent`, by default the first other one. Without a header it holds
    a name, x and y. `only_with_data` leaves out, before linking, the places that a table lacks.
    With `coordinates: degrees`, x is the longitude and y the latitude.
    """

    kind = "positions"
    path: FilePath
    radius: Metres | None = None
    nearest: Count | None = None
    agent: Name | None = None
    only_with_data: bool = False
    km_per_second: Positive | None = None
    coordinates: Coordinates | None = None
    decimal: DecimalMark | None = None
    sheet: Name | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.radius is None) == (self.nearest is None):
            raise KeyedProblem("give exactly one of radius and nearest.")
        return self

    def build(self, named_by_data: Sequence[str] | None, seed: int) -> Topology:
        with under("path"):
            names, places = self._read()
        notes = []
        if not self.coordinates:
            with under("coordinates"):
                notes = check_metres(places, self.radius, bool(self.km_per_second))
        if self.only_with_data:
            kept = np.flatnonzero(np.isin(names, named_by_data or []))
            if not len(kept):
                problem = "leaves no agent: the table names none of these."
                raise InputError(problem, "only_with_data")
            names = [names[i] for i in kept.tolist()]
            places = places.only(kept)
        pairs = self._neighbours(places)
        values = {}
        if self.km_per_second:
            values["latency"] = places.distance(pairs) / (1000 * self.km_per_second)
        topology = Topology.of_edges(names, pairs, link_values=values, positions=places.map())
        return replace(topology, places=places).noting(*notes)

    def _neighbours(self, places: Places) -> Array:
        if self.radius:
            return places.pairs_within(self.radius)
        from scipy.spatial import KDTree

        points = places.cartesian()
        tree, agents = KDTree(points), len(points)
        count = min(self.nearest or 0, agents - 1) + 1
        check_size(agents, 2 * agents * count)
        nearest = tree.query(points, k=range(1, count + 1))[1]
        return np.column_stack([np.repeat(np.arange(agents), count), nearest.ravel()])

    def _read(self) -> tuple[list[str], Places]:
        sheet, axes, label = self._columns(Grid(self.path, self.sheet))
        on_earth = axes[0] in LONGITUDE_NAMES or self.coordinates == "degrees"
        places = Places(numbers(sheet, axes[:2] if on_earth else axes, self.decimal).T, on_earth)
        if on_earth and (off := beyond_degrees(places.coordinates)).any():
            raise sheet.error(off.argmax(), "this is no longitude and latitude in degrees.")
        if label is None:
            return [str(i) for i in range(len(sheet.lines))], places
        names: list[str] = sheet.filled(label).tolist()
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise sheet.error(
                names.index(name, names.index(name) + 1),
                f"{name!r} is placed twice. Remove one, or name the column of ids with `agent`.",
            )
        return names, places

    def _columns(self, grid: Grid) -> tuple[Sheet, Sequence[str], str | None]:
        grid.drop_comments(_AXES)
        for axes in _AXES:
            if found := grid.find_header(axes):
                others = (cell.strip() for cell in found[1][1] if plain(cell) not in ("", *axes))
                label = self.agent or next(others, None)
                return grid.named([*axes, label] if label else axes).sheet(), axes, label
        delimiter, rows = grid.unnamed()
        is_header = not any(map(is_numeral, rows[0][1])) and len(rows[0][1]) == len(rows[-1][1])
        if delimiter == " " and not is_header:  # Spaces split a title into cells too.
            rows = list(dropwhile(lambda row: not all(map(is_numeral, row[1][-2:])), rows)) or rows
        line, first = rows[0]
        if len(first) not in (2, 3) or not all(map(is_numeral, first[-2:])):
            expected = "a header with x and y, or lat and lon, or else rows of a name, x and y"
            raise grid.error(line, f"expected {expected}.")
        columns = {name: i for i, name in enumerate(["name", "x", "y"][-len(first) :])}
        sheet = grid.sheet(delimiter, iter(rows), columns, len(first))
        return sheet, ("x", "y"), "name" if len(first) == 3 else None
