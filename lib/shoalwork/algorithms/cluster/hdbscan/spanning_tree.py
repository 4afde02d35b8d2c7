"""The minimum spanning tree of weighted points by mutual reachability, on this process's threads."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from shoalwork.engine.memory_backend import thread_map
from shoalwork.engine.progress import current_progress
from shoalwork.errors import NOT_SQUARABLE, InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.boruvka import Forest, merge_components, search_edges, start_round
from shoalwork.kernels.kdtree.core_distances import write_core_distances
from shoalwork.kernels.kdtree.tree import KDTree

_TASK_VALUES, _MAX_TASKS = 2**13, 128


@dataclass(frozen=True)
class SpanningTree:
    """Points are numbered in the order of their k-d tree."""

    ends: Array
    """`(n_points - 1, 2)` int32: the points that each edge joins."""
    lengths: Array
    """`(n_points - 1,)`, ascending."""
    cores: Array
    """`(n_points,)`: the core distances."""


def spanning_tree(tree: KDTree, weights: Array, min_mass: float) -> SpanningTree:
    """Link the points of a tree whose leaves fit in a packet. `min_mass` is the weight within a core distance."""
    leaves, n_points = tree.leaves, len(weights)
    tasks = np.array_split(leaves, np.clip(tree.points.size // _TASK_VALUES, 1, min(_MAX_TASKS, len(leaves))))
    cores, max_neighbors = np.empty(n_points), int(min(min_mass / weights.min() + 1, n_points))
    are_counts = np.array_equal(weights, np.rint(weights))
    thread_map(partial(write_core_distances, tree, weights, min_mass, max_neighbors, are_counts, cores), tasks)
    ends, lengths = _boruvka(tree, tasks, cores)
    order = np.argsort(lengths, kind="stable")
    return SpanningTree(ends.take(order, axis=0), np.sqrt(lengths.take(order)), np.sqrt(cores, out=cores))


def _boruvka(tree: KDTree, tasks: list[Array], cores: Array) -> tuple[Array, Array]:
    forest, n_edges = Forest.of_single_points(tree, cores), 0
    ends, lengths = np.empty((len(cores) - 1, 2), np.int32), np.empty(len(cores) - 1)
    while n_edges < len(lengths):
        current_progress().raise_if_stopped()
        bounds = start_round(tree, forest, len(cores) - n_edges)
        thread_map(partial(search_edges, tree, forest, bounds), tasks)
        if not (n_new := merge_components(forest, bounds, ends[n_edges:], lengths[n_edges:])):
            raise InputError(NOT_SQUARABLE)
        n_edges += n_new
    return ends, lengths
