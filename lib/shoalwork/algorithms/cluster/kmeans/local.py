"""The search for many centres, in which a cluster's rows meet only the centres that lie near their own.

A round therefore costs the same however many centres there are. Rows move by Hartigan's rule, which discounts a row's
pull on its own centre: with few rows for each centre, that pull is what stalls Lloyd's iteration. Every few rounds, the
least useful centres go to split the clusters that gain most. Wide rows do most rounds in their leading directions.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from shoalwork.algorithms.cluster.kmeans.init import batched_k_means_plus_plus, distinct_sample
from shoalwork.algorithms.cluster.kmeans.relocation import Splits, split_by_two_means
from shoalwork.algorithms.cluster.kmeans.subspace import project_to_subspace
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.neighbors.brute_force import centred_float32, nearest_others
from shoalwork.algorithms.sampling.coreset import Coreset, row_nanoseconds
from shoalwork.algorithms.stats.duplicates import first_occurrences
from shoalwork.engine.block import Block
from shoalwork.engine.memory_backend import from_numpy, in_memory, thread_map
from shoalwork.engine.progress import current_progress
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.counting_sort import sort_by_key
from shoalwork.kernels.nearest import assign, nearest_labels, pack_centres
from shoalwork.kernels.rivals import OWN, RIVAL, find_rivals, transfer_rows
from shoalwork.kernels.simd.tiles import PANEL

MIN_LOCAL_CLUSTERS = 400
_EXACT_SEEDS, _SEEDING_ROWS_PER_CENTRE = 256, 16
_ROUNDS_RANGE, _ROUNDS_NANOSECONDS = (14, 32), 2e9  # nominal, as in `row_nanoseconds`
_ROUNDS_PER_RELOCATION, _SETTLING_ROUNDS = 3, 2
_CANDIDATES_RANGE, _ROTATIONS = (12, 48), 3
_MOMENTUM, _MERGE_DISCOUNT, _STRAY_SHARE = 0.8, 0.7, 0.05
_MAX_DIRECTIONS, _WANTED_VARIANCE = 192, 0.9
_TASK_VALUES, _MIN_TASKS = 2**20, 16


def suits_local_search(coreset: Coreset, n_clusters: int) -> bool:
    """Whether there are many centres, and dense rows of which enough are distinct to seed them all."""
    if n_clusters < MIN_LOCAL_CLUSTERS or not isinstance(coreset.rows, np.ndarray):
        return False
    return len(np.unique(first_occurrences(coreset.rows[: 8 * n_clusters]))) >= 1.5 * n_clusters


def search_locally(coreset: Coreset, rng: np.random.Generator, n_clusters: int, metric: Metric) -> tuple[Array, float]:
    """Return centres for a dense coreset and their inertia, as `search_coreset` does."""
    projected = project_to_subspace(coreset, n_clusters, rng, _MAX_DIRECTIONS, _WANTED_VARIANCE)
    partition = _seeded(projected or coreset, n_clusters, EUCLIDEAN if projected else metric, rng)
    if projected and len(partition.centres) < n_clusters:
        partition, projected = _seeded(coreset, n_clusters, metric, rng), None
    if len(partition.centres) < n_clusters:
        return partition.centres, 0.0
    partition.take_means()
    round_cost = coreset.n_rows * row_nanoseconds(partition.rows.shape[1], _CANDIDATES_RANGE[1] * 4)
    n_rounds = int(np.clip(_ROUNDS_NANOSECONDS / round_cost, *_ROUNDS_RANGE))
    for round_ in range(1, n_rounds + 1):
        if round_ % _ROUNDS_PER_RELOCATION or round_ > n_rounds - _SETTLING_ROUNDS:
            partition.improve()
        else:
            partition.reassign_strays()
            partition.relocate(rng)
    if projected:
        partition.reassign_strays()
        partition.change_rows(coreset.rows, metric)
        for _ in range(_SETTLING_ROUNDS):
            partition.improve()
    return partition.occupied_centres(), float(partition.distances[OWN] @ partition.weights)


def _seeded(coreset: Coreset, n_clusters: int, metric: Metric, rng: np.random.Generator) -> _Partition:
    """Seed by k-means++, drawing as many centres at a time as there are already."""
    sample = coreset.thinned(_SEEDING_ROWS_PER_CENTRE * _EXACT_SEEDS).as_blocks(_EXACT_SEEDS)
    centres = batched_k_means_plus_plus(sample, None, min(_EXACT_SEEDS, n_clusters // 2), rng)
    packed = pack_centres(centres)
    parts = from_numpy(coreset.rows).map(lambda block: assign(block.stored, packed)[:2]).collect()
    labels, errors = map(np.concatenate, zip(*parts, strict=True))
    partition = _Partition(coreset, labels, centres, metric)
    while len(centres) < n_clusters:
        n_new = min(len(centres), n_clusters - len(centres))
        if not len(drawn := distinct_sample(coreset.rows, errors * coreset.importance_weights, n_new, rng)):
            break
        partition.centres = centres = np.concatenate((centres, coreset.rows[drawn]))
        partition.find_neighbors()
        partition.find_rivals(np.ones(len(centres)))
        is_nearer = partition.distances[RIVAL] < partition.distances[OWN]
        partition.labels = np.where(is_nearer, partition.rivals, partition.labels)
        # A new centre need not be among the candidates of its own row, nor of that row's copies.
        errors = np.where(is_nearer, *partition.distances[::-1])
        partition.labels[drawn], errors[drawn] = np.arange(len(centres) - len(drawn), len(centres)), 0.0
    return partition


class _Partition:
    """A coreset's rows in clusters, which the methods change in place."""

    def __init__(self, coreset: Coreset, labels: Array, centres: Array, metric: Metric) -> None:
        self.rows, self.weights = coreset.rows, coreset.importance_weights
        self.labels, self.centres, self.metric = labels, centres, metric
        self.rivals, self.distances = np.empty_like(labels), np.empty((2, len(labels)))
        self._n_rounds = 0

    def find_neighbors(self) -> None:
        """List the centres near each, from which its candidates are taken."""
        n_candidates = int(np.clip(4 * self.rows.shape[1], *_CANDIDATES_RANGE)) // (2 * PANEL) * (2 * PANEL)
        self._n_fixed = n_candidates // 2
        points, self._scale = centred_float32(self.centres)
        n_listed = self._n_fixed * (1 + _ROTATIONS)
        found = (
            nearest_others(points, min(n_listed, len(points) - 1))[0] if len(points) > 1 else np.zeros((1, 1), np.int32)
        )
        self._neighbors = found[:, np.arange(n_listed) % found.shape[1]]

    def find_rivals(self, factors: Array) -> None:
        """Set `rivals` and `distances`. Half the candidates are the nearest centres, and the others take turns."""
        current_progress().raise_if_stopped()
        self._n_rounds += 1
        rotating = self._neighbors[:, self._n_fixed + self._n_rounds % _ROTATIONS :: _ROTATIONS]
        candidates = np.ascontiguousarray(np.hstack((self._neighbors[:, : self._n_fixed], rotating)))
        self._order, self._starts = sort_by_key(self.labels, len(self.centres))
        arguments = self._order, self._starts, self.centres, candidates, factors, self._scale
        thread_map(partial(find_rivals, self.rows, *arguments, self.rivals, self.distances), self._tasks())

    def take_means(self) -> None:
        """Sum up the clusters anew, and put each centre at its mean."""
        self._sums, self._origin = np.zeros(self.centres.shape), np.median(self.rows[:101], axis=0).astype(np.float64)
        self._transfer(np.arange(len(self.labels)), np.full_like(self.labels, -1), self.labels)
        self.centres = self.means = self._means()

    def change_rows(self, rows: Array, metric: Metric) -> None:
        """Go on with the same rows in other coordinates."""
        self.rows, self.metric, self.centres = rows, metric, np.zeros((len(self.centres), rows.shape[1]))
        self.take_means()

    def reassign_strays(self) -> None:
        """Give the rows that lie farthest from their centres the nearest of all, which is often no candidate."""
        n_rows = int(_STRAY_SHARE * len(self.rows))
        far = np.sort(np.argpartition(-self.distances[OWN], n_rows)[:n_rows])
        packed, targets = pack_centres(self.means), self.labels.copy()
        targets[far] = np.concatenate(
            thread_map(lambda part: nearest_labels(self.rows[part], packed), np.array_split(far, _MIN_TASKS))
        )
        self._move(np.flatnonzero(targets != self.labels), targets)
        self.centres = self.means = self._means()

    def improve(self) -> None:
        """Move each row that gains by it. The centres overshoot the new means, which saves rounds."""
        counts = np.bincount(self.labels, minlength=len(self.centres))
        # Rows all move at once, so a tiny cluster does not get the discount that it would give to one.
        pulls = 1 / np.maximum(counts, counts.mean() / 2 + 1)
        self.find_rivals(1 / (1 + pulls))
        own = self.distances[OWN] / (1 - pulls).take(self.labels)
        self._move(np.flatnonzero((self.distances[RIVAL] < own) & (counts.take(self.labels) > 1)), self.rivals)
        previous, self.means = self.means, self._means()
        self.centres = self.metric.centres_from(self.means + _MOMENTUM * (self.means - previous), self.means)

    def relocate(self, rng: np.random.Generator) -> None:
        """Dissolve the clusters that cost less to lose than splitting another one gains, and split those."""
        self.centres = self.means.copy()
        self.find_rivals(np.ones(len(self.centres)))
        margins = self.weights * np.maximum(self.distances[RIVAL] - self.distances[OWN], 0)
        utility, splits = np.bincount(self.labels, margins, len(self.centres)), self._trial_splits(rng)
        partners = self._neighbors[:, 0]
        removed, divided = _profitable_moves(_MERGE_DISCOUNT * utility, splits.gains, partners)
        is_removed = np.isin(np.arange(len(utility)), removed)
        targets = np.where(is_removed.take(self.rivals), partners.take(self.labels), self.rivals)
        is_leaving = (self.distances[RIVAL] < self.distances[OWN]) & ~is_removed.take(self.rivals)
        self._move(np.flatnonzero(is_leaving | is_removed.take(self.labels)), targets)
        self.centres = self._means()
        self.centres[divided], self.centres[removed] = splits.near[divided], splits.far[divided]
        self.centres = self.means = self.metric.centres_from(self.centres)
        self.find_neighbors()
        self._neighbors[divided, self._n_fixed - 1] = removed

    def occupied_centres(self) -> Array:
        """Return the means, with any that may be nearest to no row put on a row."""
        errors = self.distances[OWN]
        by_error = np.argsort(errors, kind="stable")
        witnesses = np.full(len(self.means), -1)
        witnesses[self.labels[by_error[::-1]]] = by_error[::-1]
        packed, centres = pack_centres(self.means), self.means.copy()
        found = from_numpy(self.rows[witnesses]).map(lambda block: nearest_labels(block.stored, packed)).collect()
        doubtful = np.setdiff1d(np.arange(len(centres)), np.concatenate(found))
        drawn = distinct_sample(self.rows, errors * self.weights, len(doubtful), np.random.default_rng(0))
        centres[doubtful[: len(drawn)]] = self.rows[drawn]
        return centres

    def _tasks(self) -> list[range]:
        """Divide the clusters into runs with about as many rows each."""
        n_tasks = max(_MIN_TASKS, self.rows.size // _TASK_VALUES)
        edges = np.searchsorted(self._starts, np.linspace(0, len(self.rows), n_tasks, endpoint=False))
        return [range(*pair) for pair in pairwise(np.union1d(edges, len(self.centres)).tolist())]

    def _move(self, moved: Array, targets: Array) -> None:
        sources, self.labels[moved] = self.labels[moved], targets[moved]
        self._transfer(moved, sources, self.labels[moved])

    def _transfer(self, moved: Array, sources: Array, targets: Array) -> None:
        edges = np.linspace(0, len(self._sums), _MIN_TASKS + 1).astype(int).tolist()
        thread_map(
            partial(transfer_rows, self.rows, self.weights, self._origin, moved, sources, targets, self._sums),
            list(pairwise(edges)),
        )

    def _means(self) -> Array:
        """A centre without rows stays where it is."""
        mass = np.bincount(self.labels, self.weights, len(self.centres))[:, None]
        means = np.divide(self._sums, mass, out=self.centres.copy(), where=mass > 0)
        return self.metric.centres_from(means + self._origin * (mass > 0), self.centres)

    def _trial_splits(self, rng: np.random.Generator) -> Splits:
        def split(task: tuple[range, np.random.Generator]) -> Splits:
            clusters, task_rng = task
            members = self._order[self._starts[clusters.start] : self._starts[clusters.stop]]
            block = Block(self.rows.take(members, axis=0), weights=self.weights[members])
            labels, centres = (
                self.labels[members] - np.int32(clusters.start),
                self.centres[clusters.start : clusters.stop],
            )
            mass = np.bincount(labels, block.weights, len(centres))
            assigned = in_memory([(block, labels, self.distances[OWN, members])])
            return split_by_two_means(assigned, centres, np.zeros(centres.shape), mass, task_rng)

        tasks = self._tasks()
        parts = thread_map(split, list(zip(tasks, rng.spawn(len(tasks)), strict=True)))
        return Splits(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def _profitable_moves(costs: Array, gains: Array, partners: Array) -> tuple[Array, Array]:
    """Pair the clusters that are cheapest to remove with those that gain most from a split, while that pays.

    A cluster's rows mostly go to its partner, so that is neither removed nor split.
    """
    removed: list[int] = []
    divided: list[int] = []
    is_taken, is_removed, to_split = (
        np.zeros(len(costs), bool),
        np.zeros(len(costs), bool),
        iter(np.argsort(-gains).tolist()),
    )
    for cluster in np.argsort(costs).tolist():
        if is_taken[cluster] or is_removed[partners[cluster]]:
            continue
        is_taken[cluster] = is_taken[partners[cluster]] = True
        other = next((other for other in to_split if not is_taken[other]), None)
        if other is None or gains[other] <= costs[cluster]:
            break
        is_taken[other] = is_removed[cluster] = True
        removed.append(cluster)
        divided.append(other)
    return np.array(removed, int), np.array(divided, int)
