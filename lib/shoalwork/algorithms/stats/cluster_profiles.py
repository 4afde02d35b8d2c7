"""What each cluster holds, gathered while its labels are written."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import merge_fields
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.groups import group_sums


@dataclass(frozen=True)
class ClusterProfiles(SizedByFields):
    """One entry for each cluster, and a last one for noise."""

    rows: Array
    mass: Array
    imputed_rows: Array
    sums: Array
    missing_mass: Array

    @property
    def means(self) -> Array:
        """Of the raw values that are present; NaN where a cluster has none."""
        present = self.mass[:, None] - self.missing_mass
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(present > 1e-12 * self.mass[:, None], self.sums / present, np.nan)

    def merge(self, other: ClusterProfiles) -> ClusterProfiles:
        return merge_fields(self, other)


def profiles_of(raw: Block, labels: Array, n_clusters: int, gappy_columns: Array) -> ClusterProfiles:
    noise, unplaced = n_clusters, n_clusters + 1
    groups = np.where(labels < 0, np.int32(noise), labels) if labels.min(initial=0) < 0 else labels
    if raw.valid is not None:
        groups = np.where(raw.valid, groups, np.int32(unplaced))
    sums = group_sums(raw.stored, raw.weights, groups, unplaced + 1)
    rows = np.bincount(groups, minlength=unplaced + 1)
    mass = rows.astype(np.float64) if raw.weights is None else np.bincount(groups, raw.weights, unplaced + 1)
    gaps = np.isnan(raw.stored[:, gappy_columns])
    imputed = np.flatnonzero(gaps.any(axis=1)) if len(gappy_columns) else np.empty(0, np.intp)
    gap_mass = np.zeros_like(sums)
    if len(imputed):
        weights = None if raw.weights is None else raw.weights[imputed]
        gap_mass[:, gappy_columns] = group_sums(gaps[imputed], weights, groups[imputed], unplaced + 1)
    imputed_rows = np.bincount(groups[imputed], minlength=unplaced + 1)
    return ClusterProfiles(rows[:-1], mass[:-1], imputed_rows[:-1], sums[:-1], gap_mass[:-1])
