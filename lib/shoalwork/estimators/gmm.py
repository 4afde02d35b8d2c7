"""Gaussian mixtures."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from shoalwork.algorithms.cluster.gmm.fit import GmmParams, fit_gmm
from shoalwork.algorithms.cluster.gmm.mixture import Mixture, n_matrices, stable_cholesky
from shoalwork.engine.block import Block, Step
from shoalwork.estimators.centres import warn_if_fewer_clusters
from shoalwork.estimators.inputs import (
    FiniteCheck,
    apply_steps,
    blocks_of,
    checked_stats,
    map_rows,
    result_dtype,
    validate_rows,
    with_known_chunks,
)
from shoalwork.estimators.linear import warn_unless_converged
from shoalwork.estimators.parameters import check_choice, check_count, check_nonnegative, require, seed_of
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.mixture import PackedMixture, log_joint, pack_mixture, posterior

_INITS = {"kmeans": "search", "k-means++": "k-means++", "random": "random", "random_from_data": "random"}


class GaussianMixture(DensityMixin, BaseEstimator):
    """A mixture of Gaussians, fitted by expectation-maximization (EM).

    Unlike k-means, it finds clusters that are elongated or of unequal spread, and it gives each row a probability of
    belonging to each. By default the fit starts from k-means on a weighted sample. EM converges there, components are
    split and merged where that raises the likelihood, and a few EM passes over all rows finish the fit.

    Unlike in scikit-learn, rows may have weights, components are ordered from the heaviest unless starting parameters
    are given, the fitted arrays are always float64, and a covariance that would be singular is mended, not refused.
    In-memory input is fitted on all cores, and Dask input on the current Dask client.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians: at most 2,048, and no more than there are rows.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has a covariance matrix of its own, all share one, each has a variance for each column, or each
        has one variance. The matrices may hold up to 16,777,216 numbers in all.
    tol : float, default=1e-3
        EM stops when a step gains less than this in mean log-likelihood.
    reg_covar : float, default=1e-6
        Added to every variance.
    max_iter : int, default=100
        The limit on EM passes over all rows, in each run.
    n_init : int, default=1
        The number of runs, of which the likeliest is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        "kmeans" is the search described above. The others pick rows as the first means, by squared distance or at
        random, and plain EM on all rows follows.
    weights_init, means_init, precisions_init : array-like, default=None
        Parameters to start from, in the shapes of `weights_`, `means_` and `precisions_`. If any is given, the fit is
        plain EM on all rows. What is not given comes from the rows that are nearest to each mean.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the fit and `sample`. Give an integer for repeatable results.
    warm_start : bool, default=False
        Whether a later `fit` runs plain EM from the result of the one before.
    verbose, verbose_interval : int, default=0, 10
        Accepted for compatibility with scikit-learn, and without effect.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Each component's share of the rows. If distinct rows run out, the components left over have a weight of 0.
    means_ : ndarray of shape (n_components, n_features)
    covariances_ : ndarray
        Of shape (n_components, n_features, n_features) if full, (n_features, n_features) if tied,
        (n_components, n_features) if diag, and (n_components,) if spherical.
    precisions_ : ndarray
        The inverses of the covariances, in the same shape.
    precisions_cholesky_ : ndarray
        Upper-triangular `U` such that `U @ U.T` is the precision, in the same shape.
    converged_ : bool
        Whether EM stopped before `max_iter`.
    n_iter_ : int
        The number of EM passes over all rows in the run that was kept.
    lower_bound_ : float
        The mean log-likelihood at the start of the last pass.
    lower_bounds_ : list of float
        The same, for each pass.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> model = sw.GaussianMixture(2, random_state=0).fit([[0.0], [2.0], [19.0], [20.0], [21.0]])
    >>> model.weights_.round(2).tolist(), model.means_.round(2).tolist()
    ([0.6, 0.4], [[20.0], [1.0]])
    >>> model.predict_proba([[3.0]]).round(2).tolist()
    [[0.0, 1.0]]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : {array-like, Dask array, Dask frame} of shape (n_rows, n_features)
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            A row with a weight of 2 counts as two such rows.

        Returns
        -------
        self
        """
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        params, blocks = self._build_params(rows.shape[1]), blocks_of(rows, sample_weight, persist=True)
        run = fit_gmm(blocks, checked_stats(blocks), params)
        mixture, n_found = run.mixture, len(run.mixture)
        if not params.given:
            by_weight = np.argsort(-mixture.weights, kind="stable")
            mixture = mixture.take(by_weight[np.arange(params.n_components) % n_found])
            mixture.weights[n_found:] = 0.0
        warn_if_fewer_clusters(n_found, params.n_components, stacklevel=3)
        warn_unless_converged(self, run.converged or not params.max_iter)
        whitening = mixture.whitening
        self.weights_, self.means_ = mixture.weights, mixture.means
        self.covariances_, self.precisions_cholesky_ = self._public(mixture.covariances), self._public(whitening)
        self.precisions_ = self._public(whitening @ whitening.mT if whitening.ndim == 3 else whitening**2)
        self.converged_, self.n_iter_ = run.converged, len(run.log_likelihoods)
        self.lower_bound_, self.lower_bounds_ = run.log_likelihood, run.log_likelihoods
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the mixture, and return each row's most probable component. The parameters are those of `fit`."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Any:
        """Each row's most probable component.

        Returns
        -------
        labels : {ndarray, Dask array} of shape (n_rows,)
            Lazy if `X` is a Dask collection.
        """
        rows = validate_rows(self, X, reset=False)
        return map_rows(rows, (FiniteCheck(),), partial(_posterior_field, "labels", self._packed()), np.int32)

    def predict_proba(self, X: Any) -> Any:
        """The probability that each row belongs to each component.

        Returns
        -------
        probabilities : {ndarray, Dask array} of shape (n_rows, n_components)
            Lazy if `X` is a Dask collection.
        """
        rows = validate_rows(self, X, reset=False)
        return apply_steps(rows, (FiniteCheck(), _Responsibilities(self._packed())), len(self.weights_))

    def score_samples(self, X: Any) -> Any:
        """The log of the mixture's density at each row. A low value marks an outlier.

        Returns
        -------
        log_likelihoods : {ndarray, Dask array} of shape (n_rows,)
            Lazy if `X` is a Dask collection.
        """
        rows = validate_rows(self, X, reset=False)
        function = partial(_posterior_field, "log_likelihoods", self._packed())
        return map_rows(rows, (FiniteCheck(),), function, result_dtype(rows.dtype))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows of `X`, weighted by `sample_weight`. `y` is ignored."""
        return self._mean_log_likelihood(X, sample_weight)[0]

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Among mixtures of the same rows, the lowest is best."""
        log_likelihood, n_rows = self._mean_log_likelihood(X)
        return self._mixture().bic(log_likelihood, n_rows)

    def aic(self, X: Any) -> float:
        """Akaike's information criterion on `X`. It penalizes parameters less than `bic` does."""
        log_likelihood, n_rows = self._mean_log_likelihood(X)
        return 2 * self._mixture().n_parameters - 2 * n_rows * log_likelihood

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw new rows from the mixture.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features)
            In the order of their components.
        labels : ndarray of shape (n_samples,)
            The component that each came from.
        """
        check_is_fitted(self)
        is_generator = isinstance(self.random_state, np.random.Generator)
        rng, mixture = self.random_state if is_generator else check_random_state(self.random_state), self._mixture()
        counts = rng.multinomial(check_count("n_samples", n_samples), mixture.weights)
        rows = []
        for component, count in enumerate(counts):
            noise, covariance = (
                rng.standard_normal((count, self.n_features_in_)),
                mixture.take(np.array([component])).covariances,
            )
            spread = noise @ stable_cholesky(covariance)[0].T if covariance.ndim == 3 else noise * np.sqrt(covariance)
            rows.append(mixture.means[component] + spread)
        return np.concatenate(rows), np.repeat(np.arange(len(counts)), counts)

    def _build_params(self, n_features: int) -> GmmParams:
        n_components = check_count("n_components", self.n_components)
        is_count = isinstance(self.max_iter, Integral) and self.max_iter >= 0
        require("reg_covar", self.reg_covar, self.reg_covar != np.inf, "finite")
        require("max_iter", self.max_iter, is_count, "an integer of 0 or more")
        return GmmParams(
            n_components,
            check_choice("covariance_type", self.covariance_type, "full", "tied", "diag", "spherical"),
            check_nonnegative("reg_covar", self.reg_covar),
            check_count("n_init", self.n_init),
            int(self.max_iter),
            check_nonnegative("tol", self.tol),
            seed_of(self.random_state),
            _INITS[check_choice("init_params", self.init_params, *_INITS)],
            self._given_parameters(n_components, n_features),
        )

    def _given_parameters(self, n_components: int, n_features: int) -> dict[str, Array]:
        """The checked starting parameters, as a `Mixture` has them."""
        is_warm = self.warm_start and hasattr(self, "weights_")
        shapes = {
            "weights": (n_components,),
            "means": (n_components, n_features),
            "precisions": self._public(np.broadcast_to(0, self._internal_shape(n_components, n_features))).shape,
        }
        given = {}
        for name, shape in shapes.items():
            if (value := getattr(self, attribute := f"{name}_" if is_warm else f"{name}_init")) is not None:
                given[name] = array = np.array(value, np.float64)
                is_valid = array.shape == shape and bool(np.isfinite(array).all())
                require(attribute, array.shape, is_valid, f"finite numbers of the shape {shape}")
        if (weights := given.get("weights")) is not None:
            is_valid = bool(weights.min() >= 0 and abs(weights.sum() - 1) < 1e-6)
            require("weights_init", weights, is_valid, "numbers of 0 or more that add up to 1")
        if (precisions := given.pop("precisions", None)) is not None:
            given["covariances"] = (
                self._mixture().covariances if is_warm else _inverted(self._internal(precisions, n_features))
            )
        return given

    def _internal_shape(self, n_components: int, n_features: int) -> tuple[int, ...]:
        count = n_matrices(self.covariance_type, n_components)
        return (count, n_features, n_features) if count else (n_components, n_features)

    def _public(self, stack: Array) -> Array:
        """From the shape of `Mixture.covariances` to scikit-learn's."""
        if self.covariance_type == "tied":
            return np.asarray(stack[0])
        return stack[:, 0] if self.covariance_type == "spherical" else stack

    def _internal(self, values: Any, n_features: int) -> Array:
        """The inverse of `_public`."""
        values = np.asarray(values, np.float64)
        if self.covariance_type == "spherical":
            return np.repeat(values[:, None], n_features, axis=1)
        return np.asarray(values[None] if self.covariance_type == "tied" else values)

    def _mixture(self) -> Mixture:
        covariances = self._internal(self.covariances_, self.means_.shape[1])
        return Mixture(self.covariance_type, self.weights_, self.means_, covariances)

    def _packed(self) -> PackedMixture:
        """Built from the public attributes, so that they can be set by hand, as in scikit-learn."""
        whitening = self._internal(self.precisions_cholesky_, self.means_.shape[1])
        return pack_mixture(np.asarray(self.weights_, np.float64), np.asarray(self.means_, np.float64), whitening)

    def _mean_log_likelihood(self, X: Any, sample_weight: Any = None) -> tuple[float, int]:
        blocks = blocks_of(validate_rows(self, X, reset=False), sample_weight).then(FiniteCheck())
        log_likelihood, total_weight = blocks.map(_log_likelihood_sums, self._packed()).reduce(np.add)
        return float(log_likelihood / total_weight), blocks.n_rows


@dataclass(frozen=True)
class _Responsibilities(Step):
    mixture: PackedMixture

    def apply(self, rows: Array) -> Array:
        scores = log_joint(rows, self.mixture)
        scores -= scores.max(axis=1, keepdims=True)
        np.exp(scores, out=scores)
        return np.asarray(scores / scores.sum(axis=1, keepdims=True), rows.dtype)


def _posterior_field(name: str, mixture: PackedMixture, rows: Array) -> Array:
    return np.asarray(getattr(posterior(rows, mixture), name))


def _log_likelihood_sums(block: Block, mixture: PackedMixture) -> Array:
    weights = block.weights_or_ones()
    total = sum(weights[row_slice] @ posterior(rows, mixture).log_likelihoods for row_slice, rows in block.chunks())
    return np.array([total, weights.sum()])


def _inverted(precisions: Array) -> Array:
    """The covariances, after checking that there are any."""
    if precisions.ndim == 2:
        require("precisions_init", precisions, bool((precisions > 0).all()), "over 0")
        return np.asarray(1 / precisions)
    is_valid = np.allclose(precisions, precisions.mT) and bool((np.linalg.eigvalsh(precisions) > 0).all())
    require("precisions_init", precisions, is_valid, "symmetric and positive-definite")
    return np.linalg.inv(precisions)
