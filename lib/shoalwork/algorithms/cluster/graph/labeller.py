"""Labelling any row by the nearest prototype: the mean of one small community of the sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.labels import (
    CLUSTER,
    LabelColumns,
    Labeller,
    check_cluster_ids,
    ids_by_size,
)
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, nearest_labels, pack_centres

LEVELS = ("cluster_coarse", "cluster_fine")


@dataclass(frozen=True)
class NearestPrototype(Labeller, SizedByFields):
    """Projects a row as the graph's rows were, and gives it the clusters of the nearest prototype."""

    mean: Array
    """`(n_features,)`."""
    axes: Array
    """`(n_features, n_axes)`: the principal axes. There are none if the rows were not projected."""
    prototypes: Array
    """`(n_prototypes, n_axes or n_features)`."""
    cluster_ids: Array
    """`(3, n_prototypes)` int32: each prototype's cluster, and then its coarse and its fine one."""
    writes_levels: bool = False

    extra_columns = LEVELS
    extras_dtype = np.int32

    @property
    def default_extras(self) -> tuple[str, ...]:
        return LEVELS if self.writes_levels else ()

    def check(self, n_clusters: int) -> None:
        check_cluster_ids(self.cluster_ids[0], len(self.prototypes), n_clusters)
        if self.cluster_ids.shape != (1 + len(LEVELS), len(self.prototypes)) or len(self.axes) != len(self.mean):
            raise ValueError("The prototypes' arrays do not match.")

    def label_blocks(self, blocks: Blocks[Block], extras: Sequence[str] = ()) -> Blocks[LabelColumns]:
        return blocks.zip(blocks.broadcast(self)).map(_nearest_in_block).map(_columns, self._ids_by_name(extras))

    def numbered_by_size(self, blocks: Blocks[Block]) -> tuple[NearestPrototype, Blocks[LabelColumns]]:
        """Number each level's clusters from the heaviest in `blocks`, and give the rows' columns for all levels."""
        found = blocks.zip(blocks.broadcast(self)).map(_nearest_and_mass).persist()
        nearest, mass = found.map(itemgetter(0)), found.map(itemgetter(1)).reduce(np.add)
        cluster_ids = np.array([ids_by_size(np.bincount(ids, mass))[ids] for ids in self.cluster_ids])
        labeller = replace(self, cluster_ids=cluster_ids)
        return labeller, nearest.map(_columns, labeller._ids_by_name(LEVELS))

    def nearest(self, block: Block) -> Array:
        """Return the index of each row's nearest prototype."""
        block = block.then(self._projection) if self.axes.shape[1] else block
        return np.concatenate([nearest_labels(chunk, self._packed) for _, chunk in block.chunks()])

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.mean, self.axes)

    @cached_property
    def _packed(self) -> PackedCentres:
        return pack_centres(self.prototypes)

    def _ids_by_name(self, extras: Sequence[str]) -> LabelColumns:
        named = zip((CLUSTER, *LEVELS), self.cluster_ids, strict=True)
        return {name: ids for name, ids in named if name == CLUSTER or name in extras}


def _nearest_in_block(pair: tuple[Block, NearestPrototype]) -> Array:
    return pair[1].nearest(pair[0])


def _nearest_and_mass(pair: tuple[Block, NearestPrototype]) -> tuple[Array, Array]:
    nearest = _nearest_in_block(pair)
    return nearest, np.bincount(nearest, pair[0].weights_or_ones(), len(pair[1].prototypes))


def _columns(nearest: Array, ids_by_name: LabelColumns) -> LabelColumns:
    return {name: ids.take(nearest) for name, ids in ids_by_name.items()}
