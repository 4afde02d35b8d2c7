"""The last pass of `run` and `predict`: write the labels, and profile and sample the clusters on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.preprocessing.cyclic import CyclicEncoding
from shoalwork.algorithms.sampling.stratified import StratifiedSample, draw_stratified, sampling_rates
from shoalwork.algorithms.sampling.uniform import random_key
from shoalwork.algorithms.stats.cluster_profiles import ClusterProfiles, profiles_of
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.job.runtime.folder import Staging
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.tables.context_columns import ContextValues, read_context
from shoalwork.tables.features.blocks import feature_block_specs
from shoalwork.tables.labels import LabelWriter
from shoalwork.tables.table import BlockSpec


@dataclass(frozen=True)
class LabelPassSummary(SizedByFields):
    profiles: ClusterProfiles
    sample: StratifiedSample
    context: ContextValues
    circular: ClusterProfiles | None
    """Of the cosines and sines of the columns that lie on a circle."""

    def merge(self, other: LabelPassSummary) -> LabelPassSummary:
        context = {name: values + other.context[name] for name, values in self.context.items()}
        circular = self.circular and other.circular and self.circular.merge(other.circular)
        return LabelPassSummary(self.profiles.merge(other.profiles), self.sample.merge(other.sample), context, circular)


def write_labels(
    rows: FeatureTable,
    labels: Blocks[Array],
    mass: Array,
    staging: Staging,
    seed: int,
    context: Sequence[str],
    cyclic: CyclicEncoding | None,
) -> LabelPassSummary:
    """`mass` is each cluster's weight. The columns `sides` are read for the sampled rows."""
    (folder := staging.result / "labels").mkdir(exist_ok=True)
    writer, stats = LabelWriter.create(folder, staging.scratch, rows.table, rows.selection.kept), rows.stats
    rates = sampling_rates(mass, max(stats.total_weight - mass.sum(), 0.0), stats.n_rows, rows.encoding.n_columns)
    spans = feature_block_specs(
        rows.table, rows.encoding, rows.dtype, [*rows.selection.kept, *context], rows.max_block_rows
    )
    # Labels that are not kept read the block again. They come first, so that the two are not held together.
    parts = spans.zip(labels.zip(rows.raw))
    return parts.map(_write, writer, stats.n_missing.nonzero()[0], rates, random_key(seed), context, cyclic).reduce(
        LabelPassSummary.merge
    )


def _write(
    parts: tuple[BlockSpec, tuple[Array, Block]],
    writer: LabelWriter,
    gappy: Array,
    rates: Array,
    key: int,
    context: Sequence[str],
    cyclic: CyclicEncoding | None,
) -> LabelPassSummary:
    span, (labels, raw) = parts
    writer.write(span, labels, raw.valid)
    picks, strata = draw_stratified(raw, labels, rates, key)
    n_clusters, circular = len(rates) - 1, None
    if cyclic:
        points = replace(raw, stored=cyclic.coordinates(raw.stored))
        circular = profiles_of(points, labels, n_clusters, np.flatnonzero(np.tile(np.isin(cyclic.columns, gappy), 2)))
    return LabelPassSummary(
        profiles_of(raw, labels, n_clusters, gappy), strata, read_context(span, context, picks), circular
    )
