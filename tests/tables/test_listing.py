"""The files that are read are the table's files: none dropped, added or passed over in silence."""

import io
from datetime import date

import boto3
import pandas as pd
import pytest
from fsspec.implementations.local import LocalFileSystem

import shoalwork as sw
from support import read, rows_read, run, saved, write

pytestmark = pytest.mark.usefixtures("client")


def test_s3_is_listed_as_a_disk_is_and_afresh(serve_s3):
    serve_s3("127.0.0.1")

    def put(key, values):
        pd.DataFrame({"x": values}).to_parquet(file := io.BytesIO())
        boto3.client("s3").put_object(Bucket="bucket", Key=key, Body=file.getvalue() if values else b"")

    for key, values in {"t/k=1/000000_0": [1.5, 2], "t/k=1_$folder$": [], "t/k=1/": [], "t/k=1/empty": []}.items():
        put(key, values)
    assert read("s3://bucket/t").ravel().tolist() == [1.5, 2]
    put("t/k=1/000001_0", [7.0])
    assert read("s3://bucket/t").ravel().tolist() == [1.5, 2, 7]


def test_folders_on_different_disks_may_share_an_inode(tmp_path, monkeypatch):
    write(tmp_path / "a" / "1.parquet", {"x": [1.5]})
    write(tmp_path / "a" / "mounted" / "2.parquet", {"x": [2.5]})
    info = LocalFileSystem.info
    monkeypatch.setattr(LocalFileSystem, "info", lambda self, path, **more: info(self, path, **more) | {"ino": 2})
    assert read(tmp_path).ravel().tolist() == [1.5, 2.5]


def test_links_add_no_row_twice(tmp_path):
    write(tmp_path / "t" / "may" / "1.parquet", {"x": [1.5, 3]})
    write(tmp_path / "elsewhere" / "2.parquet", {"x": [2.5]})
    for name, target in {"latest": "may", "more": "../elsewhere", "may/loop": ".."}.items():
        (tmp_path / "t" / name).symlink_to(target)
    assert read(tmp_path / "t").ravel().tolist() == [1.5, 3, 2.5]


def test_what_is_not_read_is_named(tmp_path):
    saved(tmp_path, "x\n1\n5\n", "license.csv")
    for name in ("march.xlsx", "april.txt", "README.md"):
        saved(tmp_path, "x\n7\n", name)
    saved(tmp_path, "", "part-empty.csv")
    summary = run(tmp_path, clusters=1).summary
    (warning,) = summary["warnings"]
    assert summary["rows"] == 2 and "april.txt, march.xlsx" in warning and "README" not in warning


def test_a_table_that_is_named_as_scratch_is_noticed(tmp_path):
    saved(tmp_path, "x\n1\n5\n", "b.csv"), saved(tmp_path, "x\n7\n", "_a.csv")
    assert "_a.csv" in run(tmp_path, clusters=1).summary["warnings"][0]


def test_a_file_named_twice_is_noticed(tmp_path):
    path = write(tmp_path / "a.parquet", {"x": [1.5, 3]})
    assert "2 times" in run(path, tmp_path, clusters=1).summary["warnings"][0]


def test_a_hudi_table_is_refused(tmp_path):
    write(tmp_path / "a.parquet", {"x": [1.5, 3]})
    (tmp_path / ".hoodie").mkdir()
    with pytest.raises(sw.InputError, match="Hudi"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["part.parquet", "part.csv"])
def test_partition_keys_have_their_types(tmp_path, name):
    for month, shop in ((9, "007"), (12, "12")):
        folder = tmp_path / f"month={month}" / f"shop={shop}" / f"day=2024-{month:02}-01"
        folder.mkdir(parents=True)
        frame = pd.DataFrame({"x": [month / 2, 1]})
        frame.to_csv(folder / name, index=False) if name.endswith("csv") else frame.to_parquet(folder / name)
    assert rows_read(tmp_path).iloc[0].tolist() == [4.5, 9, "007", date(2024, 9, 1)]
    found = rows_read(tmp_path, sql="SELECT x, month, max(month) OVER () AS last FROM input WHERE day >= '2024-09-01'")
    assert found["last"].tolist() == [12] * 4
    assert run(tmp_path, sql="FROM input WHERE x > 0", clusters=1).summary["features"] == ["x"]
    assert "mean_month=12" in run(tmp_path, columns="x,month", clusters=1).clusters
