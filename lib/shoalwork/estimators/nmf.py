"""Non-negative matrix factorization."""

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
    """Factorize non-negative rows with the least squared error, fitting all of them.

    Unless there is a penalty, each of `components_` has unit length. `tol` is a share of the squared error
    that a step must gain: a tenth of it on a sample, ten times it on all rows.
    `solver`, `shuffle` and `verbose` change nothing.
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
        """With `init="custom"`, start from the components `H`; `W` follows from them."""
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
    def __init__(self, model: NMF) -> None:
        self.model = model

    def apply(self, rows: Array) -> Array:
        if rows.min(initial=0) < 0:
            self.model._refuse_negative(rows.min(axis=0))
        return rows
