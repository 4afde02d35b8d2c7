"""The metrics. Each embeds rows as points, between which a Minkowski distance rises with the metric's own.

Trees and kernels then need only Minkowski distances: cosine and haversine become chords of a sphere. Options are
checked with these classes before any row is read, so importing this module must not import Numba.
"""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

if TYPE_CHECKING:
    from shoalwork.algorithms.stats.column_stats import ColumnStats

METRIC_NAMES = ("euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine")
_EARTH_METRES = 6_371_008.8
_METRES_IN = {"m": 1.0, "km": 1e3, "mi": 1609.344, "ft": 0.3048, "nmi": 1852.0}


@dataclass(frozen=True)
class Metric(Step):
    """A distance between rows. As a step, it maps rows to their float64 points.

    This class is the Minkowski family, in which a row is its own point. `Metric.named` gives any metric.
    """

    name: str
    p: float = 2.0
    """The power, if `name` is "minkowski"."""
    degrees: bool = False
    """For haversine: whether latitude and longitude are in degrees, not radians."""

    yields_float64: ClassVar[bool] = True
    is_minkowski: ClassVar[bool] = True
    """Whether the distance between two points is the metric's own."""
    is_geographic: ClassVar[bool] = False
    """Whether rows are a latitude and a longitude, which must not be scaled or reduced."""
    suits_scaling: ClassVar[bool] = True
    """Whether columns should be scaled by default."""
    zero_is_noise: ClassVar[bool] = False
    """Whether a row of zeros is degenerate: nobody's neighbour, and no part of a fit."""
    resolution: ClassVar[float] = 0.0
    """Points closer than this differ only by rounding."""
    unit: ClassVar[str | None] = None
    """The unit in which distances are shown, if they have one."""

    @staticmethod
    def named(name: str, p: float = 2.0, degrees: bool = False) -> Metric:
        """The metric with one of `METRIC_NAMES`."""
        return {"cosine": Cosine, "haversine": Haversine}.get(name, Metric)(name, p, degrees)

    # The embedding.

    @property
    def power(self) -> float:
        """That of the Minkowski distance between points."""
        return {"manhattan": 1.0, "chebyshev": math.inf, "minkowski": float(self.p)}.get(self.name, 2.0)

    def n_coordinates(self, n_features: int) -> int:
        """The number of coordinates in the point of a row."""
        return n_features

    def apply(self, rows: Array) -> Array:
        return rows.astype(np.float64, copy=False)

    def embed(self, block: Block) -> Block:
        """The block's points, materialized. Degenerate rows keep their place but are not valid."""
        return block.then(self).materialized()

    def to_embedded(self, distance: float) -> float:
        """The distance between the points of two rows that are `distance` apart."""
        return distance

    def from_embedded(self, distances: Array) -> Array:
        """The inverse of `to_embedded`."""
        return distances

    # Degenerate rows.

    def without_degenerate(self, points: Blocks[Block]) -> tuple[Blocks[Block], ColumnStats]:
        """The points with no weight on degenerate rows, and the statistics of the rest. This takes one pass."""
        from shoalwork.algorithms.stats.column_stats import column_stats

        return points, column_stats(points)

    def snap(self, points: Array) -> Array:
        """Round `points` to `resolution`, so that those which differ only by rounding become duplicates."""
        return np.asarray(np.round(points / self.resolution) * self.resolution) if self.resolution else points

    def self_distances(self, points: Array) -> Array:
        """What the kernels take for each point's distance from itself, of shape `(n_rows,)`."""
        return np.zeros(len(points))

    # Centres, for k-means.

    @property
    def centre_steps(self) -> tuple[Step, ...]:
        """The steps after which k-means can use Euclidean distances. Unlike `apply`, they keep float32."""
        return ()

    def centres_from(self, means: Array, fallback: Array | None = None) -> Array:
        """The best centres for clusters with these `means`. Where there is none, `fallback` or the mean stands in."""
        return means

    def distinct_centres(self, centres: Array) -> Array:
        """Drop the centres that differ from an earlier one only by the embedding's rounding."""
        return centres

    # Distances as users write and read them.

    def parse_distance(self, text: str) -> float | None:
        """The distance that a length with a unit stands for, or None if `text` is no such length."""
        return None

    def in_unit(self, distances: Array) -> Array:
        """Convert the metric's distances to `unit`."""
        return distances

    def radii_in_unit(self, radii: Array) -> Array:
        """Convert Euclidean distances between points to `unit`. Without a unit they stay as they are."""
        return self.in_unit(self.from_embedded(radii)) if self.unit else radii

    def round_distance(self, distance: float) -> float:
        """Round to three digits, as a user would write it."""
        return float(f"{distance:.3g}")

    def intuitive_distance(self, distance: float) -> tuple[str, float] | None:
        """A template and a number that put `distance` into words, unless it is best told column by column."""
        return None


@dataclass(frozen=True)
class Cosine(Metric):
    """One minus the cosine of the angle between two rows. Their points lie on the unit sphere."""

    name: str = "cosine"

    is_minkowski = False
    suits_scaling = False
    zero_is_noise = True
    resolution = 2.0**-40

    def apply(self, rows: Array) -> Array:
        return _unit_rows(rows.astype(np.float64, copy=False))

    def embed(self, block: Block) -> Block:
        from shoalwork.algorithms.metrics.zero_rows import without_zero_rows

        return without_zero_rows(block.then(self))

    def to_embedded(self, distance: float) -> float:
        return math.sqrt(2 * distance)

    def from_embedded(self, distances: Array) -> Array:
        return np.asarray(distances * distances / 2)

    def without_degenerate(self, points: Blocks[Block]) -> tuple[Blocks[Block], ColumnStats]:
        from shoalwork.algorithms.metrics.zero_rows import mask_zero_rows

        return mask_zero_rows(points)

    def self_distances(self, points: Array) -> Array:
        return np.asarray(~points.any(axis=1), np.float64)  # a row of zeros is at distance 1 from every row

    @property
    def centre_steps(self) -> tuple[Step, ...]:
        return (NativePrecisionCosine(),)

    def centres_from(self, means: Array, fallback: Array | None = None) -> Array:
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        centres = (means if fallback is None else fallback).astype(np.float64)
        return np.asarray(np.divide(means, lengths, out=centres, where=lengths > 0))

    def distinct_centres(self, centres: Array) -> Array:
        from shoalwork.algorithms.stats.duplicates import first_occurrences

        return centres.compress(first_occurrences(self.snap(centres)) == np.arange(len(centres)), axis=0)

    def intuitive_distance(self, distance: float) -> tuple[str, float]:
        return "an angle of {} degrees between two rows", math.degrees(math.acos(max(1 - distance, -1)))


@dataclass(frozen=True)
class NativePrecisionCosine(Cosine):
    """The cosine for k-means, whose points stay float32 if its rows are."""

    yields_float64 = False
    is_cheap = True
    is_batch_invariant = True

    def apply(self, rows: Array) -> Array:
        return _unit_rows(rows)


@dataclass(frozen=True)
class Haversine(Metric):
    """The angle between two places on the Earth, in radians. Their points lie on the unit sphere in 3 dimensions."""

    is_minkowski = False
    is_geographic = True
    suits_scaling = False
    unit = "km"

    def n_coordinates(self, n_features: int) -> int:
        return 3

    def apply(self, rows: Array) -> Array:
        if rows.shape[1] != 2:
            raise InputError(f"Haversine takes two columns, latitude and then longitude, not {rows.shape[1]}.")
        rows = rows.astype(np.float64, copy=False)
        latitude, longitude = (np.radians(rows) if self.degrees else rows).T
        for name, angles, limit in (("latitude", latitude, math.pi / 2), ("longitude", longitude, 2 * math.pi)):
            if (wrong := np.abs(angles) > limit * (1 + 1e-7)).any():
                value, unit = angles[wrong][0], "degrees" if self.degrees else "radians"
                fix = "Latitude comes first." if self.degrees else "For degrees, give eps with a unit, as in '25km'."
                raise InputError(f"{math.degrees(value) if self.degrees else value:g} {unit} is not a {name}. {fix}")
        radius = np.cos(latitude)
        return np.column_stack((radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)))

    def to_embedded(self, distance: float) -> float:
        return 2 * math.sin(distance / 2) if distance < math.pi else 4.0

    def from_embedded(self, distances: Array) -> Array:
        return np.asarray(2 * np.arcsin(np.minimum(distances / 2, 1)))

    def parse_distance(self, text: str) -> float | None:
        match = re.fullmatch(r"\s*(\d*\.?\d+(?:e[-+]?\d+)?)\s*([a-z]+)\s*", text.lower())
        return float(match[1]) * _METRES_IN[match[2]] / _EARTH_METRES if match and match[2] in _METRES_IN else None

    def in_unit(self, distances: Array) -> Array:
        return distances * _EARTH_METRES / 1e3

    def round_distance(self, distance: float) -> float:
        factor = _EARTH_METRES if self.degrees else 1.0
        return super().round_distance(distance * factor) / factor

    def intuitive_distance(self, distance: float) -> tuple[str, float]:
        return "{} km along the Earth's surface", distance * _EARTH_METRES / 1e3


EUCLIDEAN = Metric("euclidean")


def _unit_rows(rows: Array) -> Array:
    from shoalwork.kernels.norms import NORMS, normalize_rows

    return normalize_rows(rows, NORMS.index("l2"))
