"""Graphs from files, with each link's own values. All tidying is reported in notes."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from simnet.io.numerals import DecimalMark, decimal_mark, sheet_number, written_number
from simnet.io.sheet import Grid, plain
from simnet.network.geography import Places
from simnet.network.graphs.coordinates import (
    Coordinates,
    beyond_degrees,
    check_metres,
    places_of_nodes,
)
from simnet.network.graphs.direction import column_of_direction
from simnet.network.graphs.edge_tables import read_table
from simnet.network.graphs.formats import Format, format_of, read_format
from simnet.network.graphs.graph import GivenGraph
from simnet.network.graphs.held import GraphPath, HeldGraph
from simnet.network.graphs.json_graphs import graph_of_json
from simnet.network.graphs.naming import named_by, named_by_id
from simnet.network.graphs.raw_graph import NO_VALUE, RawGraph
from simnet.network.graphs.tidying import tidy
from simnet.network.link import Link
from simnet.network.topology import Topology
from simnet.schema.base import Array, Name, Positive, Section
from simnet.schema.errors import InputError, listed, suggest, under

_LINK_WORDS = re.compile("latency|delay|rtt|bandwidth|speed ?raw|capacity|loss|deliver|pdr|prr")


class Columns(Section):
    """The file's own names for columns or edge attributes. `delivery` is 1 − loss."""

    source: Name | None = None
    target: Name | None = None
    latency: Name | None = None
    bandwidth: Name | None = None
    loss: Name | None = None
    delivery: Name | None = None


class Units(Section):
    """The units of bare numbers in the file."""

    latency: str = "s"
    bandwidth: str = "bit/s"
    loss: Literal["", "%"] = ""
    delivery: Literal["", "%"] = ""


class GraphFile(GivenGraph):
    kind = "file"
    path: GraphPath
    format: Format | None = None
    name_by: Name | None = None
    directed: bool | None = None
    columns: Columns | None = None
    units: Units | None = None
    km_per_second: Positive | None = None
    coordinates: Coordinates | None = None
    decimal: DecimalMark | None = None
    sheet: Name | None = None

    def build(self, named_by_data: Sequence[str] | None, seed: int) -> Topology:
        with under("path"):
            raw = self._read()
            if not np.any(raw.pairs[:, 0] != raw.pairs[:, 1]):
                raise InputError(f"{self.path} has no links.")
        with under("name_by"):
            raw = named_by(raw, self.name_by) if self.name_by else named_by_id(raw, named_by_data)
        notes: list[str] = []
        values = self._link_values(raw, notes)
        places = places_of_nodes(raw, self.coordinates)
        if self.km_per_second:
            values["latency"] = self._latency_by_distance(raw, places, values.get("latency"), notes)
        with under("path"):
            one_way = np.broadcast_to(self._is_directed(raw, notes), len(raw.pairs))
        topology = tidy(raw, one_way, values, places.map() if places else None)
        # A bare x and y may be only a drawing's.
        is_real = places and (places.on_earth or self.coordinates or self.km_per_second)
        return replace(topology, places=places if is_real else None).noting(*notes, *raw.notes)

    def _read(self) -> RawGraph:
        named = self.columns or Columns()
        ends = (named.source or "source", named.target or "target")
        given = ends if named.source or named.target else None
        if isinstance(self.path, HeldGraph):
            return graph_of_json(self.path.text, self.path, given)
        form = self.format or format_of(self.path)
        if form and form not in ("edges", "adjacency"):
            return read_format(self.path, form, given)
        values = {"weight", *(plain(name) for name in named.model_dump().values() if name)}

        def is_value(column: str) -> bool:
            return column in values or bool(_LINK_WORDS.search(column))

        return read_table(Grid(self.path, self.sheet), form, given, is_value, self.decimal)

    def _is_directed(self, raw: RawGraph, notes: list[str]) -> bool | Array:
        stated = raw.directed if self.directed is None else self.directed
        if stated is not None:
            return stated
        if found := column_of_direction(raw):
            notes.append(f"Took each edge's direction from the column {found[0]}.")
            return found[1]
        as_given = Topology.of_edges(raw.names, raw.pairs, directed=True)
        one_way = int(np.sum(as_given.reverse < 0))
        directed = 2 * one_way < as_given.links
        if directed and one_way:
            notes.append(
                "Read each row as a one-way link, since most are listed both ways; "
                "directed: false makes all two-way."
            )
        return directed

    def _link_values(self, raw: RawGraph, notes: list[str]) -> dict[str, Array]:
        columns = {}
        for key in Units.model_fields:
            named = getattr(self.columns, key, None)
            column = plain(named or key)
            if column in raw.attributes:
                columns[key] = column
            elif named:
                problem = f"the file's edges have no {named!r}. {suggest(named, raw.attributes)}"
                raise InputError(problem, "columns", key)
        others = (name for name in raw.attributes if name not in columns.values())
        if unused := listed(name for name in others if _LINK_WORDS.search(name)):
            notes.append(f"Did not use the edges' {unused}; `columns` and `units` can map them.")
        with under("path"):
            mark = self.decimal or (
                decimal_mark(raw.sheet, [*columns.values()]) if raw.sheet else "."
            )
            values = {key: self._column(raw, column, key, mark) for key, column in columns.items()}
        for key, column in columns.items():
            if key in ("loss", "delivery") and (unknown := int(np.isnan(values[key]).sum())):
                notes.append(f"{unknown:,} edges have no {column}, and take link.loss.")
        if "delivery" in values:
            if "loss" in values:
                raise InputError("the file gives both loss and delivery. Rename one.", "path")
            values["loss"] = 1 - values.pop("delivery")
        return values

    def _column(self, raw: RawGraph, column: str, key: str, mark: str) -> Array:
        """Checked by the `link` section's own rules, once for each distinct cell."""
        cells = [str(cell).strip() for cell in raw.attributes[column]]
        unit, setting = getattr(self.units or Units(), key), key.replace("delivery", "loss")
        known: dict[str, Any] = dict.fromkeys(NO_VALUE, math.nan)
        for edge, cell in enumerate(cells):
            if cell in known:
                continue
            try:
                number = (
                    sheet_number(raw.sheet, cell, mark) if raw.sheet else written_number(cell, ".")
                )
                given = cell if math.isnan(number) else f"{number:.17g} {unit}"
                known[cell] = getattr(Link.model_validate({setting: given}), setting)
            except ValidationError as error:
                reason = error.errors()[0]["msg"]
                raise InputError(
                    f"{raw.locate(edge)}: {column} is {cell!r}. "
                    f"{reason.removeprefix('Value error, ')}. Correct it, or set `units`."
                ) from None
        return np.array([known[cell] for cell in cells])

    def _latency_by_distance(
        self, raw: RawGraph, places: Places | None, own: Array | None, notes: list[str]
    ) -> Array:
        if places is None:
            raise InputError("needs coordinates, and the file has none.", "km_per_second")
        if places.on_earth and (off := beyond_degrees(places.coordinates)).any():
            problem = f"the node {raw.names[int(off.argmax())]!r} is not placed in degrees."
            raise InputError(
                f"{problem} Correct it, or give x and y with coordinates: metres.", "path"
            )
        if not self.coordinates:
            with under("coordinates"):
                notes += check_metres(places, None, for_latency=True)
        latency = places.distance(raw.pairs) / (1000 * (self.km_per_second or 1))
        latency = latency if own is None else np.where(np.isnan(own), latency, own)
        if unknown := int(np.isnan(latency).sum()):
            notes.append(f"{unknown:,} edges lack coordinates, and take link.latency.")
        return latency
