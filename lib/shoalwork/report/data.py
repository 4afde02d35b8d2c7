"""`ReportData`: the summaries of the labelled rows, from which the cluster tables and the report are computed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.metrics.dispersion import ClusterDispersion
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.metrics.silhouette import Silhouettes, estimate_silhouettes
from shoalwork.algorithms.preprocessing.asinh import AsinhTransform, find_asinh
from shoalwork.algorithms.sampling.stratified import MAX_SAMPLED_CLUSTERS, StratifiedSample
from shoalwork.algorithms.stats.cluster_profiles import ClusterProfiles, profile_clusters
from shoalwork.algorithms.stats.column_stats import ColumnStats, block_stats, divide_or_zero
from shoalwork.engine.block import Block, Step
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.columns import column_major
from shoalwork.report.circular import CircularStats
from shoalwork.tables.context_columns import ContextValues
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.truth import ClassCounts

_MAX_EXACT_SILHOUETTES = 10_000
_SAMPLED_SILHOUETTES = 6000
_MAX_FULL_BUDGET_FEATURES = 32


@dataclass(frozen=True)
class ReportData:
    """Exact profiles of the clusters and a stratified sample of the rows, with the statistics derived from them.

    In the shapes below, `n_columns` counts the encoded columns before any step, and `n_sampled` the sample's rows.
    """

    encoding: Encoding
    kinds: Array
    """How each encoded column's values are shown: as a "number", a "share" of rows, a "date" or a cycle's unit."""
    stats: ColumnStats
    """The statistics of the raw columns, over all rows."""
    steps: tuple[Step, ...]
    """The model's steps, which lead from raw rows to the space that was clustered."""
    metric: Metric
    dispersion: ClusterDispersion
    """The clusters' centres and spreads, in the space that was clustered."""
    profiles: ClusterProfiles
    """The clusters' sizes and sums of raw values, over all rows."""
    sample: StratifiedSample
    context: ContextValues
    """The values of the `categorical` and `kept` columns, in the sampled rows."""
    categorical: Sequence[str]
    kept: Sequence[str]
    circular: CircularStats | None
    """The statistics of the cyclic columns, if there are any."""
    label_rows: Callable[[Block], Array] | None
    """Labels a block of raw rows, for the map's background. It is None unless there are two columns and it is cheap."""
    numbers: Array
    """`(n_clusters + 1,)`: the number by which users know the cluster at each index, and then -1 for the noise."""
    names: Sequence[str]
    """The names, in the same order."""
    truth: tuple[str, ClassCounts] | None = None
    """The column of known classes, and its counts over all rows."""

    @property
    def sample_is_complete(self) -> bool:
        """Whether the sample has every row that has weight, so that what is computed from it is exact."""
        return len(self.sample.labels) == self.stats.n_rows

    @cached_property
    def indices(self) -> dict[int, int]:
        """The index of the cluster with each number, by which all arrays here go. That of the noise is -1."""
        return {number: index for index, number in enumerate(self.numbers.tolist())} | {-1: -1}

    @cached_property
    def asinh(self) -> AsinhTransform:
        """The transform that compressed the heavy-tailed columns. It has no columns if none were compressed."""
        return find_asinh(self.steps)

    @cached_property
    def radii(self) -> Array:
        """Each cluster's mean distance from its centre, in the metric's unit if that has one."""
        return self.metric.radii_in_unit(self.dispersion.radii)

    @cached_property
    def means(self) -> Array:
        """Each cluster's means of the raw values present, with shape `(n_clusters + 1, n_columns)`; noise is last."""
        means = self.profiles.means
        if self.circular:
            means[:, self.circular.columns] = self.circular.means
        return means

    @cached_property
    def overall_means(self) -> Array:
        """The table's means of the raw values present, with shape `(n_columns,)`."""
        means = self.stats.mean.copy()
        if self.circular:
            means[self.circular.columns] = self.circular.overall_means
        return means

    @cached_property
    def members(self) -> dict[int, Array]:
        """The indices of each cluster's rows in the sample. A cluster with no sampled row has no entry."""
        order = np.argsort(self.sample.labels, kind="stable")
        clusters, starts = np.unique(self.sample.labels[order], return_index=True)
        return dict(zip(clusters.tolist(), np.split(order, starts[1:]), strict=False))

    def points(self, indices: Array) -> Array:
        """Return the sampled rows at `indices` in the space that was clustered."""
        return Block(self.sample.raw[indices]).then(*self.steps).values

    @cached_property
    def compressed_sample(self) -> Array:
        """The raw sample, `(n_sampled, n_columns)`, with heavy-tailed columns compressed as they were for the fit."""
        return self.asinh.apply(self.sample.raw) if len(self.asinh.columns) else self.sample.raw

    @cached_property
    def deviations(self) -> Array:
        """How many standard deviations each cluster's means lie from the table's, in the shape of `means`.

        A heavy-tailed column is measured on the sample, after compression. Undefined values are 0.
        """
        deviations = divide_or_zero(self.profiles.means - self.stats.mean, np.sqrt(self.stats.variance))
        if len(self.asinh.columns):
            compressed = Block(self.compressed_sample[:, self.asinh.columns], weights=self.sample.importance_weights)
            stats, all_columns = block_stats(compressed), np.arange(compressed.stored.shape[1])
            means = profile_clusters(compressed, self.sample.labels, len(self.dispersion.mass), all_columns).means
            deviations[:, self.asinh.columns] = divide_or_zero(means - stats.mean, np.sqrt(stats.variance))
        if self.circular:
            deviations[:, self.circular.columns] = self.circular.deviations
        return np.nan_to_num(deviations)

    @cached_property
    def silhouette_indices(self) -> Array:
        """The indices of the sampled rows that get a silhouette. Noise rows get none."""
        # The cost is n_rows**2 * n_features, so wide data gets fewer rows.
        budget_factor, n_sampled = (
            max(1.0, self.dispersion.centres.shape[1] / _MAX_FULL_BUDGET_FEATURES) ** -0.5,
            len(self.sample.labels),
        )
        uses_all = n_sampled <= _MAX_EXACT_SILHOUETTES * budget_factor
        indices = (
            np.arange(n_sampled)
            if uses_all
            else self.sample.thinned_indices(int(max(_SAMPLED_SILHOUETTES * budget_factor, 1000)))
        )
        labels = self.sample.labels[indices]
        return np.asarray(indices[(labels >= 0) & (labels < MAX_SAMPLED_CLUSTERS)])

    @cached_property
    def silhouettes(self) -> Silhouettes | None:
        """The silhouettes of those rows, weighted to stand for all rows, or None with fewer than two clusters."""
        labels, weights = (
            self.sample.labels[self.silhouette_indices],
            self.sample.importance_weights[self.silhouette_indices],
        )
        n_clusters = min(len(self.dispersion.mass), MAX_SAMPLED_CLUSTERS)
        weights = (
            weights
            * divide_or_zero(self.dispersion.mass[:n_clusters], np.bincount(labels, weights, n_clusters))[labels]
        )
        unsampled = 1 - divide_or_zero(np.bincount(labels, minlength=n_clusters), self.profiles.n_rows[:n_clusters])
        return estimate_silhouettes(self.points(self.silhouette_indices), labels, weights, unsampled, self.metric)

    @cached_property
    def _sample_by_row(self) -> Array:
        return column_major(self.sample.raw.T).T

    def medians(self, cluster: int) -> Array:
        """Return a cluster's weighted medians of the raw values in the sample, with shape `(n_columns,)`.

        Missing values are ignored. A median is NaN if the sample has no value for it.
        """
        if (indices := self.members.get(cluster)) is None:
            return np.full(self.encoding.n_columns, np.nan)
        rows, circular = self._sample_by_row[indices], self.circular
        if circular:
            rows[:, circular.columns] = circular.wrap_near(rows[:, circular.columns], circular.means[cluster])
        medians = _weighted_medians(rows, self.sample.importance_weights[indices])
        if circular:
            medians[circular.columns] = circular.wrap_to_column_range(medians[circular.columns])
        return medians


def _weighted_medians(rows: Array, weights: Array) -> Array:
    """Return each column's weighted median, ignoring NaN. At an even split it is the mean of the middle values."""
    columns = np.ascontiguousarray(rows.T)
    if np.ptp(weights) > 1e-9 * weights[0]:
        order = np.argsort(columns, axis=1)
        columns = np.take_along_axis(columns, order, axis=1)
        cumulative = np.cumsum(weights[order] * (columns == columns), axis=1)
        middles = [np.argmax(cumulative >= cumulative[:, -1:] * (0.5 + nudge), axis=1) for nudge in (-1e-12, 1e-12)]
    else:
        columns.sort(axis=1)
        n_present = np.count_nonzero(columns == columns, axis=1)
        middles = [(n_present - 1) // 2, n_present // 2]
    return np.asarray(columns[np.arange(len(columns)), middles].mean(axis=0, dtype=np.float64))
