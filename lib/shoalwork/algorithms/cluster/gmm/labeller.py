"""Labelling rows with a fitted mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.gmm.mixture import Mixture
from shoalwork.algorithms.cluster.labels import (
    CLUSTER,
    PROBABILITY,
    LabelColumns,
    Labeller,
    check_cluster_ids,
    ids_by_size,
)
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.mixture import PackedMixture, Posterior, pack_mixture, posterior


@dataclass(frozen=True)
class MostProbableComponent(Labeller):
    """Gives each row the cluster of its most probable component."""

    weights: Array
    means: Array
    whitening: Array
    """With `weights` and `means`, as `Mixture` has them."""
    cluster_ids: Array
    """`(n_components,)` int32. Components stay in the order found, so that ties break as they did in the fit."""

    extra_columns = default_extras = (PROBABILITY,)

    @cached_property
    def packed(self) -> PackedMixture:
        return pack_mixture(self.weights, self.means, self.whitening)

    def check(self, n_clusters: int) -> None:
        check_cluster_ids(self.cluster_ids, len(self.means), n_clusters)

    def label_blocks(self, blocks: Blocks[Block], extras: Sequence[str] = ()) -> Blocks[LabelColumns]:
        posteriors = blocks.zip(blocks.broadcast(self.packed)).map(_block_posterior)
        return posteriors.map(_label_columns, self.cluster_ids, PROBABILITY in extras)


def label_by_size(blocks: Blocks[Block], mixture: Mixture) -> tuple[MostProbableComponent, Blocks[LabelColumns], float]:
    """Label every row, with the clusters numbered from the largest. The last result is the mean log-likelihood."""
    parts = blocks.zip(blocks.broadcast(mixture.packed)).map(_posterior_and_sums).persist_if_fits(row_bytes=12)
    sums = parts.map(itemgetter(1)).reduce(np.add)
    mass, log_likelihood = sums[:-1], sums[-1]
    labeller = MostProbableComponent(mixture.weights, mixture.means, mixture.whitening, ids_by_size(mass)[:-1])
    columns = parts.map(itemgetter(0)).map(_label_columns, labeller.cluster_ids, True)
    return labeller, columns, float(log_likelihood / mass.sum())


def _block_posterior(pair: tuple[Block, PackedMixture]) -> Posterior:
    block, packed = pair
    return Posterior(*map(np.concatenate, zip(*(posterior(rows, packed) for _, rows in block.chunks()), strict=True)))


def _posterior_and_sums(pair: tuple[Block, PackedMixture]) -> tuple[Posterior, Array]:
    """The sums are each component's mass, and then the log-likelihood."""
    result, weights = _block_posterior(pair), pair[0].weights_or_ones()
    sums = np.append(np.bincount(result.labels, weights, len(pair[1].means)), weights @ result.log_likelihoods)
    return result._replace(log_likelihoods=np.empty(0)), sums


def _label_columns(result: Posterior, cluster_ids: Array, with_probability: bool) -> LabelColumns:
    return {CLUSTER: cluster_ids.take(result.labels)} | (
        {PROBABILITY: result.probabilities} if with_probability else {}
    )
