"""How odd a row is, as the mean of two squared distances. Each is relative to what is usual in the nearest cluster.

One is the distance to the nearest landmark: a centre of a fine k-means of the usual rows, which traces a cluster of any
shape. The other is the Mahalanobis distance from that landmark's cluster, which sees odd combinations of usual values.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres


@dataclass(frozen=True)
class OutlierModel(SizedByFields):
    """Landmarks in groups. A group stands for one cluster; a tiny cluster has none, so its rows are odd."""

    landmarks: Array
    """`(n_landmarks, n_features)`."""
    penalties: Array
    """`(n_landmarks,)`: what is added to the squared distance from each, for being rare. It may be empty."""
    groups: Array
    """`(n_landmarks,)` uint8: each landmark's group."""
    clusters: Array
    """`(n_groups,)`: each group's cluster, or -1 if the rows were all noise."""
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

    @cached_property
    def _packed(self) -> PackedCentres:
        """The penalties are a further coordinate, in which all rows are 0."""
        return pack_centres(
            np.column_stack((self.landmarks, np.sqrt(self.penalties))) if len(self.penalties) else self.landmarks
        )

    def oddness(self, rows: Array) -> tuple[Array, Array]:
        """Return each row's nearest landmark and its oddness, which is about 1 for a usual row."""
        lifted = np.pad(rows, ((0, 0), (0, 1))) if len(self.penalties) else rows
        nearest, squared_distances, _ = assign(lifted, self._packed)
        groups = self.groups.take(nearest)
        oddness = squared_distances / self.spreads.take(groups)
        if len(self.whitening):
            oddness = (oddness + self._mahalanobis(rows, groups)) / 2
        return nearest, oddness

    def share_less_odd(self, oddness: Array) -> Array:
        """Turn oddness into a score from 0 to 1. Past the last knot it still rises, so that the order is kept."""
        scores, last = np.asarray(np.interp(oddness, self.knots, self.shares_below)), self.knots[-1]
        beyond = np.flatnonzero(oddness > last)
        scores[beyond] = 1 - (1 - self.shares_below[-1]) * np.sqrt(last / oddness[beyond])
        return scores

    def _mahalanobis(self, rows: Array, groups: Array) -> Array:
        order, squares = np.argsort(groups, kind="stable"), np.empty(len(rows))
        offsets = np.ascontiguousarray(rows).take(order, axis=0)
        for group, (start, stop) in enumerate(pairwise([0, *np.cumsum(np.bincount(groups))])):
            offsets[start:stop] = (offsets[start:stop] - self.means[group]) @ self.whitening[group]
        squares[order] = np.einsum("ij,ij->i", offsets, offsets, dtype=np.float64)
        return squares
