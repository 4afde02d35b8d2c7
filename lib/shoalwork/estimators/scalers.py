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
    """Base class of the scalers. A subclass defines `_scaling`, which also gives the inverse."""

    _allows_nan = True
    _takes_sparse = False

    def _scaling(self) -> Scaling:
        raise NotImplementedError

    def _steps(self) -> tuple[Step, ...]:
        return (self._scaling(),)

    def _inverse_steps(self) -> tuple[Step, ...]:
        return (self._scaling().inverse(),)

    def _shift_and_divide(self, origin: Any, spread: Any) -> Scaling:
        """Return the scaling `(x - origin) / spread`, in which None leaves that operation out."""
        ones = np.ones(self.n_features_in_)
        return Scaling.keeping_missing(
            0 * ones if origin is None else origin, ones if spread is None else ones / spread
        )


class StandardScaler(_Scaler):
    """Scale each column to mean 0 and variance 1.

    The means and variances come from one pass over the rows. NaN is skipped in `fit` and stays NaN in `transform`.
    Unlike scikit-learn's scaler, this one takes Dask input, refuses sparse input, and always returns a new array of
    floats.

    Parameters
    ----------
    copy : bool, default=True
        Accepted for compatibility with scikit-learn, and ignored: the input is never modified.
    with_mean : bool, default=True
        Whether to subtract each column's mean.
    with_std : bool, default=True
        Whether to divide each column by its standard deviation.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,) or None
        The column means, with NaN for a column that has no values. None if `with_mean` and `with_std` are both False.
    var_ : ndarray of shape (n_features,) or None
        The population variances (`ddof=0`). None if `with_std` is False.
    scale_ : ndarray of shape (n_features,) or None
        The divisors: each standard deviation, or 1 for a constant column. None if `with_std` is False.
    n_samples_seen_ : float or ndarray of shape (n_features,)
        The number, or total weight, of the values in each column. A single number if that is the same in all
        columns.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> scaler = sw.StandardScaler().fit([[1, 10], [3, 30]])
    >>> scaler.transform([[3, 0]]).tolist()
    [[1.0, -2.0]]
    """

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Compute the mean and variance of each column of `X`. Earlier batches are forgotten.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, in which NaN marks a missing value.
        y : None
            Ignored; a pipeline passes it.
        sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
            A finite weight of 0 or more for each row. None weighs all rows equally.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._set_fitted_attributes(self._stats_of(X, sample_weight, reset=True))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add `X` to the rows seen so far, and update the means and variances.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, in which NaN marks a missing value.
        y : None
            Ignored; a pipeline passes it.
        sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
            A finite weight of 0 or more for each row. None weighs all rows equally.

        Returns
        -------
        self
            The fitted estimator.
        """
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
        self.n_samples_seen_ = stats.mass if stats.n_missing.any() and np.ptp(stats.mass) else stats.mass[0]
        return self

    def _scaling(self) -> Scaling:
        return self._shift_and_divide(self.mean_ if self.with_mean else None, self.scale_)


class _RangeScaler(_Scaler):
    """Base class of the scalers that need only each column's minimum and maximum."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the range of each column of `X`. Earlier batches are forgotten.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, in which NaN marks a missing value.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit_batch(X, is_first=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Widen the range of each column to cover `X` as well as the rows seen so far.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, in which NaN marks a missing value.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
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
    """Scale each column so that its minimum and maximum become the ends of `feature_range`.

    The extremes come from one pass over the rows. NaN is skipped in `fit` and stays NaN in `transform`. Unlike
    scikit-learn's scaler, this one takes Dask input, refuses sparse input, and always returns a new array of floats.

    Parameters
    ----------
    feature_range : tuple of (float, float), default=(0, 1)
        The lower and upper end of the result. A constant column maps to the lower end.
    copy : bool, default=True
        Accepted for compatibility with scikit-learn, and ignored: the input is never modified.
    clip : bool, default=False
        Whether `transform` clips to `feature_range` the values that lie outside the fitted range.

    Attributes
    ----------
    data_min_ : ndarray of shape (n_features,)
        The column minima.
    data_max_ : ndarray of shape (n_features,)
        The column maxima.
    data_range_ : ndarray of shape (n_features,)
        The differences between the two.
    scale_ : ndarray of shape (n_features,)
        The factors in `X * scale_ + min_`, which is the transformation.
    min_ : ndarray of shape (n_features,)
        The offsets in that formula.
    n_samples_seen_ : int
        The number of rows in all batches so far.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> sw.MinMaxScaler().fit_transform([[2], [3], [6]]).tolist()
    [[0.0], [0.25], [1.0]]
    """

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
    """Divide each column by its greatest absolute value, which keeps zeros and signs.

    The extremes come from one pass over the rows. NaN is skipped in `fit` and stays NaN in `transform`. Unlike
    scikit-learn's scaler, this one takes Dask input, refuses sparse input, and always returns a new array of floats.

    Parameters
    ----------
    copy : bool, default=True
        Accepted for compatibility with scikit-learn, and ignored: the input is never modified.
    clip : bool, default=False
        Whether `transform` clips its result to the range from -1 to 1.

    Attributes
    ----------
    max_abs_ : ndarray of shape (n_features,)
        The greatest absolute value in each column.
    scale_ : ndarray of shape (n_features,)
        The divisors: `max_abs_`, or 1 for a column of zeros.
    n_samples_seen_ : int
        The number of rows in all batches so far.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> sw.MaxAbsScaler().fit_transform([[-4], [0], [2]]).tolist()
    [[-1.0], [0.0], [0.5]]
    """

    def __init__(self, *, copy: bool = True, clip: bool = False) -> None:
        self.copy = copy
        self.clip = clip

    def _set_fitted_attributes(self, ranges: Ranges) -> None:
        self.max_abs_, self.scale_ = ranges.max_abs, handle_zeros_in_scale(ranges.max_abs)

    def _scaling(self) -> Scaling:
        return self._shift_and_divide(None, self.scale_)


class RobustScaler(_Scaler):
    """Subtract each column's median and divide by its interquartile range, so that outliers do not set the scale.

    The quantiles are exact, and take a few passes over the rows and no global sort. NaN is skipped in `fit` and stays
    NaN in `transform`. Unlike scikit-learn's scaler, this one takes Dask input, refuses sparse input, and always
    returns a new array of floats.

    Parameters
    ----------
    with_centering : bool, default=True
        Whether to subtract each column's median.
    with_scaling : bool, default=True
        Whether to divide each column by the distance between its two quantiles.
    quantile_range : tuple of (float, float), default=(25.0, 75.0)
        The lower and upper quantile, in percent.
    copy : bool, default=True
        Accepted for compatibility with scikit-learn, and ignored: the input is never modified.
    unit_variance : bool, default=False
        Whether to adjust the divisors so that a normally distributed column gets variance 1.

    Attributes
    ----------
    center_ : ndarray of shape (n_features,) or None
        The column medians. None if `with_centering` is False.
    scale_ : ndarray of shape (n_features,) or None
        The divisors: the distance between the two quantiles, or 1 if they are equal, adjusted for `unit_variance`. None
        if `with_scaling` is False.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> sw.RobustScaler().fit_transform([[1], [2], [3], [4], [103]]).tolist()
    [[-1.0], [-0.5], [0.0], [0.5], [50.0]]
    """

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
        """Compute the median and the two quantiles of each column of `X`.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, in which NaN marks a missing value.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
        low, high = (percent / 100 for percent in self.quantile_range)
        require("quantile_range", self.quantile_range, 0 <= low <= high <= 1, "two rising numbers from 0 to 100")
        rows = validate_rows(self, X, reset=True)
        blocks = blocks_of(rows, persist=True)
        stats = check_stats(column_stats(blocks), allow_nan=True)
        median, spread = median_and_spread(as_floats(blocks, rows), stats, low, high)
        if self.unit_variance:
            require("quantile_range", self.quantile_range, 0 < low < high < 1, "inside (0, 100) for unit_variance")
            spread /= NormalDist().inv_cdf(high) - NormalDist().inv_cdf(low)
        self.center_ = median if self.with_centering else None
        self.scale_ = spread if self.with_scaling else None
        return self

    def _scaling(self) -> Scaling:
        return self._shift_and_divide(self.center_, self.scale_)
