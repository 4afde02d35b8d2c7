import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import shoalwork as sw
from shoalwork.algorithms.cluster.graph.hierarchy import CommunityTree
from shoalwork.algorithms.cluster.graph.neighbor_graph import NeighborGraph
from shoalwork.algorithms.metrics.agreement import Contingency
from support import blobs, public_data, same_grouping

DIGITS, DIGIT_CLASSES = load_digits(return_X_y=True)


@given(st.integers(2, 700), st.integers(1, 70), st.integers(0, 99), st.sampled_from([1e-30, 1.0, 1e30]))
def test_neighbours_are_those_of_brute_force(n_rows, width, seed, unit):
    graph = NeighborGraph.of(blobs(n_rows, width, seed=seed)[0] * unit)
    distances = cdist(graph.rows, graph.rows, "sqeuclidean") + np.diag(np.full(n_rows, np.inf))
    nearest = np.sort(distances, axis=1)[:, : graph.neighbors.shape[1]]
    np.testing.assert_allclose(np.take_along_axis(distances, graph.neighbors, axis=1), nearest, rtol=1e-4)
    np.testing.assert_allclose(graph.squared_distances, nearest, rtol=1e-4)


@given(st.integers(1, 300), st.integers(1, 400), st.integers(1, 9), st.integers(0, 99))
def test_agreement_is_that_of_scikit_learn(n_rows, n_left, n_right, seed):
    left, right = np.random.default_rng(seed).integers([[n_left], [n_right]], size=(2, n_rows))
    table = Contingency.of(left, right)
    assert table.adjusted_rand_index(is_counts=True) == pytest.approx(adjusted_rand_score(left, right), abs=1e-9)
    assert table.normalized_mutual_information() == pytest.approx(normalized_mutual_info_score(left, right), abs=1e-9)


@pytest.mark.parametrize("resolution", [0.2, 1.0, 5.0])
def test_no_merge_would_raise_the_modularity_of_a_cut(resolution):
    graph = NeighborGraph.of(DIGITS)
    tree = CommunityTree.of(graph.adjacency, graph.rows, 0, resolution=resolution)
    members = np.eye(tree.n_leaves)[tree.cut(count := tree.n_clusters_at(resolution))[tree.leaves], :count]
    links = members.T @ (graph.adjacency @ members) / graph.adjacency.sum()
    gains = links - resolution * np.outer(links.sum(axis=0), links.sum(axis=0))
    assert count > 1 and gains[~np.eye(count, dtype=bool)].max() <= 1e-12


def test_every_kind_of_input(as_input):
    rows, truth = blobs(900, 12, groups=7)
    model = sw.GraphClustering().fit(as_input(rows))
    assert same_grouping(model.labels_, truth) and same_grouping(model.predict(as_input(rows[::-1])), truth[::-1])
    assert model.n_clusters_ == 7 and model.stability_ > 0.99 and model.cluster_stabilities_.min() > 0.99


def test_digits_are_found_far_better_than_by_k_means_that_is_told_their_number():
    ours, theirs = sw.GraphClustering().fit_predict(DIGITS), sw.KMeans(10, random_state=0).fit_predict(DIGITS)
    assert adjusted_rand_score(DIGIT_CLASSES, ours) > max(0.8, adjusted_rand_score(DIGIT_CLASSES, theirs) + 0.1)


@pytest.mark.parametrize(("name", "least"), [("pendigits", 0.75), ("satellite", 0.55)])
def test_public_classes_are_found(name, least):
    frame = pd.read_parquet(public_data(f"labelled/{name}.parquet"))
    rows = sw.StandardScaler().fit_transform(frame.filter(regex="^x"))
    assert adjusted_rand_score(frame.label, sw.GraphClustering().fit_predict(rows)) > least


@pytest.mark.parametrize("options", [{}, {"n_clusters": 4}, {"n_clusters": 40}, {"resolution": 2.0}])
def test_levels_nest_and_predict_repeats_them(options):
    model = pickle.loads(pickle.dumps(sw.GraphClustering(**options).fit(DIGITS)))
    levels = {"coarse": model.coarse_labels_, None: model.labels_, "fine": model.fine_labels_}
    for level, labels in levels.items():
        assert np.array_equal(model.predict(DIGITS, level), labels) and np.all(np.diff(np.bincount(labels)) <= 0)
    coarse, middle, fine = levels.values()
    assert coarse.max() < middle.max() < fine.max()
    for inner, outer in ((middle, coarse), (fine, middle)):
        assert len(set(zip(inner, outer, strict=True))) == inner.max() + 1


@given(st.integers(1, 120), st.integers(1, 4), st.integers(0, 99), st.data())
def test_any_count_up_to_the_rows_is_met(n_rows, width, seed, data):
    n_clusters = data.draw(st.integers(1, n_rows))
    assert len(set(sw.GraphClustering(n_clusters).fit_predict(blobs(n_rows, width, seed=seed)[0]))) == n_clusters


def test_a_higher_resolution_gives_more_clusters():
    counts = [sw.GraphClustering(resolution=value).fit(DIGITS).n_clusters_ for value in (0.05, 1, 10, 1000)]
    assert counts == sorted(set(counts))


def test_rings():
    rows, truth = make_circles(1500, factor=0.4, noise=0.04, random_state=0)
    assert same_grouping(sw.GraphClustering().fit_predict(rows), truth)


@pytest.mark.parametrize("width", [2, 8, 100])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_structureless_rows_are_one_cluster(draw, width):
    with pytest.warns(ConvergenceWarning, match="no real groups"):
        assert not sw.GraphClustering().fit_predict(getattr(np.random.default_rng(1), draw)((1500, width))).any()


def test_copies_and_multiples_are_one_row():
    rows, truth = blobs(400, 12, groups=5)
    copies = np.repeat(rows, 30, axis=0)
    assert same_grouping(sw.GraphClustering().fit_predict(copies), truth.repeat(30))
    multiples = copies * np.random.default_rng(0).uniform(0.1, 10, (len(copies), 1))
    assert same_grouping(sw.GraphClustering(metric="cosine").fit_predict(multiples), truth.repeat(30))
    assert same_grouping(sw.GraphClustering().fit_predict(copies[:1800]), truth.repeat(30)[:1800])
    assert sw.GraphClustering().fit(np.repeat(np.eye(4), 50, axis=0)).n_clusters_ == 4


def test_rows_without_weight_shape_nothing():
    rows, truth = blobs(900, 12, groups=3)
    model = sw.GraphClustering().fit(rows, sample_weight=(truth < 2) * 1.0)
    assert model.n_clusters_ == 2 and same_grouping(model.labels_[truth < 2], truth[truth < 2])


def test_a_sample_gives_the_same_labels_on_either_backend(client):
    rows = np.tile(DIGITS, 2) + np.random.default_rng(0).normal(size=(len(DIGITS), 128))
    local, on_dask = (sw.GraphClustering(sample=900).fit(X) for X in (rows, da.from_array(rows, (250, -1))))
    assert (
        np.array_equal(local.labels_, on_dask.labels_.compute())
        and adjusted_rand_score(DIGIT_CLASSES, local.labels_) > 0.65
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 3, "resolution": 1}, "two ways"),
        ({"resolution": 0}, "resolution"),
        ({"n_clusters": 2001}, "up to 2,000"),
        ({"sample": "all"}, "up to 100,000 rows"),
        ({"metric": "manhattan"}, "metric"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.GraphClustering(**options).fit(blobs(100_001)[0])
