"""The `LocallyLinearEmbedding` estimator."""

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
    """Nonlinear reduction that keeps each row the same weighted mean of its neighbours.

    scikit-learn's estimator is fitted on a uniform sample of up to `sample` rows. Only the distinct ones are used,
    because copies would be each other's only neighbours. `transform` then places any row by its nearest neighbours
    among the fitted rows. Unlike in scikit-learn, `embedding_` therefore covers only the sample.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours from which each row is reconstructed.
    n_components : int, default=2
        The number of output columns.
    reg : float, default=1e-3
        The ridge on each neighbourhood's Gram matrix, as a fraction of its trace.
    eigen_solver : {"auto", "arpack", "dense"}, default="auto"
        How scikit-learn solves the eigenproblem of the sample.
    tol : float, default=1e-6
        The tolerance of the "arpack" solver.
    max_iter : int, default=100
        The limit on the iterations of the "arpack" solver.
    method : {"standard", "hessian", "modified", "ltsa"}, default="standard"
        The variant that embeds the sample. `transform` uses the standard weights for all of them.
    hessian_tol : float, default=1e-4
        The tolerance for `method="hessian"`.
    modified_tol : float, default=1e-12
        The tolerance for `method="modified"`.
    neighbors_algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        How scikit-learn finds neighbours during `fit`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the sample and the "arpack" solver.
    n_jobs : int or None, default=None
        The number of jobs for scikit-learn's neighbour search during `fit`.
    sample : int, default=5000
        The most rows to fit.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_sampled, n_components)
        The coordinates of the sampled rows. Copies of a row have the same ones.
    sample_indices_ : ndarray of shape (n_sampled,)
        The positions of those rows in the input, in rising order.
    reconstruction_error_ : float
        The error of the embedding of the distinct sampled rows.
    nbrs_ : sklearn.neighbors.NearestNeighbors
        The neighbour index of the distinct sampled rows.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> import shoalwork as sw
    >>> angles = np.linspace(0, 3, 100)
    >>> arc = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> model = sw.LocallyLinearEmbedding(n_components=1, sample=50, random_state=0).fit(arc)
    >>> model.embedding_.shape, model.transform(arc).shape
    ((50, 1), (100, 1))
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
        """Draw a sample of `X`, and embed it.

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
        parameters = self.get_params() | {"random_state": seed_of(self.random_state)}
        blocks = blocks_of(validate_rows(self, X, reset=True)).then(FiniteCheck())
        sample = uniform_sample(blocks, check_count("sample", parameters.pop("sample")), parameters["random_state"])
        self._embedding, self.embedding_, model = fit_lle(sample.rows, **parameters)
        self.reconstruction_error_, self.nbrs_ = model.reconstruction_error_, model.nbrs_
        self.sample_indices_, self._n_features_out = sample.positions, self.n_components
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to `X`, and return the coordinates of all its rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.
        **fit_params
            Ignored.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows, n_components)
            `embedding_`, as in scikit-learn, if `X` is in memory and all of it was fitted. Otherwise `transform(X)`,
            which is lazy for Dask input.
        """
        self.fit(X)
        if is_dask(X) or (rows := validate_rows(self, X, reset=False)).shape[0] > len(self.embedding_):
            return self.transform(X)
        fitted = copy(self)
        fitted._transformed = lambda _: in_input_precision(self.embedding_, rows)  # type: ignore[method-assign, assignment]
        return fitted.transform(X)  # in the container that `set_output` asks for

    def _steps(self) -> tuple[Step, ...]:
        return (self._embedding,)
