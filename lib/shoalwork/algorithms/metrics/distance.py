"""Each metric as a Minkowski distance: cosine and haversine become chords of a sphere."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.metrics.directions import without_zero_rows
from shoalwork.algorithms.preprocessing.normalization import Normalization
from shoalwork.engine.block import Block, Step
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

METRICS = ("euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine")


@dataclass(frozen=True)
class Metric(Step):
    """A step that carries rows to float64 points, whose distance with the power `p` rises with the metric's."""

    name: str
    p: float = 2.0
    degrees: bool = False
    """For haversine: whether the latitude and longitude are in degrees, not radians."""

    @property
    def power(self) -> float:
        return {"manhattan": 1.0, "chebyshev": math.inf, "minkowski": float(self.p)}.get(self.name, 2.0)

    @property
    def by_direction(self) -> bool:
        return self.name == "cosine"

    def n_coordinates(self, columns: int) -> int:
        return 3 if self.name == "haversine" else columns

    def apply(self, rows: Array) -> Array:
        rows = rows.astype(np.float64, copy=False)
        if self.name == "haversine":
            return self._on_globe(rows)
        return Normalization("l2").apply(rows) if self.name == "cosine" else rows

    def embed(self, block: Block) -> Block:
        """The block as points. A row of zeros has no direction, so under cosine it is nobody's neighbour."""
        block = block.then(self)
        return without_zero_rows(block) if self.by_direction else block.materialized()

    def to_embedded(self, distance: float) -> float:
        """The distance between the points of two rows that are `distance` apart."""
        if self.name == "haversine":
            return 2 * math.sin(distance / 2) if distance < math.pi else 4.0
        return math.sqrt(2 * distance) if self.name == "cosine" else distance

    def from_embedded(self, chords: Array) -> Array:
        if self.name == "haversine":
            return np.asarray(2 * np.arcsin(np.minimum(chords / 2, 1)))
        return chords * chords / 2 if self.name == "cosine" else chords

    def _on_globe(self, rows: Array) -> Array:
        if rows.shape[1] != 2:
            raise InputError(f"Haversine takes two columns, latitude and then longitude, not {rows.shape[1]}.")
        latitude, longitude = (np.radians(rows) if self.degrees else rows).T
        for name, angles, most in (("latitude", latitude, math.pi / 2), ("longitude", longitude, 2 * math.pi)):
            if (wrong := np.abs(angles) > most * (1 + 1e-7)).any():
                value, unit = angles[wrong][0], "degrees" if self.degrees else "radians"
                fix = "Latitude comes first." if self.degrees else "For degrees, give eps with a unit, as in '25km'."
                raise InputError(f"{math.degrees(value) if self.degrees else value:g} {unit} is not a {name}. {fix}")
        n_features = np.cos(latitude)
        return np.column_stack((n_features * np.cos(longitude), n_features * np.sin(longitude), np.sin(latitude)))
