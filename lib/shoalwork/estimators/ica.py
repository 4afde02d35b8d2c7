"""Independent component analysis."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from shoalwork.algorithms.decomposition import ica
from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.preprocessing.scaling import shifting
from shoalwork.engine.block import Step
from shoalwork.estimators.base import InvertibleTransformer, like_input
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, rows_of
from shoalwork.estimators.linear import Reducer, warn_unless_converged
from shoalwork.estimators.parameters import choice_of, count_of, nonnegative, require
from shoalwork.kernels.arrays import Array


class FastICA(Reducer, InvertibleTransformer):
    """Find the most independent linear components. Each iteration is one pass; `whiten_solver` changes nothing."""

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
        whiten = choice_of("whiten", self.whiten, "unit-variance", "arbitrary-variance", False)
        rows = rows_of(self, X, reset=True)
        blocks, count = blocks_of(rows).then(FiniteCheck()), rows.shape[1]
        mean, matrix, white = np.zeros(count), np.eye(count), None
        if whiten:
            count = min(blocks.n_rows, count, count_of("n_components", self.n_components or count))
            white = ica.whitening(fit_pca(blocks, rows.shape[1], count))
            self.mean_ = mean = white.mean
            self.whitening_ = white.matrix.T / np.sqrt(blocks.n_rows)
            matrix = white.matrix.T if whiten == "unit-variance" else self.whitening_
        turn = ica.fit_ica_rotation(blocks, white, blocks.n_rows, self._params(count))
        warn_unless_converged(self, turn.converged)
        self._projection = Projection(mean, np.ascontiguousarray((turn.matrix @ matrix).T))
        self.components_ = like_input(self._projection.matrix.T, rows)
        self.mixing_ = like_input(np.linalg.pinv(self._projection.matrix.T), rows)
        self.n_iter_ = turn.n_iter
        return self

    def _params(self, count: int) -> ica.IcaParams:
        start = (
            check_random_state(self.random_state).normal(size=(count, count)) if self.w_init is None else self.w_init
        )
        require("w_init", start, np.shape(start) == (count, count), f"of shape {(count, count)}")
        contrast: ica.Contrast
        if callable(self.fun):
            contrast = partial(_own_contrast, self.fun, self.fun_args or {})
        else:
            contrast = partial(getattr(ica, choice_of("fun", self.fun, "logcosh", "exp", "cube")), **self._alpha())
        one_by_one = choice_of("algorithm", self.algorithm, "parallel", "deflation") == "deflation"
        limits = count_of("max_iter", self.max_iter), nonnegative("tol", self.tol)
        return ica.IcaParams(np.asarray(start, np.float64), *limits, contrast, one_by_one)

    def _alpha(self) -> dict[str, float]:
        alpha = (self.fun_args or {}).get("alpha", 1.0)
        require("fun_args", self.fun_args, 1 <= alpha <= 2, "an alpha from 1 to 2")
        return {"alpha": alpha} if self.fun == "logcosh" else {}

    def _steps(self) -> tuple[Step, ...]:
        return (self._projection,)

    def _inverse_steps(self) -> tuple[Step, ...]:
        mixing = np.asarray(self.mixing_.T, np.float64)
        return Projection(np.zeros(len(mixing)), mixing), shifting(-self._projection.mean)


def _own_contrast(function: Any, arguments: dict[str, Any], sources: Array) -> tuple[Array, Array]:
    """scikit-learn's contrasts return the derivative already averaged over the rows."""
    bent, mean_slope = function(sources, **arguments)
    return bent, np.broadcast_to(np.reshape(mean_slope, (-1, 1)), bent.shape)
