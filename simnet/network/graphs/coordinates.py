"""Finding the coordinates of nodes, and telling degrees from metres."""

import re
from typing import Any, Literal

import numpy as np

from simnet.network.geography import LATITUDE_NAMES, LONGITUDE_NAMES, Places
from simnet.network.graphs.raw_graph import RawGraph
from simnet.schema.base import Array
from simnet.schema.errors import InputError

Coordinates = Literal["metres", "degrees"]

_GEOGRAPHIC_CRS = re.compile(r"epsg:+4\d{3}\b|longlat|latlong|wgs ?84$|crs:?84|^geog", re.I)


def beyond_degrees(coordinates: Array) -> Array:
    """Which rows cannot be a longitude and a latitude."""
    return np.asarray((np.abs(coordinates[:, :2]) > [360, 90]).any(axis=1))


def places_of_nodes(raw: RawGraph, stated: Coordinates | None) -> Places | None:
    columns = raw.node_attributes
    for across, up in [(LONGITUDE_NAMES, LATITUDE_NAMES), (("x",), ("y",))]:
        found = [next((columns[n] for n in names if n in columns), []) for names in (across, up)]
        if all(found):
            points = np.array([[_coordinate(cell) for cell in column] for column in found]).T
            if up == LATITUDE_NAMES:
                return Places(points, on_earth=True)
            break
    else:
        cells = [cell if isinstance(cell, list) else [] for cell in columns.get("pos", ())]
        axes = min(3, max(map(len, cells), default=0))
        if axes < 2:
            return None
        points = np.array([[_coordinate(c) for c in [*cell, "", "", ""][:axes]] for cell in cells])
    in_degrees = stated == "degrees" if stated else bool(_GEOGRAPHIC_CRS.search(raw.crs))
    return Places(points[:, :2] if in_degrees else points, in_degrees)


def _coordinate(cell: Any) -> float:
    try:
        return float(cell) if abs(float(cell)) <= 1e100 else np.nan
    except (TypeError, ValueError, OverflowError):
        return np.nan


def check_metres(places: Places, radius: float | None, for_latency: bool) -> list[str]:
    """For an x and y of unstated units: refuse likely degrees, and note possible ones."""
    points = places.coordinates[:, :2]
    points = points[~np.isnan(points).any(axis=1)]
    if places.on_earth or len(points) < 2 or beyond_degrees(points).any():
        return []
    span = np.ptp(points, axis=0)
    across = float(np.hypot(*span))
    # A plan in metres starts near its origin; a region of the Earth seldom does.
    far_from_origin = (np.abs(points).min(axis=0) > np.maximum(span, 15)).any()
    spans_oceans = points[:, 0].min() < -60 and span[0] > 60
    like_a_map = (points % 1).any() and (far_from_origin or spans_oceans)
    if like_a_map or (radius or 0) > 100 * across:
        raise InputError(
            f"x and y could be longitude and latitude: as metres, all places lie within "
            f"{across:.3g} m of each other. Set coordinates: degrees, or coordinates: metres."
        )
    if for_latency or (radius or 0) > across:
        return [
            f"Took x and y for metres, so all places lie within {across:.3g} m of each other; "
            "`coordinates` says whether they are metres or degrees."
        ]
    return []
