"""Delta Lake and Iceberg tables that their own libraries wrote and then changed."""

import base64
import json
import os
import shutil
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType
from pyroaring import BitMap64

import shoalwork as sw
from support import label_table, rows_read, run, write

pytestmark = pytest.mark.usefixtures("client")


def rows(count, seed):
    rng = np.random.default_rng(seed)
    towns, months = rng.choice(["a b/c", "007", None], count), rng.choice([9, 12], count)
    return pa.table({"x": rng.normal(size=count), "town": towns.tolist(), "y": rng.normal(size=count), "month": months})


def assert_same_rows(found, expected):
    expected = expected.to_pandas() if isinstance(expected, pa.Table) else expected
    ordered = (frame.sort_values("x", ignore_index=True) for frame in (found, expected))
    pd.testing.assert_frame_equal(*ordered, check_dtype=False)


def changed_delta(location, **options):
    write_deltalake(location, rows(200, 0), partition_by=["town", "month"], **options)
    write_deltalake(location, rows(100, 1), mode="overwrite", storage_options=options.get("storage_options"))
    table = DeltaTable(location, storage_options=options.get("storage_options"))
    table.delete("x > 1")
    table.create_checkpoint()
    table.update({"y": "y + 100"}, predicate="x < -1")
    return pa.RecordBatchReader.from_stream(table.scan()).read_all()


@pytest.mark.parametrize("feature", [{}, {"delta.columnMapping.mode": "name"}, {"delta.enableDeletionVectors": "true"}])
def test_delta_gives_its_live_rows_in_place(tmp_path, feature):
    expected = changed_delta(tmp_path, configuration=feature)
    assert_same_rows(rows_read(tmp_path), expected)
    result = run(tmp_path, clusters=2)
    assert result.summary["features"] == ["x", "y"] and result.summary["warnings"] == []
    assert set(label_table(result)["source_file"].to_pylist()) == set(DeltaTable(tmp_path).file_uris())


def test_a_part_of_a_delta_table_has_no_dead_rows_either(tmp_path):
    expected = changed_delta(tmp_path / "lake" / "table").to_pandas()
    for whole in (
        tmp_path / "lake",
        f"{tmp_path}/lake/table/**/*.parquet",
        f"{tmp_path}/lake/t*",
        f"{tmp_path}/**/part*.parquet",
        sorted(tmp_path.rglob("part*.parquet")),
    ):
        assert_same_rows(rows_read(whole), expected)
    assert_same_rows(rows_read(tmp_path / "lake" / "table" / "town=007"), expected[expected.town == "007"])


def test_delta_with_an_added_column_and_with_no_rows(tmp_path):
    write_deltalake(tmp_path, rows(30, 0))
    write_deltalake(tmp_path, rows(20, 1).append_column("z", [np.arange(20) / 4]), mode="append", schema_mode="merge")
    assert_same_rows(rows_read(tmp_path), DeltaTable(tmp_path).to_pyarrow_table())
    DeltaTable(tmp_path).delete()
    with pytest.raises(sw.InputError, match="0 rows"):
        run(tmp_path)


def commit(folder, *actions):
    version = DeltaTable(folder).version() + 1
    (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_deletion_vectors_are_honoured(tmp_path):
    write_deltalake(tmp_path, table := rows(50, 0), configuration={"delta.enableDeletionVectors": "true"})
    lines = map(json.loads, (tmp_path / "_delta_log" / f"{0:020}.json").read_text().splitlines())
    added = next(line["add"] for line in lines if "add" in line)
    bitmap = struct.pack("<I", 1681511377) + BitMap64([3, 4, 49]).serialize()
    letters = "abcdefghijklmnopqrstuvwxyz"
    to_z85 = str.maketrans(
        f"{letters.upper()}{letters}!#$%&()*+-;<=>?@^_`{{|}}~", f"{letters}{letters.upper()}.-:+=^!/*?&<>()[]{{}}@%$#"
    )
    inline = base64.b85encode(bitmap, pad=True).decode().translate(to_z85)
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": len(bitmap), "cardinality": 3}
    commit(
        tmp_path, {"remove": {"path": added["path"], "dataChange": True}}, {"add": added | {"deletionVector": vector}}
    )
    assert rows_read(tmp_path).x.tolist() == np.delete(table["x"].to_numpy(), [3, 4, 49]).tolist()


def test_an_unknown_delta_feature_is_refused(tmp_path):
    write_deltalake(tmp_path, rows(10, 0))
    features = {"readerFeatures": ["rowsInvisible"], "writerFeatures": ["rowsInvisible"]}
    commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(sw.InputError, match=r"as Delta Lake.*rowsInvisible"):
        run(tmp_path)


@pytest.fixture
def create_iceberg(tmp_path):
    def create(warehouse=f"file://{tmp_path}", **properties):
        catalog = SqlCatalog("tests", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=warehouse, **properties)
        catalog.create_namespace("db")
        table = catalog.create_table("db.t", rows(50, 0).schema)
        table.append(rows(200, 0))
        table.overwrite(rows(60, 1))
        with table.update_spec() as spec:
            spec.add_identity("town")
        table.append(rows(40, 2))
        table.delete("x > 1")
        return table

    return create


def test_iceberg_gives_its_current_snapshot_in_place_wherever_it_lies(tmp_path, create_iceberg):
    table = create_iceberg()
    expected = table.scan().to_arrow()
    for given in (
        table.location(),
        table.metadata_location,
        tmp_path / "db",
        f"{tmp_path}/db/t/data",
        f"{tmp_path}/*/*/data/**/*.parquet",
    ):
        assert_same_rows(rows_read(given), expected)
    files = set(label_table(run(table.location(), clusters=2))["source_file"].to_pylist())
    assert files == {task.file.file_path.removeprefix("file://") for task in table.scan().plan_files()}
    assert_same_rows(rows_read(shutil.move(tmp_path / "db" / "t", tmp_path / "moved")), expected)


def test_iceberg_columns_go_by_their_ids(tmp_path, create_iceberg):
    table = create_iceberg()
    table.add_files([f"file://{write(tmp_path / 'added.parquet', rows(9, 5).set_column(1, 'town', [['z'] * 9]))}"])
    with table.update_schema() as schema:
        schema.rename_column("month", "season").delete_column("y")
    with table.update_schema() as schema:
        schema.add_column("y", DoubleType())
    table.append(rows(10, 3).rename_columns({"month": "season"}))
    found = rows_read(table.location())
    assert_same_rows(found, table.scan().to_arrow())
    assert found.y.count() == 10 + 9  # the file that was added without ids goes by names


def test_iceberg_after_a_rollback_and_with_position_deletes(tmp_path, create_iceberg):
    table = create_iceberg()
    table.manage_snapshots().rollback_to_snapshot(table.history()[0].snapshot_id).commit()
    assert_same_rows(rows_read(table.location()), rows(200, 0))
    (task,) = table.scan().plan_files()
    pq.write_table(pa.table({"file_path": [task.file.file_path] * 2, "pos": [0, 7]}), path := tmp_path / "gone.parquet")
    deletes = DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(None),
        record_count=2,
        file_size_in_bytes=path.stat().st_size,
    )
    with table.update_spec() as spec:
        spec.remove_field("town")
    with table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        deletes.spec_id = 0
        snapshot.append_data_file(deletes)
    assert_same_rows(rows_read(table.location()), rows(200, 0).to_pandas().drop([0, 7]))


def test_two_iceberg_tables_in_one_folder_need_the_catalog(create_iceberg):
    table = create_iceberg()
    table.catalog.drop_table("db.t")
    table.catalog.create_table("db.t", rows(50, 0).schema).append(rows(5, 4))
    with pytest.raises(sw.InputError, match=r"catalog.*\.metadata\.json"):
        run(table.location())


def test_on_s3(serve_s3, create_iceberg):
    serve_s3("127.0.0.1")
    expected = changed_delta("s3://bucket/delta", storage_options={"allow_http": "true"})
    assert_same_rows(rows_read("s3://bucket/delta"), expected)
    names = {"endpoint": "ENDPOINT_URL", "access-key-id": "ACCESS_KEY_ID", "secret-access-key": "SECRET_ACCESS_KEY"}
    properties = {f"s3.{name}": os.environ[f"AWS_{variable}"] for name, variable in names.items()}
    table = create_iceberg("s3://bucket/ice", **properties, **{"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"})
    assert_same_rows(rows_read(table.location()), table.scan().to_arrow())
