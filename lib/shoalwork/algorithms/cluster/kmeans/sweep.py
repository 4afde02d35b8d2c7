"""Choosing k for k-means: a sweep of counts on one coreset, which widens while the evidence keeps rising."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import combinations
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
from shoalwork.algorithms.cluster.kmeans.search import search_coreset
from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_coreset
from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import thread_map
from shoalwork.engine.threads import limited_threads
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import nearest_labels, pack_centres

if TYPE_CHECKING:
    from shoalwork.algorithms.cluster.graph.fit import GraphResult

MAX_CHOSEN_K = 640
_SWEEP_VALUES, _SWEEP_ROWS, _ROWS_PER_CENTRE = 2**21, (2**12, 2**14), 16
_COUNT_RATIO, _MAX_CLOSE_COUNTS = 1.12, 16
_MIN_MEAN_SIZE = 5
_GUIDE_HEADROOM, _NEAR_TIE = 1.3, 0.03
_RISE, _PATIENT_UP_TO = 0.01, 80
_STEPS_FROM_ELBOW, _N_SEARCHES, _STEADY = 2, 4, 0.9
_SHARP_SILHOUETTE = 0.3  # no sharp peak is lower


def choose_k_for_kmeans(
    blocks: Blocks[Block],
    reference: CoresetReference,
    k_range: tuple[int, int] | None,
    metric: Metric,
    seed: int,
    graph: GraphResult | None = None,
    graph_leads: bool = True,
) -> KChoice:
    """Choose a number of clusters within `k_range`, inclusive, or with None up to MAX_CHOSEN_K.

    `graph` is a graph clustering of the same rows. With `graph_leads`, agreement with its groups counts as much as the
    silhouette. Otherwise it counts only if the graph is convincing, and the silhouette finds less.
    """
    low, high = k_range or DEFAULT_K_RANGE
    check_cluster_count(low, reference.n_rows)
    counts = counts_to_try(low, min(high, max(low, reference.n_rows - 1)))
    check_cluster_count(counts[-1], reference.n_rows)
    limit = counts[-1] if k_range else min(MAX_CHOSEN_K, reference.n_rows // _MIN_MEAN_SIZE)
    hint = _GraphHint.of(graph, graph_leads)
    affordable_rows = int(np.clip(_SWEEP_VALUES // reference.centres.shape[1], *_SWEEP_ROWS))
    n_draws = max(affordable_rows, _ROWS_PER_CENTRE * max(counts[-1], min(limit, hint.n_clusters)))
    return run_on_coreset(
        blocks,
        reference,
        math.inf if reference.n_rows <= 2 * n_draws else n_draws,
        np.random.default_rng([seed, 1]),
        _choose,
        counts,
        limit,
        metric,
        hint,
    )


@dataclass(frozen=True)
class _GraphHint:
    """The part of a graph clustering that the sweep uses."""

    has_real_groups: bool | None = None
    n_clusters: int = 0
    guide: tuple[Array, Array] | None = None
    """Rows, and their communities."""
    leads: bool = False
    """Whether the guide is followed even if the silhouette has a peak."""
    is_firm: bool = False

    @classmethod
    def of(cls, graph: GraphResult | None, leads: bool) -> _GraphHint:
        if graph and graph.has_real_groups and (leads or graph.is_convincing or graph.is_firm):
            return cls(True, graph.n_clusters, (graph.examples, graph.example_labels), leads, graph.is_firm)
        return cls(graph.has_real_groups if graph else None)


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
    hint: _GraphHint,
) -> KChoice:
    sweep = _Sweep(coreset, coreset.thinned(max(SCORED_ROWS, 4 * counts[-1]), always=True), metric, rng)
    sweep.try_counts(counts)
    sweep.widen(min(math.ceil(_GUIDE_HEADROOM * hint.n_clusters), limit))
    if hint.guide and hint.leads:
        return _choose_by_agreement(sweep, *hint.guide)
    graph_has_groups = hint.has_real_groups
    while (top := max(sweep.tried)) < limit and _may_rise(sweep):
        sweep.widen(min(2 * top, limit))
        if max(sweep.tried) == top:
            break
    # Only a sharp peak justifies more clusters than a person can take in.
    if (choice := sweep.choice()).k > counts[-1] and choice.is_sharp_peak:
        sweep.close_in_on(choice.k)
        choice = sweep.choice()
    if max(sweep.tried) > counts[-1] and (choice.is_elbow or (choice.k > counts[-1] and not choice.is_sharp_peak)):
        choice = sweep.choice(up_to=counts[-1])
    if hint.guide and (
        (hint.is_firm and choice.k < hint.n_clusters) or (choice.is_elbow and hint.n_clusters <= counts[-1])
    ):
        return _choose_by_agreement(sweep, *hint.guide)
    if not choice.is_elbow:
        return choice
    if not choice.has_real_groups and graph_has_groups is None:
        from shoalwork.algorithms.cluster.graph.significance import has_real_groups

        graph_has_groups = has_real_groups(distinct_rows(coreset.rows)[0], rng)
    if not (choice.has_real_groups or graph_has_groups):
        return choice
    return replace(_steadiest_near_elbow(sweep, choice), has_real_groups=True)


def _may_rise(sweep: _Sweep) -> bool:
    """Whether the best silhouette may lie beyond the counts that were tried."""
    choice = sweep.choice()
    at_half, at_top = np.interp([choice.counts[-1] / 2, choice.counts[-1]], choice.counts, choice.silhouettes)
    # Many groups in few dimensions look like an even spread until the count comes close to theirs.
    is_too_early = choice.counts[-1] < _PATIENT_UP_TO and at_top >= _SHARP_SILHOUETTE
    return not choice.is_sharp_peak and bool(is_too_early or at_top > at_half + _RISE)


def _steadiest_near_elbow(sweep: _Sweep, choice: KChoice) -> KChoice:
    """Move an elbow to a neighbouring count if refits agree on that one better, so that the seed matters less."""
    elbow = int(np.flatnonzero(choice.counts == choice.k)[0])
    nearby = choice.counts[max(elbow - _STEPS_FROM_ELBOW, 0) : elbow + _STEPS_FROM_ELBOW + 1].tolist()
    coreset, seeds = sweep.coreset, sweep.rng.integers(2**63, size=_N_SEARCHES).tolist()

    def search(count: int, seed: int) -> Array:
        rng = np.random.default_rng(seed)
        resampled = replace(coreset, weights=coreset.weights * rng.uniform(0.5, 1.5, coreset.n_rows))
        with limited_threads(1):
            centres, _ = search_coreset(resampled, rng, None, count, sweep.metric)
        return nearest_labels(sweep.scored.rows, pack_centres(centres))

    def steadiness(count: int) -> float:
        pairs = combinations(thread_map(partial(search, count), seeds), 2)
        crossed = (Contingency.of(*pair, sweep.scored.importance_weights) for pair in pairs)
        return float(np.mean([table.adjusted_rand_index() for table in crossed]))

    steadiest, best = choice.k, 0.0
    for count in sorted(nearby, key=lambda count: abs(count - choice.k)):
        if (score := steadiness(count)) > best:
            steadiest, best = count, score
        if best >= _STEADY:
            break
    verdict = "no count has a clear peak of the silhouette"
    reason = (
        f"{verdict}, and refits agree best on this one, near the elbow from {choice.counts[0]} to {choice.counts[-1]}"
    )
    return replace(choice, k=steadiest, reason=reason)


def _choose_by_agreement(sweep: _Sweep, rows: Array, communities: Array) -> KChoice:
    """Choose the count with the most silhouette plus agreement with the `communities` of `rows`.

    Neither notices a small group, so a near tie goes to the number of communities.
    """
    n_communities = len(np.unique(communities))

    @cache
    def agreement(count: int) -> float:
        return Contingency.of(communities, nearest_mean_labels(rows, sweep.fits[count])).adjusted_rand_index()

    def evidence(count: int) -> float:
        return agreement(count) + sweep.tried[count].silhouette + _NEAR_TIE * (count == n_communities)

    def best() -> int:
        return max(sweep.tried, key=evidence)

    if min(sweep.tried) < n_communities < max(sweep.tried):
        sweep.try_counts([n_communities])
    if sweep.tried[best()].silhouette > _SHARP_SILHOUETTE:
        sweep.close_in_on(best())
    choice, k = sweep.choice(), best()
    reason = f"it agrees best with the neighbour graph's communities from {choice.counts[0]} to {choice.counts[-1]}"
    if k == choice.k and not choice.is_elbow:
        reason = f"{choice.reason}, and it matches the neighbour graph's communities at {agreement(k):.2f}"
    agreements = np.array([agreement(count) for count in choice.counts])
    return replace(choice, k=k, reason=reason, agreements=agreements, has_real_groups=True, is_elbow=False)
