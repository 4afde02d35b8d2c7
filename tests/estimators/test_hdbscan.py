"""HDBSCAN against SciPy's spanning tree and scikit-learn's clusters."""

from pathlib import Path

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from shoalwork.algorithms.cluster.hdbscan.spanning_tree import spanning_tree
from shoalwork.engine.threads import limited_threads
from shoalwork.kernels.kdtree.tree import build_tree
from shoalwork.kernels.simd.vectors import PACKET_LANES
from support import blobs, same_grouping


def nested_groups(seed, n_rows=600, width=2):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(9, width)) * 3 + np.repeat(rng.normal(size=(3, width)) * 8, 3, axis=0)
    groups = rng.integers(9, size=n_rows)
    return centres[groups] + rng.normal(size=(n_rows, width)) * rng.uniform(0.2, 1.5, (9, 1))[groups]


@pytest.mark.parametrize("seed", range(24))
def test_the_spanning_tree_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    rows = nested_groups(seed, rng.choice([2, 33, 1500]), rng.choice([1, 2, 7, 40]))
    tree = build_tree(rows.round() if seed % 3 == 0 else rows, 1.0, PACKET_LANES)
    weights = rng.lognormal(sigma=seed % 4, size=len(rows))
    weights = np.ceil(weights) if seed % 5 < 2 else weights
    min_mass = min(rng.choice([0.5, 4.5, 90.5]), 0.99 * weights.sum())
    distances = cdist(tree.points, tree.points)
    reaches = np.cumsum(weights[distances.argsort(axis=1)], axis=1) >= min_mass
    cores = np.sort(distances)[np.arange(len(rows)), reaches.argmax(axis=1)]
    reachability = np.maximum(distances, np.maximum(cores, cores[:, None]))
    found = spanning_tree(tree, weights, min_mass)
    assert_allclose(found.cores, cores, rtol=1e-12)
    assert_allclose(found.lengths, linkage(squareform(reachability, checks=False), "single")[:, 2], rtol=1e-12)
    assert_allclose(found.lengths, reachability[*found.ends.T], rtol=1e-12)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("single", [False, True])
def test_without_ties_the_clusters_are_scikit_learns(method, single):
    options = {"cluster_selection_method": method, "allow_single_cluster": single}
    tables = [nested_groups(0), nested_groups(1), blobs(300, 2, groups=1)[0], blobs(30, 2, groups=1)[0]]
    for rows, size, most in [(rows, *sizes) for rows in tables for sizes in [(4, None), (20, None), (8, 60)]]:
        ours = sw.HDBSCAN(size, 1, max_cluster_size=most, **options).fit(rows)
        theirs = cluster.HDBSCAN(size, 1, max_cluster_size=most, copy=True, **options).fit(rows)
        assert same_grouping(ours.labels_, theirs.labels_)
        assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)
        assert_allclose(ours.probabilities_, theirs.probabilities_, atol=1e-9)


def test_epsilon_merges_the_clusters_that_scikit_learn_does():
    """The labels are stored from scikit-learn on NumPy 2.2. On later ones, its search for `epsilon` raises an error."""
    stored = dict(np.load(Path(__file__).with_name("hdbscan_epsilon.npz")))
    rows = stored.pop("rows")
    for case, expected in stored.items():
        method, single, epsilon, size = case.split()
        options = {"cluster_selection_method": method, "allow_single_cluster": single == "1"}
        found = sw.HDBSCAN(int(size), 1, float(epsilon), **options).fit_predict(rows)
        assert same_grouping(found, expected) and np.array_equal(found < 0, expected < 0), case


@pytest.mark.parametrize("seed", range(5))
def test_with_ties_few_rows_differ_from_scikit_learns(seed):
    rows = nested_groups(seed, 2000, 3)
    ours, theirs = sw.HDBSCAN(25, 8).fit(rows), cluster.HDBSCAN(25, 8, copy=True).fit(rows)
    assert adjusted_rand_score(theirs.labels_, ours.labels_) > 0.99 and ours.labels_.max() == theirs.labels_.max()


@pytest.mark.parametrize("unit", [1, 0.1])
def test_a_weight_is_so_many_copies(unit):
    rows, counts = (
        nested_groups(2),
        np.random.default_rng(0).choice([0, 1, 2, 3, 40], 600, p=[0.1, 0.5, 0.2, 0.19, 0.01]),
    )
    repeated = sw.HDBSCAN(30, 6).fit(np.repeat(rows, counts, axis=0))
    weighted = sw.HDBSCAN(30 * unit, 6 * unit).fit(rows, sample_weight=counts * unit)
    assert same_grouping(np.repeat(weighted.labels_, counts), repeated.labels_) and repeated.labels_.max() > 2
    assert_allclose(np.repeat(weighted.probabilities_, counts), repeated.probabilities_)
    assert_array_equal(weighted.labels_, weighted.predict(rows))


def test_ties_fall_alike_on_any_threads_and_chunks():
    rows = nested_groups(3, 60_000).round(2)
    with limited_threads(1):
        expected = sw.HDBSCAN().fit_predict(rows)
    assert_array_equal(sw.HDBSCAN().fit_predict(dask.array.from_array(rows, (7000, 2))), expected)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.full(300, 1 / 300), "total weight"), (np.r_[50_000, np.full(49_999, 1e-4)], "fits up to")],
)
def test_weights_that_make_all_rows_neighbours_are_refused(weights, message):
    with pytest.raises(sw.InputError, match=message):
        sw.HDBSCAN().fit(nested_groups(0, len(weights)), sample_weight=weights)
