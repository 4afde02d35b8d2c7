"""Each row's nearest centre other than its own, among only the few that lie near its own. This is approximate."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import bare_helper, kernel
from shoalwork.kernels.simd.load_store import prefetch
from shoalwork.kernels.simd.tiles import FACTOR, ORIGIN, PANEL, fill_tile, new_tile, sweep_products
from shoalwork.kernels.simd.vectors import add, load, multiply, multiply_add, splat, store, where_less

OWN, RIVAL = range(2)
_LABEL = 2


def find_rivals(
    rows: Array,
    order: Array,
    starts: Array,
    centres: Array,
    candidates: Array,
    factors: Array,
    scale: float,
    rivals: Array,
    distances: Array,
    clusters: range,
) -> None:
    """Fill `rivals` and `distances` for the rows of `clusters`. The arithmetic is float32, about each own centre.

    Parameters
    ----------
    rows : (n_rows, n_features) float, row-major
    order, starts : (n_rows,) and (n_clusters + 1,) intp
        Cluster `c` has the rows `order[starts[c] : starts[c + 1]]`.
    centres : (n_clusters, n_features) float64
    candidates : (n_clusters, a multiple of PANEL) int32
        The other centres with which each cluster's rows are compared.
    factors : (n_clusters,) float64
        What the squared distance to each centre is multiplied by, when it is a rival.
    scale : float
        Brings distances to about 1.
    rivals : (n_rows,) int32
    distances : (2, n_rows) float64
        Squared, to each row's OWN centre and to its RIVAL.
    """
    n_candidates, n_features = candidates.shape[1], rows.shape[1]
    offsets, terms = np.empty((n_candidates, n_features), np.float32), np.empty((2, n_candidates), np.float32)
    panels, scaling = offsets.reshape(-1, PANEL, n_features).transpose(0, 2, 1), np.full((3, n_features), scale)
    scratch = offsets, panels, terms, scaling
    _find_rivals(
        rows, order, starts, centres, candidates, factors, rivals, distances, clusters.start, clusters.stop, *scratch
    )


@kernel
def _find_rivals(
    rows: Array,
    order: Array,
    starts: Array,
    centres: Array,
    candidates: Array,
    factors: Array,
    rivals: Array,
    distances: Array,
    first: int,
    stop: int,
    offsets: Array,
    panels: Array,
    terms: Array,
    scaling: Array,
) -> None:
    """`offsets` holds -2 times the candidates' scaled offsets, and `panels` is a view of it."""
    n_features, scale = rows.shape[1], scaling[FACTOR, 0]
    tile, ranks = new_tile(n_features, offsets, 1), new_tile(3, offsets, 1)
    gathered = np.empty((tile.shape[1], n_features), rows.dtype)
    for cluster in range(first, stop):
        for column in range(n_features):
            scaling[ORIGIN, column] = centres[cluster, column]
        for slot in range(len(offsets) if starts[cluster] < starts[cluster + 1] else 0):
            other, norm = np.uint32(candidates[cluster, slot]), 0.0
            for column in range(n_features):
                offset = (centres[other, column] - centres[cluster, column]) * scale
                offsets[slot, column], norm = -2 * offset, norm + offset * offset
            terms[0, slot], terms[1, slot] = norm, factors[other]
        for start in range(starts[cluster], starts[cluster + 1], len(gathered)):
            n_rows = min(len(gathered), starts[cluster + 1] - start)
            for lane in range(n_rows):
                row, later = np.uint64(order[start + lane]), order[min(start + lane + 8, len(order) - 1)]
                for column in range(0, n_features, 16):
                    prefetch(rows, later, column)
                for column in range(n_features):
                    gathered[lane, column] = rows[row, column]
            fill_tile(gathered, 0, n_rows, scaling, tile)
            _rank_candidates(tile, panels, terms, ranks)
            for lane in range(n_rows):
                row = np.uint64(order[start + lane])
                rivals[row] = candidates[cluster, np.uint32(ranks[_LABEL, lane])]
                distances[OWN, row] = ranks[OWN, lane] / (scale * scale)
                distances[RIVAL, row] = ranks[RIVAL, lane] / (scale * scale)


@bare_helper
def _rank_candidates(tile: Array, panels: Array, terms: Array, ranks: Array) -> None:
    """`terms` has the candidates' squared norms and then their factors."""
    own = label = splat(0.0, load(tile, 0))
    for column in range(len(tile)):
        own = multiply_add(load(tile, column), load(tile, column), own)
    best = splat(np.inf, own)
    for panel in range(len(panels)):
        products = sweep_products(tile, panels, panel)
        for place in range(PANEL):
            slot = np.uint64(panel * PANEL + place)
            score = multiply(add(add(products[place], splat(terms[0, slot], own)), own), splat(terms[1, slot], own))
            best, label = (
                where_less(score, best, score, best),
                where_less(score, best, splat(np.int32(slot), own), label),
            )
    store(ranks, OWN, own)
    store(ranks, RIVAL, best)
    store(ranks, _LABEL, label)


@kernel
def transfer_rows(
    rows: Array,
    weights: Array,
    origin: Array,
    moved: Array,
    sources: Array,
    targets: Array,
    sums: Array,
    clusters: tuple[int, int],
) -> None:
    """Take each of `rows[moved]` from its source's weighted `sums`, and add it to its target's.

    The sums are of offsets from `origin`. Only those in the range `clusters` change, so threads can share them.
    """
    for index in range(len(moved)):
        for cluster, sign in ((sources[index], -1.0), (targets[index], 1.0)):
            if clusters[0] <= cluster < clusters[1]:
                row, total = np.uint64(moved[index]), sums[cluster]
                weight = sign * weights[row]
                for column in range(len(total)):
                    total[column] += weight * (rows[row, column] - origin[column])
