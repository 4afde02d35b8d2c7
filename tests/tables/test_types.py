"""Values are read as what they are, and a column that the job does not use cannot matter."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoalwork as sw
from shoalwork.cli.main import main
from support import blobs, command, label_table, labels, needs_pyarrow, predict, read, rows_read, run, saved, write

pytestmark = pytest.mark.usefixtures("client")

VECTORS = blobs(60, 32)[0].round(3)
SPARK_VECTOR = pa.struct(
    [("type", pa.int8()), ("size", pa.int32()), ("indices", pa.list_(pa.int32())), ("values", pa.list_(pa.float64()))]
)


def test_an_embedding_that_starts_with_nulls_or_empty_lists(tmp_path):
    write(tmp_path / "0.parquet", {"v": [[]] * 10})
    write(tmp_path / "1.parquet", {"v": [None] * 5000 + [[]] * 3000 + list(VECTORS)})
    assert_array_equal(read(tmp_path), np.vstack((np.full((8010, 32), np.nan), VECTORS)))


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda row: json.dumps(row.tolist()),
        lambda row: str(list(row)),
        lambda row: "{" + ",".join(map(str, row)) + "}",
    ],
)
def test_an_embedding_as_text(tmp_path, spell):
    frame = pd.DataFrame({"n": np.arange(60) % 7, "v": list(map(spell, VECTORS))})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "a.tsv", index=False, sep="\t")
    for source in (frame, tmp_path / "a.csv", tmp_path / "a.tsv"):
        assert_array_equal(read(source)[:, 1:], VECTORS)
        assert_array_equal(read(source, columns="v"), VECTORS)


def test_an_embedding_that_numpy_cut_short(tmp_path):
    pd.DataFrame({"n": [1, 5], "v": list(np.ones((2, 1536)) / 3)}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(sw.InputError, match="NumPy cut short"):
        read(tmp_path / "a.csv")


def test_spark_vectors(tmp_path):
    dense = VECTORS * (VECTORS > 5) * (np.arange(60) > 0)[:, None]
    cells = [
        {"type": 1, "values": row}
        if at % 3 == 1
        else {"type": 0, "size": 32, "indices": row.nonzero()[0], "values": row[row != 0]}
        for at, row in enumerate(dense)
    ]
    table = pa.table({"features": pa.array([*cells, None], SPARK_VECTOR)})
    for source in (table, write(tmp_path / "a.parquet", table, row_group_size=25)):
        assert_array_equal(read(source), [*dense, [np.nan] * 32])
    assert_array_equal((result := run(table, clusters=3)).predict(table[5:60]), labels(result)[5:60])


class Metres(pa.ExtensionType):
    def __init__(self):
        super().__init__(pa.float64(), "tests.metres")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, *_):
        return cls()


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS.reshape(60, 4, 8)), VECTORS),
        pytest.param(
            pa.array(list(VECTORS), pa.list_view(pa.float64())), VECTORS, marks=needs_pyarrow(25, "to write list views")
        ),
        (pa.ExtensionArray.from_storage(Metres(), pa.array(VECTORS[:, 0])), VECTORS[:, :1]),
        (pa.array([json.dumps(row) for row in VECTORS.tolist()], pa.json_()), VECTORS),
        (pc.run_end_encode(pa.array(VECTORS[:, 0])), VECTORS[:, :1]),
        (pa.array(VECTORS[:, 0].astype(str), pa.string_view()), VECTORS[:, :1]),
    ],
    ids=["tensor", "list view", "float extension", "JSON", "run ends", "numbers as text"],
)
def test_a_wrapped_column_gives_its_values(tmp_path, array, expected):
    table = pa.table({"v": array})
    for source in [table] if pa.types.is_run_end_encoded(array.type) else [table, write(tmp_path / "a.parquet", table)]:
        assert_array_equal(read(source), expected)
    assert_array_equal((result := run(table, clusters=3)).predict(table), labels(result))


def test_periods_are_as_dates(tmp_path):
    months = pd.Series(pd.date_range("2023", periods=60, freq="W")).dt.to_period("M").mask(np.arange(60) == 9)
    (frame := pd.DataFrame({"x": VECTORS[:, 0], "month": months})).to_parquet(path := tmp_path / "a.parquet")
    assert command("run", path, "--out", tmp_path / "out", "-k", 2, "--keep", "month", "--no-report").returncode == 0
    for result in (sw.load(tmp_path / "out"), run(frame, clusters=2, keep="month")):
        assert result.summary["left_out"] == {"month": "timestamp"}
        pd.testing.assert_series_equal(result.labels.month.compute(), frame.month)
    assert_array_equal(read(path, columns="month"), read(frame.assign(month=months.dt.to_timestamp()), columns="month"))
    assert "mean_month=2023-02-01" in run(frame, categorical="month", clusters=2).clusters


def test_numbers_stored_as_text():
    frame = pd.DataFrame({"kg": VECTORS[:, 0], "age": np.arange(60) * 7 % 50 + 18, "grade": np.arange(60) % 3})
    texts = frame.astype(str).assign(kg=lambda df: df.kg.mask(df.index == 5, "n/a"), zip="02134")
    result = run(texts, clusters=3)
    assert result.summary["features"] == ["kg", "age"] and "--numeric" in result.summary["warnings"][0]
    assert_array_equal(read(texts, numeric="grade"), frame.assign(kg=frame.kg.mask(frame.index == 5)))
    assert_array_equal(result.predict(frame[6:]), labels(result)[6:])
    for call in (read, result.predict):
        with pytest.raises(sw.InputError, match=r"'kg'.*'heavy' in row 5"):
            call(texts.replace("n/a", "heavy"))


def awkward_frame():
    count = len(VECTORS)
    columns = {
        "receipt": pd.Series([7000 + at if at % 40 else f"R{7000 + at}" for at in range(count)], dtype=object),
        "band": pd.qcut(VECTORS[:, 0], 4),
        "span": pd.interval_range(0, count),
        "thing": [object()] * count,
        "nested": [{"a": 1}, [2], "c"] * (count // 3),
        "wave": VECTORS[:, 0] * 1j,
        "town": pd.Categorical(["a", 1] * (count // 2)),
        "nothing": None,
    }
    return pd.DataFrame(columns | {"x": VECTORS[:, 0], "y": VECTORS[:, 1]})


def awkward_table():
    count = len(VECTORS)
    columns = {
        "view": pa.array(["a", "b"] * (count // 2), pa.string_view()),
        "bytes": pa.array([b"a"] * count, pa.binary_view()),
        "broken": pa.array([b"\xff", b"a"] * (count // 2)).view(pa.string()),
        "order_id": pa.array([2**62] * count, pa.timestamp("us")),
        "gap": pa.array([(1, 2, 3)] * count, pa.month_day_nano_interval()),
        "hollow": pa.array([{}] * count, pa.struct([])),
        "either": pa.UnionArray.from_sparse(pa.array([0] * count, pa.int8()), [pa.array(range(count))]),
        "wide": pa.array([Decimal(10**50)] * count, pa.decimal256(60, 2)),
        "map": pa.array([[("a", 1)]] * count, pa.map_(pa.string(), pa.int8())),
    }
    return pa.table(columns | {"x": VECTORS[:, 0], "y": VECTORS[:, 1]})


@pytest.mark.parametrize("options", [{}, {"columns": "x,y"}, {"sql": "SELECT x, y FROM input"}])
@pytest.mark.parametrize(
    "make",
    [
        awkward_frame,
        awkward_table,
        lambda: pl.DataFrame({"x": VECTORS[:, 0], "y": VECTORS[:, 1], "t": ["a", "b"] * 30}),
    ],
)
def test_unused_columns_cannot_matter(make, options):
    result = run(frame := make(), clusters=3, no_report=False, **options)
    assert_array_equal(labels(result), labels(run(VECTORS[:, :2], clusters=3)))
    assert_array_equal(result.predict(frame), labels(result))
    assert_array_equal(labels(predict(result, frame)), labels(result))


def test_awkward_columns_can_be_used_too():
    frame = awkward_frame().assign(thin=pd.arrays.SparseArray(VECTORS[:, 2]))
    assert_allclose(read(frame, columns="thin,band").sum(axis=0), [VECTORS[:, 2].sum(), 15, 15, 15, 15])
    assert rows_read(frame).receipt[:2].tolist() == ["R7000", "7001"]
    assert rows_read(awkward_table().select(["wide", "x"]), sql="FROM input").wide[0] == 1e50


def test_unused_columns_that_repeat_a_name_or_differ_between_files(tmp_path):
    twice = pa.table([VECTORS[:, 0], VECTORS[:, 1], VECTORS[:, 2]], ["x", "n", "n"])
    for source in (twice, twice.to_pandas(), saved(tmp_path, "x,n,n\n1,2,3\n5,6,8\n")):
        assert run(source, columns="x", clusters=2).summary["features"] == ["x"]
        with pytest.raises(sw.InputError, match="two columns named 'n'"):
            read(source)
    write(tmp_path / "t" / "1.parquet", {"x": [1.5], "order_id": [7], "tags": [[1]]})
    write(tmp_path / "t" / "2.parquet", {"x": [2.5], "order_id": ["A7"], "tags": ["a"]})
    assert label_table(run(tmp_path / "t", columns="x", clusters=2))["order_id"].to_pylist() == ["7", "A7"]
    assert run(tmp_path / "t", sql="SELECT x FROM input", clusters=2).summary["rows"] == 2
    assert main(["inspect", str(tmp_path / "t")]) == 0


def test_an_impossible_latitude_is_missing_or_named():
    places = pd.DataFrame(np.random.default_rng(0).normal((48, 11), 0.001, (500, 2)), columns=["lat", "lon"])
    places.loc[321, "lat"] = 477.5
    options = {"algorithm": "dbscan", "metric": "haversine", "eps": "200m"}
    result = run(places, **options)
    assert np.flatnonzero(labels(result) == -9).tolist() == [321] and result.summary["missing"] == {"lat": 1}
    with pytest.raises(sw.InputError, match=r"477.5 degrees is not a latitude.*'lat'.*row 321"):
        run(places, missing="impute", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows * 1e-160, "too small to square"),
        (lambda rows: rows * 1e-300, "too small to square"),
        (lambda rows: rows * 1e200, "too large to square"),
        (lambda rows: (3 * rows).astype("i8") + 2**60, "differ only in their last digits"),
        (lambda rows: rows * 1e-120, None),
        (lambda rows: rows * 1e120, None),
        (lambda rows: (rows * 1e30).astype("f4"), None),
        (lambda rows: (rows * 1e-30).astype("f4"), None),
        (lambda rows: rows + 1e12, None),
    ],
)
def test_extreme_magnitudes_give_the_usual_clusters_or_a_true_message(change, message):
    rows = blobs(500)[0]
    if message:
        with pytest.raises(sw.InputError, match=message):
            run(change(rows))
    else:
        assert_array_equal(labels(run(change(rows), no_report=False)), labels(run(rows)))
