"""Transformers that learn nothing, and so work without `fit`."""

from numbers import Real
from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin

from shoalwork.algorithms.preprocessing.normalization import Binarization, Normalization
from shoalwork.engine.block import Step
from shoalwork.estimators.base import Transformer
from shoalwork.estimators.inputs import require_finite, validate_rows
from shoalwork.estimators.parameters import check_choice, require
from shoalwork.kernels.norms import NORMS
from shoalwork.tables.sources.frames import is_dask


class _Stateless(OneToOneFeatureMixin, Transformer):
    """Base class of transformers that depend only on their parameters."""

    _takes_sparse = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and `X`, and record its columns. Nothing else is learned.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite. The values of Dask input are checked only when they are transformed.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._steps()
        if not is_dask(rows := validate_rows(self, X, reset=True)):
            require_finite(rows)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Record the columns of `X`, and transform it.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.
        **fit_params
            Ignored.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows, n_features)
            What `transform` returns. Lazy for Dask input.
        """
        validate_rows(self, X, reset=True)  # `transform` checks the values
        return self.transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class Normalizer(_Stateless):
    """Scale each row to unit norm. A row of zeros stays as it is.

    Nothing is learned, so `transform` works without `fit`. NaN and infinity are refused. Unlike scikit-learn's
    transformer, this one takes Dask input, refuses sparse input, and always returns a new array of floats.

    Parameters
    ----------
    norm : {"l1", "l2", "max"}, default="l2"
        What a row is divided by: the sum of its absolute values, its Euclidean length, or its greatest absolute value.
    copy : bool, default=True
        Accepted for compatibility with scikit-learn, and ignored: the input is never modified.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> sw.Normalizer().transform([[3, 4], [0, 0]]).round(2).tolist()
    [[0.6, 0.8], [0.0, 0.0]]
    """

    def __init__(self, norm: str = "l2", *, copy: bool = True) -> None:
        self.norm = norm
        self.copy = copy

    def _steps(self) -> tuple[Step, ...]:
        return (Normalization(check_choice("norm", self.norm, *NORMS)),)


class Binarizer(_Stateless):
    """Turn values above `threshold` into 1.0, and the others into 0.0.

    Nothing is learned, so `transform` works without `fit`. NaN and infinity are refused. Unlike scikit-learn's
    transformer, this one takes Dask input, refuses sparse input, and always returns a new array of floats.

    Parameters
    ----------
    threshold : float, default=0.0
        The greatest value that becomes 0.0.
    copy : bool, default=True
        Accepted for compatibility with scikit-learn, and ignored: the input is never modified.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> sw.Binarizer(threshold=2).transform([[1, 2, 3]]).tolist()
    [[0.0, 0.0, 1.0]]
    """

    def __init__(self, *, threshold: float = 0.0, copy: bool = True) -> None:
        self.threshold = threshold
        self.copy = copy

    def _steps(self) -> tuple[Step, ...]:
        require("threshold", self.threshold, isinstance(self.threshold, Real), "a number")
        return (Binarization(self.threshold),)
