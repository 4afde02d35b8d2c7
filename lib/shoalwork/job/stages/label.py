"""The label stage: one last pass that writes the label files, and profiles and samples the clusters on the way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.algorithms.cluster.labels import CLUSTER, LabelColumns, relabel
from shoalwork.algorithms.preprocessing.cyclic import CyclicEncoding, cyclic_encoding_of
from shoalwork.algorithms.sampling.stratified import StratifiedSample, draw_stratified, sampling_rates
from shoalwork.algorithms.sampling.uniform import random_key
from shoalwork.algorithms.scores.row_scores import SCORE_COLUMNS, RowScorer
from shoalwork.algorithms.stats.cluster_profiles import ClusterProfiles, profile_clusters
from shoalwork.engine.block import Block
from shoalwork.engine.retrying import retried
from shoalwork.engine.sizes import SizedByFields
from shoalwork.job.config.settings import Common, Settings
from shoalwork.job.methods.interface import ClusterResult
from shoalwork.job.model.baseline import Baseline
from shoalwork.job.model.model import Model
from shoalwork.job.runtime.folder import INDEX
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.notable_rows import NotableRows, require_few_exemplars, write_notable_rows
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.report.circular import CircularStats
from shoalwork.report.data import ReportData
from shoalwork.report.feature_values import FeatureValues
from shoalwork.tables.context_columns import ContextValues, categorical_columns, read_context
from shoalwork.tables.features.blocks import feature_block_specs
from shoalwork.tables.features.feature import Feature
from shoalwork.tables.labels import CLUSTER_NAME, LabelWriter, write_index
from shoalwork.tables.sources.frames import pandas_index
from shoalwork.tables.table import BlockSpec, Table
from shoalwork.tables.truth import ClassCounts, count_classes, require_few_classes

_MAX_SHOWN_KEPT = 4


def label(
    job: Job[Common],
    features: FeatureTable,
    model: Model,
    clusters: ClusterResult,
    baseline: Baseline | None = None,
    seed: int = 0,
    for_report: bool = False,
    writes_files: bool = True,
) -> ReportData:
    """Write the labels, and return all that the later stages know of the rows.

    With a `baseline`, the rows are scored. With `for_report`, the sampled rows also bring their categories and kept
    columns, which the report shows.
    """
    encoding, table, truth = features.encoding, features.table, features.selection.truth
    kinds = encoding.per_column(_display_kind(feature, table) for feature in encoding.features)
    require_few_exemplars(job.settings, model)
    origins = {str(number): token for number, token in model.identities.origins.items()}
    job.progress.facts |= {"numbering": model.identities.numbering, "origins": origins}
    with job.progress.stage("label"):
        categorical = categorical_columns(table, features.selection) if for_report else []
        kept = features.selection.kept[:_MAX_SHOWN_KEPT] if for_report else ()
        cyclic = cyclic_encoding_of(encoding.per_column(feature.period or 0 for feature in encoding.features))
        plan = _PassPlan(
            writer=_writer(job, features, model) if writes_files else None,
            numbers=model.numbers if model.identities.numbers else None,
            scorer=baseline.scorer(model) if baseline else None,
            settings=job.settings,
            columns_with_missing=features.stats.n_missing.nonzero()[0],
            rates=_sampling_rates(features, clusters),
            key=random_key(seed),
            context=list({*categorical, *kept}),
            cyclic=cyclic,
            truth=truth,
        )
        also_read = [*features.selection.kept, *plan.context, *([truth] if truth else [])]
        specs = feature_block_specs(table, encoding, features.dtype, also_read, features.max_block_rows)
        # Labels that are not persisted read the block again. They come first, so that the two are not held together.
        parts = specs.zip(clusters.columns.zip(features.raw))
        parts_and_plan = parts.zip(parts.broadcast(plan))
        summary = parts_and_plan.map(_write_block).reduce(_PassSummary.merge)
        require_few_classes(summary.classes, str(truth))
        if baseline and summary.notable:
            write_notable_rows(job, features, specs, model, baseline, summary.notable, FeatureValues(encoding, kinds))
        if writes_files and not job.settings.sql and (index := pandas_index(job.inputs)) is not None:
            retried(write_index)(job.staging.result / INDEX, index)
    return ReportData(
        encoding=encoding,
        kinds=kinds,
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
        numbers=model.numbers,
        names=model.names_by_index,
        truth=(truth, summary.classes) if truth else None,
    )


def draw_sample(job: Job[Common], features: FeatureTable, clusters: ClusterResult, seed: int) -> StratifiedSample:
    """Draw the same sample as `label` does, in a pass of its own."""
    with job.progress.stage("sample"):
        parts = clusters.columns.zip(features.raw)
        return parts.map(_sample_block, _sampling_rates(features, clusters), random_key(seed)).reduce(
            StratifiedSample.merge
        )


def _sample_block(pair: tuple[LabelColumns, Block], rates: Array, key: int) -> StratifiedSample:
    return draw_stratified(pair[1], pair[0][CLUSTER], rates, key)[1]


def _sampling_rates(features: FeatureTable, clusters: ClusterResult) -> Array:
    stats, mass = features.stats, clusters.dispersion.mass
    return sampling_rates(mass, max(stats.total_weight - mass.sum(), 0.0), stats.n_rows, features.encoding.n_columns)


def _writer(job: Job[Common], features: FeatureTable, model: Model) -> LabelWriter:
    (folder := job.staging.result / "labels").mkdir(exist_ok=True)
    # A run's own labels get no names, which would go stale when its clusters are named again.
    names = model.names_by_index if model.identities.names and not isinstance(job.settings, Settings) else []
    extras: dict[str, Any] = {CLUSTER_NAME: np.str_} if names else {}
    extras |= dict.fromkeys(model.labeller.default_extras, model.labeller.extras_dtype)
    extras |= dict.fromkeys(SCORE_COLUMNS if job.settings.scores else (), np.float32)
    return LabelWriter.create(folder, job.staging.scratch, features.table, features.selection.kept, extras, names)


@dataclass(frozen=True)
class _PassPlan(SizedByFields):
    """What the pass does with every block."""

    writer: LabelWriter | None
    numbers: Array | None
    """None if the clusters' numbers are their indices."""
    scorer: RowScorer | None
    settings: Common
    columns_with_missing: Array
    rates: Array
    """`(n_clusters + 1,)`: the sampling rate of each cluster and then of the noise."""
    key: int
    """It seeds the sample."""
    context: Sequence[str]
    """The columns to read for the sampled rows."""
    cyclic: CyclicEncoding | None
    truth: str | None


@dataclass(frozen=True)
class _PassSummary(SizedByFields):
    """What the pass learns from one block, or from several once they are merged."""

    profiles: ClusterProfiles
    sample: StratifiedSample
    context: ContextValues
    circular: ClusterProfiles | None
    """Profiles of the cosines and sines of the cyclic columns."""
    classes: ClassCounts
    notable: NotableRows | None

    def merge(self, other: _PassSummary) -> _PassSummary:
        context = {name: values + other.context[name] for name, values in self.context.items()}
        circular = self.circular and other.circular and self.circular.merge(other.circular)
        notable = self.notable and other.notable and self.notable.merge(other.notable)
        profiles, sample = self.profiles.merge(other.profiles), self.sample.merge(other.sample)
        return _PassSummary(profiles, sample, context, circular, self.classes + other.classes, notable)


def _write_block(parts: tuple[tuple[BlockSpec, tuple[LabelColumns, Block]], _PassPlan]) -> _PassSummary:
    """Write one block's label file, and score, profile and sample its rows."""
    (spec, (columns, raw)), plan = parts
    labels, n_clusters, circular, notable = columns[CLUSTER], len(plan.rates) - 1, None, None
    written = columns | {
        CLUSTER: labels if plan.numbers is None else relabel(labels, plan.numbers),
        CLUSTER_NAME: labels,
    }
    if plan.scorer:
        scores = plan.scorer.score(raw, columns, with_confidence=plan.settings.scores)
        written |= plan.scorer.as_columns(scores) if plan.settings.scores else {}
        notable = NotableRows.of(raw, labels, scores, plan.settings, plan.columns_with_missing)
    if plan.writer:
        plan.writer.write(spec, written, raw.valid)
    sampled_indices, sample = draw_stratified(raw, labels, plan.rates, plan.key)
    if cyclic := plan.cyclic:
        has_missing = np.tile(np.isin(cyclic.columns, plan.columns_with_missing), 2)
        points = replace(raw, stored=cyclic.coordinates(raw.stored))
        circular = profile_clusters(points, labels, n_clusters, np.flatnonzero(has_missing))
    profiles = profile_clusters(raw, labels, n_clusters, plan.columns_with_missing)
    classes = count_classes(spec, plan.truth, written[CLUSTER], raw.valid) if plan.truth else Counter()
    return _PassSummary(profiles, sample, read_context(spec, plan.context, sampled_indices), circular, classes, notable)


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
