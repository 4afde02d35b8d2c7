from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.tables import table
from support import blobs, label_table, labels, needs_pyarrow, public_data, read, run, write

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_types_that_drift_between_files(tmp_path, order):
    versions = [pa.nulls(1), pa.array([2**24 + 1], pa.int32()), pa.array([1.5])]
    for name, version in enumerate(order):
        write(tmp_path / f"{name}.parquet", {"x": versions[version]})
    assert_array_equal(read(tmp_path).ravel(), np.array([np.nan, 2**24 + 1, 1.5])[list(order)])


def test_a_column_absent_from_one_file(tmp_path):
    write(tmp_path / "a.parquet", {"x": [1.0, 2]})
    write(tmp_path / "b.parquet", {"x": [3.0, 9], "y": [5.0, 7]})
    summary = run(tmp_path, clusters=2).summary
    assert summary["missing"] == {"y": 2} and "a.parquet" in summary["warnings"][0]


def test_text_in_one_file_and_numbers_in_another(tmp_path):
    write(tmp_path / "a.parquet", {"x": ["one"], "y": [1.0]})
    write(tmp_path / "b.parquet", {"x": [2], "y": [3.0]})
    with pytest.raises(sw.InputError, match=r"'x' is text .*a\.parquet but numbers .*b\.parquet"):
        read(tmp_path)
    assert read(tmp_path, exclude="x").tolist() == [[1], [3]]


def test_columns_are_matched_by_name(tmp_path):
    write(tmp_path / "1.parquet", {"a": [1.0], "b": [20.0]})
    write(tmp_path / "2.parquet", {"B ": [40.0], "a": [3.0]})
    assert read(tmp_path).tolist() == [[1, 20], [3, 40]]


def test_partition_folders(tmp_path):
    write(tmp_path / "zip=00123" / "part.parquet", {"x": [1.0]})
    write(tmp_path / "zip=__HIVE_DEFAULT_PARTITION__" / "part.parquet", {"x": [2.0]})
    result = run(tmp_path, clusters=2, keep="zip")
    assert label_table(result)["zip"].to_pylist() == ["00123", None]
    assert result.summary["left_out"] == {"zip": "partition key"}


def test_decimals_structs_dictionaries_and_large_identifiers(tmp_path):
    columns = {
        "id": [2**53 + 1, None],
        "price": [Decimal("0.10"), Decimal("12.35")],
        "place": [{"lat": 1.5, "name": "a"}, {"lat": 2.5, "name": "b"}],
        "level": pa.array([7, 9]).dictionary_encode(),
        "flag": [True, False],
    }
    path = write(tmp_path / "a.parquet", columns)
    assert read(path).tolist() == [[0.1, 1.5, 7, 1], [12.35, 2.5, 9, 0]]
    assert run(path, clusters=2).labels.id.compute().tolist() == [2**53 + 1, pd.NA]


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.float32()),
        pa.large_list(pa.float32()),
        pytest.param(pa.list_(pa.float32(), 2), marks=needs_pyarrow(26, "to write and read these with nulls")),
    ],
)
def test_embeddings_with_a_null_row(tmp_path, kind):
    path = write(tmp_path / "a.parquet", {"v": pa.array([[1, 2], None, [3, 4], [5, 6]], kind)})
    assert_array_equal(read(path), [[1, 2], [np.nan, np.nan], [3, 4], [5, 6]])
    assert labels(run(path, clusters=1)).tolist() == [0, -9, 0, 0]


def test_a_short_embedding_is_named(tmp_path):
    with pytest.raises(sw.InputError, match=r"lists of 2 numbers, but 1 in row 2 .*a\.parquet"):
        read(write(tmp_path / "a.parquet", {"v": [[1.0, 2], [3, 4], [5], [7, 8]]}))


def test_a_large_row_group_is_read_in_parts(tmp_path, monkeypatch):
    rows = blobs(600_000, 4)[0]
    monkeypatch.setattr(table, "_MAX_UNSPLIT_GROUP_BYTES", 2**22)
    array = sw.read_parquet(write(tmp_path / "a.parquet", rows))
    assert array.numblocks[0] > 1
    assert_array_equal(array.compute(), rows)


def test_tiny_files_share_tasks(tmp_path):
    for file in range(2000):
        write(tmp_path / f"{file}.parquet", {"x": np.arange(10.0) + 10 * file})
    array = sw.read_parquet(tmp_path)
    assert array.numblocks[0] <= 10
    assert_array_equal(array.compute().ravel(), np.arange(20_000))


def test_marker_files_are_ignored_and_a_truncated_file_is_named(tmp_path):
    good = write(tmp_path / "part-0.parquet", {"x": [1.0, 2]})
    for name in ("_metadata", "_temporary/0/part-0.parquet"):
        write(tmp_path / name, {"x": [9.0]})
    for name in ("_SUCCESS", ".part-0.parquet.crc", "README.md"):
        (tmp_path / name).touch()
    assert read(tmp_path).tolist() == [[1], [2]]
    (tmp_path / "part-1.parquet").write_bytes(good.read_bytes()[:-20])
    with pytest.raises(sw.InputError, match=r"Cannot read .*part-1\.parquet"):
        read(tmp_path)


def test_a_page_checksum_is_verified(tmp_path):
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    path = write(tmp_path / "a.parquet", {"x": np.arange(1000.0)}, **options)
    path.write_bytes(path.read_bytes().replace(np.float64(500).tobytes(), np.float64(501).tobytes()))
    for sql in (None, "SELECT * FROM input"):
        with pytest.raises(sw.InputError, match=r"a\.parquet.*checksum"):
            run(path, clusters=2, sql=sql)


def test_what_is_left_out_and_why(tmp_path):
    values = [3, 1, 4, 1, 5, 9]
    columns = dict.fromkeys(["id", "customer_id", "CustomerID", "paid", "humid"], values)
    columns |= {"n": range(6), "same": 2.5, "nothing": np.nan, "name": "a", "when": pd.date_range("2024", periods=6)}
    pd.DataFrame(columns, index=[5, 3, 8, 1, 0, 2]).to_parquet(tmp_path / "a.parquet")
    summary = run(tmp_path, clusters=2).summary
    assert summary["features"] == ["paid", "humid"]
    assert {name: reason.split()[0] for name, reason in summary["left_out"].items()} == dict.fromkeys(
        ["id", "customer_id", "CustomerID", "n", "__index_level_0__"], "identifier"
    ) | {"same": "constant", "nothing": "empty", "name": "text", "when": "timestamp"}


def test_numbers_stored_as_text_are_not_dropped_in_silence(tmp_path):
    path = write(tmp_path / "a.parquet", {"x": [1.0, 2, 3, 9], "weight": ["70", "81.5", "heavy", "64"]})
    (warning,) = run(path, clusters=2).summary["warnings"]
    assert "weight" in warning and "'heavy' in row 2" in warning


def test_limits_are_refused_at_once(tmp_path):
    with pytest.raises(sw.InputError, match="60,000 columns, over the limit of 50,000"):
        read(write(tmp_path / "a.parquet", {"v": [np.arange(60_000.0)]}))
    with pytest.raises(sw.InputError, match="over 100,000 different values"):
        read(write(tmp_path / "b.parquet", {"name": np.arange(100_001).astype(str)}), columns="name")


def test_the_taxi_files_whose_schemas_differ():
    folder = public_data("nyc_taxi_green")
    summary = run(folder, clusters=4).summary
    frame = pd.concat(map(pd.read_parquet, sorted(folder.glob("*.parquet"))))
    assert summary["rows"] == len(frame) and "fare_amount" in summary["features"]
    assert_array_equal(read(folder, columns=summary["features"]), frame[summary["features"]].to_numpy(float))


def test_every_file_of_the_format_suite_is_read_rightly_or_refused_with_a_reason():
    agreed = 0
    for path in sorted(public_data("parquet_testing").glob("*.parquet")):
        try:
            result = run(path, clusters=1, scale="none", reduce="none", keep="all")
        except sw.InputError as error:
            assert any(reason in str(error) for reason in ("no numeric column", "0 rows", "holds lists of")), error
            continue
        expected = pq.read_table(path)
        while any(pa.types.is_struct(type_) for type_ in expected.schema.types):
            expected = expected.flatten()
        for feature in result.model.encoding.features:
            values = np.array(expected[feature.name].to_pylist(), float).reshape(len(expected), -1)
            assert_array_equal(read(path, columns=[feature.name]), np.where(np.isfinite(values), values, np.nan))
        agreed += 1
    assert agreed == 28
