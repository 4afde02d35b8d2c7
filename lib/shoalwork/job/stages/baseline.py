"""The baseline stage: sum up the stratified sample for `predict` and later runs, and save that with the model."""

from dataclasses import replace

import numpy as np

from shoalwork.algorithms.cluster.matching import ClusterOutlines
from shoalwork.algorithms.sampling.stratified import StratifiedSample, resampled
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.scores.fit import FittedClusters, fit_outlier_model
from shoalwork.algorithms.stats.distributions import ColumnDistributions, sample_size, sorted_quantiles
from shoalwork.algorithms.stats.likeness import MANY_COLUMNS, have_unit_length
from shoalwork.engine.block import Block
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods.interface import ClusterResult
from shoalwork.job.model.baseline import Baseline
from shoalwork.job.model.model import Model
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array

_USUAL_LEVELS = np.array([0.1, 0.5, 0.9])
_MAX_ROWS_PER_GROUP, _MAX_VALUES = 1000, 2**20


def baseline(
    job: Job[Settings],
    features: FeatureTable,
    scaling: Preprocessing,
    model: Model,
    clusters: ClusterResult,
    sample: StratifiedSample,
) -> Baseline:
    """Fit and save the baseline. `scaling` is what the scale stage returned."""
    with job.progress.stage("baseline"):
        n_steps = len(model.steps if job.settings.reduce == "none" else scaling.steps)
        rows, dispersion = Block(sample.raw).then(*model.steps[:n_steps]).values, clusters.dispersion
        means = dispersion.means if n_steps == len(model.steps) else None
        is_compact, is_embedding = model.labeller.has_one_centre_per_cluster, _is_embedding(features, model)
        outliers, nearest = fit_outlier_model(
            rows, sample, FittedClusters(dispersion.mass, means, is_compact, is_embedding)
        )
        usual = _usual_values(sample, outliers.groups[nearest], len(outliers.clusters))
        outlines = ClusterOutlines.of(dispersion, sample, nearest)
        fitted = Baseline(outliers, _distributions(features, sample), outlines, usual, n_steps)
        fitted.save(job.staging.result / "model")
    return fitted


def _distributions(features: FeatureTable, sample: StratifiedSample) -> ColumnDistributions:
    """New rows have no weights. So a sample by weight, which lacks the lightest rows, will not do."""
    if not features.encoding.weight:
        return ColumnDistributions.of(sample.raw, sample.probabilities)
    rows = uniform_sample(features.raw.map(_without_weights), sample_size(features.encoding.n_columns), 0).rows
    return ColumnDistributions.of(rows, np.ones(len(rows)))


def _without_weights(block: Block) -> Block:
    return replace(block, weights=None if block.valid is None else block.valid.astype(np.float64))


def _is_embedding(features: FeatureTable, model: Model) -> bool:
    is_one_list = [feature.kind for feature in features.encoding.features] == ["vector"]
    has_directions = is_one_list or model.metric.name == "cosine" or have_unit_length(features.stats)
    return features.encoding.n_columns >= MANY_COLUMNS and has_directions


def _usual_values(sample: StratifiedSample, groups: Array, n_groups: int) -> Array:
    """Return `Baseline.usual`. Missing values are ignored."""
    n_columns = sample.raw.shape[1]
    usual, n_rows = np.empty((n_groups, 3, n_columns), sample.raw.dtype), _MAX_VALUES // (n_groups * n_columns)
    order, stops = np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups, minlength=n_groups))
    for group, members in enumerate(np.split(order, stops[:-1])):
        drawn = resampled(sample.importance_weights[members], int(np.clip(n_rows, 10, _MAX_ROWS_PER_GROUP)))
        usual[group] = sorted_quantiles(np.sort(sample.raw[members[drawn]].T), _USUAL_LEVELS)
    return usual
