import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

import shoalwork as sw
from support import blobs, inertia, public_data, same_grouping

TYPES = [np.int8, np.uint8, np.int64, np.float16, np.float32, np.float64]


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


def awkward_dask_inputs(rows):
    frame = dd.from_pandas(pd.DataFrame(np.vstack([rows, np.full((9, 3), 1e6)])), npartitions=5)
    return [da.from_array(rows, ((0, 6, 0, 1, 5), 3)), frame[frame[0] < 1e5], da.from_array(rows, (5, 2))]


@pytest.mark.parametrize("kind", range(3), ids=["empty blocks", "unknown lengths", "column chunks"])
@pytest.mark.parametrize("estimator", [sw.KMeans, sw.MiniBatchKMeans])
def test_dask_input_equals_one_array(client, estimator, kind):
    rows, _ = blobs(12, groups=3)
    expected = estimator(3, random_state=0).fit(rows)
    found = estimator(3, random_state=0).fit(awkward_dask_inputs(rows)[kind])
    assert isinstance(found.labels_, da.Array)
    assert_array_equal(found.labels_.compute(), expected.labels_)
    assert_allclose(found.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize("fitted", TYPES)
def test_any_number_type(fitted):
    model = sw.KMeans(2, random_state=0).fit(column(0, 1, 10, 11, dtype=fitted))
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 10.5]
    for other in TYPES:
        assert_array_equal(model.predict(column(0, 1, 10, 11, dtype=other)), model.labels_)


def test_long_float32_sums_keep_their_digits():
    model = sw.KMeans(1).fit(np.tile(column(1, 3, dtype=np.float32), (10_000_000, 1)))
    assert (model.cluster_centers_.item(), model.inertia_) == (2, 20_000_000)


def test_inertia_belongs_to_the_final_centres():
    assert sw.KMeans(2, init=column(0, 100), max_iter=1).fit(column(0, 4, 100, 104)).inertia_ == 16


@pytest.mark.parametrize("init", ["search", "k-means++", "random", "farthest"])
def test_fewer_distinct_points_than_clusters(init):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = sw.KMeans(5, init=init, random_state=0).fit(np.repeat(column(1, 2, 7), 100, axis=0))
    assert sorted(np.unique(model.labels_, return_counts=True)[1]) == [100] * 3
    assert model.inertia_ == 0 and model.n_iter_ <= 3


@pytest.mark.parametrize("init", ["search", "k-means++", "random", "farthest"])
def test_a_row_without_weight_attracts_no_centre(init):
    for seed in range(20):
        model = sw.KMeans(2, init=init, random_state=seed).fit(column(0, 10, 1000), sample_weight=[1, 1, 0])
        assert sorted(model.cluster_centers_.ravel()) == [0, 10]


@pytest.mark.parametrize("estimator", [sw.KMeans, sw.MiniBatchKMeans])
def test_sorted_groups_are_all_found(client, estimator):
    rows, truth = blobs(100_000, groups=5, spread=100)
    order = np.argsort(truth)
    found = estimator(5, random_state=0).fit_predict(da.from_array(rows[order], (20_000, 3)))
    assert same_grouping(found.compute(), truth[order])


def test_partial_fit_finds_groups_that_arrive_one_by_one():
    rows, truth = blobs(10_000, groups=5, spread=100)
    model = sw.MiniBatchKMeans(5, random_state=0)
    for batch in np.array_split(rows[np.argsort(truth)], 40):
        model.partial_fit(batch)
    assert same_grouping(model.predict(rows), truth)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_distant_rows_get_their_own_cluster(dtype):
    rows, truth = blobs(2_000_000)
    rows[::100_000], truth[::100_000] = 1e10, 4
    rows = rows.astype(dtype)
    model = sw.KMeans(5, random_state=0).fit(rows)
    assert_array_equal(np.flatnonzero(model.labels_ == 4), np.flatnonzero(truth == 4))
    assert adjusted_rand_score(truth[:50_000], model.labels_[:50_000]) > 0.99
    assert_array_equal(model.labels_, cdist(rows, model.cluster_centers_).argmin(axis=1))


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_do_not_change_the_grouping(factor):
    rows, _ = blobs(20_000, groups=7, spread=4)
    model = sw.KMeans(7, random_state=0)
    assert same_grouping(model.fit_predict(rows), model.fit_predict(rows * factor))


def test_impossible_requests_give_the_counts():
    with pytest.raises(ValueError, match="5 clusters from 3 usable rows"):
        sw.KMeans(5).fit(column(1, 2, 3))
    with pytest.raises(ValueError, match="0 sample"):
        sw.KMeans(2).fit(np.empty((0, 2)))


@given(seed=st.integers(0, 10**6), clusters=st.integers(1, 9), width=st.integers(1, 20), passes=st.integers(1, 30))
def test_from_given_centres_it_is_scikit_learns_lloyd(seed, clusters, width, passes):
    rows, _ = blobs(400, width, seed=seed, spread=2)
    weights = np.random.default_rng(seed).uniform(0.1, 2, 400)
    options = {"init": rows[:clusters], "n_init": 1, "max_iter": passes, "tol": 0}
    ours = sw.KMeans(clusters, **options).fit(rows, sample_weight=weights)
    theirs = cluster.KMeans(clusters, **options).fit(rows, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert_allclose(ours.inertia_, theirs.inertia_)
    assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-5)


def test_weights_equal_repeated_rows():
    rows, _ = blobs(300, spread=2)
    counts = np.random.default_rng(0).integers(0, 4, 300)
    weighted = sw.KMeans(4, init=rows[:4], tol=0).fit(rows, sample_weight=counts)
    repeated = sw.KMeans(4, init=rows[:4], tol=0).fit(np.repeat(rows, counts, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)


def test_restarts_are_real():
    rows, _ = blobs(3000, 2, groups=25, spread=20)
    once, often = (
        np.mean([sw.KMeans(25, init="random", n_init=n, random_state=seed).fit(rows).inertia_ for seed in range(4)])
        for n in (1, 20)
    )
    assert often < 0.85 * once


@pytest.mark.parametrize("shape", [(200_000, 8, 30), (30_000, 200, 40)])
def test_the_search_is_no_worse_than_scikit_learn(shape):
    rows, _ = blobs(*shape, spread=1)
    model = sw.KMeans(shape[2], random_state=0).fit(rows)
    assert_allclose(model.inertia_, inertia(rows, model.cluster_centers_))
    assert model.inertia_ <= 1.001 * cluster.KMeans(shape[2], random_state=0).fit(rows).inertia_
    assert np.all(np.diff(np.bincount(model.labels_)) <= 0)


def test_no_centre_is_left_without_rows():
    rows = np.random.default_rng(0).lognormal(size=(6000, 100))
    assert len(set(sw.KMeans(1500, random_state=0).fit_predict(rows))) == 1500


def test_cosine_ignores_lengths():
    rng = np.random.default_rng(0)
    rows, truth = blobs(2000, 6, spread=30)
    model = sw.KMeans(4, metric="cosine", random_state=0).fit(rows * 10 ** rng.uniform(-3, 3, (2000, 1)))
    assert same_grouping(model.labels_, truth)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert_array_equal(model.predict(rows), cdist(rows, model.cluster_centers_, "cosine").argmin(axis=1))


@pytest.mark.parametrize("name", ["s1", "s4", "a3", "unbalance", "birch2", "d31"])
def test_every_true_centre_is_found(name):
    frame = pd.read_parquet(public_data(f"clustering_benchmarks/sipu/{name}.parquet"))
    truth = frame.groupby("labels0")[["x0", "x1"]].mean().to_numpy()
    for seed in range(3):
        distances = cdist(truth, sw.KMeans(len(truth), random_state=seed).fit(frame[["x0", "x1"]]).cluster_centers_)
        assert len(set(distances.argmin(axis=0))) == len(set(distances.argmin(axis=1))) == len(truth)


def test_a_pipeline_on_dask_input_stays_lazy(client):
    rows, truth = blobs(5000, 12)
    pipeline = make_pipeline(sw.StandardScaler(), sw.PCA(0.95), sw.KMeans(4))
    found = pipeline.fit_predict(da.from_array(rows, (700, 12)))
    assert isinstance(found, da.Array) and same_grouping(found.compute(), truth)


@pytest.mark.parametrize("seed", [74, 223, 321])
def test_a_tiny_table_does_not_leave_two_clear_groups_with_one_centre(seed):
    rows, truth = blobs(300, 3, 3, seed=1, spread=12)
    rows = (rows - rows.min(axis=0)) / np.ptp(rows)
    assert same_grouping(sw.KMeans(3, random_state=seed).fit_predict(rows), truth)


@pytest.mark.parametrize("n_clusters", [5, 30])
def test_heavy_tails_are_fitted_as_well_as_by_ten_restarts(n_clusters):
    rows = np.random.default_rng(n_clusters).standard_t(2.2, (12_000, 6))
    best = cluster.KMeans(n_clusters, n_init=10, random_state=0).fit(rows).inertia_
    assert max(sw.KMeans(n_clusters, random_state=seed).fit(rows).inertia_ for seed in range(5)) < 1.005 * best


@pytest.mark.parametrize(
    ("width", "offset", "metric"), [(2, 1e9, "euclidean"), (12, 0, "cosine"), (140, 0, "euclidean")]
)
def test_many_centres_beat_scikit_learn_with_exact_labels(width, offset, metric):
    rng = np.random.default_rng(width)
    rows = blobs(9000, min(width, 20), groups=150, spread=2)[0] @ rng.normal(size=(min(width, 20), width)) + offset
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows
    weights = rng.integers(4, size=len(rows))
    model = sw.KMeans(500, metric=metric, random_state=0).fit(rows, sample_weight=weights)
    assert_array_equal(model.labels_, cdist(rows, model.cluster_centers_).argmin(axis=1))
    assert np.bincount(model.labels_, weights, 500).all()
    assert model.inertia_ == pytest.approx(inertia(rows, model.cluster_centers_, weights))
    assert model.inertia_ < cluster.KMeans(500, random_state=0).fit(rows - offset, sample_weight=weights).inertia_
    again = sw.KMeans(500, metric=metric, random_state=0).fit(da.from_array(rows, (2000, width)), sample_weight=weights)
    assert again.inertia_ == pytest.approx(model.inertia_)


def test_many_centres_on_repeated_rows_and_outliers():
    rows = np.repeat(blobs(900, 3)[0], 12, axis=0)
    rows[:5] *= 1e6 * np.arange(1, 6)[:, None]
    model = sw.KMeans(450, random_state=0).fit(rows)
    assert len(set(model.labels_)) == 450 and (np.bincount(model.labels_)[model.labels_[:5]] == 1).all()
    assert model.inertia_ < 1.1 * cluster.KMeans(450, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize("odd", [None, 900.0, np.nan, np.inf])
def test_a_large_table_is_checked_by_the_pass_that_labels_it(odd):
    """The sample is most unlikely to hold the last row."""
    rows = blobs(1_000_000, 4, groups=3)[0]
    rows[-1] = rows[-1] if odd is None else odd
    model = sw.KMeans(3 if odd is None else 4, random_state=0)
    if odd is not None and not np.isfinite(odd):
        with pytest.raises(sw.InputError, match=r"NaN|infinit"):
            model.fit(rows)
        return
    means = pd.DataFrame(rows).groupby(model.fit(rows).labels_).mean()
    assert_allclose(model.cluster_centers_, means, atol=1e-9)
    assert model.inertia_ == pytest.approx(inertia(rows, means)) and model.inertia_ < 4.02e6


@pytest.mark.parametrize(("n_far", "reach"), [(3, 120), (20, 50), (20, 80)])
def test_a_rare_group_not_far_beyond_the_others_gets_a_centre(n_far, reach):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300_000, 4)) + 5 * rng.integers(10, size=(300_000, 1))
    rows[:n_far] = rng.normal(size=(n_far, 4)) + reach * np.array([1, -1, 1, -1])
    for seed in range(4):
        found = sw.KMeans(16, random_state=seed).fit_predict(rows)
        assert (found == found[0]).sum() == n_far
