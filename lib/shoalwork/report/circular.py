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
    circling: CyclicEncoding
    profiles: ClusterProfiles
    """Of the cosines and sines."""
    sample: Array
    """Some raw rows, which show from where to where each column runs."""

    @property
    def columns(self) -> Array:
        return self.circling.columns

    @cached_property
    def means(self) -> Array:
        return self.in_range(self.circling.positions(self.profiles.means))

    @cached_property
    def overall_means(self) -> Array:
        return self.in_range(self.circling.positions(self._centre))

    @cached_property
    def deviations(self) -> Array:
        """How far each cluster's mean point lies from the table's, in standard deviations; below 0 if it is earlier."""
        shifts = np.hypot(*np.split(self.profiles.means - self._centre, 2, axis=1))
        spread = np.sqrt(np.maximum(1 - np.hypot(*np.split(self._centre, 2)) ** 2, 0))
        is_earlier = self.around(self.means, self.overall_means) < self.overall_means
        return np.where(is_earlier, -1, 1) * divide_or_zero(shifts, spread * (spread > 1e-6))

    def around(self, values: Array, centres: Array) -> Array:
        """The same positions, within half a period of `centres`."""
        periods = self.circling.periods
        return np.asarray(values - periods * np.floor((values - np.nan_to_num(centres)) / periods + 0.5))

    def in_range(self, values: Array) -> Array:
        """The same positions as the table writes them: from 0, from 1 as months are, or about 0 as longitudes are."""
        held, periods = self.sample[:, self.columns], self.circling.periods
        counts_from_one = (held == periods).any(axis=0) & ~(held < 1).any(axis=0) | (periods == 12) & ~(held < 1).any(
            axis=0
        )
        centres = np.where((held < 0).any(axis=0), 0, periods / 2 + 0.5 * counts_from_one)
        return self.around(values.round(9) + 0.0, centres)

    @cached_property
    def _centre(self) -> Array:
        return divide_or_zero(
            self.profiles.sums.sum(axis=0), self.profiles.mass.sum() - self.profiles.missing_mass.sum(axis=0)
        )
