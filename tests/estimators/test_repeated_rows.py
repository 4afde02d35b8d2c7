import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn import cluster, manifold, preprocessing
from sklearn.datasets import make_moons, make_s_curve
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from awkward_rows import directions, lattice
from shoalwork.algorithms.neighbors import label_index
from shoalwork.algorithms.stats.duplicates import first_occurrences
from support import blobs, same_grouping

AUTOMATIC = {"eps": "auto", "min_samples": "auto"}


def test_first_copies_equal_brute_force():
    rows = np.asfortranarray(np.random.default_rng(0).choice([-0.0, 0.0, 1.0, 2.0], (200, 3)))
    assert_array_equal(first_occurrences(rows), (rows[:, None] == rows).all(axis=2).argmax(axis=1))


@pytest.mark.parametrize("sample", ["all", 150])
@pytest.mark.parametrize("gathered", [True, False])
def test_a_row_of_zeros_bridges_no_directions(monkeypatch, sample, gathered):
    if not gathered:
        monkeypatch.setattr(label_index.NearestLabelIndex, "local_index", None)
    rows = directions()[0]
    model = sw.DBSCAN(0.5, metric="cosine", sample=sample).fit(rows)
    expected = cluster.DBSCAN(0.5, metric="cosine").fit_predict(rows)
    assert same_grouping(model.labels_, expected) and np.array_equal(model.labels_ < 0, expected < 0)
    assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize(
    "model",
    [
        sw.KMeans(3, metric="cosine", random_state=0),
        sw.KMeans(3, metric="cosine", init="farthest", random_state=0),
        sw.MiniBatchKMeans(3, metric="cosine", random_state=0),
        sw.AgglomerativeClustering(3, metric="cosine", linkage="single"),
        sw.DBSCAN(**AUTOMATIC, metric="cosine"),
        sw.HDBSCAN(20, metric="cosine"),
    ],
    ids=str,
)
@pytest.mark.parametrize("spread", [0.02, 0.0])
def test_rows_of_zeros_and_multiples_of_a_row_make_no_clusters(model, spread):
    rows, truth = directions(zeros=400, spread=spread)
    found = model.fit_predict(rows)
    assert adjusted_rand_score(truth[truth >= 0], found[truth >= 0]) > 0.97 and found.max() == 2
    assert_array_equal(model.predict(rows), found)
    assert (found[truth < 0] == -1).all() == isinstance(model, sw.DBSCAN | sw.HDBSCAN)
    with pytest.raises(sw.InputError, match="no direction"):
        model.fit(0 * rows)


def test_multiples_of_a_row_are_one_direction():
    rows, truth = directions(zeros=0, spread=0.0)
    for model in (sw.KMeans(7, init="k-means++"), sw.AgglomerativeClustering(7, linkage="average")):
        with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
            assert same_grouping(model.set_params(metric="cosine").fit_predict(rows), truth)
    assert sw.choose_k(rows, metric="cosine").k == 3
    assert sw.choose_k(rows[truth == 0], metric="cosine").k == 1
    assert sw.silhouette_score(rows[truth == 0], np.arange(100) % 2, metric="cosine") == 0


@pytest.mark.parametrize("steps", [(1, 1), (1, 0.2), (1, 1e-9), (2, 2)])
@pytest.mark.parametrize("model", [sw.DBSCAN(**AUTOMATIC), sw.DBSCAN("auto"), sw.HDBSCAN("auto")], ids=str)
def test_automatic_settings_reach_across_the_steps_of_a_lattice(model, steps):
    rows, truth = lattice(steps)
    assert adjusted_rand_score(truth, model.fit_predict(preprocessing.scale(rows))) > 0.99


def test_automatic_settings_on_other_repeated_rows():
    rng, model = np.random.default_rng(0), sw.DBSCAN(**AUTOMATIC)
    rows, truth = lattice((1, 0.7))
    assert adjusted_rand_score(truth, model.fit_predict(rows @ [[0.8, 0.6], [-0.6, 0.8]])) > 0.99
    rows, truth = make_moons(400, noise=0.05, random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(np.repeat(rows, 25, axis=0))[::25]) > 0.98
    assert model.fit_predict(rng.integers(12, size=(3000, 2))).max() == 0
    codes = rng.integers(5, size=500)
    assert same_grouping(model.fit_predict(codes[:, None]), codes)


@pytest.mark.parametrize("options", [{}, {"min_samples": 2}, {"allow_single_cluster": True}], ids=str)
@pytest.mark.parametrize("distinct", [1, 2, 40])
def test_hdbscan_on_copies_agrees_with_scikit_learn(options, distinct):
    rng = np.random.default_rng(distinct)
    rows = rng.permutation(np.repeat(blobs(distinct, 2)[0], rng.integers(2, 60, distinct) + 20 // distinct, axis=0))
    ours, theirs = sw.HDBSCAN(8, **options).fit(rows), cluster.HDBSCAN(8, copy=True, **options).fit(rows)
    assert adjusted_rand_score(theirs.labels_, ours.labels_) > 0.98 and ours.labels_.max() == theirs.labels_.max()
    assert_array_equal(ours.labels_, ours.labels_[first_occurrences(rows)])


def test_hdbscan_keeps_a_single_cluster_that_never_splits():
    rows, options = blobs(40, 2, groups=1)[0], {"allow_single_cluster": True, "copy": True}
    ours, theirs = sw.HDBSCAN(15, **options).fit(rows), cluster.HDBSCAN(15, **options).fit(rows)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.probabilities_, theirs.probabilities_, atol=1e-6)


def test_hdbscan_on_very_many_copies():
    rows = np.random.default_rng(0).integers(4, size=(100_000, 2))
    assert same_grouping(sw.HDBSCAN(50).fit_predict(rows), rows @ [4, 1])


@pytest.mark.parametrize("linkage", ["ward", "single", "complete", "average"])
def test_a_hierarchy_never_parts_copies(linkage):
    rows = np.random.default_rng(0).integers(3, size=(200, 2)).astype(float)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(9\)"):
        model = sw.AgglomerativeClustering(30, linkage=linkage).fit(rows)
    assert same_grouping(model.labels_, hierarchy.fcluster(hierarchy.linkage(rows, linkage), 0, "distance"))
    assert sorted(set(model.labels_)) == list(range(9))
    assert_array_equal(model.predict(rows), model.labels_)


def test_lle_on_copies_is_scikit_learns_on_the_distinct_rows():
    rows, options = make_s_curve(150, random_state=0)[0], {"n_neighbors": 10, "eigen_solver": "dense"}
    ours = sw.LocallyLinearEmbedding(**options).fit_transform(np.repeat(rows, 12, axis=0))
    theirs = manifold.LocallyLinearEmbedding(**options).fit_transform(rows)
    assert_allclose(np.abs(ours), np.abs(np.repeat(theirs, 12, axis=0)), atol=1e-6)
