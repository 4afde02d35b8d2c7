"""The interface by which a fitted model labels rows, and the numbering of clusters by size."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import itemgetter
from typing import ClassVar

import numpy as np

from shoalwork.algorithms.metrics.dispersion import ClusterDispersion, cluster_dispersion
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

NOISE = -1
CLUSTER = "cluster"
DISTANCE = "cluster_distance"
"""The Euclidean distance from a preprocessed row to its centre."""
PROBABILITY = "cluster_probability"
"""The probability, under a mixture, that a row belongs to the cluster that it is given."""

type LabelColumns = dict[str, Array]
"""Arrays of shape `(n_rows,)` by name. `CLUSTER` comes first, as int32. Each becomes a column of the label files."""


class Labeller(ABC):
    """The last part of a model: it takes preprocessed rows and gives each its cluster, and perhaps more columns."""

    extra_columns: ClassVar[tuple[str, ...]] = ()
    """The columns that it can give beside `CLUSTER`."""
    extras_dtype: ClassVar[type[np.generic]] = np.float64

    @property
    def default_extras(self) -> tuple[str, ...]:
        """Those of `extra_columns` that a job writes."""
        return ()

    @property
    def is_large(self) -> bool:
        """Whether it is too large to gather in one process for the sake of a few rows."""
        return False

    @property
    def has_one_centre_per_cluster(self) -> bool:
        """Whether a row's cluster is simply the one with the nearest centre."""
        return False

    def check(self, n_clusters: int) -> None:
        """Raise `ValueError` if, as read from a file, it could give a cluster that the model does not have."""
        return

    @abstractmethod
    def label_blocks(self, blocks: Blocks[Block], extras: Sequence[str] = (), /) -> Blocks[LabelColumns]:
        """Lazily give each block's `CLUSTER` column, and the `extras`, which must be among `extra_columns`."""

    def predict_blocks(self, blocks: Blocks[Block]) -> Blocks[Array]:
        """Lazily give each block's clusters alone."""
        return self.label_blocks(blocks).map(itemgetter(CLUSTER))

    def label_and_measure(
        self, blocks: Blocks[Block], n_features: int, n_clusters: int
    ) -> tuple[Blocks[LabelColumns], ClusterDispersion]:
        """Give the default columns for rows of at most `n_features`, and measure the clusters that they make."""
        blocks = blocks.map(Block.materialized).persist_if_fits(8 * n_features)
        columns = self.label_blocks(blocks, self.default_extras).persist()
        return columns, cluster_dispersion(blocks, columns.map(itemgetter(CLUSTER)), n_clusters)


def check_cluster_ids(cluster_ids: Array, n_ids: int, n_clusters: int) -> None:
    """Raise `ValueError` unless these are `n_ids` cluster numbers. Kernels index by them without a check."""
    is_sound = cluster_ids.dtype == np.int32 and cluster_ids.shape == (n_ids,)
    if not (is_sound and np.all((cluster_ids >= 0) & (cluster_ids < n_clusters))):
        raise ValueError("The cluster numbers do not match the model's clusters.")


def as_columns(labels: Array) -> LabelColumns:
    """A block's clusters as its only column."""
    return {CLUSTER: labels}


def ids_by_size(mass: Array) -> Array:
    """Number the clusters from the heaviest to the lightest, given their `(n_clusters,)` masses.

    The result is `(n_clusters + 1,)` int32: each cluster's new id and then `NOISE`, so that `relabel` keeps noise.
    """
    return np.append(np.argsort(np.argsort(-mass, kind="stable")), NOISE).astype(np.int32)


def cluster_mass(blocks: Blocks[Block], labels: Blocks[Array], n_clusters: int) -> Array:
    """Return the `(n_clusters,)` total weights of the clusters' rows. Noise is left out."""
    return blocks.zip(labels).map(_block_mass, n_clusters).reduce(np.add)


def relabel(labels: Array, new_ids: Array) -> Array:
    """Map each label through `new_ids`. `NOISE` takes the last entry."""
    return new_ids.take(labels)


def _block_mass(pair: tuple[Block, Array], n_clusters: int) -> Array:
    return np.bincount(pair[1] + 1, pair[0].weights, n_clusters + 1)[1:].astype(np.float64)
