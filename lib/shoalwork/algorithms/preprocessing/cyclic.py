"""Columns that lie on a circle, where the end of the period is next to its start."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Step
from shoalwork.kernels.arrays import Array, empty_in_layout


@dataclass(frozen=True)
class CyclicEncoding(Step):
    """Map periodic columns to points on a circle whose circumference is the period.

    Each of `columns` is replaced by `radius * cos(angle)`, and `radius * sin(angle)` is appended after all features.
    """

    columns: Array
    """`(n_cyclic,)`: the indices of the periodic columns."""
    periods: Array
    """`(n_cyclic,)`: their periods, in their own units."""

    is_batch_invariant = True

    @property
    def radii(self) -> Array:
        return np.asarray(self.periods / (2 * np.pi))

    def apply(self, rows: Array) -> Array:
        n_features = rows.shape[1]
        result = empty_in_layout(rows, len(rows), n_features + len(self.columns))
        result[:, :n_features] = rows
        result[:, self.columns], result[:, n_features:] = np.hsplit(self.coordinates(rows) * np.tile(self.radii, 2), 2)
        return result

    def coordinates(self, rows: Array) -> Array:
        """Return the cosines of `columns` and then their sines, as an array of shape `(n_rows, 2 * n_cyclic)`."""
        # The remainder first, so that 24 o'clock is exactly midnight.
        angles = np.mod(rows[:, self.columns], self.periods) / self.radii
        return np.hstack((np.cos(angles), np.sin(angles)))

    def positions(self, coordinates: Array) -> Array:
        """Invert `coordinates`: return each point's angle in its column's units, within half a period of zero."""
        cosines, sines = np.split(coordinates, 2, axis=-1)
        return np.asarray(np.arctan2(sines, cosines) * self.radii)


def cyclic_encoding_of(periods: Array) -> CyclicEncoding | None:
    """Make the encoding for `periods`, `(n_features,)`, with 0 for a column that is not periodic; None if all are 0."""
    return (
        CyclicEncoding(columns, periods[columns].astype(np.float64))
        if len(columns := np.flatnonzero(periods))
        else None
    )
