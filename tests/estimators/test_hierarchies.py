import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn import cluster
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from support import blobs, same_grouping

PAIRS = [
    ("ward", "euclidean"),
    ("single", "chebyshev"),
    ("complete", "cityblock"),
    ("average", "cosine"),
    ("average", "euclidean"),
]


@given(seed=st.integers(0, 10**6), count=st.integers(8, 700), width=st.integers(2, 15), pair=st.sampled_from(PAIRS))
def test_agglomerative_equals_scipy(seed, count, width, pair):
    rows, (linkage, metric) = blobs(count, width, seed=seed, spread=2)[0], pair
    expected = hierarchy.linkage(rows, linkage, metric)
    by_count = sw.AgglomerativeClustering(5, linkage=linkage, metric=metric).fit(rows)
    assert_allclose(by_count.linkage_matrix_, expected, atol=1e-12)
    assert same_grouping(by_count.labels_, hierarchy.fcluster(expected, 5, "maxclust"))
    height = expected[-4:-2, 2].mean()
    by_height = sw.AgglomerativeClustering(None, linkage=linkage, metric=metric, distance_threshold=height)
    assert same_grouping(by_height.fit_predict(rows), hierarchy.fcluster(expected, height, "distance"))


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_sizes_count_as_repeated_rows(linkage):
    rows, repeats = blobs(200, spread=1)[0], np.arange(200) % 4 + 1
    model = sw.AgglomerativeClustering(linkage=linkage).fit(rows, sample_weight=repeats)
    assert_allclose(model.distances_, hierarchy.linkage(np.repeat(rows, repeats, axis=0), linkage)[-199:, 2])


def test_every_kind_of_input(as_input):
    rows, truth = blobs(400, spread=30)
    for model in (sw.AgglomerativeClustering(4), sw.HDBSCAN(30), sw.DBSCAN(4)):
        assert same_grouping(np.asarray(model.fit_predict(as_input(rows))), truth)
        assert_array_equal(model.predict(as_input(rows)), model.labels_)
        restored = pickle.loads(pickle.dumps(model))
        assert isinstance(restored.labels_, np.ndarray)
        assert_array_equal(restored.predict(as_input(rows)), restored.labels_)


@pytest.mark.parametrize("sample", [None, 3000])
def test_beyond_the_exact_limit(sample):
    rows, truth = make_blobs([150_000, 40_000, 9000, 1000], 5, random_state=0)
    model = sw.AgglomerativeClustering(4, sample=sample).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert hierarchy.is_valid_linkage(model.linkage_matrix_) and model.n_leaves_ == (sample or 4096)
    assert_allclose(model.leaf_sizes_.sum(), 200_000)
    assert_array_equal(model.predict(rows), model.labels_)


def test_single_linkage_of_micro_clusters_follows_shapes():
    rows, truth = make_moons(100_000, noise=0.03, random_state=0)
    assert same_grouping(sw.AgglomerativeClustering(2, linkage="single").fit_predict(rows), truth)


def uneven(count):
    centres = [(0, 0), (1.2, 0), (9, 9)]
    return make_blobs([count // 3] * 3, centers=centres, cluster_std=[0.1, 0.1, 1.5], random_state=0)


@pytest.mark.parametrize("width", [2, 40])
def test_hdbscan_agrees_with_scikit_learn(width):
    rng = np.random.default_rng(0)
    rows = np.vstack([uneven(1500)[0], rng.uniform(-5, 15, (100, 2))]) @ np.linalg.qr(rng.normal(size=(width, 2)))[0].T
    ours, theirs = sw.HDBSCAN(25).fit(rows + 1.7e9), cluster.HDBSCAN(25, copy=True).fit(rows)
    assert adjusted_rand_score(theirs.labels_, ours.labels_) > 0.99
    assert np.corrcoef(ours.probabilities_, theirs.probabilities_)[0, 1] > 0.99


def test_hdbscan_on_a_sample_labels_every_row_and_leaves_far_ones_out():
    rows, truth = uneven(150_000)
    model = sw.HDBSCAN("auto", sample=5000).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) > 0.98
    assert_array_equal(model.predict(rows), model.labels_)
    assert model.predict([[-2, -2], [500, 500]]).tolist() == [-1, -1]


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])
def test_wide_rows_with_copies_give_scipys_heights(linkage):
    rows = blobs(300, 70, spread=1)[0] + 1e6
    rows[200:] = rows[:100]
    model = sw.AgglomerativeClustering(4, linkage=linkage, compute_distances=True).fit(rows)
    assert_allclose(model.distances_, hierarchy.linkage(rows, linkage)[:, 2], rtol=1e-9)
