"""Each cluster's size and column means, summed block by block while the labels are written."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import merge_fields
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.groups import group_sums


@dataclass(frozen=True)
class ClusterProfiles(SizedByFields):
    """Mergeable sums over each cluster's raw rows. Every array has an entry for each cluster and a last for noise."""

    n_rows: Array
    """`(n_clusters + 1,)`: the number of rows."""
    mass: Array
    """`(n_clusters + 1,)`: the sum of their weights."""
    n_imputed_rows: Array
    """`(n_clusters + 1,)`: the number of rows with at least one missing value."""
    sums: Array
    """`(n_clusters + 1, n_features)`: the weighted sums of the values that are present."""
    missing_mass: Array
    """`(n_clusters + 1, n_features)`: the weight of the values that are missing."""

    @property
    def means(self) -> Array:
        """`(n_clusters + 1, n_features)`: the means of the values that are present; NaN where a cluster has none."""
        present_mass = self.mass[:, None] - self.missing_mass
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(present_mass > 1e-12 * self.mass[:, None], self.sums / present_mass, np.nan)

    def merge(self, other: ClusterProfiles) -> ClusterProfiles:
        """Combine the profiles of two disjoint sets of rows."""
        return merge_fields(self, other)


def profile_clusters(raw: Block, labels: Array, n_clusters: int, columns_with_missing: Array) -> ClusterProfiles:
    """Sum one block's rows by cluster. Rows that are not valid are left out.

    Parameters
    ----------
    raw : Block
        Its stored rows are summed; queued steps are ignored.
    labels : (n_rows,) int
        Negative for noise.
    columns_with_missing : (n_columns_with_missing,) int
        The indices of the columns that may hold NaN.
    """
    noise_group, invalid_group = n_clusters, n_clusters + 1
    groups = np.where(labels < 0, np.int32(noise_group), labels) if labels.min(initial=0) < 0 else labels
    if raw.valid is not None:
        groups = np.where(raw.valid, groups, np.int32(invalid_group))
    sums = group_sums(raw.stored, raw.weights, groups, invalid_group + 1)
    n_rows = np.bincount(groups, minlength=invalid_group + 1)
    mass = n_rows.astype(np.float64) if raw.weights is None else np.bincount(groups, raw.weights, invalid_group + 1)
    is_missing = np.isnan(raw.stored[:, columns_with_missing])
    imputed_indices = np.flatnonzero(is_missing.any(axis=1)) if len(columns_with_missing) else np.empty(0, np.intp)
    missing_mass = np.zeros_like(sums)
    if len(imputed_indices):
        weights = None if raw.weights is None else raw.weights[imputed_indices]
        missing_mass[:, columns_with_missing] = group_sums(
            is_missing[imputed_indices], weights, groups[imputed_indices], invalid_group + 1
        )
    n_imputed_rows = np.bincount(groups[imputed_indices], minlength=invalid_group + 1)
    return ClusterProfiles(n_rows[:-1], mass[:-1], n_imputed_rows[:-1], sums[:-1], missing_mass[:-1])
