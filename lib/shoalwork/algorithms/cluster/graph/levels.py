"""Finding the level of a community tree at which the groups are most real.

The tree is refitted on resamples, and each level gets a score. No one level is trusted: the result puts two rows
together if most of the trees do, at most of the likely levels. That is the estimate with the least expected number of
wrong pairs (Binder, 1978).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from shoalwork.algorithms.cluster.graph.hierarchy import CommunityTree, average_linkage, cut_merges
from shoalwork.algorithms.cluster.graph.neighbor_graph import NeighborGraph, one_hot
from shoalwork.algorithms.metrics.agreement import Contingency, entropy
from shoalwork.algorithms.metrics.stability import Stability, resamples
from shoalwork.engine.memory_backend import thread_map
from shoalwork.kernels.arrays import Array

_MAX_COUNT, _MIN_MEAN_SIZE = 1000, 5
_COUNT_RATIO = 1.12
_MATCHED_LEVELS = 3  # a refit may find the same groups a few levels up or down
_CLOSEST_NEIGHBORS = 2
_PARTING_COST, _GAP_REWARD = 3.2, 0.12
_COSTLY_DIMENSION = 8  # with fewer, even a cut through one group parts few neighbours, and refits often repeat it
_USUAL_COUNT, _PRIOR_STRENGTH = 15, 0.4
_CHANCE_AGREEMENT, _MAX_CHANCE_AGREEMENT = 0.2, 0.75
_MAX_GAP, _LEAST_RESOLUTION = 4.0, 0.003
_TEMPERATURE = 0.05  # a level whose score is lower by this much is e times less likely
_MAX_SPARE_RATIO = 3
_NEGLIGIBLE_PROBABILITY = 0.005


@dataclass(frozen=True)
class Refit:
    """A tree that was fitted to some of the graph's rows."""

    indices: Array
    tree: CommunityTree


@dataclass(frozen=True)
class Levels:
    """A graph's community tree, its refits, and the evidence for each of its levels."""

    graph: NeighborGraph
    tree: CommunityTree
    refits: list[Refit]

    @classmethod
    def of(cls, graph: NeighborGraph, rng: np.random.Generator, n_clusters: int, resolution: float) -> Levels:
        """Fit the trees, with leaves small enough for a cut at `n_clusters` or at `resolution`."""
        adjacency, seed = graph.adjacency, int(rng.integers(2**31))

        def fit(indices: Array) -> Refit:
            links = adjacency[indices][:, indices]
            return Refit(indices, CommunityTree.of(links, graph.rows[indices], seed, n_clusters, resolution))

        whole, *refits = thread_map(fit, [np.arange(len(graph.rows)), *resamples(len(graph.rows), rng)])
        return cls(graph, whole.tree, refits)

    @cached_property
    def counts(self) -> Array:
        """The numbers of clusters that are scored: in each of some geometric steps, the one with the widest gap.

        None is so low that it would join parts between which there is no link.
        """
        least = max(2, self.tree.n_clusters_at(0.0))
        most = min(max(least, min(_MAX_COUNT, len(self.graph.rows) // _MIN_MEAN_SIZE)), self.tree.n_leaves)
        steps = np.unique(np.ceil(least * _COUNT_RATIO ** np.arange(np.log(_MAX_COUNT) / np.log(_COUNT_RATIO))))
        edges = [*steps[steps <= most].astype(int), most + 1]
        return np.array([low + np.argmax(self._gaps[low:high]) for low, high in pairwise(edges)], int)

    @cached_property
    def scores(self) -> Array:
        """For each of `counts`, the evidence that its clusters are the real groups."""
        return np.array([self._score(self.tree.cut(count), count) for count in self.counts])

    def counts_around(self, sizes: Array, ratio: float) -> tuple[int, int]:
        """The best counts that are coarser and finer, by `ratio` or more, than clusters of these `sizes`.

        Coarseness goes by entropy, which tiny clusters do not change.
        """
        entropies = np.array([entropy(level_sizes) for level_sizes in self._level_sizes])
        steps = (entropies - entropy(sizes)) / np.log(ratio)
        coarser, finer = (
            int(self.counts[allowed][np.argmax(self.scores[allowed])]) if allowed.any() else fallback
            for allowed, fallback in ((steps <= -1, max(1, int(len(sizes) / ratio))), (steps >= 1, self.tree.n_leaves))
        )
        return coarser, finer

    def likeliest(self) -> Array:
        """Return the leaves' clusters by the consensus of all trees and levels."""
        spans = np.gradient(np.log(self.counts)) if len(self.counts) > 1 else np.ones(1)
        # A broad log-normal prior on the number of clusters settles what the scores leave open.
        shares = [sizes / len(self.graph.rows) for sizes in self._level_sizes]
        log_prior = -_PRIOR_STRENGTH * np.log([_USUAL_COUNT * share @ share for share in shares]) ** 2
        probabilities = np.exp((self.scores - self.scores.max()) / _TEMPERATURE + log_prior) * spans
        likely = np.flatnonzero(probabilities > _NEGLIGIBLE_PROBABILITY * probabilities.sum())
        merges, apart = self._consensus_tree(self.counts[likely], probabilities[likely])
        return cut_merges(merges, 1 + int(np.count_nonzero(apart > 0.5)))

    def exactly(self, n_clusters: int) -> Array:
        """Return the leaves' clusters, with `n_clusters` of them.

        Outlying scraps merge last, and would use up the count. So the largest clusters of each finer cut are tried too.
        """
        finer = self.counts[(self.counts > n_clusters) & (self.counts <= _MAX_SPARE_RATIO * n_clusters)]
        candidates = [(self.tree.largest_of_cut(count, n_clusters), count) for count in (n_clusters, *finer)]
        return max(candidates, key=lambda pair: self._score(*pair))[0] if len(finer) else candidates[0][0]

    def stability(self, labels: Array) -> Stability:
        """How well the refits find the rows' `labels` again, each at the level where it comes closest."""
        n_clusters, matches = int(labels.max()) + 1, []
        for refit, cuts in zip(self.refits, self._refit_cuts, strict=True):
            overlap = Contingency.of(labels[refit.indices], refit.tree.leaves)
            matches.append(_best_match(overlap, np.arange(n_clusters), [*cuts, refit.tree.cut(n_clusters)]))
        return Stability.of(matches, n_clusters)

    def _score(self, clusters: Array, count: int) -> float:
        """The evidence for the leaves' `clusters`, which come from the cut at `count`. It has four terms.

        - The refits find the same clusters, more than they would by chance.
        - The cut holds over a wide range of resolutions. Both count for less with few clusters, which is easier.
        - Few rows are parted from their closest neighbours.
        - No one cluster is a heap of all that is left: Rényi's entropy of the sizes is close to Shannon's.
        """
        level = int(np.searchsorted(self.counts, count))
        nearby = slice(max(level - _MATCHED_LEVELS, 0), level + _MATCHED_LEVELS + 1)
        agreements = [
            _best_match(overlap, clusters, cuts[nearby]).adjusted_rand_index()
            for overlap, cuts in zip(self._overlaps, self._refit_cuts, strict=True)
        ]
        shares, closest = np.bincount(clusters, self.tree.sizes) / len(self.graph.rows), self._closest_pairs
        parted = closest.mass @ (clusters[closest.left] != clusters[closest.right]) / closest.mass.sum()
        flatness = max(1.0, _COSTLY_DIMENSION / self.graph.intrinsic_dimension)
        chance = min(_CHANCE_AGREEMENT * (flatness - 1), _MAX_CHANCE_AGREEMENT)
        return float(
            ((np.mean(agreements) - chance) / (1 - chance) + _GAP_REWARD * min(self._gaps[count], _MAX_GAP))
            * (1 - shares @ shares)
            - _PARTING_COST * parted * flatness
            - (entropy(shares) + np.log(shares @ shares))
        )

    @cached_property
    def _level_sizes(self) -> list[Array]:
        """For each of `counts`, the number of rows in each cluster."""
        return [np.bincount(self.tree.cut(count), self.tree.sizes) for count in self.counts]

    @cached_property
    def _closest_pairs(self) -> Contingency:
        """The rows' leaves against those of their closest neighbours."""
        closest = self.tree.leaves[self.graph.neighbors[:, :_CLOSEST_NEIGHBORS]]
        return Contingency.of(self.tree.leaves.repeat(closest.shape[1]), closest.ravel())

    @cached_property
    def _overlaps(self) -> list[Contingency]:
        return [Contingency.of(self.tree.leaves[refit.indices], refit.tree.leaves) for refit in self.refits]

    @cached_property
    def _gaps(self) -> Array:
        """By the number of clusters, the logarithm of the ratio of resolutions over which that cut holds."""
        return np.pad(np.diff(np.log(self.tree.resolutions[::-1] + _LEAST_RESOLUTION)), (2, 1))

    @cached_property
    def _refit_cuts(self) -> list[list[Array]]:
        return [[refit.tree.cut(count) for count in self.counts] for refit in self.refits]

    def _consensus_tree(self, counts: Array, probabilities: Array) -> tuple[Array, Array]:
        """Merge the leaves by the probability that two are apart. Return the merges, and that probability for each."""
        n_leaves, links = self.tree.n_leaves, one_hot(self.tree.leaves).T @ self.graph.adjacency
        trees = [(self.tree, np.arange(n_leaves))]
        for refit in self.refits:  # a leaf follows the refit's leaf to which it has most links
            overlap = (links[:, refit.indices] @ one_hot(refit.tree.leaves)).toarray()
            trees.append((refit.tree, overlap.argmax(axis=1)))
        apart, total = np.zeros((n_leaves, n_leaves), np.float32), probabilities.sum() * len(trees)
        for count, probability in zip(counts, probabilities, strict=True):
            cuts = (tree.cut(count)[leaves].astype(np.int16) for tree, leaves in trees)
            apart += np.float32(probability / total) * sum((cut[:, None] != cut).view(np.uint8) for cut in cuts)
        return average_linkage(apart, self.tree.sizes)


def _best_match(overlap: Contingency, clusters: Array, cuts: list[Array]) -> Contingency:
    """Group one side of `overlap` by `clusters`, and the other by that of `cuts` which agrees best."""
    crossed = (Contingency.of(clusters[overlap.left], cut[overlap.right], overlap.mass) for cut in cuts)
    return max(crossed, key=Contingency.adjusted_rand_index)
