"""Scalers that learn a shift and a factor for each column. NaN is ignored in `fit` and kept in `transform`."""

from statistics import NormalDist
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from shoalwork.algorithms.preprocessing.normalization import Clipping
from shoalwork.algorithms.preprocessing.scaling import (
    Scaling,
    handle_zeros_in_scale,
    median_and_spread,
    min_max_scaling,
)
from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.algorithms.stats.ranges import Ranges
from shoalwork.engine.block import Step
from shoalwork.estimators.base import InvertibleTransformer
from shoalwork.estimators.inputs import as_floats, blocks_of, check_stats, checked_ranges, checked_stats, validate_rows
from shoalwork.estimators.parameters import require


class _Scaler(OneToOneFeatureMixin, InvertibleTransformer):
    _allows_nan = True
    _takes_sparse = False

    def _scaling(self) -> Scaling:
        raise NotImplementedError

    def _steps(self) -> tuple[Step, ...]:
        return (self._scaling(),)

    def _inverse_steps(self) -> tuple[Step, ...]:
        return (self._scaling().inverse(),)

    def _shift_and_divide(self, origin: Any, spread: Any) -> Scaling:
        ones = np.ones(self.n_features_in_)
        return Scaling.keeping_missing(
            0 * ones if origin is None else origin, ones if spread is None else ones / spread
        )


class StandardScaler(_Scaler):
    """Give each column mean 0 and variance 1, in one pass."""

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        return self._set_fitted_attributes(self._stats_of(X, sample_weight, reset=True))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if not hasattr(self, "_stats"):
            return self.fit(X, sample_weight=sample_weight)
        return self._set_fitted_attributes(self._stats.merge(self._stats_of(X, sample_weight, reset=False)))

    def _stats_of(self, X: Any, sample_weight: Any, reset: bool) -> ColumnStats:
        return checked_stats(
            blocks_of(validate_rows(self, X, reset=reset), sample_weight), allow_nan=True, by_column=True
        )

    def _set_fitted_attributes(self, stats: ColumnStats) -> Self:
        self._stats: ColumnStats = stats
        nan_if_unseen = np.where(stats.mass == 0, np.nan, 0.0)
        self.mean_ = stats.mean + nan_if_unseen if self.with_mean or self.with_std else None
        self.var_ = stats.variance + nan_if_unseen if self.with_std else None
        self.scale_ = handle_zeros_in_scale(np.sqrt(stats.variance + nan_if_unseen)) if self.with_std else None
        self.n_samples_seen_ = stats.mass if np.ptp(stats.n_missing) else stats.mass[0]
        return self

    def _scaling(self) -> Scaling:
        return self._shift_and_divide(self.mean_ if self.with_mean else None, self.scale_)


class _RangeScaler(_Scaler):
    def fit(self, X: Any, y: Any = None) -> Self:
        return self._fit_batch(X, is_first=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        return self._fit_batch(X, is_first=not hasattr(self, "_ranges"))

    def _fit_batch(self, X: Any, is_first: bool) -> Self:
        blocks = blocks_of(validate_rows(self, X, reset=is_first))
        ranges = checked_ranges(blocks)
        self._ranges: Ranges = ranges if is_first else self._ranges.merge(ranges)
        self.n_samples_seen_: int = blocks.n_rows + (0 if is_first else self.n_samples_seen_)
        self._set_fitted_attributes(self._ranges)
        return self

    def _set_fitted_attributes(self, ranges: Ranges) -> None:
        raise NotImplementedError

    def _steps(self) -> tuple[Step, ...]:
        bounds = getattr(self, "feature_range", (-1, 1))
        return (self._scaling(), Clipping(*bounds)) if self.clip else (self._scaling(),)


class MinMaxScaler(_RangeScaler):
    """Map each column's least and greatest value to the ends of `feature_range`."""

    def __init__(self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def _set_fitted_attributes(self, ranges: Ranges) -> None:
        low, high = self.feature_range
        require("feature_range", self.feature_range, low < high, "a minimum and then a greater maximum")
        self.data_min_, self.data_max_, self.data_range_ = ranges.low, ranges.high, ranges.high - ranges.low
        self.scale_ = self._scaling().factor
        self.min_ = low - ranges.low * self.scale_

    def _scaling(self) -> Scaling:
        return min_max_scaling(self._ranges, *self.feature_range)


class MaxAbsScaler(_RangeScaler):
    """Divide each column by its greatest absolute value, which keeps zeros and signs."""

    def __init__(self, *, copy: bool = True, clip: bool = False) -> None:
        self.copy = copy
        self.clip = clip

    def _set_fitted_attributes(self, ranges: Ranges) -> None:
        self.max_abs_, self.scale_ = ranges.max_abs, handle_zeros_in_scale(ranges.max_abs)

    def _scaling(self) -> Scaling:
        return self._shift_and_divide(None, self.scale_)


class RobustScaler(_Scaler):
    """Subtract each column's median and divide by its interquartile range. Both are exact, with no global sort."""

    def __init__(
        self,
        *,
        with_centering: bool = True,
        with_scaling: bool = True,
        quantile_range: tuple[float, float] = (25.0, 75.0),
        copy: bool = True,
        unit_variance: bool = False,
    ) -> None:
        self.with_centering = with_centering
        self.with_scaling = with_scaling
        self.quantile_range = quantile_range
        self.copy = copy
        self.unit_variance = unit_variance

    def fit(self, X: Any, y: Any = None) -> Self:
        low, high = (percent / 100 for percent in self.quantile_range)
        require("quantile_range", self.quantile_range, 0 <= low <= high <= 1, "two rising numbers from 0 to 100")
        rows = validate_rows(self, X, reset=True)
        blocks = blocks_of(rows, persist=True)
        stats = check_stats(column_stats(blocks), allow_nan=True)
        median, spread = median_and_spread(as_floats(blocks, rows), stats, low, high)
        if self.unit_variance:
            spread /= NormalDist().inv_cdf(high) - NormalDist().inv_cdf(low)
        self.center_ = median if self.with_centering else None
        self.scale_ = spread if self.with_scaling else None
        return self

    def _scaling(self) -> Scaling:
        return self._shift_and_divide(self.center_, self.scale_)
