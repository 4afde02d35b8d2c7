import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster, decomposition, preprocessing

import shoalwork as sw
from support import FLIGHTS, ROOT, blobs, label_table, labels, run, same_grouping, write, write_parts

pytestmark = pytest.mark.usefixtures("client")


def test_the_stages_equal_scikit_learns(tmp_path):
    rows = blobs(6000, 14, groups=6, spread=1.5)[0] * np.logspace(-3, 3, 14)
    rows[::50, 3] = np.nan
    result = run(write_parts(tmp_path / "in", rows, 3), clusters=5, components=4, whiten=True)

    scaled = np.nan_to_num(preprocessing.StandardScaler().fit_transform(rows))
    pca = decomposition.PCA(4, whiten=True, svd_solver="full")
    squares = cdist(pca.fit_transform(scaled), result.model.labeller.centres_in_cluster_order, "sqeuclidean")
    assert_array_equal(labels(result), squares.argmin(axis=1))
    assert_allclose(result.summary["inertia"], squares.min(axis=1).sum())
    assert_allclose(result.summary["explained_variance_ratio"], pca.explained_variance_ratio_)
    assert result.summary["missing"] == {"x3": 120}
    means = pd.DataFrame(rows).groupby(labels(result)).mean()
    assert_allclose(result.clusters[[f"mean_x{index}" for index in range(14)]], means)


def test_labels_follow_the_input_order(tmp_path):
    for number in (10, 2, 1):
        write(tmp_path / "in" / f"part.{number}.parquet", {"id": [number] * 3, "x": [0.0, 1, 9]})
    first = write(tmp_path / "z.parquet", {"id": [0], "x": [9.5]})
    table = label_table(run(first, tmp_path / "in", clusters=2))
    assert table.schema.names == ["source_file", "source_row", "id", "cluster"]
    assert table.schema.types == [pa.string(), pa.int64(), pa.int64(), pa.int32()]
    assert table["id"].to_pylist() == [0, 1, 1, 1, 2, 2, 2, 10, 10, 10]
    assert table["source_row"].to_pylist() == [0, *[0, 1, 2] * 3]
    assert table["source_file"][0].as_py() == str(first)
    assert table["cluster"].to_pylist() == [1, *[0, 0, 1] * 3]


def test_a_kept_column_never_hides_one_of_ours():
    frame = pd.DataFrame({"x": [0.0, 1, 9], "cluster": list("abc"), "input_cluster": list("def")})
    table = label_table(run(frame, clusters=2, keep="all"))
    assert table["input_input_cluster"].to_pylist() == list("abc")
    assert table["source_file"].null_count == 3


@pytest.mark.parametrize("algorithm", ["kmeans", "minibatch", "dask-ml"])
def test_one_group_in_each_file(tmp_path, algorithm):
    rows, truth = blobs(5000, groups=5, spread=100)
    for group in range(5):
        write(tmp_path / "in" / f"{group}.parquet", rows[truth == group])
    result = run(tmp_path / "in", clusters=5, algorithm=algorithm, scale="none")
    assert same_grouping(labels(result), np.sort(truth))
    expected = sum(rows[truth == group].var(axis=0).sum() * (truth == group).sum() for group in range(5))
    assert_allclose(result.summary["inertia"], expected, rtol=1e-3)


def test_given_centres_are_in_the_inputs_units(tmp_path):
    rows = blobs(2000, spread=1)[0] * [1, 100, 0.01]
    starts = write(tmp_path / "starts.parquet", {"x2": rows[:4, 2], "x0": rows[:4, 0], "x1": rows[:4, 1]})
    scaled = preprocessing.StandardScaler().fit_transform(rows)
    expected = cluster.KMeans(4, init=scaled[:4], n_init=1, tol=0).fit_predict(scaled)
    for init in (starts, rows[:4]):
        assert same_grouping(labels(run(rows, init=init, tol=0)), expected)


def test_weights_count_as_repeated_rows():
    frame = pd.DataFrame(blobs(500, spread=1)[0], columns=list("abc")).assign(w=np.arange(500) % 4)
    options = {"init": frame.to_numpy()[:3, :3], "tol": 0, "components": 2}
    weighted = run(frame, weight="w", **options)
    repeated = run(frame.loc[frame.index.repeat(frame.w), list("abc")], **options)
    assert_array_equal(np.repeat(labels(weighted), frame.w), labels(repeated))
    assert_allclose(weighted.summary["inertia"], repeated.summary["inertia"])


def test_cosine_clusters_directions():
    rows, truth = blobs(900, 16, spread=20)
    result = run(rows * np.random.default_rng(0).lognormal(0, 2, (900, 1)), clusters=4, metric="cosine")
    assert same_grouping(labels(result), truth)
    assert (result.summary["settings"]["scale"], result.summary["settings"]["reduce"]) == ("none", "none")


def test_too_few_distinct_rows_are_reported():
    result = run(np.repeat([[1.0], [2], [7]], 100, axis=0), clusters=5)
    assert result.summary["n_clusters"] == 3
    assert "Found 3 clusters, not 5" in result.summary["warnings"][0]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"x": [1.0, 2, 4]}, "5 clusters from 3 usable rows"),
        ({"x": [1, 2, 3, 4, 5, 1.7e308]}, "'x' has values too large"),
        ({"x": np.empty(0)}, "0 rows"),
        ({"name": list("abcdef"), "same": [1] * 6}, "0 of 2 columns"),
    ],
)
def test_impossible_jobs_give_the_counts_and_leave_nothing(tmp_path, frame, message):
    with pytest.raises(sw.InputError, match=message):
        run(pd.DataFrame(frame), clusters=5, out=tmp_path / "new" / "out")
    assert not list(tmp_path.iterdir())


def test_predict_repeats_the_fitted_labels_through_every_interface(tmp_path):
    fitted = run(FLIGHTS / "2013-02.parquet", clusters=7, out=tmp_path / "fit")
    frame = pd.read_parquet(FLIGHTS / "2013-02.parquet").iloc[:, ::-1]
    loaded = sw.load(tmp_path / "fit")
    assert_array_equal(labels(sw.predict(tmp_path / "fit", FLIGHTS / "2013-02.parquet")), labels(fitted))
    assert_array_equal(loaded.predict(frame), labels(fitted))
    assert_array_equal(loaded.predict(dd.from_pandas(frame, npartitions=3)).compute(), labels(fitted))
    assert_array_equal(loaded.labels.cluster.compute(), labels(fitted))
    with pytest.raises(sw.InputError, match=r"needs the column 'distance'.*Did you mean 'distanse'"):
        loaded.predict(frame.rename(columns={"distance": "distanse"}))


def test_a_dask_frame_equals_a_pandas_frame():
    frame = pd.DataFrame(blobs(3000)[0], columns=list("abc"))
    assert_array_equal(labels(run(dd.from_pandas(frame, npartitions=4), clusters=4)), labels(run(frame, clusters=4)))


def test_the_summary_has_every_promised_entry():
    summary = json.loads((run(FLIGHTS / "2013-01.parquet", clusters=3).path / "summary.json").read_text())
    assert (summary["rows"], summary["rows_labelled"], summary["n_clusters"]) == (27004, 27004, 3)
    assert summary["left_out"]["carrier"] == "text" and "distance" in summary["features"]
    assert summary["settings"]["components"] == 0.95 and summary["noise_rows"] == 0
    assert {"read", "scale", "reduce", "cluster", "label"} <= set(summary["seconds"])
    assert isinstance(summary["approximations"], list)


@pytest.mark.parametrize("job", sorted((ROOT / "jobs").glob("flights*.toml")), ids=lambda path: path.name)
def test_example_jobs(tmp_path, job):
    result = run(job, out=tmp_path / "out")
    assert result.summary["rows"] == len(labels(result)) == 336_776
    assert result.summary["n_clusters"] >= 2


def test_users_text_stays_text_in_a_notebook():
    page = run(pd.DataFrame({"<script>": [0.0, 1, 9]}), clusters=2)._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_labels_line_up_with_the_input_by_index(tmp_path):
    frame = pd.DataFrame(blobs(700_000, 4, groups=3)[0], columns=list("abcd"))
    from_files = run(write_parts(tmp_path / "in", frame.to_numpy(), 7), clusters=3)
    assert from_files.labels.npartitions > 1
    assert from_files.labels.compute().index.equals(frame.index)
    assert from_files.labels.loc[650_000:650_001].source_row.compute().tolist() == [50_000, 50_001]

    shuffled = frame.sample(frac=1, random_state=0)
    result = run(shuffled, clusters=3)
    assert_array_equal(frame.join(result.labels.cluster.compute()).cluster, result.predict(frame))


def test_a_job_warns_of_what_was_probably_not_meant():
    rows, truth = blobs(600, 2, groups=3)
    frame = pd.DataFrame(rows, columns=["lat", "lon"]).assign(label=truth)
    result = run(frame, clusters=3)
    (places,) = result.summary["warnings"]
    assert result.summary["features"] == ["lat", "lon"]
    assert "--metric haversine" in places
    assert run(frame, columns=["lat", "label"], clusters=3).summary["warnings"] == []

    assert sw.predict(result, frame[::2], quiet=True).summary["warnings"] == []
    shifts = sw.predict(result, frame[labels(result) == 0], quiet=True).summary["warnings"]
    assert any("cluster 0: it takes 100% of the rows" in shift for shift in shifts)
