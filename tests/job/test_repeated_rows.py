import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, silhouette_score

import shoalwork as sw
from awkward_rows import directions, lattice
from support import blobs, labels, run, same_grouping

pytestmark = pytest.mark.usefixtures("client")


def assert_predict_repeats(result, rows):
    model = sw.load(result.path)
    assert_array_equal(model.predict(rows).fillna(-9), labels(result))
    assert_array_equal([model.predict(rows[row : row + 1]).fillna(-9).item() for row in range(8)], labels(result)[:8])
    assert_array_equal(labels(sw.predict(result, rows, quiet=True)), labels(result))


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "dbscan", "eps": 0.5},
        {"algorithm": "dbscan", "eps": 0.6, "sample": 150},
        {"algorithm": "hdbscan", "min_cluster_size": 20},
        {"algorithm": "agglomerative", "clusters": 3, "linkage": "average"},
        {"clusters": 3},
    ],
    ids=str,
)
def test_rows_of_zeros_under_cosine(options):
    rows, truth = directions(zeros=200)
    result = run(rows, metric="cosine", **options)
    expected = cluster.DBSCAN(0.5, metric="cosine").fit_predict(rows)
    compared = slice(None) if "dbscan" in options.get("algorithm", "") else truth >= 0
    assert same_grouping(labels(result)[compared], expected[compared]) and result.summary["n_clusters"] == 3
    clustered = labels(result) >= 0
    silhouette = silhouette_score(rows[clustered], labels(result)[clustered], metric="cosine")
    assert result.summary["silhouette"] == pytest.approx(silhouette)
    assert "200 rows of zeros" in result.summary["warnings"][0]
    assert_predict_repeats(result, rows)


@pytest.mark.parametrize("algorithm", ["dbscan", "hdbscan"])
def test_whole_numbers_under_automatic_settings(algorithm):
    rows, truth = lattice((1, 1))
    result = run(rows, algorithm=algorithm)
    assert adjusted_rand_score(truth, labels(result)) > 0.99 and result.summary["n_clusters"] == 3
    settings = {name: value for name, value in result.summary["settings"].items() if name not in ("input", "out")}
    assert_array_equal(labels(run(rows, **settings)), labels(result))


@pytest.mark.parametrize("algorithm", ["dbscan", "agglomerative", "kmeans"])
def test_the_unit_of_the_weights_changes_no_label(algorithm):
    frame = pd.DataFrame(blobs(500, spread=30)[0], columns=list("abc"))
    expected = labels(run(frame, algorithm=algorithm))
    for weight in (1 / 500, 1e99):
        assert_array_equal(labels(run(frame.assign(w=weight), weight="w", algorithm=algorithm)), expected)
    with pytest.raises(sw.InputError, match="weights are too large"):
        run(frame.assign(w=1e300), weight="w", algorithm=algorithm)


def test_more_clusters_than_distinct_rows():
    rows = np.random.default_rng(0).integers(5, size=(500, 2)).astype(float)
    result = run(rows, algorithm="agglomerative", clusters=40)
    assert same_grouping(labels(result), rows @ [5, 1]) and len(result.clusters) == 25
    assert "Found 25 clusters, not 40" in result.summary["warnings"][0]
    assert_predict_repeats(result, rows)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "hdbscan", "missing": "impute"},
        {"algorithm": "hdbscan", "reduce": "nmf", "components": 2},
        {"algorithm": "dbscan", "weight": "w", "eps": 0.9, "min_samples": 12},
        {"algorithm": "agglomerative", "weight": "w", "clusters": 9, "sample": 40, "missing": "impute"},
        {"clusters": 100, "init": "random", "weight": "w"},
    ],
    ids=str,
)
def test_predict_repeats_the_run_on_ties_missing_values_and_weights_of_zero(options):
    rng = np.random.default_rng(0)
    rows = rng.integers(4, size=(400, 3)).astype(np.float32)
    rows[rng.random(rows.shape) < 0.05] = np.nan
    frame = pd.DataFrame(rows, columns=list("abc")).assign(w=rng.integers(3, size=400))
    assert_predict_repeats(run(frame, columns=list("abc"), **options), frame)
