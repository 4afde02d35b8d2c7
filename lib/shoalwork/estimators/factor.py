"""The `FactorAnalysis` estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from shoalwork.algorithms.decomposition.factor_analysis import fit_factor_analysis, rotate_loadings
from shoalwork.engine.block import Step
from shoalwork.estimators.base import in_input_precision
from shoalwork.estimators.inputs import as_floats, blocks_of, checked_stats, validate_rows
from shoalwork.estimators.linear import GaussianReducer, warn_unless_converged
from shoalwork.estimators.parameters import check_choice, check_count, check_nonnegative, require
from shoalwork.kernels.arrays import Array


class FactorAnalysis(GaussianReducer):
    """Explain the columns by a few shared Gaussian factors, plus independent noise in each column.

    Two passes over the rows give their covariance, and the maximum-likelihood iteration then needs nothing else. The
    result is that of scikit-learn's exact `svd_method="lapack"`, up to the signs of the factors. The input may have up
    to 2,048 columns, or any number if it has at most 2,048 rows.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of factors. None means `min(n_rows, n_features)`.
    tol : float, default=1e-2
        Stop once an iteration raises the log-likelihood, summed over all rows, by less than this.
    max_iter : int, default=1000
        The limit on iterations. Reaching it without converging issues a `ConvergenceWarning`.
    noise_variance_init : array-like of shape (n_features,) or None, default=None
        Positive noise variances to start from. None starts from 1, or from the largest column variance if that is under
        1e-6.
    rotation : {"varimax", "quartimax"} or None, default=None
        The criterion by which the fitted factors are rotated, so that their loadings are easier to read.
    copy, svd_method, iterated_power, random_state : default=True, "randomized", 3, 0
        Accepted for compatibility with scikit-learn, and ignored.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The loadings of each factor on the columns.
    noise_variance_ : ndarray of shape (n_features,)
        The variance of each column that the factors leave unexplained.
    mean_ : ndarray of shape (n_features,)
        The column means.
    loglike_ : list of n_iter_ floats
        The log-likelihood of all rows at each iteration.
    n_iter_ : int
        The number of iterations that were run.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> import shoalwork as sw
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 1)) * [3, 2, 1] + rng.normal(size=(1000, 3))
    >>> sw.FactorAnalysis(1).fit(X).components_.round().tolist()
    [[3.0, 2.0, 1.0]]
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tol: float = 1e-2,
        copy: bool = True,
        max_iter: int = 1000,
        noise_variance_init: Any = None,
        svd_method: str = "randomized",
        iterated_power: int = 3,
        rotation: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.copy = copy
        self.max_iter = max_iter
        self.noise_variance_init = noise_variance_init
        self.svd_method = svd_method
        self.iterated_power = iterated_power
        self.rotation = rotation
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the loadings and noise variances of `X`.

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
        rotation = check_choice("rotation", self.rotation, None, "varimax", "quartimax")
        rows = validate_rows(self, X, reset=True)
        blocks, n_features, noise = blocks_of(rows, persist=True), rows.shape[1], self.noise_variance_init
        if noise is not None:
            noise = np.asarray(noise, np.float64)
            require(
                "noise_variance_init",
                noise,
                noise.shape == (n_features,) and noise.min() > 0,
                f"{n_features} variances",
            )
        n_components = (
            min(blocks.n_rows, n_features)
            if self.n_components is None
            else check_count("n_components", self.n_components)
        )
        limits = check_count("max_iter", self.max_iter), check_nonnegative("tol", self.tol)
        factors = fit_factor_analysis(
            as_floats(blocks, rows), checked_stats(blocks, by_column=True), n_components, *limits, noise
        )
        warn_unless_converged(self, factors.converged)
        if rotation:
            factors = replace(factors, loadings=rotate_loadings(factors.loadings, varimax=rotation == "varimax"))
        self._projection = factors.projection
        self.mean_, self.noise_variance_ = factors.mean, factors.noise_variance
        self.components_ = in_input_precision(factors.loadings, rows)
        self.loglike_, self.n_iter_ = factors.log_likelihoods, len(factors.log_likelihoods)
        return self

    def get_covariance(self) -> Array:
        """Return the covariance of the columns under the fitted model.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The part that the factors explain, with `noise_variance_` added to the diagonal.
        """
        return np.asarray(self.components_.T @ self.components_ + np.diag(self.noise_variance_))

    def _steps(self) -> tuple[Step, ...]:
        return (self._projection,)
