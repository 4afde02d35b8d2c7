"""How well refits on resamples find a clustering again (Hennig, 2007)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.kernels.arrays import Array

N_REFITS, KEPT_SHARE = 3, 0.7
UNSTABLE_BELOW = 0.6
"""Under this Jaccard index, Hennig finds that a cluster should not be trusted."""


@dataclass(frozen=True)
class Stability:
    """The agreement of a clustering with its refits."""

    overall: float
    """The mean adjusted Rand index."""
    by_cluster: Array
    """`(n_clusters,)`: the mean Jaccard index with each refit's closest cluster. NaN for one that no refit saw."""

    @property
    def unstable_clusters(self) -> list[int]:
        return np.flatnonzero(self.by_cluster < UNSTABLE_BELOW).tolist()

    @classmethod
    def of(cls, crossed: Sequence[Contingency], n_clusters: int) -> Stability:
        """Sum up tables with the clusters on the left and a refit's on the right. The label `n_clusters` is noise."""
        totals, n_seen = np.zeros((2, n_clusters))
        for table in crossed:
            seen = np.flatnonzero(table.left_mass[:n_clusters])
            totals[seen] += table.best_jaccard()[seen]
            n_seen[seen] += 1
        by_cluster = np.divide(totals, n_seen, out=np.full(n_clusters, np.nan), where=n_seen > 0)
        return cls(float(np.mean([table.adjusted_rand_index() for table in crossed])), by_cluster)


def resamples(n_rows: int, rng: np.random.Generator) -> list[Array]:
    """For each refit, the indices of its rows in ascending order, drawn without replacement."""
    return [np.sort(rng.permutation(n_rows)[: max(round(KEPT_SHARE * n_rows), 1)]) for _ in range(N_REFITS)]
