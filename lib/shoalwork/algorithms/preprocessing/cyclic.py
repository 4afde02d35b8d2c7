"""Columns that lie on a circle, where the end of the period is next to its start."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Step
from shoalwork.kernels.arrays import Array, empty_in_layout


@dataclass(frozen=True)
class CyclicEncoding(Step):
    """Replace each of `columns` by its cosine and append its sine, on a circle as long as its period."""

    columns: Array
    periods: Array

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
        """The cosines of `columns`, and then their sines."""
        # The remainder first, so that 24 o'clock is exactly midnight.
        angles = np.mod(rows[:, self.columns], self.periods) / self.radii
        return np.hstack((np.cos(angles), np.sin(angles)))

    def positions(self, coordinates: Array) -> Array:
        """The direction of each point in its column's own units, within half a period of zero."""
        cosines, sines = np.split(coordinates, 2, axis=-1)
        return np.asarray(np.arctan2(sines, cosines) * self.radii)


def cyclic_encoding_of(periods: Array) -> CyclicEncoding | None:
    """`periods` has each column's, and 0 for one that lies on a line."""
    return (
        CyclicEncoding(columns, periods[columns].astype(np.float64))
        if len(columns := np.flatnonzero(periods))
        else None
    )
