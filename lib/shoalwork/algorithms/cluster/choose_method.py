"""Choosing between the communities of a neighbour graph and k-means, whose model is simpler and exact."""

import numpy as np

from shoalwork.algorithms.cluster import GIANT_SHARE
from shoalwork.algorithms.cluster.graph.fit import GraphResult, holds_real_groups
from shoalwork.algorithms.cluster.kmeans.centres import KMeansParams
from shoalwork.algorithms.cluster.kmeans.fit import fit_kmeans
from shoalwork.algorithms.cluster.kmeans.sweep import choose_k_for_kmeans
from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.kernels.nearest import nearest_labels, pack_centres

_SAME_CLUSTERS, _SIMILAR_CLUSTERS = 0.95, 0.8
_ALL_BUT_OUTLIERS, _NOTABLE_SHARE = 0.99, 0.005
_MAX_SEGMENTS = 30
_CLEAR_SILHOUETTE, _FAIR_STABILITY = 0.6, 0.8


def choose_method(graph: GraphResult, columns_are_alike: bool, metric: Metric, seed: int) -> tuple[str, str]:
    """Return "graph" or "kmeans", and the reason as a clause that can follow "because".

    Among columns that are alike, the graph wins unless k-means matches it. Among a few unlike ones it must be
    convincing, since a graph in few dimensions falls into communities whatever the rows.
    """
    if graph.stability is None:
        is_structureless = graph.has_real_groups is False
        return (
            "kmeans",
            "the neighbour graph has no communities of note" if is_structureless else "few rows are distinct",
        )
    rows, labels = graph.examples, graph.example_labels
    shares = np.bincount(labels) / len(labels)
    if shares.max() >= GIANT_SHARE:
        is_plain = shares.max() <= _ALL_BUT_OUTLIERS and not holds_real_groups(rows[labels == shares.argmax()], seed)
        if is_plain and graph.is_firm:
            return "graph", "small groups stand apart from one large one, which k-means tends to split"
        return "kmeans", "the neighbour graph is nearly all one community"
    if not (columns_are_alike or graph.is_firm or (graph.is_convincing and graph.n_clusters <= _MAX_SEGMENTS)):
        return "kmeans", "the columns are few or unlike, and their graph does not fall into firm communities"
    blocks = from_numpy(rows)
    reference = CoresetReference.of(column_stats(blocks))
    centres = fit_kmeans(blocks, reference, KMeansParams(len(np.unique(labels)), "search", 1, 20, 1e-3, metric, seed))
    crossed = Contingency.of(labels, nearest_labels(rows, pack_centres(centres.centres)))
    agreement = crossed.adjusted_rand_index()
    loses_group = graph.is_firm and np.any((crossed.best_jaccard() < 0.5) & (shares >= _NOTABLE_SHARE))
    if agreement >= (_SAME_CLUSTERS if columns_are_alike else _SIMILAR_CLUSTERS) and not loses_group:
        return "kmeans", "it finds nearly the same groups as the neighbour graph, with a simpler model"
    if not columns_are_alike:
        choice = choose_k_for_kmeans(blocks, reference, None, metric, seed)
        is_clear = np.interp(choice.k, choice.counts, choice.silhouettes) >= _CLEAR_SILHOUETTE
        is_as_fine = choice.k >= graph.n_clusters
        if choice.is_sharp_peak and ((is_clear and is_as_fine) or graph.stability.overall < _FAIR_STABILITY):
            return "kmeans", "the rows fall into round groups"
    return "graph", f"neighbouring rows form communities that k-means does not find: the two agree at {agreement:.2f}"
