"""Choosing k for k-means: a sweep of counts on one coreset, which widens while the evidence keeps rising."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from shoalwork.algorithms.cluster import DEFAULT_K_RANGE
from shoalwork.algorithms.cluster.choose_k import (
    SCORED_ROWS,
    Candidate,
    KChoice,
    choose_among,
    counts_to_try,
    mean_silhouettes,
)
from shoalwork.algorithms.cluster.kmeans.fit import check_cluster_count
from shoalwork.algorithms.cluster.kmeans.growing import grow_clusterings, nearest_mean_labels
from shoalwork.algorithms.cluster.kmeans.lloyd import LloydStats
from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_coreset
from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

if TYPE_CHECKING:
    from shoalwork.algorithms.cluster.graph.fit import GraphResult

MAX_CHOSEN_K = 640
_SWEEP_VALUES, _SWEEP_ROWS, _ROWS_PER_CENTRE = 2**21, (2**12, 2**14), 16
_COUNT_RATIO, _MAX_CLOSE_COUNTS = 1.12, 16
_MIN_MEAN_SIZE = 5
_GUIDE_HEADROOM = 1.3
_LEVEL_MARGIN, _RISE, _PATIENT_UP_TO = 0.05, 0.01, 80
_PROMINENCE = 0.02


def choose_k_for_kmeans(
    blocks: Blocks[Block],
    reference: CoresetReference,
    k_range: tuple[int, int] | None,
    metric: Metric,
    seed: int,
    graph: GraphResult | None = None,
) -> KChoice:
    """Choose a number of clusters within `k_range`, inclusive, or with None up to MAX_CHOSEN_K.

    `graph` is a graph clustering of the same rows. If it found real groups, agreement with them counts as evidence.
    """
    low, high = k_range or DEFAULT_K_RANGE
    check_cluster_count(low, reference.n_rows)
    counts = counts_to_try(low, min(high, max(low, reference.n_rows - 1)))
    check_cluster_count(counts[-1], reference.n_rows)
    limit = counts[-1] if k_range else min(MAX_CHOSEN_K, reference.n_rows // _MIN_MEAN_SIZE)
    guide = (graph.examples, graph.example_labels) if graph and graph.has_real_groups else None
    if guide and graph:
        limit = min(limit, math.ceil(_GUIDE_HEADROOM * graph.n_clusters))
    affordable_rows = int(np.clip(_SWEEP_VALUES // reference.centres.shape[1], *_SWEEP_ROWS))
    n_draws = max(affordable_rows, _ROWS_PER_CENTRE * max(counts[-1], limit if guide else 0))
    return run_on_coreset(
        blocks,
        reference,
        math.inf if reference.n_rows <= 2 * n_draws else n_draws,
        np.random.default_rng([seed, 1]),
        _choose,
        counts,
        limit,
        metric,
        guide,
        graph and graph.has_real_groups,
    )


@dataclass
class _Sweep:
    """The clusterings of one coreset that have been tried, by their number of clusters."""

    coreset: Coreset
    scored: Coreset
    metric: Metric
    rng: np.random.Generator
    fits: dict[int, LloydStats] = field(default_factory=dict)
    tried: dict[int, Candidate] = field(default_factory=dict)

    @property
    def candidates(self) -> list[Candidate]:
        return [self.tried[count] for count in sorted(self.tried)]

    def try_counts(self, counts: list[int]) -> None:
        """Fit and score ascending `counts`, starting from the nearest fit below them."""
        if not (counts := [count for count in counts if count not in self.fits]):
            return
        start = self.fits.get(max((count for count in self.fits if count < counts[0]), default=0))
        fits = list(grow_clusterings(self.coreset.as_blocks(counts[-1]), counts, self.metric, self.rng, start))
        labellings = [nearest_mean_labels(self.scored.rows, fit) for fit in fits]
        silhouettes = mean_silhouettes(self.scored.rows, self.scored.importance_weights, labellings, self.metric)
        for fit, silhouette in zip(fits, silhouettes, strict=True):
            self.fits[count := len(fit.centres)] = fit
            self.tried[count] = Candidate(count, fit.next_inertia, fit.mass.max() / fit.mass.sum(), silhouette)

    def widen(self, high: int) -> None:
        """Try counts in geometric steps up to `high`."""
        if high > (top := max(self.tried)):
            steps = np.geomspace(top, high, 1 + math.ceil(math.log(high / top, _COUNT_RATIO)))
            self.try_counts(np.unique(steps.round().astype(int)).tolist())

    def close_in_on(self, count: int) -> None:
        """Try the counts that were stepped over on either side of `count`."""
        low = max((other for other in self.tried if other < count), default=count)
        high = min((other for other in self.tried if other > count), default=count)
        self.try_counts(np.unique(np.linspace(low, high, 2 * _MAX_CLOSE_COUNTS).round().astype(int)).tolist())

    def choice(self, up_to: float = math.inf) -> KChoice:
        """The choice by silhouette or elbow."""
        candidates = [each for each in self.candidates if each.n_clusters <= up_to]
        return choose_among(candidates, self.scored.rows, self.scored.importance_weights, self.rng)


def _choose(
    coreset: Coreset,
    rng: np.random.Generator,
    counts: list[int],
    limit: int,
    metric: Metric,
    guide: tuple[Array, Array] | None,
    graph_has_groups: bool | None,
) -> KChoice:
    sweep = _Sweep(coreset, coreset.thinned(max(SCORED_ROWS, 4 * counts[-1]), always=True), metric, rng)
    sweep.try_counts(counts)
    if guide:
        sweep.widen(limit)
        return _choose_by_agreement(sweep, *guide)
    while (top := max(sweep.tried)) < limit and graph_has_groups is not False and _may_rise(sweep.candidates):
        sweep.widen(min(2 * top, limit))
        if max(sweep.tried) == top:
            break
    if _has_peak_beyond(sweep.candidates, counts[-1]):
        sweep.close_in_on(max(sweep.candidates, key=lambda each: each.silhouette).n_clusters)
        choice = sweep.choice()
    if not _has_peak_beyond(sweep.candidates, counts[-1]) or choice.is_elbow:
        choice = sweep.choice(up_to=counts[-1])
    if not choice.is_elbow:
        return choice
    if not choice.has_real_groups and graph_has_groups is None:
        from shoalwork.algorithms.cluster.graph.significance import has_real_groups

        graph_has_groups = has_real_groups(distinct_rows(coreset.rows)[0], rng)
    return replace(choice, has_real_groups=choice.has_real_groups or bool(graph_has_groups))


def _may_rise(candidates: list[Candidate]) -> bool:
    """Whether the silhouette's best may lie beyond the counts that were tried."""
    top = candidates[-1].n_clusters
    earlier, later = (
        max((each.silhouette for each in candidates if (2 * each.n_clusters > top) == is_later), default=-1.0)
        for is_later in (False, True)
    )
    if candidates[-1].silhouette < max(earlier, later) - _LEVEL_MARGIN:
        return False
    return top < _PATIENT_UP_TO or later > earlier + _RISE


def _has_peak_beyond(candidates: list[Candidate], count: int) -> bool:
    """Whether the best silhouette is past `count`, and clearly above that of both the counts up to it and the last."""
    rivals = [each.silhouette for each in candidates if each.n_clusters <= count or each is candidates[-1]]
    return max(each.silhouette for each in candidates) > max(rivals) + _PROMINENCE


def _choose_by_agreement(sweep: _Sweep, rows: Array, communities: Array) -> KChoice:
    """Choose the count with the most silhouette plus agreement with the `communities` of `rows`."""

    def agreement(count: int) -> float:
        return Contingency.of(communities, nearest_mean_labels(rows, sweep.fits[count])).adjusted_rand_index()

    def best() -> int:
        return max(sweep.tried, key=lambda count: agreement(count) + sweep.tried[count].silhouette)

    if sweep.tried[best()].silhouette > 0.3:
        sweep.close_in_on(best())
    choice, k = sweep.choice(), best()
    reason = f"it agrees best with the neighbour graph's communities from {choice.counts[0]} to {choice.counts[-1]}"
    if k == choice.k and not choice.is_elbow:
        reason = f"{choice.reason}, and it matches the neighbour graph's communities at {agreement(k):.2f}"
    agreements = np.array([agreement(count) for count in choice.counts])
    return replace(choice, k=k, reason=reason, agreements=agreements, has_real_groups=True, is_elbow=False)
