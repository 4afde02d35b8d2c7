"""The label stage: one last pass that writes the label files, and profiles and samples the clusters on the way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from shoalwork.algorithms.cluster.labels import CLUSTER, LabelColumns
from shoalwork.algorithms.preprocessing.cyclic import CyclicEncoding, cyclic_encoding_of
from shoalwork.algorithms.sampling.stratified import StratifiedSample, draw_stratified, sampling_rates
from shoalwork.algorithms.sampling.uniform import random_key
from shoalwork.algorithms.stats.cluster_profiles import ClusterProfiles, profile_clusters
from shoalwork.engine.block import Block
from shoalwork.engine.retrying import retried
from shoalwork.engine.sizes import SizedByFields
from shoalwork.job.config.settings import Common
from shoalwork.job.methods.interface import ClusterResult
from shoalwork.job.model.model import Model
from shoalwork.job.runtime.folder import INDEX, Staging
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.report.circular import CircularStats
from shoalwork.report.data import ReportData
from shoalwork.tables.context_columns import ContextValues, categorical_columns, read_context
from shoalwork.tables.features.blocks import feature_block_specs
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.labels import LabelWriter, write_index
from shoalwork.tables.sources.frames import pandas_index
from shoalwork.tables.table import BlockSpec, Table
from shoalwork.tables.truth import ClassCounts, count_classes, require_few_classes

_MAX_SHOWN_KEPT = 4


def label(
    job: Job[Common],
    features: FeatureTable,
    model: Model,
    clusters: ClusterResult,
    seed: int = 0,
    for_report: bool = False,
) -> ReportData:
    """Write the labels, and return all that the later stages know of the rows.

    With `for_report`, the sampled rows also bring their categories and kept columns, which the report shows.
    """
    encoding = features.encoding
    with job.progress.stage("label"):
        categorical = categorical_columns(features.table, features.selection) if for_report else []
        kept = features.selection.kept[:_MAX_SHOWN_KEPT] if for_report else ()
        cyclic = cyclic_encoding_of(encoding.per_column(feature.period or 0 for feature in encoding.features))
        truth = features.selection.truth
        summary = _write_all(features, clusters, job.staging, seed, list({*categorical, *kept}), cyclic, truth)
        require_few_classes(summary.classes, str(truth))
        if not job.settings.sql and (index := pandas_index(job.inputs)) is not None:
            retried(write_index)(job.staging.result / INDEX, index)
    return ReportData(
        encoding=encoding,
        kinds=encoding.per_column(_display_kind(feature, features.table) for feature in encoding.features),
        stats=features.stats,
        steps=model.steps,
        metric=model.metric,
        dispersion=clusters.dispersion,
        profiles=summary.profiles,
        sample=summary.sample,
        context=summary.context,
        categorical=categorical,
        kept=kept,
        circular=CircularStats(cyclic, summary.circular, summary.sample.raw) if cyclic and summary.circular else None,
        label_rows=model.label if encoding.n_columns == 2 and not model.labeller.is_large else None,
        truth=(truth, summary.classes) if truth else None,
    )


@dataclass(frozen=True)
class _PassSummary(SizedByFields):
    """What the pass learns from one block, or from several once they are merged."""

    profiles: ClusterProfiles
    sample: StratifiedSample
    context: ContextValues
    circular: ClusterProfiles | None
    """Profiles of the cosines and sines of the cyclic columns."""
    classes: ClassCounts

    def merge(self, other: _PassSummary) -> _PassSummary:
        context = {name: values + other.context[name] for name, values in self.context.items()}
        circular = self.circular and other.circular and self.circular.merge(other.circular)
        profiles, sample = self.profiles.merge(other.profiles), self.sample.merge(other.sample)
        return _PassSummary(profiles, sample, context, circular, self.classes + other.classes)


def _write_all(
    features: FeatureTable,
    clusters: ClusterResult,
    staging: Staging,
    seed: int,
    context: Sequence[str],
    cyclic: CyclicEncoding | None,
    truth: str | None,
) -> _PassSummary:
    """Write a label file for each block, and return the merged summaries of the blocks."""
    table, kept, stats, mass = features.table, features.selection.kept, features.stats, clusters.dispersion.mass
    (folder := staging.result / "labels").mkdir(exist_ok=True)
    extras = dict.fromkeys(clusters.labeller.default_extras, clusters.labeller.extras_dtype)
    writer = LabelWriter.create(folder, staging.scratch, table, kept, extras)
    noise_mass = max(stats.total_weight - mass.sum(), 0.0)
    rates = sampling_rates(mass, noise_mass, stats.n_rows, features.encoding.n_columns)
    also_read = [*kept, *context, *([truth] if truth else [])]
    specs = feature_block_specs(table, features.encoding, features.dtype, also_read, features.max_block_rows)
    # Labels that are not persisted read the block again. They come first, so that the two are not held together.
    parts = specs.zip(clusters.columns.zip(features.raw))
    summaries = parts.map(
        _write_block, writer, stats.n_missing.nonzero()[0], rates, random_key(seed), context, cyclic, truth
    )
    return summaries.reduce(_PassSummary.merge)


def _write_block(
    parts: tuple[BlockSpec, tuple[LabelColumns, Block]],
    writer: LabelWriter,
    columns_with_missing: Array,
    rates: Array,
    key: int,
    context: Sequence[str],
    cyclic: CyclicEncoding | None,
    truth: str | None,
) -> _PassSummary:
    """Write one block's label file, and profile and sample its rows.

    `rates`, of shape `(n_clusters + 1,)`, has the sampling rate of each cluster and then of the noise. `key` seeds the
    sample, and `context` names the columns to read for the sampled rows.
    """
    spec, (columns, raw) = parts
    writer.write(spec, columns, raw.valid)
    labels, n_clusters, circular = columns[CLUSTER], len(rates) - 1, None
    sampled_indices, sample = draw_stratified(raw, labels, rates, key)
    if cyclic:
        has_missing = np.tile(np.isin(cyclic.columns, columns_with_missing), 2)
        points = replace(raw, stored=cyclic.coordinates(raw.stored))
        circular = profile_clusters(points, labels, n_clusters, np.flatnonzero(has_missing))
    profiles = profile_clusters(raw, labels, n_clusters, columns_with_missing)
    classes = count_classes(spec, truth, labels, raw.valid) if truth else Counter()
    return _PassSummary(profiles, sample, read_context(spec, context, sampled_indices), circular, classes)


def _display_kind(feature: Feature, table: Table) -> str:
    """How the report shows a feature's values: as a "number", a "share" of rows, a "date" or a cycle's unit."""
    if feature.cycle:
        return (feature.cycle.unit if feature.format.type == "time" else None) or "number"
    if feature.kind == "category" or feature.format.type == "boolean":
        return "share"
    types = table.columns[feature.name].types
    is_duration = any(pa.types.is_time(type_) or pa.types.is_duration(type_) for type_ in types)
    is_date = feature.kind == "time" and not is_duration and feature.format.notation != "time of day"
    return "date" if is_date else "number"
