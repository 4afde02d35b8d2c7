import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.tables.sources import staging
from support import label_table, labels, public_data, read, run, saved

pytestmark = pytest.mark.usefixtures("client")

CLEAN = "id,city,amount,qty\n7,Zürich,1234.5,3\n8,Köln,-7.25,12000\n3,Oslo,0.5,\n4,Rome,15,8\n"
VALUES = [[1234.5, 3], [-7.25, 12000], [0.5, np.nan], [15, 8]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        EUROPEAN,
        EUROPEAN.replace("1234,5", "1.234,5").replace("12000", "12.000"),
        EUROPEAN.replace("1234,5", "1\u00a0234,5 €").encode("cp1252"),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("12000", '"12,000"').replace("-7.25", "($7.25)"),
        CLEAN.replace("-7.25", "\u22127.25"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        "Sales, 2024\n\n" + CLEAN,
        "Sales,,,\n,,,\nRows,4,,\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("\n3", "\n\n  \n,,,\n3") + ",,,\n\n",
        CLEAN + "Total,,1242.75,12011\nSource: our books\n",
        CLEAN.replace("0.5,", "0.5,NA"),
        CLEAN.replace("0.5,", "0.5"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("amount,qty", " Amount ,QTY"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    path = saved(tmp_path, content)
    assert_array_equal(read(path), VALUES)
    table = label_table(run(path, clusters=2, columns="amount,qty", keep="id,city"))
    assert table["id"].to_pylist() == [7, 8, 3, 4] and table["city"].to_pylist()[:2] == ["Zürich", "Köln"]
    assert table["source_row"].to_pylist() == [0, 1, 2, 3] and table["source_file"][0].as_py() == str(path)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_compressed(tmp_path, suffix):
    packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    if suffix == "zip":
        pd.read_csv(saved(tmp_path, CLEAN)).to_csv(path := tmp_path / "a.csv.zip", index=False)
    else:
        pack = packers.get(suffix, lambda data: pa.compress(data, "zstd", asbytes=True))
        path = saved(tmp_path, pack(CLEAN.encode()), f"a.csv.{suffix}")
    assert_array_equal(read(path), VALUES)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(sw.InputError, match=f"Cannot read .*{suffix}"):
        read(path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\n1,5\n2,25\n", [[1.5], [2.25]]),
        ("1.5,9\n2.5,7\n", [[1.5, 9], [2.5, 7]]),
        ("land,2019,2020\nx,5,3\ny,8,1\n", [[5, 3], [8, 1]]),
        (",0,1\n0,5,3\n1,8,1\n", [[5, 3], [8, 1]]),
        ("name,a,b\nx,NA,NA\ny,8,1\nz,2,3\n", [[np.nan, np.nan], [8, 1], [2, 3]]),
        ("a,b\n1.234,TRUE\n5.678,false\n", [[1.234, 1], [5.678, 0]]),
        ('v\n"[1, 2.5]"\n"[3, 4]"\n', [[1, 2.5], [3, 4]]),
    ],
)
def test_unusual_layouts(tmp_path, content, expected):
    assert_array_equal(read(saved(tmp_path, content)), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1.234;5\n950;6\n", r"'a' is ambiguous: '1.234' in row 0.*--decimal"),
        ("a,b\n" + "1,2\n" * 9 + "3,heavy\n", r"'b' holds numbers, but also 'heavy' in row 9.*a\.csv"),
        ("a,b\n1 kg,2\n3 kg,5\n", "'a' holds numbers"),
        ("a,b\n$1,2\n€3,5\n", "'a' holds numbers, but in different units"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "more cells in row 2"),
        ('a,b\n1,2\n"3,4\n5,6\n', "as CSV"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a,a,a.1\n1,2,3\n", "two columns named 'a'"),
        ("город,b\nx,2\n".encode("cp1251"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("", "is empty"),
        ("a,b\n", "0 rows"),
    ],
)
def test_what_cannot_be_read_for_sure_gets_a_message(tmp_path, content, message):
    with pytest.raises(sw.InputError, match=message):
        run(saved(tmp_path, content), clusters=1)


@pytest.mark.parametrize(("decimal", "mean"), [("point", 475.617), ("comma", 1092)])
def test_the_decimal_option_settles_a_doubt(tmp_path, decimal, mean):
    assert run(saved(tmp_path, "a;b\n1.234;5\n950;6\n"), clusters=1, decimal=decimal).clusters.mean_a[
        0
    ] == pytest.approx(mean)


def test_a_named_encoding(tmp_path):
    path = saved(tmp_path, "масса\n1\n2\n".encode("cp1251"))
    assert run(path, clusters=1, encoding="cp1251").summary["features"] == ["масса"]


def test_dates_are_never_guessed(tmp_path):
    assert np.diff(read(saved(tmp_path, "d,x\n1/2/2024 9:30,1\n13/2/2024 9:30,2\n"), columns="d").ravel()) == 12 * 86400
    path = saved(tmp_path, "d,x\n01/02/2024,1\n03/02/2024,2\n")
    assert read(path).tolist() == [[1], [2]]
    with pytest.raises(sw.InputError, match="the day or the month first"):
        read(path, columns="d")


def test_codes_are_copied_exactly(tmp_path):
    path = saved(tmp_path, f"zip,order_id,land,x\n00123,{2**70},NA,1\n45678,5,DE,2\n")
    table = label_table(run(path, clusters=1, keep="all"))
    assert table.to_pylist()[0].items() >= {"zip": "00123", "order_id": str(2**70), "land": "NA"}.items()


def test_late_cells_change_a_column_in_every_file(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_GROUP_VALUES", 1)
    saved(tmp_path, "a;b;c\n" + "1;1.000;\n" * 5000, "1.csv")
    saved(tmp_path, ("a;b;c;d\n" + "2;5;;plain\n" * 150_000 + "2;5;8;\n2,5;7;9;Zürich\n").encode("cp1252"), "2.csv")
    rows = read(tmp_path)
    assert len(rows) == 155_002
    assert_array_equal(rows[[0, 5000, -1]], [[1, 1000, np.nan], [2, 5, np.nan], [2.5, 7, 9]])


@pytest.mark.parametrize("name", ["penguins", "penguins-raw"])
def test_penguins_equal_their_parquet_copy(name):
    text, stored = (run(public_data(f"penguins/{name}.{suffix}"), clusters=3) for suffix in ("csv", "parquet"))
    assert text.summary["features"] == stored.summary["features"]
    assert_array_equal(labels(text), labels(stored))
