"""Numbers that stand for "missing", and measurements that only look like them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.cli.main import main
from shoalwork.tables.roles import missing_codes
from shoalwork.tables.roles.request import ColumnRequest
from shoalwork.tables.roles.selection import select_columns
from shoalwork.tables.sources.inputs import Inputs
from support import blobs, label_table, labels, predict, read, rows_read, run, saved, write

pytestmark = pytest.mark.usefixtures("client")

_RNG = np.random.default_rng(0)
ROWS = 2000


def codes_in(folder, **columns):
    features = select_columns(Inputs([pd.DataFrame(columns)]).open(folder), ColumnRequest()).features
    return {feature.name: feature.format.missing for feature in features if feature.format.missing}


def sprinkled(values, code, share=0.08):
    return np.where(np.arange(len(values)) % round(1 / share) == 3, np.array(code, values.dtype), values)


@pytest.fixture(params=["read whole", "by footers"])
def _any_size(request, monkeypatch):
    if request.param == "by footers":
        monkeypatch.setattr(missing_codes, "_MAX_FULL_SCAN_VALUES", 0)


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize(
    ("values", "code", "share"),
    [
        (_RNG.normal(15, 8, ROWS), -999, 0.08),
        (_RNG.normal(15, 8, ROWS), -9999, 1 / ROWS),
        (_RNG.normal(0, 250, ROWS), -999, 0.08),
        (_RNG.gamma(4, 250, ROWS).round(), -200, 0.04),
        (_RNG.normal(15, 8, ROWS).astype("f4"), -99.9, 0.05),
        (_RNG.normal(15, 8, ROWS), 9999.9, 0.05),
        (_RNG.integers(18, 90, ROWS), 999, 0.02),
        (_RNG.integers(1, 6, ROWS), 99, 0.02),
        (_RNG.integers(1, 6, ROWS), -9, 0.02),
        (_RNG.integers(-50, 3000, ROWS).astype("i2"), -32768, 0.25),
        (_RNG.normal(15, 8, ROWS).astype("f4"), 9.969209968386869e36, 0.1),
    ],
)
def test_a_customary_code_far_from_the_values(tmp_path, values, code, share):
    assert codes_in(tmp_path, reading=sprinkled(values, code, share)) == {"reading": (code,)}


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rain", sprinkled(_RNG.normal(900, 10, ROWS), 0, 0.3)),
        ("percentile", _RNG.integers(0, 100, ROWS)),
        ("capped", np.minimum(_RNG.lognormal(5, 1, ROWS).round(), 999)),
        ("signal", np.maximum(_RNG.normal(-80, 12, ROWS).round(), -99)),
        ("price", sprinkled(_RNG.uniform(5, 60, ROWS), 999)),
        ("amount", sprinkled(_RNG.uniform(5, 60, ROWS), -200)),
        ("offset", _RNG.choice([-200, 0, 200], ROWS)),
        ("uptime", _RNG.choice([95, 96, 97, 98, 99, 99.9, 99.99], ROWS)),
        ("mrr", _RNG.choice([9, 19, 29, 99], ROWS)),
        ("vote", _RNG.choice([-1, 0, 1], ROWS)),
        ("depth", _RNG.integers(-1200, 0, ROWS)),
        ("change", _RNG.integers(-9, 10, ROWS)),
    ],
)
def test_measurements_are_left_alone(tmp_path, name, values):
    assert codes_in(tmp_path, **{name: values}) == {}


@given(st.integers(0, 2**32), st.sampled_from([3, 30, 300, 3000]), st.sampled_from([2, 5, 40]))
def test_heavy_tails_hold_no_code(tmp_path_factory, seed, scale, freedom):
    values = (scale * np.random.default_rng(seed).standard_t(freedom, (500, 12))).round()
    assert codes_in(tmp_path_factory.mktemp("tails"), **{f"x{at}": column for at, column in enumerate(values.T)}) == {}


def test_one_columns_code_may_be_anothers_value(tmp_path):
    answers = sprinkled(_RNG.integers(1, 6, ROWS), 99)
    assert codes_in(tmp_path, answer=answers, oxygen=_RNG.integers(94, 100, ROWS)) == {"answer": (99,)}


def test_codes_give_the_clusters_that_nulls_do_and_are_kept_as_they_are(tmp_path):
    frame = pd.DataFrame(blobs(ROWS)[0], columns=list("abc")).mask(_RNG.random((ROWS, 3)) < [0.1, 0.1, 0])
    result, expected = run(frame.fillna(-999), clusters=4, keep="a"), run(frame, clusters=4)
    assert_array_equal(labels(result), labels(expected))
    assert "-999 in a, b" in result.summary["warnings"][0] and result.summary["missing"] == expected.summary["missing"]
    assert_array_equal(label_table(result)["a"], frame.a.fillna(-999))
    new = frame.dropna()[:2].assign(c=[np.nan, 1])  # the logger's code, in a column that had none
    assert_array_equal(result.predict(new.fillna(-999)), expected.predict(new))
    assert "-999 in a, b" in predict(expected, frame.fillna(-999)).summary["warnings"][0]
    assert_array_equal(labels(predict(expected, frame.fillna(-999), missing_values=-999)), labels(expected))


def test_a_code_in_one_late_row_group_of_a_large_table(tmp_path):
    rows = blobs(400_000, 4)[0]
    rows[-500:, 2] = 9999
    found = read(write(tmp_path / "a.parquet", rows, row_group_size=50_000))
    assert np.isnan(found).sum(axis=0).tolist() == [0, 0, 500, 0]


def test_given_values_take_the_place_of_detected_ones(tmp_path, capsys):
    path = saved(tmp_path, "a,b,c\n" + "1,2,0\n-999,3,5\n2,broken,7\n0,-5,6\n" * 3)
    assert_array_equal(
        read(path, missing_values="broken,-5,c=0")[:4].T, [[1, -999, 2, 0], [2, 3, np.nan, np.nan], [np.nan, 5, 7, 6]]
    )
    assert read(path, missing_values="none", exclude="b")[1, 0] == -999
    assert main(["inspect", str(path), "--missing-values", "-999,broken"]) == 0
    assert "-999, broken is missing" in capsys.readouterr().out
    result = run(path, missing_values=["broken", -5], clusters=3)
    assert_array_equal(labels(predict(result, path)), labels(result))
    with pytest.raises(sw.InputError, match="no column matches 'd'"):
        read(path, missing_values="broken,d=0")


def test_a_query_gets_null_unless_it_names_the_code():
    frame = pd.DataFrame(
        {"site": np.arange(40) % 2, "t": sprinkled(np.arange(40.0) + np.arange(40) % 2 * 5, -999, 0.25)}
    )
    sql = "SELECT avg(t) AS mean FROM input GROUP BY site ORDER BY site"
    assert (
        rows_read(frame, sql=sql)["mean"].tolist() == frame.t.replace(-999, np.nan).groupby(frame.site).mean().tolist()
    )
    result = run(frame, sql=sql, clusters=2)
    assert predict(result, frame[3:6], keep="mean").labels["mean"].compute().tolist() == [4, 10]
    assert rows_read(frame, sql="SELECT count(*) FILTER (t = -999) AS n FROM input", columns="n").n[0] == 10


def test_a_query_gets_its_keys_as_they_are():
    frame = pd.DataFrame({"shop_id": [1, 2, 3, 9999] * 10, "t": np.arange(40.0) / 3})
    result = run(frame, sql="FROM input WHERE t >= 0", clusters=2)
    assert label_table(result)["shop_id"].to_pylist() == frame.shop_id.tolist()
    assert predict(result, frame).summary["warnings"] == []


def test_evaluate_leaves_out_rows_whose_target_is_a_code():
    x = _RNG.normal(size=300)
    frame = pd.DataFrame({"x": x, "y": sprinkled(2 * x, -999)})
    assert sw.evaluate(frame, target="y", scale="none", quiet=True).table.test[0] > 0.9
