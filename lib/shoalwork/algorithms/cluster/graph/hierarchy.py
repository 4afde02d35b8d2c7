"""A tree of a graph's communities: Leiden finds small ones, and Paris (Bonald and others, 2018) merges them.

One tree serves every resolution, so its levels nest and any number of clusters is a cut. Running Leiden at each
resolution gives clusters that are no better, and costs a run for every level.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from graspologic_native import leiden_csr

from shoalwork.algorithms.cluster.graph.neighbor_graph import one_hot
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.kdtree.union_find import connected_components
from shoalwork.kernels.linkage import matrix_merges

_ROWS_PER_RESOLUTION = 150  # leaves of about 15 rows
_RESOLUTION_RANGE = (5, 200)
_MAX_LEAVES = 3000
_LEAVES_PER_CLUSTER = 2
_TIE_BREAKING = 1e-9


@dataclass(frozen=True)
class CommunityTree:
    """Small communities, which are the leaves, and the order in which they merge."""

    leaves: Array
    """`(n_rows,)`: each row's leaf."""
    links: Any
    """`(n_leaves, n_leaves)` COO array: the weight of the links between the leaves, and within them."""
    merges: Array
    """`(n_leaves - 1, 2)`: a leaf from each side of each merge, from the first merge to the last."""
    resolutions: Array
    """`(n_leaves - 1,)`, descending: each merge raises the modularity at any resolution below this."""

    @classmethod
    def of(cls, adjacency: Any, rows: Array, seed: int, n_clusters: int = 1, resolution: float = 0.0) -> CommunityTree:
        """Build the tree, with leaves small enough for a cut at `n_clusters` or at `resolution`.

        The `(n_rows, n_features)` rows only order the merges of parts that no link joins.
        """
        leaves = _small_communities(adjacency, seed, n_clusters, resolution)
        members = one_hot(leaves)
        links = (members.T @ adjacency @ members).tocoo()
        volumes = np.maximum(links.sum(axis=1), _TIE_BREAKING)
        centres = members.T @ rows / np.bincount(leaves)[:, None]
        distances = np.sqrt(squared_distances(centres, centres))
        distances *= _TIE_BREAKING / (distances.max() or 1.0)
        # A merged part's resolutions are the mean of its halves', weighted by volume: that is average linkage.
        distances[links.row, links.col] -= links.data * volumes.sum() / (volumes[links.row] * volumes[links.col])
        merges, heights = average_linkage(distances, volumes)
        return cls(leaves, links, merges, np.maximum(-heights, 0.0))

    @property
    def n_leaves(self) -> int:
        return len(self.merges) + 1

    @property
    def sizes(self) -> Array:
        """`(n_leaves,)`: the number of rows in each leaf."""
        return np.bincount(self.leaves)

    def cut(self, n_clusters: int) -> Array:
        """Return the `(n_leaves,)` clusters of the leaves, when there are `n_clusters` or as many as leaves."""
        return cut_merges(self.merges, n_clusters)

    def largest_of_cut(self, n_parts: int, n_clusters: int) -> Array:
        """Cut the tree into `n_parts`, keep the largest `n_clusters` apart, and let the others merge into them."""
        parts = self.cut(n_parts)
        owners, is_kept = np.arange(parts.max() + 1), np.zeros(parts.max() + 1, bool)
        is_kept[np.argsort(-np.bincount(parts, self.sizes), kind="stable")[:n_clusters]] = True
        for pair in parts[self.merges[max(self.n_leaves - n_parts, 0) :]]:
            absorbed, absorbing = sorted(owners[pair], key=is_kept.__getitem__)
            if not is_kept[absorbed]:
                owners[owners == absorbed] = absorbing
        return np.unique(owners, return_inverse=True)[1][parts]

    def n_clusters_at(self, resolution: float) -> int:
        """The number of clusters that are left by the merges which raise the modularity at `resolution`."""
        return 1 + int(np.count_nonzero(self.resolutions <= resolution))


def average_linkage(distances: Array, sizes: Array) -> tuple[Array, Array]:
    """From a square matrix, return the `(n - 1, 2)` merges and their heights, from the lowest up."""
    condensed = np.concatenate([row[index + 1 :] for index, row in enumerate(distances)], dtype=np.float64)
    merges = matrix_merges(condensed, sizes, "average")
    merges = merges[np.argsort(merges[:, 2], kind="stable")]
    return merges[:, :2].astype(np.intp), merges[:, 2]


def cut_merges(merges: Array, n_clusters: int) -> Array:
    """Make the first of `merges`, until `n_clusters` are left, and return each element's cluster."""
    return connected_components(len(merges) + 1, merges[: max(len(merges) + 1 - n_clusters, 0)])


def _small_communities(adjacency: Any, seed: int, n_clusters: int, min_resolution: float) -> Array:
    n_rows, min_leaves = adjacency.shape[0], _LEAVES_PER_CLUSTER * n_clusters
    if n_rows <= 2 * min_leaves or not adjacency.nnz:
        return np.arange(n_rows)
    resolution = max(min(_RESOLUTION_RANGE[0] + n_rows / _ROWS_PER_RESOLUTION, _RESOLUTION_RANGE[1]), min_resolution)
    leaves = _leiden(adjacency, resolution, seed)
    while leaves.max() >= _MAX_LEAVES and resolution / 2 >= max(min_resolution, 1):  # as in rows without structure
        leaves = _leiden(adjacency, resolution := resolution / 2, seed)
    while leaves.max() + 1 < min_leaves:
        leaves = _leiden(adjacency, resolution := resolution * 2, seed)
    return leaves


def _leiden(adjacency: Any, resolution: float, seed: int) -> Array:
    """Return each row's community. The library miscounts self-loops, so `adjacency` must have none."""
    n_rows = adjacency.shape[0]
    structure = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32)
    _, communities = leiden_csr(*structure, adjacency.data, n_rows, resolution, seed=seed)
    return np.unique([communities[row] for row in range(n_rows)], return_inverse=True)[1]
