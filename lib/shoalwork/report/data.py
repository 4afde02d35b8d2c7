"""All that is known of the clusters once the labels are written. Everything shown to a user comes from here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.metrics.dispersion import ClusterDispersion
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.metrics.silhouette import Silhouettes, estimate_silhouettes
from shoalwork.algorithms.preprocessing.asinh import AsinhTransform, asinh_among
from shoalwork.algorithms.sampling.stratified import MAX_SAMPLED_CLUSTERS, StratifiedSample
from shoalwork.algorithms.stats.cluster_profiles import ClusterProfiles, profiles_of
from shoalwork.algorithms.stats.column_stats import ColumnStats, block_stats, divide_or_zero
from shoalwork.engine.block import Block, Step
from shoalwork.kernels.arrays import Array
from shoalwork.report.circular import CircularStats
from shoalwork.tables.context_columns import ContextValues
from shoalwork.tables.features.encoding import Encoding

_MOST_EXACT_SILHOUETTES = 10_000
_SAMPLED_SILHOUETTES = 6000
_NARROW = 32


@dataclass(frozen=True)
class ReportData:
    encoding: Encoding
    kinds: Array
    """How each encoded column's values are shown: as a "number", a "share" of rows, a "date" or a cycle's unit."""
    stats: ColumnStats
    steps: tuple[Step, ...]
    metric: Metric
    dispersion: ClusterDispersion
    profiles: ClusterProfiles
    sample: StratifiedSample
    context: ContextValues
    """The values of the `categorical` and `kept` columns, in the sampled rows."""
    categorical: Sequence[str]
    kept: Sequence[str]
    circular: CircularStats | None
    label: Callable[[Block], Array] | None
    """Labels raw rows, if that is cheap."""

    @property
    def sample_is_complete(self) -> bool:
        return len(self.sample.labels) == self.stats.n_rows

    @cached_property
    def asinh(self) -> AsinhTransform:
        """The compression of heavy-tailed columns, which may be none."""
        return asinh_among(self.steps)

    @cached_property
    def radii(self) -> Array:
        """Each cluster's mean distance from its centre, in the metric's unit if that has one."""
        return self.metric.radii_in_unit(self.dispersion.radii)

    @cached_property
    def means(self) -> Array:
        """Each cluster's, of the raw values that are present. The last line is the noise."""
        means = self.profiles.means
        if self.circular:
            means[:, self.circular.columns] = self.circular.means
        return means

    @cached_property
    def overall_means(self) -> Array:
        means = self.stats.mean.copy()
        if self.circular:
            means[self.circular.columns] = self.circular.overall_means
        return means

    @cached_property
    def members(self) -> dict[int, Array]:
        """Each cluster's rows in the sample."""
        order = np.argsort(self.sample.labels, kind="stable")
        clusters, starts = np.unique(self.sample.labels[order], return_index=True)
        return dict(zip(clusters.tolist(), np.split(order, starts[1:]), strict=False))

    def points(self, picks: Array) -> Array:
        """Sampled rows in the space that was clustered."""
        return Block(self.sample.raw[picks]).then(*self.steps).values

    @cached_property
    def compressed_sample(self) -> Array:
        """The sample with its wild columns compressed, as they were for clustering."""
        return self.asinh.apply(self.sample.raw) if len(self.asinh.columns) else self.sample.raw

    @cached_property
    def deviations(self) -> Array:
        """How many standard deviations each cluster's means lie from the table's. The last line is the noise."""
        deviations = divide_or_zero(self.profiles.means - self.stats.mean, np.sqrt(self.stats.variance))
        if len(self.asinh.columns):
            wild = Block(self.compressed_sample[:, self.asinh.columns], weights=self.sample.importance_weights)
            stats, every = block_stats(wild), np.arange(wild.stored.shape[1])
            means = profiles_of(wild, self.sample.labels, len(self.dispersion.mass), every).means
            deviations[:, self.asinh.columns] = divide_or_zero(means - stats.mean, np.sqrt(stats.variance))
        if self.circular:
            deviations[:, self.circular.columns] = self.circular.deviations
        return np.nan_to_num(deviations)

    @cached_property
    def silhouette_rows(self) -> Array:
        """The sampled rows that get a silhouette."""
        # The cost is the square of the rows times their width.
        narrowing, count = max(1.0, self.dispersion.centres.shape[1] / _NARROW) ** -0.5, len(self.sample.labels)
        few = count <= _MOST_EXACT_SILHOUETTES * narrowing
        picks = np.arange(count) if few else self.sample.thinned(int(max(_SAMPLED_SILHOUETTES * narrowing, 1000)))
        labels = self.sample.labels[picks]
        return np.asarray(picks[(labels >= 0) & (labels < MAX_SAMPLED_CLUSTERS)])

    @cached_property
    def silhouettes(self) -> Silhouettes | None:
        labels, weights = self.sample.labels[self.silhouette_rows], self.sample.importance_weights[self.silhouette_rows]
        count = min(len(self.dispersion.mass), MAX_SAMPLED_CLUSTERS)
        weights = weights * divide_or_zero(self.dispersion.mass[:count], np.bincount(labels, weights, count))[labels]
        unsampled = 1 - divide_or_zero(np.bincount(labels, minlength=count), self.profiles.rows[:count])
        return estimate_silhouettes(self.points(self.silhouette_rows), labels, weights, unsampled, self.metric)

    def medians(self, cluster: int) -> Array:
        """Of the raw values that are present in the sample, by weight."""
        if (picks := self.members.get(cluster)) is None:
            return np.full(self.encoding.n_columns, np.nan)
        rows, circles = self.sample.raw[picks], self.circular
        if circles:
            rows[:, circles.columns] = circles.around(rows[:, circles.columns], circles.means[cluster])
        medians = _medians(rows, self.sample.importance_weights[picks])
        if circles:
            medians[circles.columns] = circles.in_range(medians[circles.columns])
        return medians


def _medians(rows: Array, weights: Array) -> Array:
    columns = np.ascontiguousarray(rows.T)
    if np.ptp(weights) > 1e-9 * weights[0]:
        order = np.argsort(columns, axis=1)
        columns = np.take_along_axis(columns, order, axis=1)
        reached = np.cumsum(weights[order] * (columns == columns), axis=1)
        sides = [np.argmax(reached >= reached[:, -1:] * (0.5 + nudge), axis=1) for nudge in (-1e-12, 1e-12)]
    else:
        columns.sort(axis=1)
        present = np.count_nonzero(columns == columns, axis=1)
        sides = [(present - 1) // 2, present // 2]
    return np.asarray(columns[np.arange(len(columns)), sides].mean(axis=0, dtype=np.float64))
