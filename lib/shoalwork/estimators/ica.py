"""The `FastICA` estimator."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from shoalwork.algorithms.decomposition import ica
from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.preprocessing.scaling import shift_scaling
from shoalwork.engine.block import Step
from shoalwork.estimators.base import InvertibleTransformer, in_input_precision
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, validate_rows
from shoalwork.estimators.linear import Reducer, warn_unless_converged
from shoalwork.estimators.parameters import check_choice, check_count, check_nonnegative, require
from shoalwork.kernels.arrays import Array


class FastICA(Reducer, InvertibleTransformer):
    """Independent component analysis: unmix the columns into sources that are as independent as possible.

    The rows are whitened by PCA and then rotated by the FastICA fixed-point iteration, at one pass over the rows for
    each iteration. Unlike in scikit-learn, a table of over 131,072 rows is first fitted on a sample of 32,768, so that
    the passes over all rows start near the solution.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of sources, capped at `min(n_rows, n_features)`, which is also what None means. With `whiten=False`
        it is ignored, and there is a source for each column.
    algorithm : {"parallel", "deflation"}, default="parallel"
        Whether to find all sources together, or one after another.
    whiten : {"unit-variance", "arbitrary-variance"} or False, default="unit-variance"
        "unit-variance" gives sources of variance 1, and "arbitrary-variance" leaves them at the scale of `whitening_`.
        False takes the rows to be centred and white already.
    fun : {"logcosh", "exp", "cube"} or callable, default="logcosh"
        The contrast, which measures how far a source is from Gaussian. A callable takes sources of
        shape (n_sources, n_rows), and returns the nonlinearity's values and the mean of its derivative for each source.
        It is called on one chunk of rows at a time.
    fun_args : dict or None, default=None
        Keyword arguments for a callable `fun`. "logcosh" takes "alpha", from 1 (the default) to 2.
    max_iter : int, default=200
        The limit on iterations, for each source under "deflation". Reaching it without converging issues a
        `ConvergenceWarning`.
    tol : float, default=1e-4
        Stop once the absolute cosine between each unmixing vector and its previous value is within this of 1.
    w_init : array-like of shape (n_components, n_components) or None, default=None
        The unmixing matrix to start from. None draws normal random values.
    whiten_solver : str, default="svd"
        Accepted for compatibility with scikit-learn, and ignored.
    random_state : int, RandomState or None, default=None
        Seeds the start if `w_init` is None.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The matrix that maps centred rows to sources, whitening included.
    mixing_ : ndarray of shape (n_features, n_components)
        Its pseudo-inverse, which maps sources back to centred rows.
    mean_ : ndarray of shape (n_features,)
        The column means. Not set with `whiten=False`.
    whitening_ : ndarray of shape (n_components, n_features)
        The projection onto the principal axes, scaled to give each a sum of squares of 1 over the fitted rows. Not set
        with `whiten=False`.
    n_iter_ : int
        The number of iterations on all rows; under "deflation", the most that one source took.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> import shoalwork as sw
    >>> sources = np.random.default_rng(0).uniform(size=(1000, 2))
    >>> unmixed = sw.FastICA(random_state=0).fit_transform(sources @ [[1, 1], [1, 3]])
    >>> correlations = np.corrcoef(sources.T, unmixed.T)[:2, 2:]
    >>> np.abs(correlations).max(axis=1).round(2).tolist()
    [1.0, 1.0]
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: Any = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Any = None,
        whiten_solver: str = "svd",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the matrix that unmixes `X` into independent sources.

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
        whiten = check_choice("whiten", self.whiten, "unit-variance", "arbitrary-variance", False)
        rows = validate_rows(self, X, reset=True)
        blocks, n_components = blocks_of(rows).then(FiniteCheck()), rows.shape[1]
        mean, matrix, whitener = np.zeros(n_components), np.eye(n_components), None
        for stale in ("mean_", "whitening_"):
            self.__dict__.pop(stale, None)
        if whiten:
            n_components = min(
                blocks.n_rows, n_components, check_count("n_components", self.n_components or n_components)
            )
            whitener = ica.whitening_projection(fit_pca(blocks, rows.shape[1], n_components))
            self.mean_ = mean = whitener.mean
            self.whitening_ = whitener.matrix.T / np.sqrt(blocks.n_rows)
            matrix = whitener.matrix.T if whiten == "unit-variance" else self.whitening_
        rotation = ica.fit_ica_rotation(blocks, whitener, blocks.n_rows, self._build_params(n_components))
        warn_unless_converged(self, rotation.converged)
        self._projection = Projection(mean, np.ascontiguousarray((rotation.matrix @ matrix).T))
        self.components_ = in_input_precision(self._projection.matrix.T, rows)
        self.mixing_ = in_input_precision(np.linalg.pinv(self._projection.matrix.T), rows)
        self.n_iter_ = rotation.n_iter
        return self

    def _build_params(self, n_components: int) -> ica.IcaParams:
        w_init = (
            check_random_state(self.random_state).normal(size=(n_components, n_components))
            if self.w_init is None
            else self.w_init
        )
        require(
            "w_init",
            w_init,
            np.shape(w_init) == (n_components, n_components),
            f"of shape {(n_components, n_components)}",
        )
        contrast: ica.Contrast
        if callable(self.fun):
            contrast = partial(_custom_contrast, self.fun, self.fun_args or {})
        else:
            contrast = partial(
                getattr(ica, check_choice("fun", self.fun, "logcosh", "exp", "cube")), **self._contrast_kwargs()
            )
        deflation = check_choice("algorithm", self.algorithm, "parallel", "deflation") == "deflation"
        limits = check_count("max_iter", self.max_iter), check_nonnegative("tol", self.tol)
        return ica.IcaParams(np.asarray(w_init, np.float64), *limits, contrast, deflation)

    def _contrast_kwargs(self) -> dict[str, float]:
        alpha = (self.fun_args or {}).get("alpha", 1.0)
        require("fun_args", self.fun_args, 1 <= alpha <= 2, "an alpha from 1 to 2")
        return {"alpha": alpha} if self.fun == "logcosh" else {}

    def _steps(self) -> tuple[Step, ...]:
        return (self._projection,)

    def _inverse_steps(self) -> tuple[Step, ...]:
        mixing = np.asarray(self.mixing_.T, np.float64)
        return Projection(np.zeros(len(mixing)), mixing), shift_scaling(-self._projection.mean)


def _custom_contrast(function: Any, arguments: dict[str, Any], sources: Array) -> tuple[Array, Array]:
    """Call a contrast in scikit-learn's form, and broadcast the mean derivative that it returns over the rows."""
    values, mean_derivative = function(sources, **arguments)
    return values, np.broadcast_to(np.reshape(mean_derivative, (-1, 1)), values.shape)
