import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, decomposition, preprocessing
from sklearn.base import clone

import shoalwork as sw
from support import blobs, same_grouping

ROWS, TRUTH = blobs(300, 3, 3, seed=1, spread=12)
ROWS = (ROWS - ROWS.min(axis=0)) / np.ptp(ROWS)
WEIGHTED = [
    sw.KMeans(3, random_state=0),
    sw.MiniBatchKMeans(3, random_state=0),
    sw.DBSCAN("auto", min_samples="auto"),
    sw.DBSCAN(0.08, min_samples="auto", sample=200),
    sw.AgglomerativeClustering(3),
]
SQUARING = [
    *WEIGHTED,
    sw.HDBSCAN(20),
    sw.StandardScaler(),
    sw.PCA(2),
    sw.IncrementalPCA(2),
    sw.FastICA(2),
    sw.FactorAnalysis(1),
    sw.NMF(2),
]


@pytest.mark.parametrize("model", WEIGHTED, ids=str)
def test_the_unit_of_the_weights_changes_no_label(model):
    for weights in (np.ones(300), np.random.default_rng(0).uniform(0.5, 2, 300)):
        expected = clone(model).fit(ROWS, sample_weight=weights).labels_
        assert expected.max() == 2
        for unit in (1e-99, 1 / 300, 7.5, 1e99):
            assert_array_equal(clone(model).fit(ROWS, sample_weight=unit * weights).labels_, expected)
    for unit, cause in ((1e-300, "too small"), (1e308, "too large")):
        with pytest.raises(sw.InputError, match=f"weights are {cause}"):
            clone(model).fit(ROWS, sample_weight=np.full(300, unit))


def test_chosen_settings_mean_what_they_do_in_scikit_learn():
    weights = np.random.default_rng(0).dirichlet(np.full(300, 5))
    model = sw.DBSCAN("auto", min_samples="auto").fit(ROWS, sample_weight=weights)
    again = sw.DBSCAN(model.eps_, min_samples=model.min_samples_).fit(ROWS, sample_weight=weights)
    theirs = cluster.DBSCAN(model.eps_, min_samples=1).fit(ROWS, sample_weight=weights / model.min_samples_)
    assert_array_equal(model.core_sample_indices_, theirs.core_sample_indices_)
    assert_array_equal(again.labels_, model.labels_)


def test_ward_keeps_very_light_rows_with_their_groups():
    weights = np.where(np.arange(300) % 2, 1, 1e-250)
    assert same_grouping(sw.AgglomerativeClustering(3).fit(ROWS, sample_weight=weights).labels_, TRUTH)


@pytest.mark.parametrize("model", SQUARING, ids=str)
def test_values_that_cannot_be_squared_are_refused(model):
    for unit, cause in ((1e-300, "too little to square"), (1e-160, "too little to square"), (1e160, "large to square")):
        with pytest.raises(sw.InputError, match=cause):
            clone(model).fit(ROWS * unit)


def test_tiny_values_are_not_taken_for_a_constant():
    rows = np.array([[1, -1e-300], [2, 0], [9, 1e-300]])
    with pytest.raises(sw.InputError, match="too little"):
        sw.StandardScaler().fit(rows)
    with pytest.raises(sw.InputError, match="too little"):
        sw.silhouette_score(rows[:, 1:], [0, 0, 1])
    assert sw.KMeans(2).fit_predict(rows).tolist() == [0, 0, 1]
    assert_allclose(sw.MinMaxScaler().fit_transform(rows)[:, 1], [0, 0.5, 1])


def test_high_powers_are_refused_where_they_leave_float64():
    for rows, eps in ((ROWS * 1e-9, 1e-10), (ROWS * 1e9, 1e8), (ROWS, 1e-9)):
        with pytest.raises(sw.InputError, match="power"):
            sw.DBSCAN(eps, metric="minkowski", p=50).fit(rows)


@pytest.mark.parametrize("unit", [1e-310, 1e-160, 1e160, 1e308])
@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_a_direction_has_no_magnitude(unit, norm):
    assert_allclose(sw.Normalizer(norm).fit_transform(ROWS * unit), preprocessing.normalize(ROWS, norm), atol=1e-9)


@pytest.mark.parametrize("unit", [1e-40, 1e-22, 1e19, 1e37])
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_reducers_on_float32_extremes(unit):
    rows = (ROWS * unit).astype(np.float32)
    expected = decomposition.PCA(2, whiten=True).fit_transform(ROWS)
    assert_allclose(sw.PCA(2, whiten=True).fit_transform(rows), expected, atol=1e-2)
    for model in (sw.FastICA(2, random_state=0), sw.FactorAnalysis(1), sw.NMF(2, random_state=0)):
        expected = clone(model).fit_transform(ROWS) * (unit if isinstance(model, sw.NMF) else 1)
        assert_allclose(clone(model).fit_transform(rows), expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("rows", [lambda rows: rows * 1e-90, lambda rows: (rows * 1e-22).astype(np.float32)])
def test_iterated_pca_on_small_values(rows):
    wide = blobs(1100, 1100)[0]
    expected = decomposition.PCA(2, random_state=0).fit(wide).components_
    assert_allclose(sw.PCA(2).fit(rows(wide)).components_, expected, atol=1e-4)


def test_integers_that_float64_would_blur_are_refused(as_input):
    whole = (ROWS * 100).astype(np.int64)
    for model in (sw.KMeans(3), sw.StandardScaler(), sw.PCA(2)):
        with pytest.raises(sw.InputError, match="multiples of 256"):
            model.fit(as_input(whole + 2**60))
    assert same_grouping(np.asarray(sw.KMeans(3).fit_predict(as_input(whole * 10**9 + 2**60))), TRUTH)


def test_blurred_integers_are_found_beside_floats():
    frame = pd.DataFrame({"size": ROWS[:, 0], "stamp": 2**60 + np.arange(300)})
    with pytest.raises(sw.InputError, match="'stamp' holds integers"):
        sw.choose_k(frame)
