import shutil
from collections import Counter
from types import SimpleNamespace

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import shoalwork as sw
from shoalwork.engine.dask_backend import blocks
from shoalwork.job import api
from shoalwork.tables import table
from shoalwork.tables.parquet import column_chunks, reader
from support import blobs, command, label_table, labels, run, write

ROWS = blobs(6000, 4)[0]
NAMES = [f"row {row}" for row in range(len(ROWS))]


@pytest.fixture
def path(tmp_path, monkeypatch, client):
    """One row group of six parts, in several bands."""
    monkeypatch.setattr(table, "_MAX_UNSPLIT_GROUP_BYTES", ROWS.nbytes // 6)
    monkeypatch.setattr(table, "_MIN_BLOCK_BYTES", 1)
    monkeypatch.setattr(column_chunks, "_BAND_BYTES", 2**19)
    return write(tmp_path / "a.parquet", {f"x{at}": column for at, column in enumerate(ROWS.T)} | {"name": NAMES})


@pytest.fixture
def decoded(monkeypatch):
    """How many rows of each column Parquet has decoded."""
    counts, iter_batches = Counter(), pq.ParquetFile.iter_batches

    def counting(*arguments, **keywords):
        for batch in iter_batches(*arguments, **keywords):
            counts.update(dict.fromkeys(batch.schema.names, len(batch)))
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counting)
    return counts


@pytest.mark.parametrize("out", ["out", "memory://huge-groups/out"])
def test_it_is_decoded_once_however_many_passes_follow(path, decoded, monkeypatch, out):
    options = {"clusters": 4, "columns": "x0,x1,x2,x3", "keep": "name", "missing_values": "none"}
    kept = run(path, **options)
    assert label_table(kept)["name"].to_pylist() == NAMES
    monkeypatch.setattr(blocks, "_PERSIST_FRACTION", 0)
    decoded.clear()
    result = run(path, out=out if ":" in out else path.parent / out, **options)
    assert decoded["x3"] == len(ROWS) <= decoded["name"] < 1.01 * len(ROWS)
    assert_array_equal(result.labels["cluster"].compute(), labels(kept))


def test_read_parquet_decodes_it_once_and_only_when_asked(path, decoded):
    array = sw.read_parquet(path, missing_values="none")
    assert array.numblocks[0] == 6 and not decoded["x0"]
    for _ in range(2):
        assert_array_equal(array.compute(), ROWS)
    assert decoded["x0"] == len(ROWS)


def test_workers_that_cannot_see_the_scratch_folder_read_the_file_itself(path, monkeypatch):
    (scratch := path.parent / "scratch").mkdir()
    monkeypatch.setattr(api, "temporary_folder", lambda: str(scratch))
    array = sw.read_parquet(path)
    scratch.rmdir()
    assert_array_equal(array.compute(), ROWS)


def test_no_copy_is_made_on_a_disk_without_room(path, decoded, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=ROWS.nbytes))
    assert_array_equal(sw.read_parquet(path, missing_values="none").compute(), ROWS)
    assert decoded["x0"] > 3 * len(ROWS)


def test_a_remote_group_is_streamed(path, monkeypatch):
    monkeypatch.setattr(reader, "_MAX_PREFETCHED_BYTES", 0)
    fsspec.filesystem("memory").pipe_file("/huge-groups/a.parquet", path.read_bytes())
    assert_array_equal(sw.read_parquet("memory://huge-groups/a.parquet").compute(), ROWS)


def test_a_worker_with_what_the_manual_allows_finishes(tmp_path):
    group = np.random.default_rng(0).integers(0, 3, 3_000_000)
    column = 10.0 * group + np.arange(len(group)) % 4
    path = write(tmp_path / "a.parquet", {f"x{at}": column for at in range(16)}, row_group_size=len(group))
    worker = ["--workers", "1", "--threads-per-worker", "1", "--memory-limit", "600MB"]
    done = command("run", path, "--out", tmp_path / "out", "-k", 3, "--no-report", "--reduce", "none", *worker)
    assert done.returncode == 0, done.stderr
    assert len(set(zip(group[::99], labels(tmp_path / "out")[::99], strict=True))) == 3
