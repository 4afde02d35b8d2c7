import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

import shoalwork as sw
from shoalwork.algorithms.neighbors import label_index, regions
from shoalwork.engine import shuffle
from support import blobs, public_data, same_grouping

METRICS = {"euclidean": {}, "cityblock": {}, "chebyshev": {}, "minkowski": {"p": 3}, "cosine": {}}


def assert_is_dbscan(model, distances, eps, min_samples, weights):
    """By brute force: the core points, their grouping, and each border point with a nearest core point."""
    near, found = distances <= eps, np.asarray(model.labels_)
    core = near @ weights >= min_samples
    assert_array_equal(np.asarray(model.core_sample_indices_), np.flatnonzero(core))
    assert_array_equal(found[core], connected_components(near[core][:, core])[1])
    assert_array_equal(found >= 0, near[:, core].any(axis=1))
    for row in np.flatnonzero((found >= 0) & ~core):
        assert_allclose(distances[row, core & (found == found[row])].min(), distances[row, core].min(), atol=1e-15)


def split_finely(patch, rows_per_region):
    patch.setattr(regions, "_MAX_REGION_VALUES", 4 * rows_per_region)
    patch.setattr(shuffle, "_MAX_FAN_OUT", 4)
    patch.setattr(shuffle, "_MAX_ROUND_BYTES", 4000)
    patch.setattr(label_index, "_MAX_GATHERED_VALUES", 0)


@given(
    seed=st.integers(0, 10**6),
    count=st.integers(1, 1500),
    width=st.sampled_from([1, 2, 3, 7, 40]),
    metric=st.sampled_from(list(METRICS)),
    form=st.sampled_from(["plain", "grid", "far", "outliers", "weighted"]),
    share=st.sampled_from([0.002, 0.02, 0.3]),
    min_samples=st.integers(1, 40),
    rows_per_region=st.sampled_from([150, 10**6]),
)
@pytest.mark.parametrize("repeat", range(4))
def test_equals_brute_force(repeat, seed, count, width, metric, form, share, min_samples, rows_per_region):
    rng = np.random.default_rng([seed, repeat])
    rows, weights = blobs(count, width, seed=seed + repeat, spread=3)[0], np.ones(count)
    if metric == "cosine":
        rows = np.column_stack([rows, rng.normal(size=count)])
    elif form in ("grid", "far"):
        rows = rows.round() / 4 + 1.7e9 * (form == "far")  # many copies, and many pairs exactly eps apart
    elif form == "outliers":
        rows[::37] *= 10.0 ** rng.integers(3, 30)
    if form == "weighted":
        weights = np.r_[1, rng.integers(0, 9, count - 1) / 2]
    distances = cdist(rows, rows, metric, **METRICS[metric])
    eps = np.quantile(distances, share) + 1e-9
    eps = max(round(4 * eps), 1) / 4 if form == "grid" and metric not in ("cosine", "minkowski") else eps
    with pytest.MonkeyPatch.context() as patch:
        split_finely(patch, rows_per_region)
        model = sw.DBSCAN(eps, min_samples=min_samples, metric=metric, **METRICS[metric]).fit(
            rows, sample_weight=weights
        )
        assert_is_dbscan(model, distances, eps, min_samples, weights)
        assert_array_equal(model.predict(rows), model.labels_)
    order = rng.permutation(count)
    shuffled = model.labels_[order]
    assert same_grouping(model.fit_predict(rows[order], sample_weight=weights[order]), shuffled)


def test_many_regions_on_a_cluster_equal_scikit_learn(client, monkeypatch):
    split_finely(monkeypatch, 700)
    rows = blobs(5000, 2, spread=4)[0]
    model = sw.DBSCAN(0.15).fit(da.from_array(rows, ((0, 700, 0, 1, 299, 1500, 2500), 1)))
    theirs = cluster.DBSCAN(0.15, algorithm="kd_tree").fit(rows)
    assert isinstance(model.labels_, da.Array)
    assert_is_dbscan(model, cdist(rows, rows), 0.15, 5, np.ones(5000))
    assert_array_equal(model.components_.compute(), theirs.components_)
    for new in (rows, da.from_array(rows, (900, 2))):
        assert_array_equal(model.predict(new), model.labels_.compute())


@pytest.mark.parametrize("spread", [0.1, 0.0])
def test_a_million_rows_within_eps_of_each_other(spread):
    rows = np.random.default_rng(0).uniform(0, spread, (1_000_000, 2))
    sw.DBSCAN().fit(rows[:100_000])
    tracemalloc.start()
    model = sw.DBSCAN(0.5).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not model.labels_.any() and not model.predict(rows).any() and peak < 0.5e9


@pytest.mark.parametrize("split", range(10))
def test_a_border_point_joins_no_clusters(client, split):
    rows = np.array([0, 0.1, 0.2, 0.3, 1.25, 2.2, 2.3, 2.4, 2.5])[:, None]
    found = sw.DBSCAN(1, min_samples=4).fit_predict(da.from_array(rows, ((split, 9 - split), 1))).compute()
    assert found[:4].tolist() == [0] * 4 and found[5:].tolist() == [1] * 4 and found[4] >= 0


def test_far_from_the_origin_and_exactly_eps_apart():
    model = sw.DBSCAN(0.5, min_samples=2)
    assert model.fit_predict(1.7e9 + np.array([[0], [0.1], [3], [3.1]])).tolist() == [0, 0, 1, 1]
    assert model.fit_predict([[0], [0.5]]).tolist() == [0, 0]


def test_haversine():
    model = sw.DBSCAN("200m", min_samples=2, metric="haversine")
    assert model.fit_predict([[0, 179.9995], [0, -179.9995]]).tolist() == [0, 0]
    with pytest.raises(ValueError, match="120 degrees is not a latitude"):
        model.fit([[120, 0], [0, 0]])
    rows = np.random.default_rng(0).uniform(-1, 1, (2000, 2)) * [np.pi / 2, np.pi]
    assert_is_dbscan(
        model.set_params(eps=0.06, min_samples=4).fit(rows), haversine_distances(rows), 0.06, 4, np.ones(2000)
    )


@pytest.mark.parametrize(
    ("eps", "min_samples", "clusters", "noise"), [(0.5, 5, 8, 65), (2, 5, 2, 1), (0.5, 15, 1, 280)]
)
def test_textbook_blobs(eps, min_samples, clusters, noise):
    found = sw.DBSCAN(eps, min_samples=min_samples).fit_predict(make_blobs(300, centers=4, random_state=1)[0])
    assert (found.max() + 1, np.sum(found < 0)) == (clusters, noise)


def shape(name, count):
    if name == "moons":
        return make_moons(count, noise=0.05, random_state=0)
    if name == "circles":
        return make_circles(count, noise=0.05, factor=0.5, random_state=0)
    sizes, centres = np.array([0.6, 0.25, 0.08, 0.02]) * count, [(0, 0), (2, 0.5), (0.6, 1.6), (2, 2)]
    rows, truth = make_blobs(sizes.astype(int), centers=centres, cluster_std=[0.2, 0.12, 0.08, 0.04], random_state=0)
    noise = np.random.default_rng(0).uniform(-1, 3, (count // 20, 2))
    return np.vstack([rows, noise]), np.r_[truth, np.full(len(noise), -1)]


@pytest.mark.parametrize("name", ["moons", "circles"])
def test_dbscan_separates_what_k_means_cannot(name):
    rows, truth = shape(name, 1000)
    assert adjusted_rand_score(truth, sw.KMeans(2, random_state=0).fit_predict(rows)) < 0.5
    assert adjusted_rand_score(truth, sw.DBSCAN("auto", min_samples="auto").fit_predict(rows)) > 0.98


@pytest.mark.parametrize("name", ["moons", "circles", "uneven blobs"])
@pytest.mark.parametrize("sample", [100_000, 10_000])
def test_a_sample_gives_the_exact_results_large_clusters(name, sample):
    rows = shape(name, 1_000_000)[0]
    exact, sampled = (sw.DBSCAN(0.01, min_samples=50, sample=size).fit(rows) for size in ("all", sample))
    assert adjusted_rand_score(exact.labels_, sampled.labels_) >= 0.95
    assert len({np.sum(np.bincount(model.labels_ + 1)[1:] > 5000) for model in (exact, sampled)}) == 1
    assert np.isin(sampled.core_sample_indices_, exact.core_sample_indices_).all()
    assert_array_equal(sampled.predict(rows[::10]), sampled.labels_[::10])


@pytest.mark.parametrize("name", ["moons", "circles", "uneven blobs"])
@pytest.mark.parametrize(("min_samples", "sample"), [("auto", "all"), ("auto", 5000), (20, "all")])
def test_automatic_settings_on_a_large_table(name, min_samples, sample):
    rows, truth = shape(name, 400_000)
    assert (
        adjusted_rand_score(truth, sw.DBSCAN("auto", min_samples=min_samples, sample=sample).fit_predict(rows)) > 0.95
    )


@pytest.mark.parametrize(
    "name", ["fcps/atom", "fcps/chainlink", "fcps/hepta", "fcps/lsun", "fcps/target", "sipu/spiral"]
)
def test_choose_eps_on_the_benchmark_shapes(name):
    frame = pd.read_parquet(public_data(f"clustering_benchmarks/{name}.parquet"))
    rows = frame.filter(regex="^x")
    choice = sw.choose_eps(rows)
    found = sw.DBSCAN(choice.eps, min_samples=choice.min_samples).fit_predict(rows)
    assert choice.min_samples > rows.shape[1]
    assert adjusted_rand_score(frame.labels0, found) >= 0.95 and np.mean(found < 0) < 0.05


def test_choose_eps_gives_the_k_distance_curve():
    rows = blobs(900)[0]
    assert_allclose(
        sw.choose_eps(rows, 7, metric="manhattan").k_distances, np.sort(np.sort(cdist(rows, rows, "cityblock"))[:, 6])
    )


def test_choose_eps_on_rows_that_are_all_copies():
    rows = np.repeat([[0.0, 0], [0, 3], [5, 5]], 400, axis=0)
    assert same_grouping(sw.DBSCAN("auto").fit_predict(rows), rows.sum(axis=1))
