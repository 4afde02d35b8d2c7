"""Whether rows hold real groups. Any rows can be cut into communities, so structureless rows set the standard."""

import numpy as np

from shoalwork.algorithms.cluster.choose_k import has_clear_silhouette
from shoalwork.algorithms.cluster.graph.hierarchy import CommunityTree
from shoalwork.algorithms.cluster.graph.neighbor_graph import NeighborGraph
from shoalwork.algorithms.metrics.agreement import entropy
from shoalwork.engine.memory_backend import thread_map
from shoalwork.kernels.arrays import Array

_QUICK_ROWS, _THOROUGH_ROWS = 2000, 8000
_MIN_MEAN_SIZE, _N_LEVELS = 8, 24
# No uniform or Gaussian sample of 30 to 6,000 rows in 1 to 64 columns came this far below the standard.
_MAX_RATIO, _CHANCE_DEVIATIONS = 0.92, 1.1


def has_real_groups(rows: Array, rng: np.random.Generator) -> bool:
    """Whether some cut of the rows' graph breaks clearly fewer links than it would in structureless rows.

    Those are drawn with the same principal variances, both uniform and Gaussian. `rows` are distinct, in random order.
    Groups that overlap or have few rows show too faintly in a graph, so a clear silhouette counts too.
    """
    if len(rows) < _MIN_MEAN_SIZE:
        return False
    sizes = sorted({min(len(rows), size) for size in (_QUICK_ROWS, _THOROUGH_ROWS)})
    return any(_beats_structureless(rows[:size], rng) for size in sizes) or has_clear_silhouette(rows[: sizes[0]], rng)


def _beats_structureless(rows: Array, rng: np.random.Generator) -> bool:
    seed, centred = int(rng.integers(2**31)), rows - rows.mean(axis=0, dtype=np.float64)
    spreads = np.linalg.svd(centred, compute_uv=False)
    shape = len(rows), len(spreads)
    samples = [rows, rng.standard_normal(shape) * spreads, rng.uniform(-1, 1, shape) * spreads]
    (entropies, leaks), *nulls = thread_map(lambda sample: _leak_curve(sample, seed), samples)
    expected = np.min([np.interp(entropies, *curve) for curve in nulls], axis=0)
    # A cut that takes off only a few rows is small by chance more often.
    chance = np.sqrt((expected + 1 / len(rows)) / (len(rows) * np.minimum(entropies, 1)))
    return bool(np.any(leaks < _MAX_RATIO * expected - _CHANCE_DEVIATIONS * chance))


def _leak_curve(rows: Array, seed: int) -> Array:
    """Return `(2, n_levels)`: each level's entropy, and the links that it cuts over those that random labels would."""
    graph = NeighborGraph.of(rows)
    tree = CommunityTree.of(graph.adjacency, graph.rows, seed)
    links, sizes, curve = tree.links, tree.sizes, []
    for count in np.unique(np.geomspace(2, max(2, len(rows) // _MIN_MEAN_SIZE), _N_LEVELS).round().astype(int)):
        clusters = tree.cut(count)
        shares = np.bincount(clusters, sizes) / len(rows)
        cut = links.data @ (clusters[links.row] != clusters[links.col]) / links.data.sum()
        curve.append((entropy(shares), cut / (1 - shares @ shares)))
    return np.array(curve).T
