"""Graphs from files, with each link's own values. All tidying is reported in notes."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from simnet.io.numerals import DecimalMark, decimal_mark, sheet_number, written_number
from simnet.io.sheet import Grid, plain
from simnet.network.graphs.described import read_described
from simnet.network.graphs.edge_tables import read_table
from simnet.network.graphs.raw_graph import RawGraph
from simnet.network.link import Link
from simnet.network.topology import GivenGraph, Topology
from simnet.schema.base import Array, FilePath, Name, Positive, Section
from simnet.schema.errors import InputError, listed, suggest, under

_BY_SUFFIX = {".graphml": "graphml", ".xml": "graphml", ".gml": "gml", ".json": "json"}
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
    path: FilePath
    format: Literal["graphml", "gml", "json", "edges", "adjacency"] | None = None
    directed: bool | None = None
    columns: Columns | None = None
    units: Units | None = None
    km_per_second: Positive | None = None
    decimal: DecimalMark | None = None
    sheet: Name | None = None

    def build(self, named_by_data: Sequence[str] | None, seed: int) -> Topology:
        with under("path"):
            raw = self._read()
            if not np.any(raw.pairs[:, 0] != raw.pairs[:, 1]):
                raise InputError(f"{self.path} has no links.")
        notes = list(raw.notes)
        values = self._link_values(raw, notes)
        if self.km_per_second:
            values["latency"] = self._latency_by_distance(raw, values.get("latency"), notes)
        directed = self._is_directed(raw, notes)
        topology = Topology.of_edges(
            raw.names,
            raw.pairs,
            directed=directed,
            link_values=values,
            positions=raw.places.map() if raw.places else None,
        )
        loops = int(np.sum(raw.pairs[:, 0] == raw.pairs[:, 1]))
        parallel = len(raw.pairs) - loops - topology.links // (1 if directed else 2)
        if loops:
            notes.append(f"Dropped {loops:,} self-loops.")
        if parallel:
            notes.append(f"Merged {parallel:,} parallel edges, keeping each direction's first.")
        return topology.noting(*notes)

    def _read(self) -> RawGraph:
        form = self.format or _BY_SUFFIX.get(self.path.suffix.lower())
        if form in ("graphml", "gml", "json"):
            return read_described(self.path, form)
        named = self.columns or Columns()
        ends = (named.source or "source", named.target or "target")
        given = ends if named.source or named.target else None
        return read_table(Grid(self.path, self.sheet), form, given, self.decimal)

    def _is_directed(self, raw: RawGraph, notes: list[str]) -> bool:
        stated = raw.directed if self.directed is None else self.directed
        if stated is not None:
            return stated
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
        if "delivery" in values:
            if "loss" in values:
                raise InputError("the file gives both loss and delivery. Rename one.", "path")
            values["loss"] = 1 - values.pop("delivery")
        return values

    def _column(self, raw: RawGraph, column: str, key: str, mark: str) -> Array:
        """Checked by the `link` section's own rules, once for each distinct cell."""
        cells = [str(cell).strip() for cell in raw.attributes[column]]
        unit, setting = getattr(self.units or Units(), key), key.replace("delivery", "loss")
        known: dict[str, Any] = {"": math.nan}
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

    def _latency_by_distance(self, raw: RawGraph, own: Array | None, notes: list[str]) -> Array:
        if raw.places is None:
            raise InputError("needs coordinates, and the file has none.", "km_per_second")
        latency = raw.places.distance(raw.pairs) / (1000 * (self.km_per_second or 1))
        latency = latency if own is None else np.where(np.isnan(own), latency, own)
        if unknown := int(np.isnan(latency).sum()):
            notes.append(f"{unknown:,} edges lack coordinates, and take link.latency.")
        return latency
