"""K-means."""

from typing import Any, Self

from shoalwork.algorithms.cluster.kmeans.fit import fit_kmeans
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.estimators.centres import CentresEstimator
from shoalwork.estimators.inputs import rows_to_fit, validate_rows, with_known_chunks
from shoalwork.estimators.parameters import check_choice


class KMeans(CentresEstimator):
    """K-means, with clusters numbered from the largest unless `init` gives the starting centres.

    `init="search"` finds centres on a sample, relocating those that are least useful, and finishes on all rows.
    `"k-means++"`, `"random"`, `"farthest"` or an array starts plain Lloyd iteration, as in scikit-learn.
    `metric="cosine"` clusters the rows' directions. `copy_x`, `algorithm` and `verbose` change nothing.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "search",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        check_choice("algorithm", self.algorithm, "lloyd", "elkan")
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        params, blocks = self._build_params(rows), self._blocks(rows, sample_weight)
        fit_blocks, stats = rows_to_fit(blocks, params.metric)
        result = fit_kmeans(fit_blocks, CoresetReference.of(stats), params)
        self.n_iter_ = result.n_iter
        self._finish_fit(rows, blocks, result.centres)
        return self
