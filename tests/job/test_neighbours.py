import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn import cluster, preprocessing
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from shoalwork.algorithms.cluster.dbscan import cost
from shoalwork.algorithms.neighbors import label_index
from support import blobs, labels, public_data, run, same_grouping, write_parts

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize("gathered", [True, False])
def test_dbscan_equals_scikit_learn_and_its_model_repeats_it(tmp_path, monkeypatch, gathered):
    if not gathered:
        monkeypatch.setattr(label_index, "_MAX_GATHERED_VALUES", 0)
    rows = blobs(40_000, 2, groups=6)[0] * [1, 100]
    rows[::100, 0] = np.nan
    table, usable = write_parts(tmp_path / "in", rows, 3), ~np.isnan(rows[:, 0])
    result = run(table, algorithm="dbscan", eps=0.02, min_samples=8)
    found, theirs = labels(result), cluster.DBSCAN(0.02, min_samples=8).fit(preprocessing.scale(rows[usable]))
    cores = theirs.core_sample_indices_
    assert (found[~usable] == -9).all() and same_grouping(found[usable][cores], theirs.labels_[cores])
    assert result.summary["noise_rows"] == np.sum(theirs.labels_ < 0) and result.summary["settings"]["sample"] == "all"
    assert np.all(np.diff(np.bincount(found[found >= 0])) <= 0)
    assert_array_equal(labels(sw.predict(result.path, table)), found)
    assert_array_equal(sw.load(result.path).predict(rows).fillna(-9), found)
    assert f"{0.02 * rows[usable, 1].std():.3g} in x1" in result.summary["eps_in_own_units"]


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "dbscan"},
        {"algorithm": "dbscan", "metric": "chebyshev", "sample": 500},
        {"algorithm": "dbscan", "metric": "minkowski", "p": 3},
        {"algorithm": "dbscan", "metric": "cosine"},
        {"algorithm": "hdbscan"},
        {"algorithm": "hdbscan", "metric": "cosine", "sample": 500},
        {"algorithm": "agglomerative", "clusters": 4},
        {"algorithm": "agglomerative", "linkage": "single", "metric": "manhattan", "distance_threshold": 0.5},
    ],
    ids=str,
)
def test_each_method_finds_groups_and_its_settings_repeat_the_run(options):
    rows, truth = blobs(2000, 5, spread=30)
    result = run(rows, **options)
    assert adjusted_rand_score(truth, labels(result)) > 0.97
    assert any("fitted on a sample" in note for note in result.summary["approximations"]) == ("sample" in options)
    assert_array_equal(sw.load(result.path).predict(rows), labels(result))
    settings = {name: value for name, value in result.summary["settings"].items() if name not in ("input", "out")}
    assert_array_equal(labels(run(rows, **settings)), labels(result))


def test_a_hierarchy_keeps_its_linkage_matrix():
    rows = blobs(300)[0]
    assert_allclose(run(rows, algorithm="agglomerative", clusters=3, scale="none").linkage_matrix, hierarchy.ward(rows))


def test_a_dear_job_samples_and_says_so(monkeypatch):
    monkeypatch.setattr(cost, "_BUDGET_NANOSECONDS", 1e5)
    rows = make_moons(100_000, noise=0.05, random_state=0)[0]
    result = run(rows, algorithm="dbscan", eps=0.05, min_samples=30)
    assert result.summary["settings"]["sample"] == 20_000 and "sample of 20,000" in result.summary["approximations"][0]
    assert "--sample all" in result.summary["warnings"][0]
    exact = run(rows, algorithm="dbscan", eps=0.05, min_samples=30, sample="all")
    assert adjusted_rand_score(labels(exact), labels(result)) > 0.99


@pytest.mark.parametrize(("eps", "advice"), [(1e-6, "Raise --eps"), (99, "lower --eps")])
def test_advice_on_eps(eps, advice):
    result = run(blobs(200)[0], algorithm="dbscan", eps=eps)
    assert advice in result.summary["warnings"][0]
    assert set(sw.load(result.path).predict(blobs(5)[0] + 0.1)) == ({-1} if eps < 1 else {0})


def test_haversine_finds_its_columns_by_name():
    frame = pd.DataFrame({"Lng": [179.9995, -179.9995, 20], "size": [1, 5, 2], "pickup_lat": [0.0, 0, 0]})
    options = {"algorithm": "dbscan", "metric": "haversine", "eps": "200m", "min_samples": 2}
    for columns in (None, "Lng,pickup_lat"):
        result = run(frame, columns=columns, **options)
        assert labels(result).tolist() == [0, 0, -1] and result.summary["settings"]["eps"] == "0.2km"
    with pytest.raises(sw.InputError, match="120 degrees is not a latitude"):
        run(frame.assign(pickup_lat=120), **options)
    with pytest.raises(sw.InputError, match="found pickup_lat, dropoff_lat, Lng"):
        run(frame.assign(dropoff_lat=1), **options)


def test_automatic_settings_on_the_worlds_towns():
    summary = run(public_data("geonames"), algorithm="dbscan", metric="haversine").summary
    assert (
        summary["n_clusters"] >= 5
        and summary["clusters"][0]["share"] < 0.7
        and summary["noise_rows"] < 0.3 * summary["rows"]
    )


def test_a_damaged_shard_gets_a_message():
    model = run(blobs(200)[0], algorithm="dbscan").path / "model"
    np.savez(model / "points" / "part-0.npz", points=np.zeros((3, 9)), labels=np.zeros(3))
    with pytest.raises(sw.InputError, match="damaged"):
        sw.load(model)
