"""All that is known of the clusters once the labels are written. Everything shown to a user comes from here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.column_stats import ColumnStats, ratio, stats_of
from shoalwork.algorithms.compressing import Compressing
from shoalwork.algorithms.profiles import Profiles, profiles_of
from shoalwork.algorithms.scores.geometry import Geometry
from shoalwork.algorithms.scores.silhouette import Silhouettes, estimate_silhouettes
from shoalwork.algorithms.spaces import Space
from shoalwork.algorithms.strata import MOST_SAMPLED_CLUSTERS, Strata
from shoalwork.engine.block import Block, Step
from shoalwork.kernels.arrays import Array
from shoalwork.report.circles import Circles
from shoalwork.tables.encoding import Encoding
from shoalwork.tables.sides import Sides

_MOST_EXACT_SILHOUETTES = 10_000
_SAMPLED_SILHOUETTES = 6000
_NARROW = 32


@dataclass(frozen=True)
class Evidence:
    encoding: Encoding
    kinds: Array
    """How each encoded column's values are shown: as a "number", a "share" of rows, a "date" or a cycle's unit."""
    stats: ColumnStats
    steps: tuple[Step, ...]
    space: Space
    geometry: Geometry
    profiles: Profiles
    strata: Strata
    sides: Sides
    circles: Circles | None
    label: Callable[[Block], Array] | None
    """Labels raw rows, if that is cheap."""

    @property
    def is_whole(self) -> bool:
        return len(self.strata.labels) == self.stats.rows

    @cached_property
    def means(self) -> Array:
        """Each cluster's, of the raw values that are present. The last line is the noise."""
        means = self.profiles.means
        if self.circles:
            means[:, self.circles.columns] = self.circles.means
        return means

    @cached_property
    def overall_means(self) -> Array:
        means = self.stats.mean.copy()
        if self.circles:
            means[self.circles.columns] = self.circles.overall_means
        return means

    @cached_property
    def members(self) -> dict[int, Array]:
        """Each cluster's rows in the sample."""
        order = np.argsort(self.strata.labels, kind="stable")
        clusters, starts = np.unique(self.strata.labels[order], return_index=True)
        return dict(zip(clusters.tolist(), np.split(order, starts[1:]), strict=False))

    def points(self, picks: Array) -> Array:
        """Sampled rows in the space that was clustered."""
        return Block(self.strata.raw[picks]).then(*self.steps).values

    @cached_property
    def tamed(self) -> Array:
        """The sample with its wild columns compressed, as they were for clustering."""
        return self.steps[0].apply(self.strata.raw) if isinstance(self.steps[0], Compressing) else self.strata.raw

    @cached_property
    def deviations(self) -> Array:
        """How many standard deviations each cluster's means lie from the table's. The last line is the noise."""
        deviations = ratio(self.profiles.means - self.stats.mean, np.sqrt(self.stats.variance))
        if isinstance(self.steps[0], Compressing):
            wild = Block(self.tamed[:, self.steps[0].columns], weights=self.strata.fair_weights)
            stats, every = stats_of(wild), np.arange(wild.stored.shape[1])
            means = profiles_of(wild, self.strata.labels, len(self.geometry.mass), every).means
            deviations[:, self.steps[0].columns] = ratio(means - stats.mean, np.sqrt(stats.variance))
        if self.circles:
            deviations[:, self.circles.columns] = self.circles.deviations
        return np.nan_to_num(deviations)

    @cached_property
    def judged(self) -> Array:
        """The sampled rows that get a silhouette."""
        # The cost is the square of the rows times their width.
        narrowing, count = max(1.0, self.geometry.centres.shape[1] / _NARROW) ** -0.5, len(self.strata.labels)
        few = count <= _MOST_EXACT_SILHOUETTES * narrowing
        picks = np.arange(count) if few else self.strata.thinned(int(max(_SAMPLED_SILHOUETTES * narrowing, 1000)))
        labels = self.strata.labels[picks]
        return np.asarray(picks[(labels >= 0) & (labels < MOST_SAMPLED_CLUSTERS)])

    @cached_property
    def silhouettes(self) -> Silhouettes | None:
        labels, weights = self.strata.labels[self.judged], self.strata.fair_weights[self.judged]
        count = min(len(self.geometry.mass), MOST_SAMPLED_CLUSTERS)
        weights = weights * ratio(self.geometry.mass[:count], np.bincount(labels, weights, count))[labels]
        unsampled = 1 - ratio(np.bincount(labels, minlength=count), self.profiles.rows[:count])
        return estimate_silhouettes(self.points(self.judged), labels, weights, unsampled, self.space)

    def medians(self, cluster: int) -> Array:
        """Of the raw values that are present in the sample, by weight."""
        if (picks := self.members.get(cluster)) is None:
            return np.full(self.encoding.width, np.nan)
        rows, circles = self.strata.raw[picks], self.circles
        if circles:
            rows[:, circles.columns] = circles.around(rows[:, circles.columns], circles.means[cluster])
        medians = _medians(rows, self.strata.fair_weights[picks])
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
