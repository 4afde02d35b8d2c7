"""Matching the clusters of one run with those of an earlier one, by the rows that they share."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.dispersion import ClusterDispersion
from shoalwork.algorithms.sampling.stratified import MIN_AVERAGED_ROWS, StratifiedSample
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.nearest import assign, pack_centres

MIN_SHARED = 0.2
"""A cluster continues an earlier one only if this share of its rows comes from that."""
_MAX_PIECE_VALUES = 2**18


@dataclass(frozen=True)
class ClusterOutlines:
    """Where a run's clusters lie, for comparison with those of another run."""

    centres: Array
    """`(n_clusters, n_features)`, in the space that was clustered."""
    radii: Array
    """`(n_clusters,)`: the mean distance to the centre."""
    pieces: Array
    """`(n_pieces, n_columns)`: the raw means of compact parts of the clusters, which stand in for their rows."""
    piece_clusters: Array
    piece_mass: Array

    @classmethod
    def of(cls, dispersion: ClusterDispersion, sample: StratifiedSample, parts: Array) -> ClusterOutlines:
        """`parts`, of shape `(n_sampled,)`, divides the sample's rows finely, and with no regard to their clusters."""
        strata = (sample.labels.astype(np.int64) + 1) << 32
        _, pieces, sizes = np.unique(strata | parts + 1, return_inverse=True, return_counts=True)
        keys, pieces, sizes = np.unique(
            strata | (parts + 1) * (sizes[pieces] >= MIN_AVERAGED_ROWS), return_inverse=True, return_counts=True
        )
        weights, pieces = sample.importance_weights, pieces.astype(np.int32)
        is_present, mass = sample.raw == sample.raw, np.bincount(pieces, weights)
        if is_present.all():
            means = group_sums(sample.raw, weights, pieces, len(keys)) / mass[:, None]
        else:
            with np.errstate(invalid="ignore"):
                means = np.divide(*(group_sums(rows, weights, pieces, len(keys)) for rows in (sample.raw, is_present)))
        clusters = ((keys >> 32) - 1).astype(np.int32)
        shares = mass / np.bincount(clusters + 1, mass)[clusters + 1]
        is_usable = (clusters >= 0) & ((sizes >= MIN_AVERAGED_ROWS) | (shares == 1))
        order = np.argsort(-shares, kind="stable")  # so that a small cluster keeps some
        kept = order[is_usable[order]][: max(_MAX_PIECE_VALUES // means.shape[1], 2 * len(dispersion.mass))]
        return cls(dispersion.centres, dispersion.radii, means[kept], clusters[kept], mass[kept])

    def are_near(self, clusters: Array, means: Array, radii: Array) -> Array:
        """Whether each of `clusters` could have become a group of rows with that mean and radius.

        It could if the two touch, or if the group is under halfway to where the cluster's nearest neighbour was.
        """
        centres = self.centres[clusters]
        gaps = np.sqrt(assign(centres, pack_centres(self.centres)).margins) if len(self.centres) > 1 else 0
        return np.asarray(np.linalg.norm(means - centres, axis=1) <= np.maximum(self.radii[clusters] + radii, gaps / 2))


def shared_mass(rows: Blocks[Block], old: Blocks[Array], new: Blocks[Array]) -> Contingency:
    """Cross two labellings of `rows`, in one pass. Each label has 1 added, so that noise is 0."""
    return rows.zip(old.zip(new)).map(_cross_block).reduce(Contingency.merge)


def without_far(shared: Contingency, outlines: ClusterOutlines, new: ClusterDispersion) -> Contingency:
    """Turn to noise the old labels of each new cluster that lies far from the old one.

    K-means gives every row a label, so it would otherwise take a group that is new for the nearest old one. `new`
    measures the new clusters in the old run's space.
    """
    pairs, left = np.flatnonzero((shared.left > 0) & (shared.right > 0)), shared.left.copy()
    if len(pairs):
        old_clusters, new_clusters = left[pairs] - 1, shared.right[pairs] - 1
        left[pairs] *= outlines.are_near(old_clusters, new.means[new_clusters], new.radii[new_clusters])
    return Contingency(left, shared.right, shared.mass)


def match_clusters(shared: Contingency) -> dict[int, int]:
    """Map each new cluster that continues an old one to that one. The pairs that share most are matched first."""
    is_possible = (shared.left > 0) & (shared.right > 0) & (shared.mass >= MIN_SHARED * shared.right_mass[shared.right])
    order = np.argsort(-shared.mass, kind="stable")
    matches: dict[int, int] = {}
    taken = set()
    for old, new in (np.column_stack((shared.left, shared.right))[order[is_possible[order]]] - 1).tolist():
        if new not in matches and old not in taken:
            matches[new] = old
            taken.add(old)
    return matches


def _cross_block(parts: tuple[Block, tuple[Array, Array]]) -> Contingency:
    block, (old, new) = parts
    crossed = Contingency.of(old + 1, new + 1, block.weights)
    has_mass = crossed.mass > 0
    return Contingency(crossed.left[has_mass], crossed.right[has_mass], crossed.mass[has_mass])
