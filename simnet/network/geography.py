"""Places on a plane or on the Earth."""

from dataclasses import dataclass

import numpy as np

from simnet.network.topology import check_size
from simnet.schema.base import Array

EARTH_RADIUS = 6_371_008.8
LATITUDE_NAMES = ("lat", "latitude")
LONGITUDE_NAMES = ("lon", "lng", "long", "longitude")


@dataclass(frozen=True)
class Places:
    """Rows of (x, y) or (x, y, z) in metres, or of (longitude, latitude) in degrees."""

    coordinates: Array
    on_earth: bool

    def cartesian(self) -> Array:
        if not self.on_earth:
            return self.coordinates
        longitude, latitude = np.radians(self.coordinates).T
        around = np.cos(latitude)
        axes = around * np.cos(longitude), around * np.sin(longitude), np.sin(latitude)
        return np.column_stack([EARTH_RADIUS * axis for axis in axes])

    def chord(self, distance: float) -> float:
        """The straight line between two places this far apart along the ground."""
        half_angle = min(distance / (2 * EARTH_RADIUS), np.pi / 2)
        return float(2 * EARTH_RADIUS * np.sin(half_angle)) if self.on_earth else distance

    def distance(self, pairs: Array) -> Array:
        """Metres along the ground between each pair of places; NaN where one is unknown."""
        points = self.cartesian()
        chord = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
        if not self.on_earth:
            return chord
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(1, chord / (2 * EARTH_RADIUS)))

    def pairs_within(self, distance: float) -> Array:
        """Each pair once. Places that are unknown are near to none."""
        from scipy.spatial import KDTree

        known = np.flatnonzero(~np.isnan(self.coordinates).any(axis=1))
        tree, reach = KDTree(self.cartesian()[known]), self.chord(distance) * (1 + 1e-12)
        check_size(len(known), tree.count_neighbors(tree, reach) - len(known))
        return known[tree.query_pairs(reach, output_type="ndarray")]

    def only(self, kept: Array) -> "Places":
        return Places(self.coordinates[kept], self.on_earth)

    def map(self) -> Array:
        """Coordinates for drawing, true to shape near the middle."""
        flat = self.coordinates[:, :2]
        if not self.on_earth or np.isnan(flat).all():
            return flat
        return flat * [np.cos(np.radians(np.nanmean(flat[:, 1]))), 1]
