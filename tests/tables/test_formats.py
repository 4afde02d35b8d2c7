"""Every format gives the rows that Parquet does."""

import gzip
import json
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.feather
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoalwork as sw
from shoalwork.cli.main import main
from support import blobs, label_table, labels, predict, read, rows_read, run, saved, write

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def frame():
    frame = pd.DataFrame(blobs(300)[0].round(3), columns=["a", "b", "c"])
    frame.loc[7, "b"] = np.nan
    return frame.assign(user_id=[f"{row:04}" for row in range(300)], town=["Köln", "Oslo", "a, b"] * 100)


def as_stream(frame, path):
    table = pa.table(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 7)


WRITERS = {
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.ndjson.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "a.arrow": lambda frame, path: pa.feather.write_feather(frame, path, chunksize=50),
    "stream.arrow": as_stream,
    "polars.ipc": lambda frame, path: pl.from_pandas(frame).write_ipc(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "lower.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=3, startcol=2),
    "parquet_without_suffix": lambda frame, path: frame.to_parquet(path),
    "csv_without_suffix": lambda frame, path: frame.to_csv(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_equals_its_frame(tmp_path, frame, name):
    WRITERS[name](frame, path := tmp_path / name)
    result, expected = run(path, clusters=4, keep="all"), run(frame, clusters=4)
    table = label_table(result)
    pd.testing.assert_frame_equal(table.select(frame.columns).to_pandas(), frame)
    assert set(table["source_file"].to_pylist()) == {str(path)} and table["source_row"].to_pylist() == [*range(300)]
    assert_array_equal(labels(result), labels(expected))
    assert_array_equal(labels(predict(expected, path)), labels(expected))
    assert main(["inspect", str(path)]) == 0


@pytest.mark.parametrize("name", ["a.jsonl", "a.arrow", "a.xlsx"])
def test_a_folder_of_them_and_a_file_cut_short(tmp_path, frame, name):
    for part in (2, 10):
        WRITERS[name](frame[:100] if part == 2 else frame[100:], tmp_path / f"{part}{name}")
    saved(tmp_path, "", "3.jsonl" if name == "a.jsonl" else "_SUCCESS")
    pd.testing.assert_frame_equal(rows_read(tmp_path), frame)
    (path := tmp_path / f"2{name}").write_bytes(path.read_bytes()[:-30])
    with pytest.raises(sw.InputError, match=f"Cannot read .*2{name}") as caught:
        read(tmp_path)
    assert "remove" not in str(caught.value)


def test_json_keys_that_come_late_or_change_type(tmp_path):
    records = [{"x": row % 7, "code": 5, "v": [1, 2], "at": {"lat": 1.5}} for row in range(30_000)]
    records.append({"x": 0.5, "code": "X3", "v": [0.5, 2], "at": {"lat": 2, "lon": 3}, "late": 9})
    found = rows_read(saved(tmp_path, "\n".join(map(json.dumps, records)), "a.jsonl"), columns="x")
    last = found.iloc[-1]
    assert (len(found), last.x, last.code, last["at.lon"], last.late) == (30_001, 0.5, "X3", 3, 9)
    assert found.code[0] == "5" and last.v.tolist() == [0.5, 2]


@pytest.mark.parametrize("other", ["X", 'it\'s "so"', "a.b"])
def test_json_keys_of_any_spelling(tmp_path, other):
    records = [{"x": 1, other: 7, "none": None, "on": "2024-01-31"}, {"x": 5, other: 9, "none": None, "on": None}]
    assert read(saved(tmp_path, "\n".join(map(json.dumps, records)), "a.jsonl")).tolist() == [[1, 7], [5, 9]]


@pytest.mark.parametrize("layout", ["<f8", ">f4", "<i2", "by column", "fields"])
def test_npy(tmp_path, layout):
    rows = (blobs(5000)[0] * 10).round()
    if layout == "fields":
        stored = np.rec.fromarrays(rows.T, names="a,b,c")
    else:
        stored = np.asfortranarray(rows) if layout == "by column" else rows.astype(layout)
    np.save(tmp_path / "a.npy", stored)
    assert_array_equal(read(tmp_path / "a.npy"), rows)


@pytest.mark.parametrize(
    ("array", "message"), [(np.zeros((2, 3, 4)), r"shape \(2, 3, 4\)"), (np.array([[print, 1]]), "Python objects")]
)
def test_npy_that_is_no_table(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(sw.InputError, match=message):
        read(tmp_path / "a.npy")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_as_people_lay_it_out(tmp_path):
    rows = [
        ["Sales"],
        [],
        ["shop", "share", "n"],
        ["007", 1.234, 2],
        ["012", 2.125, "#N/A"],
        ["9", 1, 5],
        ["Total", 4.359, 7],
    ]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Data=rows)
    for options in ({}, {"decimal": "comma"}, {"header": 3}):
        assert_array_equal(read(path, **options), [[1.234, 2], [2.125, np.nan], [1, 5]])
    assert rows_read(path).shop.tolist() == ["007", "012", "9"]
    assert any("Notes" in warning for warning in run(path, clusters=1).summary["warnings"])


def test_a_sheets_numbers_keep_every_digit_and_its_strays_are_named(tmp_path):
    rows = [[0.1 + 0.2, "1.234,5"], [1 / 3, "7,25"]] * 3
    assert_allclose(
        read(workbook(tmp_path / "a.xlsx", Data=[["x", "y"], *rows])), [[0.3, 1234.5], [1 / 3, 7.25]] * 3, 1e-15
    )
    with pytest.raises(sw.InputError, match="'about 4'"):
        read(workbook(tmp_path / "b.xlsx", Data=[["x", "y"], *rows, ["about 4", "1,5"]]))


def test_no_sheet_is_passed_over_in_silence(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=[["x"], [1], [5]], June=[["x"], [7], [3]])
    with pytest.raises(sw.InputError, match=r"sheets May, June.*--sheet"):
        read(path)
    assert read(path, sheet="*").ravel().tolist() == [1, 5, 7, 3]
    result = run(path, sheet="june", clusters=2)
    assert labels(predict(result, path)).tolist() == labels(result).tolist() and result.summary["rows"] == 2


def test_every_member_of_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/", "")
        archive.writestr("data/part10.csv", "x\n3\n9\n")
        archive.writestr("data/part2.csv.gz", gzip.compress(b"x\n5\n"))
        archive.writestr("data/README.txt", "About the data")
        archive.writestr("__MACOSX/data/._part10.csv", b"\0\5")
    table = label_table(run(tmp_path / "a.zip", clusters=1, keep="x"))
    assert table["x"].to_pylist() == [5, 3, 9] and table["source_file"][1].as_py().endswith("a.zip/data/part10.csv")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        for year in (9, 10):
            archive.write(write(tmp_path / "part.parquet", {"x": [year / 2]}), f"t/year={year}/part.parquet")
    assert rows_read(tmp_path / "b.zip").values.tolist() == [[4.5, 9], [5, 10]]


def test_lazy_frames_and_datasets(tmp_path, frame):
    ds.write_dataset(pa.table(frame), tmp_path, format="parquet", partitioning=["town"], partitioning_flavor="hive")
    dataset, lazy = ds.dataset(tmp_path, partitioning="hive").filter(ds.field("a") > 0), pl.from_pandas(frame).lazy()
    pd.testing.assert_frame_equal(rows_read(dataset), dataset.to_table().to_pandas())
    lazy = lazy.filter(pl.col("a") > 0).with_columns(pl.col("town").cast(pl.Categorical))
    result = run(lazy, clusters=3, no_report=False)
    assert_array_equal(labels(result), labels(run(frame[frame.a > 0], clusters=3)))
    assert_array_equal(result.predict(lazy), labels(result))
    with pytest.raises(sw.InputError, match="Cannot read this LazyFrame"):
        run(lazy.with_columns(pl.col("town").cast(pl.String).cast(pl.Int8)), clusters=2)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    monkeypatch.delitem(sys.modules, "shoalwork.tables.formats.excel", raising=False)
    with pytest.raises(sw.InputError, match=r"pip install '\.\[excel\]'"):
        read(workbook(tmp_path / "a.xlsx", Data=[["x"], [1]]))


def test_a_file_of_no_known_format(tmp_path):
    with pytest.raises(sw.InputError, match="known format"):
        read(saved(tmp_path, b"ORC\0\1\2\x90\x81" * 50, "a.orc"))
