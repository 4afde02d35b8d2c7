from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoalwork as sw
from shoalwork.cli.main import main
from support import ROOT, label_table, labels, predict, public_data, rows_read, run, write

pytestmark = pytest.mark.usefixtures("client")

TOTALS = """SELECT user_id, sum(x) AS spend, (SELECT max(day) FROM input) - max(day) AS idle
            FROM input WHERE x > 0 GROUP BY user_id"""


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=20_000), "D")
    return pd.DataFrame({"user_id": rng.integers(900, size=20_000), "x": rng.normal(size=20_000), "day": days})


def test_an_aggregation_equals_pandas_and_repeats(frame):
    result = run(frame, sql=TOTALS, clusters=3, keep="all")
    assert (result.summary["rows_before_sql"], result.summary["rows"]) == (20_000, 900)
    table, users = label_table(result), frame[frame.x > 0].groupby("user_id")
    found = table.to_pandas().sort_values("user_id")
    assert_allclose(found.spend, users.x.sum())
    assert_array_equal(found.idle, (frame.day.max() - users.day.max()).dt.total_seconds())
    assert table["source_file"].null_count == 900
    assert label_table(run(frame, sql=TOTALS, clusters=3, keep="all")) == table


def test_predict_takes_rows_from_before_or_after_the_query(frame):
    result = run(frame, sql=TOTALS, clusters=3, keep="all")
    totals = label_table(result).to_pandas()[["spend", "idle"]]
    for found in (labels(sw.predict(result, frame)), labels(sw.predict(result, totals)), result.predict(totals)):
        assert_array_equal(found, labels(result))


def test_a_redefined_column_is_not_taken_raw(frame):
    result = run(frame, sql="SELECT * REPLACE (exp(x) AS x) FROM input", clusters=3)
    with pytest.raises(sw.InputError, match=r"sw\.predict"):
        result.predict(frame)
    assert_array_equal(labels(sw.predict(result, frame.assign(x=np.exp(frame.x)), sql="none")), labels(result))
    assert len(run(frame, sql="FROM input WHERE x > 0", clusters=3).predict(frame)) == len(frame)


def test_a_query_mends_files_that_disagree(tmp_path):
    write(tmp_path / "a.parquet", {"x": ["1", "n/a"]})
    write(tmp_path / "b.parquet", {"x": [4]})
    assert run(tmp_path, sql="SELECT TRY_CAST(x AS DOUBLE) AS x FROM input", clusters=1).clusters.mean_x[0] == 2.5


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT y FROM input", '"y" not found'),
        ("SELEC x", "syntax error"),
        ("FROM input WHERE x > 99", "leaves 0 of 20,000 rows"),
        ("SELECT CAST('a' || x AS INT) FROM input", "Could not convert"),
        ("COPY input TO '{folder}/copy.csv'", "one SELECT"),
        ("FROM read_parquet('{folder}/other.parquet')", "disabled"),
    ],
)
def test_a_bad_query_gets_a_message(tmp_path, frame, sql, message):
    write(tmp_path / "other.parquet", {"x": [1.0, 2]})
    with pytest.raises(sw.InputError, match=message):
        run(frame, sql=sql.format(folder=tmp_path), clusters=2)


def test_the_customer_example(tmp_path):
    summary = run(ROOT / "jobs" / "customers.toml", public_data("online_retail"), out=tmp_path / "out").summary
    assert summary["features"] == ["recency_days", "orders", "spend"]
    assert 4000 < summary["rows"] < 4400 and summary["clusters"][0]["share"] < 0.5


def test_the_customer_example_asks_for_its_day_anew(tmp_path):
    lines = public_data("online_retail")
    result = run(ROOT / "jobs" / "customers.toml", lines, out=tmp_path / "out", param="as_of=2011-09-30", keep="all")
    with pytest.raises(sw.InputError, match="--param as_of=VALUE"):
        predict(result, lines)
    assert_array_equal(labels(predict(result, lines, param={"as_of": date(2011, 9, 30)})), labels(result))
    later = label_table(predict(result, lines, param="as_of=2011-12-09"))
    assert len(later) > result.summary["rows"] and later["recency_days"].to_numpy().min() == 0


@pytest.mark.parametrize("condition", ["x > 100", "x IS NOT NULL", "x <> 5"])
def test_nan_is_missing_in_a_query_too(tmp_path, condition):
    path = write(tmp_path / "a.parquet", {"x": pa.array([np.nan, 150, np.inf, None, 170], pa.float32())})
    assert rows_read(path, sql=f"FROM input WHERE {condition}").x.tolist() == [150, 170]


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ("n > $v", "1.5", [2, 3]),
        ("n * $v = 4", "2", [2]),
        ("t = $v", "007", [1]),
        ("t = $v", "a, b=c", [2]),
        ("t = $v OR n = 3", "' OR 1=1 --", [3]),
        ("d > $v - INTERVAL 1 DAY", "2024-01-02", [2, 3]),
    ],
)
def test_a_parameter_is_a_value_and_never_sql(tmp_path, condition, value, expected):
    columns = {"n": [1, 2, 3], "t": ["007", "a, b=c", "7"], "d": pd.date_range("2024", periods=3)}
    words = [
        "--sql",
        f"SELECT n, d - d AS span FROM input WHERE {condition}",
        "--param",
        f"v={value}",
        "--columns",
        "n",
    ]
    path, out = write(tmp_path / "a.parquet", columns), tmp_path / "out"
    assert main(["run", str(path), "--out", str(out), "-k", "1", "--keep", "n", "--no-report", *words]) == 0
    assert label_table(out)["n"].to_pylist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sql": "FROM input WHERE x > $low AND x < $high", "param": "low=1"}, r"\$high. Add --param high=VALUE"),
        ({"sql": "FROM input", "param": "low=1"}, r"has no \$low"),
        ({"param": "low=1"}, "there is none"),
    ],
)
def test_parameters_must_match_the_query(frame, options, message):
    with pytest.raises(sw.InputError, match=message):
        run(frame, **options)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT #2 AS x FROM input",
        "SELECT t.b AS x FROM input t(a, b)",
        "SELECT t['x'] AS x FROM input t",
        "SELECT COLUMNS('^x') FROM input",
    ],
)
def test_a_query_gets_the_columns_that_it_does_not_name(frame, sql):
    assert_array_equal(rows_read(frame[:50], sql=sql).x, frame.x[:50])
