"""Stability, and scores against known classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import shoalwork as sw
from support import blobs, labels, run, write

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize("n_rows", [600, 60_000])
@pytest.mark.parametrize("algorithm", ["kmeans", "minibatch", "graph", "gmm", "dbscan", "hdbscan", "agglomerative"])
def test_clear_groups_are_stable(algorithm, n_rows):
    clusters = None if algorithm.endswith("dbscan") else 4
    result = run(blobs(n_rows, spread=30)[0], algorithm=algorithm, clusters=clusters)
    assert result.summary["stability"] > 0.95 and result.summary["unstable_clusters"] == []
    assert result.clusters.stability.min() > 0.9


def test_arbitrary_clusters_are_called_unstable_and_a_tiny_real_one_is_not():
    rows = np.random.default_rng(0).normal(size=(80_000, 10))
    rows[:40] += 200
    result = run(rows, clusters=6, scale="none", no_report=False)
    assert result.summary["unstable_clusters"] == [0, 1, 2, 3, 4] and result.summary["stability"] < 0.5
    assert result.clusters.stability.tolist()[5] == 1
    assert "Unstable clusters" in (result.path / "report.html").read_text("utf-8")


def test_rows_without_a_direction_unsettle_nothing():
    rows = blobs(600, 12)[0]
    rows[::5] = 0
    assert run(rows, clusters=4, metric="cosine").summary["stability"] == pytest.approx(1)


def test_a_lone_outlier_unsettles_nothing():
    rows = blobs(2000, 5, groups=2)[0]
    rows[0] += 300
    assert run(rows, clusters=3, scale="none").clusters.stability.tolist() == [1, 1, 1]


def test_one_cluster_has_no_stability():
    assert run(blobs(100)[0], clusters=1).summary["stability"] is None


@pytest.mark.parametrize("kind", ["int", "float", "half", "text", "category", "flag"])
@pytest.mark.parametrize("options", [{"clusters": 3}, {"algorithm": "dbscan", "eps": 0.1, "columns": "*"}])
def test_truth_is_scored_as_by_scikit_learn_and_is_no_feature(kind, options):
    rows, truth = blobs(900, 2, spread=4)
    frame, classes = pd.DataFrame(rows, columns=["x", "y"]), pd.Series(truth, dtype="Int64").mask(rows[:, 0] > 5)
    convert = {"int": "Int64", "float": float, "half": np.float16, "text": "str", "category": "category"}
    frame["grade"] = classes > 1 if kind == "flag" else classes.astype(convert[kind])
    frame.loc[:20, "x"] = np.nan
    result = run(frame, truth="grade", missing="skip", **options)
    scored = frame.grade.notna() & frame.x.notna()
    expected = pd.factorize(frame.grade[scored])[0], labels(result)[scored]
    record = result.summary["truth"]
    assert result.summary["features"] == ["x", "y"] and record["rows"] == scored.sum()
    assert record["ari"] == pytest.approx(adjusted_rand_score(*expected))
    assert record["nmi"] == pytest.approx(normalized_mutual_info_score(*expected))
    assert np.sum(record["cross_table"]["counts"]) == scored.sum()


def test_truth_across_files_that_differ_stays_text_on_the_page(tmp_path):
    rows, truth = blobs(600, 1, groups=2, spread=30)
    names = np.array(["<script>a</script>", "b"])[truth]
    write(tmp_path / "in/a.parquet", {"x": rows[:400, 0], "kind": names[:400]}, row_group_size=70)
    write(tmp_path / "in/b.parquet", {"x": rows[400:, 0]})
    result = run(tmp_path / "in", truth="kind", clusters=2, no_report=False)
    page = (result.path / "report.html").read_text("utf-8")
    assert (result.summary["truth"]["rows"], result.summary["truth"]["ari"]) == (400, 1)
    assert "Clusters against kind" in page and "<script>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": "grde"}, "grade"),
        ({"truth": "grade", "columns": "x,grade"}, "cannot be a feature"),
        ({"truth": "*"}, "one column"),
        ({"truth": "y"}, "over 100,000 values"),
    ],
)
def test_refusals(options, message):
    frame = pd.DataFrame(blobs(100_100, 2)[0], columns=["x", "y"]).assign(grade=np.arange(100_100) % 2)
    with pytest.raises(sw.InputError, match=message):
        run(frame, clusters=2, **options)
