"""Locally linear embedding: scikit-learn's on a bounded sample, carried over to every other row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shoalwork.algorithms.stats.column_stats import block_stats
from shoalwork.algorithms.stats.duplicates import first_occurrences
from shoalwork.algorithms.stats.magnitudes import check_spread
from shoalwork.engine.block import Block, Step
from shoalwork.errors import InputError, count_with_noun
from shoalwork.kernels.arrays import Array

MAX_FITTED_ROWS = 5000
_MAX_BATCH_VALUES = 2**20


@dataclass(frozen=True)
class LleTransform(Step):
    """Write each row as a weighted mean of its nearest `points`, and apply the same weights to their `coordinates`."""

    points: Array
    """`(n_points, n_features)`: the distinct rows that were fitted."""
    coordinates: Array
    """`(n_points, n_components)`: their embedding."""
    n_neighbors: int
    reg: float
    """The regularization of each local Gram matrix, as a multiple of its trace."""

    mixes_columns = True

    @cached_property
    def _index(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=self.n_neighbors).fit(self.points)

    def apply(self, rows: Array) -> Array:
        result = np.empty((len(rows), self.coordinates.shape[1]), rows.dtype)
        batch_size = max(1, _MAX_BATCH_VALUES // (self.n_neighbors * max(self.n_neighbors, rows.shape[1])))
        for first in range(0, len(rows), batch_size):
            batch = rows[first : first + batch_size].astype(np.float64)
            neighbors = self._index.kneighbors(batch, return_distance=False)
            offsets = self.points[neighbors] - batch[:, None]
            grams = offsets @ offsets.transpose(0, 2, 1)
            traces = np.einsum("nii->n", grams)
            grams += (self.reg * np.where(traces > 0, traces, 1.0))[:, None, None] * np.eye(self.n_neighbors)
            barycentre_weights = np.linalg.solve(grams, np.ones(self.n_neighbors))
            barycentre_weights /= barycentre_weights.sum(axis=1, keepdims=True)
            result[first : first + batch_size] = np.einsum(
                "nk,nkc->nc", barycentre_weights, self.coordinates[neighbors]
            )
        return result


def fit_lle(rows: Array, **parameters: Any) -> tuple[LleTransform, Array, Any]:
    """Fit scikit-learn's `LocallyLinearEmbedding(**parameters)` to the distinct `rows`.

    Returns
    -------
    transform : LleTransform
    embedding : (n_rows, n_components) float
        Every row's coordinates, including those of duplicates.
    model : LocallyLinearEmbedding
    """
    from sklearn.manifold import LocallyLinearEmbedding

    # Copies of a row would be each other's only neighbours, and cut the neighbourhood graph apart.
    first_indices, point_indices = np.unique(first_occurrences(rows), return_inverse=True)
    points, model = np.asarray(rows[first_indices], np.float64), LocallyLinearEmbedding(**parameters)
    check_spread(block_stats(Block(points)))
    try:
        model.fit(points)
    except ValueError as error:
        reason = "its neighbourhoods are degenerate; try more neighbours" if "ARPACK" in str(error) else error
        shape = f"{count_with_noun(len(points), 'distinct row')} of {count_with_noun(points.shape[1], 'column')}"
        raise InputError(f"LLE failed on {shape}: {reason}") from None
    return LleTransform(points, model.embedding_, model.n_neighbors, model.reg), model.embedding_[point_indices], model
