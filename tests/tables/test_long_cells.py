"""Memory follows bytes, and a column of long cells changes nothing else."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from shoalwork.tables import heads, table
from shoalwork.tables.arrow import batch_bytes
from shoalwork.tables.features.blocks import slice_batches
from shoalwork.tables.parquet import column_chunks
from shoalwork.tables.sources import staging
from shoalwork.tables.sources.files import staged_file
from shoalwork.tables.sql import connection, query
from support import blobs, label_table, labels, peak_bytes, read, run, write

pytestmark = pytest.mark.usefixtures("client")
ROWS, BATCH_BYTES = 3000, 2**18
DISTINCT = [f"{row:04}" + "x" * 2000 for row in range(ROWS)]
REPEATED = [DISTINCT[row % 3] for row in range(ROWS)]
LONG_CELLS = {
    "distinct": (DISTINCT, {}),
    "repeated": (REPEATED, {}),
    "repeated after nulls": ([None] * 100 + REPEATED[100:], {}),
    "categorical": (pa.array(REPEATED).dictionary_encode(), {}),
    "deltas": (DISTINCT[:1] * ROWS, {"use_dictionary": False, "column_encoding": {"body": "DELTA_BYTE_ARRAY"}}),
    "small groups": (DISTINCT, {"row_group_size": 50}),
    "binary": (pa.array(REPEATED).cast(pa.binary()), {}),
    "lists of zeros": ([[0] * (row % 500) for row in range(ROWS)], {}),
    "lists of text": ([[text] for text in REPEATED], {}),
}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batch_bytes, "_BATCH_BYTES", BATCH_BYTES)
    monkeypatch.setattr(batch_bytes, "_COLUMN_BYTES", 1)


@pytest.mark.parametrize("shape", LONG_CELLS)
def test_long_cells_are_decoded_a_few_at_a_time_and_kept_whole(tmp_path, monkeypatch, small_batches, shape):
    cells, options = LONG_CELLS[shape]
    path = write(tmp_path / "a.parquet", {"x": blobs(ROWS, 1)[0][:, 0], "body": cells}, **options)
    decoded, iter_batches = [], pq.ParquetFile.iter_batches

    def noting(*arguments, **keywords):
        for batch in iter_batches(*arguments, **keywords):
            decoded.append(batch.nbytes)
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", noting)
    pieces = table.Table([staged_file(path, "a")]).file_slices(["body"])
    sizes = [batch.arrays["body"].nbytes for batch in slice_batches(pieces, ["body"], 1)]
    assert max(sizes) < 1.1 * BATCH_BYTES < sum(sizes) / 10
    assert shape == "distinct" or max(decoded) < 2 * BATCH_BYTES  # whose dictionary page is larger than that
    assert label_table(run(path, clusters=2, keep="all"))["body"].to_pylist() == pa.array(cells).to_pylist()


@given(
    st.lists(st.lists(st.none() | st.integers(0, 60), max_size=30), max_size=6),
    st.integers(1, 40),
    st.sampled_from([pa.string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]),
)
def test_runs_keep_the_rows_within_both_bounds(lengths, max_rows, type_):
    texts = [[None if length is None else "x" * length for length in part] for part in lengths]
    batches = [pa.record_batch({"text": pa.array(part, type_)}) for part in texts]
    runs = [
        pa.Table.from_batches(part)["text"].to_pylist() for part in batch_bytes.group_batches(batches, max_rows, 50)
    ]
    assert [text for part in runs for text in part] == [text for part in texts for text in part]
    assert all(len(part) == 1 or sum(map(len, filter(None, part))) <= 50 for part in runs)
    assert set(range(max_rows, sum(map(len, texts)), max_rows)) <= set(np.cumsum(list(map(len, runs))))


@pytest.mark.parametrize("form", ["frame", "csv", "jsonl"])
def test_blocks_do_not_depend_on_an_unused_column(tmp_path, monkeypatch, small_batches, form):
    monkeypatch.setattr(table, "_MIN_BLOCK_BYTES", 1)
    monkeypatch.setattr(staging, "_GROUP_VALUES", 9000)
    plain = pd.DataFrame(blobs(10_000, 2)[0].round(3), columns=["a", "b"])
    parts = []
    for frame in (plain, plain.assign(body="x" * 300, more="y")):
        if form == "csv":
            frame.to_csv(frame := tmp_path / "a.csv", index=False)
        elif form == "jsonl":
            frame.to_json(frame := tmp_path / "a.jsonl", orient="records", lines=True)
        assert_array_equal(read(frame), plain)
        result = run(frame, clusters=4, keep="all")
        parts.append(({path.name for path in (result.path / "labels").iterdir()}, labels(result).tolist()))
    assert parts[0] == parts[1] and len(parts[0][0]) == 3


def test_long_cells_do_not_shorten_the_first_values_of_other_columns(tmp_path, monkeypatch, small_batches):
    monkeypatch.setattr(heads, "_MAX_COLUMN_BYTES", 1)
    path = write(tmp_path / "a.parquet", {"n": np.arange(ROWS), "body": DISTINCT})
    opened = table.Table([staged_file(path, "a")])
    beside = opened.head(["n", "body"])
    assert beside["n"] == opened.head(["n"])["n"] and 0 < sum(batch.n_rows for batch in beside["body"]) < 500


def test_bands_of_columns_make_the_same_block(tmp_path, monkeypatch):
    rows = blobs(500, 5)[0]
    rows[::7, :3] = np.nan
    columns = {"a": rows[:, 0], "s": [{"b": b, "c": c} for b, c in rows[:, 1:3]], "v": rows[:, 3:].tolist()}
    write(tmp_path / "1.parquet", columns | {"d": rows[:, 4], "w": np.arange(500.0)}, row_group_size=200)
    write(tmp_path / "2.parquet", columns | {"w": np.arange(500.0)})
    whole = read(tmp_path), labels(run(tmp_path, clusters=3, weight="w"))
    monkeypatch.setattr(column_chunks, "_BAND_BYTES", 1)
    assert_array_equal(read(tmp_path), whole[0])
    assert_array_equal(labels(run(tmp_path, clusters=3, weight="w")), whole[1])
    assert (whole[1] == -9).sum() == 2 * len(rows[::7])


def test_text_that_outgrows_the_parsers_first_limit_loses_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_MEMORY_LIMITS", ("40MB", "2GB"))
    bodies = ["short"] * 5000 + ["x" * 100_000] * 600
    pa.csv.write_csv(pa.table({"x": np.arange(len(bodies)) / 2, "body": bodies}), tmp_path / "a.csv")
    assert_array_equal(read(tmp_path / "a.csv").ravel(), np.arange(len(bodies)) / 2)


def test_the_report_shows_the_start_of_long_cells(tmp_path):
    columns = {
        "x": blobs(60, 1)[0][:, 0],
        "text": ["ab" * 900] * 60,
        "list": [[7] * (row * 30 + 30) for row in range(60)],
    }
    result = run(write(tmp_path / "a.parquet", columns), clusters=2, keep="text,list", no_report=False)
    assert result.summary["clusters"][0]["typical"]["rows"][0][:2] == ["ab" * 30, str([7] * 30)[:60]]


def test_fastparquet_reads_labels_with_nulls(tmp_path):
    fastparquet = pytest.importorskip("fastparquet")
    result = run(
        write(tmp_path / "a.parquet", {"x": [1.0, None, 2, 9], "id": [4, 5, None, 7]}), clusters=2, missing="skip"
    )
    frame = fastparquet.ParquetFile(str(result.path / "labels")).to_pandas()
    assert frame["cluster"].fillna(-9).tolist() == labels(result).tolist() == [0, -9, 0, 1]


def test_duckdb_runs_in_a_notebook_without_widgets(tmp_path):
    import nbclient
    import nbformat

    (tmp_path / "a.csv").write_text("x\n1.5\n2.5\n9.5\n")
    code = "import sys; sys.modules['ipywidgets'] = None; import shoalwork as sw; print(sw.read_parquet('a.csv').shape)"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[0].outputs[-1].text == "(3, 1)\n"


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_real_job_holds_far_less_than_the_text_that_it_keeps(tmp_path, suffix):
    rows, path = 120_000, tmp_path / f"a.{suffix}"
    body = pa.DictionaryArray.from_arrays(np.arange(rows) % 2, ["a" * 8192, "b" * 8192])
    source = pa.table({"x": blobs(rows, 1)[0][:, 0], "body": body})
    if suffix == "csv":
        pa.csv.write_csv(source, path)
    else:
        pq.write_table(source, path, store_schema=False)
    peak = peak_bytes("run", path, "--out", tmp_path / "out", "-k", 2, "--keep", "all", "--no-report")
    path.unlink()
    assert peak < 0.75 * 8192 * rows
    assert sum(pq.read_metadata(part).num_rows for part in (tmp_path / "out" / "labels").iterdir()) == rows


@pytest.mark.parametrize("is_nested", [False, True])
def test_row_groups_whose_dictionaries_are_too_large_to_join(tmp_path, is_nested):
    def group(number):
        shop = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), [f"{number} {at}" for at in range(100)])
        return pa.table(
            {"x": blobs(100)[0][:, 0], "shop": pa.table({"name": shop}).to_struct_array() if is_nested else shop}
        )

    with pq.ParquetWriter(tmp_path / "a.parquet", group(0).schema) as writer:
        for number in range(6):
            writer.write_table(group(number))
    kept = label_table(run(tmp_path / "a.parquet", clusters=2, keep="all"))["shop.name" if is_nested else "shop"]
    assert kept.to_pylist() == [f"{number} {at}" for number in range(6) for at in range(100)]


@pytest.mark.parametrize("beside", ["", "x" * 500], ids=["alone", "beside long text"])
def test_a_large_dictionary_is_neither_copied_nor_held_many_times(tmp_path, monkeypatch, small_batches, beside):
    urls = pa.array([f"{row:0100}" for row in range(20_000)]).dictionary_encode()
    columns = {"pair": [{"a": 1, "b": [2]}] * len(urls), "url": urls, "body": [beside] * len(urls)}
    path = write(tmp_path / "a.parquet", columns, use_dictionary=["url"])
    reads, iter_batches = [], pq.ParquetFile.iter_batches

    def noting(*arguments, **keywords):
        for batch in iter_batches(*arguments, **keywords):
            reads.append(len(found))
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", noting)
    found = []
    for batch in slice_batches(table.Table([staged_file(path, "a")]).file_slices(["url", "body"]), ["url", "body"], 1):
        found += batch.arrays["url"].to_pylist()
    assert found == urls.to_pylist()
    assert len(reads) < 10 and max(map(reads.count, reads)) <= 2


def test_a_query_gives_very_long_cells_a_few_at_a_time(tmp_path, monkeypatch, small_batches):
    path = write(tmp_path / "a.parquet", {"x": blobs(ROWS, 1)[0][:, 0], "body": DISTINCT})
    sizes, write_batches = [], query.write_batches

    def noting(target, batches):
        noted = (sizes.append(batch.nbytes) or batch for batch in batches)
        return write_batches(target, pa.RecordBatchReader.from_batches(batches.schema, noted))

    monkeypatch.setattr(query, "write_batches", noting)
    assert label_table(run(path, clusters=2, sql="FROM input", keep="all"))["body"].to_pylist() == DISTINCT
    assert max(sizes) < 1.1 * BATCH_BYTES
