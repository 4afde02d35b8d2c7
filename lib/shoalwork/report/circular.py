"""Means, medians and deviations of columns that lie on a circle: 23:00 and 01:00 average to midnight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.preprocessing.cyclic import CyclicEncoding
from shoalwork.algorithms.stats.cluster_profiles import ClusterProfiles
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.kernels.arrays import Array


@dataclass(frozen=True)
class CircularStats:
    """Statistics of the cyclic columns. Its arrays have one column for each of them, `n_cyclic` in all."""

    encoding: CyclicEncoding
    profiles: ClusterProfiles
    """The clusters' profiles of the cyclic columns' cosines and sines."""
    sample: Array
    """Raw rows of shape `(n_sampled, n_columns)`, which show in what range the table writes each cyclic column."""

    @property
    def columns(self) -> Array:
        """The indices of the cyclic columns among the raw ones."""
        return self.encoding.columns

    @cached_property
    def means(self) -> Array:
        """Each cluster's circular means, with shape `(n_clusters + 1, n_cyclic)`. The last row is the noise."""
        return self.wrap_to_column_range(self.encoding.positions(self.profiles.means))

    @cached_property
    def overall_means(self) -> Array:
        """The circular means of all rows, with shape `(n_cyclic,)`."""
        return self.wrap_to_column_range(self.encoding.positions(self._overall_point))

    @cached_property
    def deviations(self) -> Array:
        """How far each cluster's mean point lies from the table's, in standard deviations, in the shape of `means`.

        It is negative where the cluster's mean comes earlier in the cycle.
        """
        shifts = np.hypot(*np.split(self.profiles.means - self._overall_point, 2, axis=1))
        spread = np.sqrt(np.maximum(1 - np.hypot(*np.split(self._overall_point, 2)) ** 2, 0))
        is_earlier = self.wrap_near(self.means, self.overall_means) < self.overall_means
        return np.where(is_earlier, -1, 1) * divide_or_zero(shifts, spread * (spread > 1e-6))

    def wrap_near(self, values: Array, centres: Array) -> Array:
        """Shift `values` by whole periods to within half a period of `centres`."""
        periods = self.encoding.periods
        return np.asarray(values - periods * np.floor((values - np.nan_to_num(centres)) / periods + 0.5))

    def wrap_to_column_range(self, values: Array) -> Array:
        """Shift `values` by whole periods into each column's range: from 0, from 1 (months) or about 0 (longitudes)."""
        sampled, periods = self.sample[:, self.columns], self.encoding.periods
        counts_from_one = (sampled == periods).any(axis=0) & ~(sampled < 1).any(axis=0) | (periods == 12) & ~(
            sampled < 1
        ).any(axis=0)
        centres = np.where((sampled < 0).any(axis=0), 0, periods / 2 + 0.5 * counts_from_one)
        return self.wrap_near(values.round(9) + 0.0, centres)

    @cached_property
    def _overall_point(self) -> Array:
        """The mean cosines and then the mean sines of all rows, with shape `(2 * n_cyclic,)`."""
        return divide_or_zero(
            self.profiles.sums.sum(axis=0), self.profiles.mass.sum() - self.profiles.missing_mass.sum(axis=0)
        )
