"""`--scores`, `--outliers`, `--exemplars` and `Result.transform`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import kstest, spearmanr
from sklearn.datasets import make_circles
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import shoalwork as sw
from shoalwork.algorithms.scores.top_rows import TopRows
from shoalwork.engine.block import Block
from support import ROOT, blobs, contents, labels, predict, prepared, public_data, run, write, write_parts

pytestmark = pytest.mark.usefixtures("client")
SCORES = ["cluster_distance", "cluster_confidence", "outlier_score"]


def scored(result):
    return result.labels.compute()[["cluster", *SCORES]].astype(float)


def test_distance_and_confidence_equal_brute_force():
    rows = blobs(3000, 14, spread=2)[0]
    result = run(rows, clusters=4, scores=True)
    found = scored(result)
    distances = np.sort(cdist(prepared(result, rows), result.model.labeller.centres))
    assert_allclose(found.cluster_distance, distances[:, 0], rtol=1e-5)
    assert_allclose(found.cluster_confidence, 1 - distances[:, 0] / distances[:, 1], atol=1e-4)


@pytest.mark.parametrize(("n_rows", "width"), [(2000, 3), (200_000, 3), (40_000, 200)])
def test_the_outlier_score_is_the_share_of_rows_that_are_less_odd(n_rows, width):
    rows, truth = blobs(n_rows, width)
    found = scored(run(rows.astype(np.float32), clusters=4, scale="none", scores=True))
    true_distances = np.linalg.norm(rows - pd.DataFrame(rows).groupby(truth).transform("mean"), axis=1)
    assert kstest(found.outlier_score, "uniform").statistic < 0.04
    assert spearmanr(found.outlier_score, true_distances).statistic > 0.7


@pytest.mark.parametrize(
    "options",
    [
        {"clusters": 3},
        {"algorithm": "minibatch", "clusters": 3},
        {"algorithm": "gmm", "clusters": 3},
        {"algorithm": "graph", "clusters": 3},
        {"algorithm": "dbscan"},
        {"algorithm": "hdbscan"},
        {"algorithm": "agglomerative", "clusters": 3},
        {"clusters": 3, "scale": "minmax", "reduce": "nmf", "components": 2},
        {"clusters": 3, "components": 2},
    ],
    ids=str,
)
def test_every_method_finds_planted_rows_and_predict_agrees(options):
    rng, (rows, _) = np.random.default_rng(1), blobs(4000, 4, groups=3, spread=15)
    rows[:8] += 9 * np.linalg.qr(rng.normal(size=(4, 4)))[0].repeat(2, axis=0) * np.tile([[1], [-1]], (4, 1))
    result = run(rows, scores=True, outliers=8, exemplars=2, **options)
    assert (
        sorted(result.outliers.source_row) == list(range(8)) and result.outliers.outlier_score.is_monotonic_decreasing
    )
    found = scored(result)
    assert found[SCORES[1:]].stack().between(0, 1).all() and found.cluster_confidence.median() > 0.6
    assert_array_equal(found.cluster_distance.isna(), found.cluster < 0)
    nearest = found[found.cluster >= 0].groupby("cluster").cluster_distance.nsmallest(2)
    assert_array_equal(result.exemplars.source_row, nearest.index.get_level_values(1))
    for again in (scored(predict(result, rows, scores=True)), result.scores(rows).astype(float)):
        assert_allclose(again, found, atol=1e-4)


def test_scores_change_nothing_else(tmp_path):
    table = write_parts(tmp_path / "in", blobs(120_000)[0], 3)
    plain, with_scores = run(table, clusters=4), run(table, clusters=4, scores=True)
    assert contents(plain.path / "model") == contents(with_scores.path / "model")
    assert_array_equal(labels(plain), labels(with_scores))


def test_a_loose_cluster_is_no_odder_than_a_tight_one():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(0, 0.2, (3000, 3)), rng.normal(40, 4, (3000, 3))])
    rows[0] = 1.2
    result = run(rows, clusters=2, scores=True, outliers=1)
    assert result.outliers.source_row.tolist() == [0]
    assert 0.3 < (scored(result).outlier_score.nlargest(300).index < 3000).mean() < 0.7


def trips(n_rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    miles = rng.uniform(1, 9, n_rows)
    fare, minutes = 3 + 2.5 * miles + rng.normal(0, 0.3, n_rows), rng.uniform(0, 60, n_rows)
    return pd.DataFrame(
        {"trip_id": [f"={row:05}" for row in range(n_rows)], "miles": miles, "fare": fare, "minutes": minutes}
    )


def test_a_row_that_is_odd_only_in_combination_gets_both_columns_as_its_reason():
    frame = trips()
    frame.loc[7, ["miles", "fare"]], frame.loc[9, "minutes"] = (3.0, 16.0), 400.0
    result = run(frame, clusters=2, outliers=2, keep="trip_id")
    reasons = result.outliers.set_index("trip_id").reason
    assert reasons["=00009"].startswith("minutes 400") and "the usual minutes is " in reasons["=00009"]
    assert reasons["=00007"].startswith(("fare 16 with miles 3;", "miles 3 with fare 16;"))
    assert ",'=00007," in (result.path / "outliers.csv").read_text()


def test_values_that_are_wild_together_are_both_named():
    frame = trips()
    frame.loc[7, ["miles", "fare"]] = 100.0, 253.0
    assert (
        run(frame, clusters=1, outliers=1).outliers.reason[0].startswith(("fare 253 with miles", "miles 100 with fare"))
    )


@pytest.mark.parametrize("n_wild", [1, 6, 40])
@pytest.mark.parametrize("clusters", [3, 4])
def test_a_tiny_cluster_of_wild_rows_is_odd(n_wild, clusters):
    rows = blobs(8000, groups=3)[0]
    rows[:n_wild] = 300 + 0.01 * np.random.default_rng(0).normal(size=(n_wild, 3))
    result = run(rows, clusters=clusters, scale="standard", outliers=n_wild)
    assert sorted(result.outliers.source_row) == list(range(n_wild))


def test_the_hole_in_a_ring_is_odd():
    rows = make_circles(6000, noise=0.02, factor=0.5, random_state=0)[0]
    scores = run(rows, algorithm="dbscan", eps=0.15, min_samples=10).scores(np.array([[0, 0], [0.75, 0], [1, 0.0]]))
    assert scores.outlier_score[:2].min() > 0.97 > scores.outlier_score[2]


def test_the_rare_classes_of_shuttle():
    frame = pd.read_parquet(public_data("labelled/shuttle.parquet"))
    counts = frame.label.value_counts().index
    frame = frame[frame.label.isin([counts[0], *counts[-4:]])]
    is_rare, rows = frame.label != "Rad Flow", frame.drop(columns="label")
    forest = roc_auc_score(is_rare, -IsolationForest(random_state=0).fit(rows).score_samples(rows))
    assert roc_auc_score(is_rare, scored(run(rows, scores=True)).outlier_score) >= forest


def test_messy_rows(tmp_path):
    rng = np.random.default_rng(0)
    frame = trips(900).assign(
        city=rng.choice(["Oslo", "Lima"], 900),
        cluster=rng.random(900) < 0.5,
        when=pd.date_range("2020-01-01", periods=900, freq="h"),
    )
    frame.loc[::5, "minutes"], frame.loc[3, "city"] = np.nan, "Ulm"
    for index, part in enumerate((frame[:500], frame[500:])):
        write(tmp_path / "in" / f"{index}.parquet", dict(part.items()))
    options = {"columns": ["miles", "minutes", "city", "cluster", "when"], "keep": "trip_id", "clusters": 3}
    result = run(tmp_path / "in", outliers=2000, exemplars=5, **options)
    rows = result.outliers.set_index("trip_id").loc[frame.trip_id]
    assert_array_equal(rows.source_row, [*range(500), *range(400)])
    assert_array_equal(
        rows[["city", "input_cluster", "cluster"]], np.column_stack([frame.city, frame.cluster, labels(result)])
    )
    assert_allclose(rows.minutes, frame.minutes)
    assert "city Ulm" in result.outliers.reason[0] and result.exemplars.minutes.notna().all()
    skipping = run(tmp_path / "in", scores=True, outliers=2000, missing="skip", **options)
    assert len(skipping.outliers) == scored(skipping).outlier_score.count() == 720


@pytest.mark.parametrize("rows", [[[0.0], [1.0]], [[0.0, 1]] * 50 + [[1, 2]] * 50, [[row, -row] for row in range(7)]])
@pytest.mark.parametrize("clusters", [1, 2])
def test_few_distinct_rows(rows, clusters):
    result = run(np.array(rows, float), clusters=clusters, scores=True, outliers=3, exemplars=3)
    assert np.isfinite(scored(result)).all(axis=None) and len(result.outliers) == min(3, len(rows))


@pytest.mark.parametrize("seed", range(5))
def test_top_rows_equal_a_full_sort(seed):
    rng = np.random.default_rng(seed)
    groups, keys, limit = rng.geometric(0.3, 90_000) - 2, rng.integers(5000, size=90_000).astype(float), 1 + 9 * seed
    parts = [slice(0, 70_000), slice(70_000, None)]
    first, second = (
        TopRows.of(Block(keys[part, None], part.start), groups[part], keys[part], [keys[part]], limit) for part in parts
    )
    expected = (
        pd.DataFrame({"group": groups, "key": keys}).query("group >= 0").sort_values(["group", "key"], kind="stable")
    )
    assert_array_equal(first.merge(second).positions, expected.groupby("group").head(limit).index)


def test_transform_gives_the_space_that_was_clustered():
    frame = trips().drop(columns="trip_id").set_axis(range(10, 6010))
    result = run(frame, clusters=2, scale="standard")
    expected = StandardScaler().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(result.transform(frame), expected)
    pd.testing.assert_frame_equal(result.transform(dd.from_pandas(frame, 3)).compute(), expected)
    assert list(run(frame, clusters=2, components=3).transform(frame)) == [f"component_{index}" for index in range(3)]
    assert result.transform(frame.assign(fare=frame.fare.where(frame.index > 10)), "skip").loc[10].isna().all()
    pd.testing.assert_frame_equal(result.scores(dd.from_pandas(frame, 3)).compute(), result.scores(frame))


def test_requests_that_cannot_be_met():
    rows = pd.read_csv((old := ROOT / "tests/job/format_1") / "rows.csv")
    with pytest.raises(sw.InputError, match=r"earlier Shoalwork.*--from"):
        predict(old / "kmeans", rows, scores=True)
    with pytest.raises(sw.InputError, match="--outliers cannot be 0"):
        run(rows, outliers=0)
    result = run(blobs(100)[0], clusters=2)
    with pytest.raises(sw.InputError, match="outliers=N"):
        _ = result.outliers
    (result.path / "model/baseline.npz").write_bytes(b"PK")
    with pytest.raises(sw.InputError, match="is damaged"):
        sw.load(result.path).scores(blobs(100)[0])


def test_the_model_holds_no_row():
    rows = blobs(400, groups=3)[0]
    baseline = run(rows, clusters=3, scale="none").baseline
    assert cdist(rows, np.vstack((baseline.outliers.landmarks, baseline.outlines.pieces))).min() > 1e-6


def test_listed_rows_come_back_exactly():
    frame = trips(300).assign(
        code=["007", "010", "NA"] * 100, key=pd.array([None, *range(2**60, 2**60 + 299)], "Int64")
    )
    listed = run(frame, clusters=2, categorical="code", keep="key", outliers=300).outliers.sort_values("source_row")
    assert listed.code.tolist() == frame.code.tolist() and listed.key[1:].tolist() == frame.key[1:].tolist()
