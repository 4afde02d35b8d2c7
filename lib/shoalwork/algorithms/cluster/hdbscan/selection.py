"""Selecting flat clusters from HDBSCAN's hierarchy, by scikit-learn's rules."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.labels import NOISE
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.condensed_tree import NONE, CondensedTree, inherit, keep_most_stable


@dataclass(frozen=True)
class SelectionParams:
    """scikit-learn's `cluster_selection_method`, `cluster_selection_epsilon` and so on."""

    method: str = "eom"
    epsilon: float = 0.0
    """A distance between embedded points."""
    max_cluster_size: float = math.inf
    allow_single_cluster: bool = False


def select_clusters(tree: CondensedTree, params: SelectionParams) -> tuple[Array, Array]:
    """Return each point's int32 label, and its probability: its density over the highest in its cluster."""
    is_selected = _selected(tree, params)
    chosen = np.where(is_selected, np.arange(len(is_selected), dtype=np.int32), np.int32(NONE))
    inherit(tree.parents, chosen)
    new_ids = np.cumsum(chosen == np.arange(len(chosen)), dtype=np.int32) - 1
    labels = np.where(chosen == NONE, np.int32(NOISE), new_ids[chosen]).take(tree.point_clusters)
    if is_selected[-1]:  # every point is in the root, so only its densest count
        labels[tree.point_levels > (params.epsilon or tree.levels[-1])] = NOISE
    peak_levels = tree.levels[chosen].take(tree.point_clusters)
    probabilities = np.ones(len(labels))
    np.divide(peak_levels, tree.point_levels, out=probabilities, where=tree.point_levels > peak_levels)
    probabilities[labels == NOISE] = 0.0
    return labels, probabilities


def _selected(tree: CondensedTree, params: SelectionParams) -> Array:
    """Return a mask of the clusters to select. One that lies within another does not count."""
    with np.errstate(divide="ignore", invalid="ignore"):
        stabilities = tree.density_sums - tree.mass / np.append(tree.levels, np.inf)[tree.parents]
    if params.method == "leaf":
        is_selected: Array = np.bincount(tree.parents[:-1], minlength=len(tree.parents)) == 0
    else:
        is_selected = tree.mass <= params.max_cluster_size
    is_selected[-1] &= params.allow_single_cluster and params.method == "eom"
    keep_most_stable(tree.parents, stabilities, below := np.zeros(len(stabilities)), is_selected)
    is_selected |= (tree.levels < params.epsilon) & (below > 0)
    is_selected[-1] &= params.allow_single_cluster
    return is_selected
