"""Locally linear embedding."""

from copy import copy
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin

from shoalwork.algorithms.decomposition.lle import MAX_FITTED_ROWS, fit_lle
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Step
from shoalwork.estimators.base import Transformer, in_input_precision
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, validate_rows
from shoalwork.estimators.parameters import check_count, seed_of
from shoalwork.tables.sources.frames import is_dask


class LocallyLinearEmbedding(ClassNamePrefixFeaturesOutMixin, Transformer):
    """scikit-learn's LLE on up to `sample` rows, whose positions are `sample_indices_`.

    `embedding_` holds those rows. `transform` places any row by its nearest neighbours among them.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        n_components: int = 2,
        reg: float = 1e-3,
        eigen_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        method: str = "standard",
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        neighbors_algorithm: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
        sample: int = MAX_FITTED_ROWS,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.neighbors_algorithm = neighbors_algorithm
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.sample = sample

    def fit(self, X: Any, y: Any = None) -> Self:
        parameters = self.get_params() | {"random_state": seed_of(self.random_state)}
        blocks = blocks_of(validate_rows(self, X, reset=True)).then(FiniteCheck())
        sample = uniform_sample(blocks, check_count("sample", parameters.pop("sample")), parameters["random_state"])
        self._embedding, self.embedding_, model = fit_lle(sample.rows, **parameters)
        self.reconstruction_error_, self.nbrs_ = model.reconstruction_error_, model.nbrs_
        self.sample_indices_, self._n_features_out = sample.positions, self.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """If all of an in-memory `X` is fitted, this is `embedding_`, as in scikit-learn."""
        self.fit(X)
        if is_dask(X) or (rows := validate_rows(self, X, reset=False)).shape[0] > len(self.embedding_):
            return self.transform(X)
        fitted = copy(self)
        fitted._transformed = lambda _: in_input_precision(self.embedding_, rows)  # type: ignore[method-assign, assignment]
        return fitted.transform(X)  # in the container that `set_output` asks for

    def _steps(self) -> tuple[Step, ...]:
        return (self._embedding,)
