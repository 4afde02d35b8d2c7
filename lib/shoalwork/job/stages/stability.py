"""Measuring stability: the job's own method is fitted again on resamples of the rows that the label stage drew."""

from dataclasses import replace

import numpy as np

from shoalwork.algorithms.cluster.labels import CLUSTER
from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.stability import KEPT_SHARE, Stability, resamples
from shoalwork.algorithms.sampling.coreset import row_nanoseconds
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.engine.memory_backend import from_numpy, thread_map
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.job.config.settings import Settings
from shoalwork.job.methods.interface import ClusterInput, ClusterResult
from shoalwork.job.stages.context import Job
from shoalwork.job.stages.preprocessing import Preprocessing
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array
from shoalwork.report.data import ReportData

_ROWS, _ROWS_PER_CLUSTER, _LEAST_ROWS_PER_CLUSTER = 4000, 300, 50
_SMALL_CLUSTER_ROWS, _TINY_ROWS = 20, 5
_ROWS_FOR_TREES, _MAX_CHEAP_TREE_FEATURES = 15_000, 4
_AMPLE_FRACTION = 0.25
_MAX_PASS_NANOSECONDS = 1.5e7


def with_stability(
    job: Job[Settings], features: FeatureTable, preprocessing: Preprocessing, clusters: ClusterResult, data: ReportData
) -> ClusterResult:
    """Return `clusters` with their stability, unless they have it, or a sample is too small to tell."""
    method, n_clusters = job.settings.clusterer, len(clusters.dispersion.mass)
    if clusters.stability or n_clusters < 2:
        return clusters
    with job.progress.stage("stability"):
        inputs = replace(ClusterInput.of(job, features, preprocessing), progress=Progress())
        is_cheap_tree = method.uses_trees and inputs.n_features <= _MAX_CHEAP_TREE_FEATURES
        target = max(_ROWS_FOR_TREES if is_cheap_tree else _ROWS, _ROWS_PER_CLUSTER * n_clusters)
        indices, weights, fraction = _thinned(data, target, favours_small=not method.uses_trees)
        if inputs.metric.zero_is_noise:  # a row without a direction has an arbitrary label
            has_direction = data.points(indices).any(axis=1)
            indices, weights = indices[has_direction], weights[has_direction]
        options = method.refit_options({**inputs.options, **clusters.chosen}, KEPT_SHARE * fraction, n_clusters)
        is_thin = fraction < _AMPLE_FRACTION and len(indices) < _LEAST_ROWS_PER_CLUSTER * n_clusters
        is_costly = len(indices) * row_nanoseconds(inputs.n_features, n_clusters) > _MAX_PASS_NANOSECONDS
        if options is None or is_thin or is_costly:
            return clusters
        # Without its few rows, a tiny cluster would leave a centre free to split another.
        tiny = np.flatnonzero(data.profiles.n_rows[data.sample.labels[indices]] < _TINY_ROWS)
        subsets = [np.union1d(drawn, tiny) for drawn in resamples(len(indices), np.random.default_rng(inputs.seed))]

        def cross_with_refit(kept: Array) -> Contingency:
            raw = from_numpy(data.sample.raw[indices[kept]], weights[kept] if method.takes_weights else None)
            sample = replace(features, raw=raw, stats=column_stats(raw))
            refit = method.fit(replace(inputs, features=sample, options=options))
            refitted = np.concatenate([columns[CLUSTER] for columns in refit.columns.collect()])
            original = data.sample.labels[indices[kept]] % (n_clusters + 1)  # noise goes last
            return Contingency.of(original, refitted + 1, weights[kept])

        try:
            crossed = thread_map(cross_with_refit, subsets)
        except InputError:  # too few rows are left for these options
            return clusters
    note = f"Stability is estimated from {len(crossed)} refits, each on {len(subsets[-1]):,} rows."
    stability = Stability.of(crossed, n_clusters)
    return replace(clusters, stability=stability, approximations=(*clusters.approximations, note))


def _thinned(data: ReportData, target: int, favours_small: bool) -> tuple[Array, Array, float]:
    """Thin the stratified sample to about `target` rows, in proportion to their weights.

    Return their indices, their weights, and the fraction of the table's weight that those add up to. With
    `favours_small`, every cluster keeps some rows, which then weigh less.
    """
    sample, stats = data.sample, data.stats
    if data.sample_is_complete and stats.n_rows <= target:
        return np.arange(stats.n_rows), sample.weights, 1.0
    rates = sample.probabilities / sample.weights
    rate = min(target / stats.total_weight, rates.min())
    if favours_small:
        rates = np.clip(_SMALL_CLUSTER_ROWS / data.profiles.mass[sample.labels], rate, rates)
    probabilities = np.minimum((rates if favours_small else rate) * sample.weights, 1.0)
    indices, fraction = np.flatnonzero(sample.priorities < probabilities), min(rate * stats.mean_weight, 1.0)
    return indices, (fraction * sample.weights / probabilities)[indices], float(fraction)
