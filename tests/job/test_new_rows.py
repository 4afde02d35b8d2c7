"""A model reads new rows as it read its own."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from support import blobs, label_table, labels, predict, run, saved

pytestmark = pytest.mark.usefixtures("client")

FORMS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False) or path,
    "parquet": lambda frame, path: frame.to_parquet(path) or path,
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso") or path,
    "xlsx": lambda frame, path: frame.to_excel(path, index=False) or path,
    "frame": lambda frame, path: frame,
}
CATEGORIES = {
    "digits": ["01", "02", "X3"],
    "decimals": ["1.10", "1.1", "x"],
    "gap words": ["NA", "EU", "AS"],
    "truth words": ["true", "false", "maybe"],
    "accents": ["Ko\u0308ln", "Zürich", "Oslo"],
    "dates": pd.to_datetime(["2024-01-05", "2024-02-05", "2024-03-05"]),
}


@pytest.mark.parametrize("values", CATEGORIES)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_batch_that_lacks_a_category_gets_the_same_labels_in_any_form(tmp_path, values, form):
    frame = pd.DataFrame({"plan": np.tile(CATEGORIES[values], 20), "x": np.arange(60) % 2 / 1000})
    result = run(FORMS[form](frame, tmp_path / f"all.{form}"), categorical="plan", scale="none", clusters=3)
    some = frame[frame.index % 3 < 2]
    assert len(set(labels(result)[:3])) == 3
    for name, save in FORMS.items():
        assert_array_equal(labels(predict(result, save(some, tmp_path / f"some.{name}"))), labels(result)[some.index])


def test_a_category_that_pandas_has_retyped():
    frame = pd.DataFrame({"plan": ["01", "02", "X3"] * 8, "member": [True, False] * 12, "size": [1, 2, 2, 1] * 6})
    result, some = run(frame, categorical="plan,member,size", clusters=12), frame[frame.plan != "X3"]
    for types in ({"plan": int, "member": int, "size": str}, {"plan": float, "member": str, "size": float}):
        assert_array_equal(result.predict(some.astype(types)), labels(result)[some.index])
    with pytest.raises(sw.InputError, match="'01' or '1'"):
        run(pd.DataFrame({"plan": ["01", "1"]}), columns="plan", clusters=2).predict(pd.DataFrame({"plan": [1]}))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("x\tn\n1\t1.234\n2\t1.250\n1\t950\n2\t8.100\n", {"decimal": "comma"}),
        ("x;n\n1;1.234\n2;1.250\n1;950,5\n2;8.100\n", {}),
        ("x\tn\n1\t1.234\n2\t1.250\n1,5\t950\n2\t8.100\n", {}),
        ('x,n\n1,"1,234"\n2,"1,250"\n1,950.5\n2,"8,100"\n', {}),
        ("x,n\n1,01/02/2024\n2,01/09/2024\n1,25/02/2024\n2,03/02/2024\n", {"columns": "n"}),
        ("x,n\n1,01/02/2024\n2,09/01/2024\n1,02/25/2024\n2,02/03/2024\n", {"cyclic": "n:month"}),
        ("x,n\n1,01\n2,02\n1,X3\n2,02\n", {"sql": "SELECT x, (n = '01')::INT AS is_first FROM input"}),
        ("x,n\n1,да\n2,не\n1,может\n2,да\n", {"encoding": "cp1251", "categorical": "n"}),
    ],
)
def test_a_batch_that_is_ambiguous_alone_is_read_as_the_run_was(tmp_path, content, options):
    encoding = options.get("encoding", "utf-8")
    result = run(saved(tmp_path, content.encode(encoding)), clusters=4, keep="all", **options)
    new = predict(result, saved(tmp_path, "".join(content.splitlines(True)[:3]).encode(encoding), "new.csv"))
    kept = label_table(result).column_names[2:]
    assert label_table(new).select(kept).to_pylist() == label_table(result).select(kept).to_pylist()[:2]


def test_a_file_that_shows_another_decimal_mark_is_believed(tmp_path):
    result = run(saved(tmp_path, "x;n\n1,5;1.234\n2;950\n"), clusters=2, keep="n")
    assert label_table(predict(result, saved(tmp_path, "x,n\n1.5,1.25\n", "b.csv")))["n"].to_pylist() == [1.25]
    with pytest.raises(sw.InputError, match="--decimal"):
        predict(result, saved(tmp_path, "x,n\n2,1.234\n", "c.csv"))


def test_categories_that_the_run_never_saw_are_noticed():
    result = run(pd.DataFrame({"plan": ["gold", "free"]}), columns="plan", clusters=2)
    assert "In 50% of the rows" in predict(result, pd.DataFrame({"plan": ["GOLD", "free"]})).summary["warnings"][0]


def test_a_kept_code_stays_text(tmp_path):
    result = run(saved(tmp_path, "x,shelf\n1,007\n5,B12\n"), clusters=2, keep="shelf")
    assert label_table(predict(result, saved(tmp_path, "x,shelf\n1,007\n", "b.csv")))["shelf"].to_pylist() == ["007"]


def test_a_feature_that_is_wholly_missing_is_refused_unless_asked_for(tmp_path):
    frame = pd.DataFrame(blobs(200)[0], columns=list("abc"))
    result, lost = run(frame, clusters=4), frame.assign(b=np.nan)
    lazy = dd.from_pandas(lost, 4)
    for call in (
        lambda: predict(result, FORMS["csv"](lost, tmp_path / "a.csv")),
        lambda: result.predict(lost),
        lambda: result.predict(lazy),
    ):
        with pytest.raises(sw.InputError, match=r"'b' is missing in all 200.*--missing impute"):
            call()
    expected = result.predict(frame.assign(b=frame.b.mean()))
    assert_array_equal(labels(predict(result, lost, missing="impute")), expected)
    assert_array_equal(result.predict(lazy, missing="impute").compute(), expected)
    assert result.predict(lost[:1])[0] == expected[0]
    assert_array_equal(result.predict(dd.from_pandas(lost.fillna(frame[150:]), 4)).compute()[:150], expected[:150])


def test_a_feature_that_was_mostly_missing_may_be_missing_from_a_small_batch():
    frame = pd.DataFrame(blobs(200)[0], columns=list("abc")).assign(b=lambda df: df.b.where(df.index >= 180))
    assert_array_equal((result := run(frame, clusters=4)).predict(frame[:20]), labels(result)[:20])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(100)[::-1] * 3),
        pd.Index(map("row {}".format, range(100)), name="key"),
        pd.date_range("2024", periods=100, tz="Europe/Oslo"),
        pd.MultiIndex.from_product([range(10), list("abcdefghij")]),
        pd.RangeIndex(5, 105),
    ],
    ids=lambda index: type(index).__name__,
)
def test_loaded_labels_line_up_with_the_frame(tmp_path, index):
    frame = pd.DataFrame(blobs(100)[0], index)
    result = run(frame, clusters=4, out=tmp_path / "out")
    for path in (result.path, predict(result, frame).path):
        assert frame.join(sw.load(path).labels.cluster.compute()).cluster.tolist() == labels(result).tolist()
    assert (
        sw.load(run(frame.to_numpy(), clusters=2, out=result.path, overwrite=True).path).labels.compute().index[0] == 0
    )
