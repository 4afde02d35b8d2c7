"""The `PCA` and `IncrementalPCA` estimators."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import NComponents, PcaResult, check_n_components
from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.pca.incremental import RunningSummary, pca_from_summary, update_summary
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.preprocessing.scaling import shift_scaling
from shoalwork.algorithms.stats.magnitudes import check_variance
from shoalwork.engine.block import Step
from shoalwork.estimators.base import InvertibleTransformer, in_input_precision
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, validate_rows, with_known_chunks
from shoalwork.estimators.linear import GaussianReducer
from shoalwork.estimators.parameters import check_choice, require
from shoalwork.kernels.arrays import Array


class _BasePCA(GaussianReducer, InvertibleTransformer):
    """The fitted attributes and transformations that `PCA` and `IncrementalPCA` share."""

    def _checked_n_components(self) -> NComponents:
        n_components = self.n_components
        if n_components is None or (isinstance(n_components, Integral) and int(n_components) >= 1):
            return None if n_components is None else int(n_components)
        is_fraction = isinstance(n_components, Real) and 0 < float(n_components) <= 1
        require("n_components", n_components, is_fraction, "a count, a share of variance between 0 and 1, or None")
        return float(n_components)

    def _set_fitted_attributes(self, pca: PcaResult, rows: Any) -> Self:
        self._pca = pca
        self.n_components_ = len(pca.components)
        self.mean_ = pca.mean
        self.components_ = in_input_precision(pca.components, rows)
        self.explained_variance_ = in_input_precision(pca.explained_variance, rows)
        self.explained_variance_ratio_ = in_input_precision(pca.explained_variance_ratio, rows)
        self.singular_values_ = in_input_precision(np.sqrt(pca.explained_variance * (pca.n_rows - 1)), rows)
        n_discarded = min(pca.n_rows, len(pca.mean)) - self.n_components_
        self.noise_variance_ = (
            max(pca.total_variance - pca.explained_variance.sum(), 0.0) / n_discarded if n_discarded > 0 else 0.0
        )
        return self

    def _steps(self) -> tuple[Step, ...]:
        return (self._pca.projection(self.whiten),)

    def _inverse_steps(self) -> tuple[Step, ...]:
        pca = self._pca
        matrix = pca.components * np.sqrt(pca.explained_variance)[:, None] if self.whiten else pca.components
        return Projection(np.zeros(len(matrix)), matrix), shift_scaling(-pca.mean)

    def get_covariance(self) -> Array:
        """Return the covariance of the columns under the probabilistic PCA model.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The covariance that has `explained_variance_` along the components, and `noise_variance_` in every direction
            orthogonal to them. `whiten` does not affect it.
        """
        pca = self._pca
        signal = np.maximum(pca.explained_variance - self.noise_variance_, 0.0)
        covariance: Array = (pca.components.T * signal) @ pca.components
        return covariance + self.noise_variance_ * np.eye(len(covariance))


class PCA(_BasePCA):
    """Principal component analysis: project the rows onto the orthogonal axes along which they vary most.

    The axes are normally exact, and come from one pass that sums the centred cross-products of the columns, or from the
    rows' Gram matrix if there are fewer rows than columns. A few components of over 1,024 columns are found by block
    Krylov iteration instead. A large table of over 8,192 columns always needs that, and can keep about
    `16 million / n_features` components.

    Unlike in scikit-learn, the method follows from the shape of the table, and `n_components="mle"` is not supported. A
    sparse matrix is made dense a block at a time.

    Parameters
    ----------
    n_components : int, float or None, default=None
        An integer is the number of components. A float over 0 and up to 1 keeps the fewest components that explain more
        than that fraction of the variance. None keeps `min(n_rows, n_features)`.
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance. A component whose variance is only rounding error
        becomes 0.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "full" and "covariance_eigh" rule out iteration wherever there is an exact method. The others all leave the
        choice to the shape.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Accepted for compatibility with scikit-learn, and ignored. The defaults are True, 0.0, "auto", 10, "auto" and
        None.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes as unit vectors, by falling variance. The entry of largest magnitude in each is positive.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each axis, with the divisor `n_rows - 1`.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The same, as fractions of the total variance.
    singular_values_ : ndarray of shape (n_components,)
        The matching singular values of the centred rows.
    mean_ : ndarray of shape (n_features,)
        The column means.
    n_components_ : int
        The number of components that were kept.
    noise_variance_ : float
        The mean variance along the axes that were not kept, or 0 if all were.
    n_samples_ : int
        The number of rows that were fitted.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> X = [[0, 0], [3, 4], [6, 8]]
    >>> model = sw.PCA(0.95).fit(X)
    >>> model.components_.round(2).tolist()
    [[0.6, 0.8]]
    >>> model.transform([[9, 12]]).round(2).tolist()
    [[10.0]]
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the principal axes of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_choice("svd_solver", self.svd_solver, "auto", "full", "covariance_eigh", "arpack", "randomized")
        rows = validate_rows(self, X, reset=True)
        exact = self.svd_solver in ("full", "covariance_eigh")
        pca = fit_pca(blocks_of(rows).then(FiniteCheck()), rows.shape[1], self._checked_n_components(), exact=exact)
        self.n_samples_ = pca.n_rows
        return self._set_fitted_attributes(pca, rows)


class IncrementalPCA(_BasePCA):
    """Principal component analysis of rows that arrive in batches of any size.

    Up to 4,096 columns it keeps all the cross-products of the columns. Unlike in scikit-learn, nothing is then lost
    between batches, and the result equals that of `PCA` on all the rows. Of more columns it keeps the strongest 512
    directions, or four times an integer `n_components` if that is more.

    `PCA` already works block by block, so this class is needed only for `partial_fit`.

    Parameters
    ----------
    n_components : int, float or None, default=None
        An integer is the number of components. A float over 0 and up to 1 keeps the fewest components that explain more
        than that fraction of the variance. None keeps `min(n_rows, n_features)`.
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance. A component whose variance is only rounding error
        becomes 0.
    copy, batch_size : default=True, None
        Accepted for compatibility with scikit-learn, and without effect on the result.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes as unit vectors, by falling variance. The entry of largest magnitude in each is positive.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each axis, with the divisor `n_rows - 1`.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The same, as fractions of the total variance.
    singular_values_ : ndarray of shape (n_components,)
        The matching singular values of the centred rows.
    mean_ : ndarray of shape (n_features,)
        The column means.
    n_components_ : int
        The number of components that were kept.
    noise_variance_ : float
        The mean variance along the axes that were not kept, or 0 if all were.
    var_ : ndarray of shape (n_features,)
        The column variances, with the divisor `n_samples_seen_`.
    n_samples_seen_ : int
        The number of rows in all batches so far.
    batch_size_ : int
        `batch_size`, or `5 * n_features` if that is None. It is set only for compatibility.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> model = sw.IncrementalPCA(1).partial_fit([[0, 0], [3, 4]]).partial_fit([[6, 8]])
    >>> model.n_samples_seen_
    3
    >>> model.components_.round(2).tolist()
    [[0.6, 0.8]]
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the principal axes of `X`. Earlier batches are forgotten.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        check_n_components(self._checked_n_components(), *rows.shape)
        return self._fit_batch(None, rows)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add `X` to the rows seen so far, and update the principal axes.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            A batch of finite rows, which may be fewer than `n_components`.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = validate_rows(self, X, reset=not hasattr(self, "_running"))
        check_n_components(self._checked_n_components(), rows.shape[1], rows.shape[1])
        return self._fit_batch(getattr(self, "_running", None), rows)

    def _fit_batch(self, previous: RunningSummary | None, rows: Any) -> Self:
        blocks = blocks_of(rows).then(FiniteCheck())
        running = update_summary(previous, blocks, rows.shape[1], self._checked_n_components())
        pca = pca_from_summary(
            running, self._checked_n_components(), float(np.finfo(in_input_precision(0, rows).dtype).eps)
        )
        check_variance(pca.total_variance, blocks)
        self._running = running
        self.n_samples_seen_ = running.n_rows
        self.var_ = running.sum_squares / running.mass
        self.batch_size_ = self.batch_size or 5 * rows.shape[1]
        return self._set_fitted_attributes(pca, rows)
