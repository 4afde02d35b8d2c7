"""How odd a row is, as the mean of two squared distances. Each is relative to what is usual in the nearest cluster.

One is the distance to the nearest landmark: a centre of a fine k-means of the usual rows, which traces a cluster of any
shape. The other is the Mahalanobis distance from that landmark's cluster, which sees odd combinations of usual values.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.cluster.labels import check_cluster_ids
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, nearest_labels, pack_centres
from shoalwork.kernels.scores import GroupShapes, squared_offsets


@dataclass(frozen=True)
class OutlierModel(SizedByFields):
    """Landmarks in groups. A group stands for one cluster; a tiny cluster has none, so its rows are odd."""

    landmarks: Array
    """`(n_landmarks, n_features)`."""
    penalties: Array
    """`(n_landmarks,)`: what is added to the squared distance from each, for being rare. It may be empty."""
    groups: Array
    """`(n_landmarks,)` int32: each landmark's group."""
    clusters: Array
    """`(n_groups,)`: each group's cluster, or -1 if the rows were all noise."""
    cluster_landmarks: Array
    """`(n_clusters + 1,)` int32: each cluster's one landmark, or -1. It is empty unless they are the centres."""
    spreads: Array
    """`(n_groups,)`: the usual squared distance from a row to its landmark."""
    means: Array
    """`(n_groups, n_features)`. It has no rows, as `whitening` has none, if the features are too many for that."""
    whitening: Array
    """`(n_groups, n_features, n_features)`: gives a usual row's offset from the mean a squared length of 1."""
    knots: Array
    """`(n_knots,)`: some values of the oddness, in rising order."""
    shares_below: Array
    """`(n_knots,)`: the share of the run's rows that are less odd than each knot."""

    def check(self, n_clusters: int) -> None:
        """Raise `ValueError` if, as read from a file, its arrays do not fit together. Kernels index without a check."""
        n_groups, (n_landmarks, n_features) = len(self.clusters), self.landmarks.shape
        check_cluster_ids(self.groups, n_landmarks, n_groups)
        check_cluster_ids(self.cluster_landmarks + 1, len(self.cluster_landmarks), n_landmarks + 1)
        shapes = self.means.shape, self.whitening.shape
        has_shapes = not len(self.whitening) or shapes == ((n_groups, n_features), (n_groups, n_features, n_features))
        has_knots = self.knots.ndim == 1 and len(self.knots) and self.knots.shape == self.shares_below.shape
        if not (has_shapes and has_knots and self.clusters.max() < n_clusters):
            raise ValueError("The arrays of the outlier model do not match.")

    def oddness(self, rows: Array, labels: Array | None = None) -> tuple[Array, Array]:
        """Return each row's landmark, and its oddness, which is about 1 for a usual row.

        The rows' `labels` spare the search for the nearest landmark, if there is one for each cluster.
        """
        if labels is None or not len(self.cluster_landmarks):
            nearest = self._nearest(rows)
        elif (strays := np.flatnonzero((nearest := self.cluster_landmarks.take(labels)) < 0)).size:
            nearest[strays] = self._nearest(rows[strays])
        oddness, groups = squared_offsets(rows, nearest, self._padded_landmarks), self.groups.take(nearest)
        if len(self.penalties):
            oddness += self.penalties.take(nearest)
        oddness /= self.spreads.take(groups)
        return nearest, (oddness + self._shapes.mahalanobis(rows, groups)) / 2 if len(self.whitening) else oddness

    def share_less_odd(self, oddness: Array) -> Array:
        """Turn oddness into a score from 0 to 1. Past the last knot it still rises, so that the order is kept."""
        bits, (shares, slopes) = np.minimum(oddness, 1e38).astype(np.float32).view(np.uint32), self._share_table
        return np.asarray(
            shares.take(steps := bits >> 16, mode="clip") + slopes.take(steps, mode="clip") * (bits & 0xFFFF)
        )

    @cached_property
    def _share_table(self) -> tuple[Array, Array]:
        """The score at each float32 whose last 16 bits are 0, and its slope. A search of the knots would be slow."""
        values, last = (np.arange(0x7F80, dtype=np.uint32) << 16).view(np.float32).astype(np.float64), self.knots[-1]
        shares, is_beyond = np.interp(values, self.knots, self.shares_below), values > last
        shares[is_beyond] = 1 - (1 - self.shares_below[-1]) * np.sqrt(last / values[is_beyond])
        return shares, np.diff(shares, append=1) / 2**16

    def _nearest(self, rows: Array) -> Array:
        return nearest_labels(np.pad(rows, ((0, 0), (0, 1))) if len(self.penalties) else rows, self._packed)

    @cached_property
    def _packed(self) -> PackedCentres:
        """The penalties are a further coordinate, in which all rows are 0."""
        return pack_centres(
            np.column_stack((self.landmarks, np.sqrt(self.penalties))) if len(self.penalties) else self.landmarks
        )

    @cached_property
    def _padded_landmarks(self) -> Array:
        return pack_centres(self.landmarks).centres

    @cached_property
    def _shapes(self) -> GroupShapes:
        return GroupShapes(self.means, self.whitening)
