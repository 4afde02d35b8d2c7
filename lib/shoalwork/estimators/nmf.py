"""The `NMF` estimator."""

import math
from typing import Any, Self

import numpy as np

from shoalwork.algorithms.decomposition.nmf import NmfParams, fit_nmf, squared_error
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.stats.magnitudes import as_float64_if_needed
from shoalwork.algorithms.stats.ranges import column_ranges
from shoalwork.engine.block import Step
from shoalwork.errors import InputError
from shoalwork.estimators.base import InvertibleTransformer, in_input_precision
from shoalwork.estimators.inputs import as_floats, blocks_of, checked_stats, validate_rows
from shoalwork.estimators.linear import Reducer, warn_unless_converged
from shoalwork.estimators.parameters import check_choice, check_count, check_nonnegative, require, seed_of
from shoalwork.kernels.arrays import Array


class NMF(Reducer, InvertibleTransformer):
    """Non-negative matrix factorization: approximate `X` by `W @ H`, with no negative entry in either factor.

    `H` is `components_`, and `transform` gives `W`. They are fitted by alternating least squares, first on a sample if
    the table is large, and then on all rows. Each pass solves for `W` anew, so nothing is stored for each row.

    Unlike in scikit-learn, the only loss is the squared error, there is one solver, and each component has unit length
    unless there is a penalty. Distances between rows of `W` then resemble those between rows of `X`.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The number of components. "auto" and None mean the number of rows of `H` with `init="custom"`, and otherwise
        `n_features`.
    init : {"nndsvd", "nndsvda", "nndsvdar", "random", "custom"} or None, default=None
        None and the three "nndsvd" names all start from the sample's singular vectors, or at random if there are fewer
        of those than components. "random" starts at random, and "custom" from the `H` given to `fit`.
    beta_loss : "frobenius" or 2, default="frobenius"
        Any other value is an error.
    tol : float, default=1e-4
        Sets the fraction of the loss that an iteration must gain: `tol / 10` on the sample or a small table, and
        `10 * tol` in the passes over all rows that follow. Two iterations in a row that gain less end that stage.
    max_iter : int, default=200
        The limit on the iterations of each stage. Reaching it in the last stage without converging issues a
        `ConvergenceWarning`, unless `tol` is 0.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the sample and the start.
    alpha_W : float, default=0.0
        The strength of the penalty on `W`, which is multiplied by `n_features` as in scikit-learn.
    alpha_H : float or "same", default="same"
        The strength of the penalty on `H`, which is multiplied by `n_rows`. "same" means `alpha_W`.
    l1_ratio : float, default=0.0
        The fraction of each penalty that is L1, from 0 to 1. The rest is L2.
    solver, verbose, shuffle : default="cd", 0, False
        Accepted for compatibility with scikit-learn, and without effect. `solver` must be "cd" or "mu".

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The factor `H`.
    n_components_ : int
        The number of components.
    reconstruction_err_ : float
        The Frobenius norm of `X - W @ H`, over all fitted rows.
    n_iter_ : int
        The number of iterations in the last stage.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> X = [[3, 4], [6, 8], [9, 12]]
    >>> model = sw.NMF(1, random_state=0).fit(X)
    >>> model.components_.round(2).tolist()
    [[0.6, 0.8]]
    >>> model.transform(X).round(2).tolist()
    [[5.0], [10.0], [15.0]]
    """

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "cd",
        beta_loss: float | str = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Find the non-negative components of `X`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite and with no negative value.
        y : None
            Ignored; a pipeline passes it.
        W : array-like, default=None
            Ignored, because `W` follows from `H`.
        H : array-like of shape (n_components, n_features), default=None
            The non-negative components to start from. Required with `init="custom"`, and otherwise ignored.

        Returns
        -------
        self
            The fitted estimator.
        """
        rows = validate_rows(self, X, reset=True)
        params, blocks = self._build_params(rows.shape[1], H), blocks_of(rows, persist=True)
        stats = checked_stats(blocks)
        self._refuse_negative(column_ranges(blocks).low)
        blocks = as_floats(blocks, rows)
        fit = fit_nmf(blocks, stats, params)
        warn_unless_converged(self, fit.converged or not params.tol)
        self._nmf_transform = fit.transform
        self.components_ = in_input_precision(fit.transform.components, rows)
        self.n_components_, self.n_iter_ = params.n_components, fit.n_iter
        self.reconstruction_err_ = math.sqrt(squared_error(as_float64_if_needed(blocks, stats), fit.transform))
        return self

    def _build_params(self, n_features: int, H: Any) -> NmfParams:
        require("beta_loss", self.beta_loss, self.beta_loss in ("frobenius", 2), "'frobenius'")
        check_choice("solver", self.solver, "cd", "mu")
        init = check_choice("init", self.init, None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom") or "nndsvd"
        default_n_components = len(H) if init == "custom" and H is not None else n_features
        n_components = (
            default_n_components
            if self.n_components in ("auto", None)
            else check_count("n_components", self.n_components)
        )
        if init == "custom":
            is_valid = np.shape(H) == (n_components, n_features) and bool(np.all(np.asarray(H) >= 0))
            require("H", H, is_valid, f"a non-negative array of shape {(n_components, n_features)}")
        require("l1_ratio", self.l1_ratio, check_nonnegative("l1_ratio", self.l1_ratio) <= 1, "between 0 and 1")
        alpha_w = check_nonnegative("alpha_W", self.alpha_W)
        alpha_h = alpha_w if self.alpha_H == "same" else check_nonnegative("alpha_H", self.alpha_H)
        return NmfParams(
            n_components,
            check_count("max_iter", self.max_iter),
            check_nonnegative("tol", self.tol),
            seed_of(self.random_state),
            np.asarray(H) if init == "custom" else init,
            (alpha_w * n_features * self.l1_ratio, alpha_w * n_features * (1 - self.l1_ratio)),
            (alpha_h * self.l1_ratio, alpha_h * (1 - self.l1_ratio)),
        )

    def _refuse_negative(self, column_minima: Array) -> None:
        if len(negative := np.flatnonzero(column_minima < 0)):
            name = self.feature_names_in_[negative[0]] if hasattr(self, "feature_names_in_") else int(negative[0])
            raise InputError(f"Negative values in data passed to NMF, in column {name!r}. Use MinMaxScaler first.")

    def _steps(self) -> tuple[Step, ...]:
        return _NonNegativeCheck(self), self._nmf_transform

    def _inverse_steps(self) -> tuple[Step, ...]:
        return (Projection(np.zeros(self.n_components_), self._nmf_transform.components),)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class _NonNegativeCheck(Step):
    """The step that refuses negative values in `transform`, with the same message as `fit`."""

    def __init__(self, model: NMF) -> None:
        self.model = model

    def apply(self, rows: Array) -> Array:
        if rows.min(initial=0) < 0:
            self.model._refuse_negative(rows.min(axis=0))
        return rows
