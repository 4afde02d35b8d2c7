"""A few features beside a column that is far larger than they are, in the shapes that such a column takes."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from synthetic import parts

CELL_BYTES = 8192
_ROWS_A_BATCH = 4096


def _texts(rng, lengths):
    letters = rng.integers(ord("a"), ord("z") + 1, lengths.sum(), np.uint8)
    ends = np.cumsum([0, *lengths], dtype=np.int64)
    return pa.LargeStringArray.from_buffers(len(lengths), pa.py_buffer(ends), pa.py_buffer(letters))


def _distinct(rng, rows):
    return _texts(rng, np.full(len(rows), CELL_BYTES))


def _repeated(rng, rows):
    return _distinct(np.random.default_rng(0), range(20)).take(rng.integers(20, size=len(rows)))


def _few_long(rng, rows):
    return _texts(rng, np.where(rows % 256 == 255, 256 * CELL_BYTES, 9))


def _late(rng, rows):
    """Nothing in the first rows gives away what follows."""
    return _texts(rng, np.full(len(rows), 2 if rows[0] == 0 else CELL_BYTES))


def _binary(rng, rows):
    return _distinct(rng, rows).cast(pa.large_binary())


def _lists(rng, rows):
    """Of unequal lengths, so that they are no embedding."""
    ends = np.cumsum([0, *rng.integers(1, CELL_BYTES // 4, len(rows))])
    return pa.LargeListArray.from_arrays(ends, rng.integers(4, size=ends[-1]))


def _in_one_group(path, batches, **options):
    table = pa.Table.from_batches(batches)
    pq.write_table(table, path, row_group_size=len(table), **options)


def _as_delta_strings(path, batches):
    _in_one_group(path, batches, use_dictionary=False, column_encoding={"body": "DELTA_BYTE_ARRAY"}, compression="zstd")


def _in_small_groups(path, batches):
    pq.write_table(pa.Table.from_batches(batches), path, row_group_size=1000)


def _as_csv(path, batches):
    pa.csv.write_csv(pa.Table.from_batches(batches), path)


def _as_json_lines(path, batches):
    with path.open("w") as file:
        file.writelines(f"{json.dumps(row)}\n" for batch in batches for row in batch.to_pylist())


SHAPES = {
    "one-group.parquet": (_distinct, _in_one_group),
    "small-groups.parquet": (_distinct, _in_small_groups),
    "repeated.parquet": (_repeated, _in_one_group),
    "delta.parquet": (lambda rng, rows: _repeated(rng, rows[:1]).take(0 * rows), _as_delta_strings),
    "few-long.parquet": (_few_long, _in_one_group),
    "binary.parquet": (_binary, _in_one_group),
    "lists.parquet": (_lists, _in_one_group),
    "late.csv": (_late, _as_csv),
    "few-long.csv": (_few_long, _as_csv),
    "late.jsonl": (_late, _as_json_lines),
}


def write_text_table(path, rows):
    """The file's name is one of `SHAPES`. Its column `body` takes `CELL_BYTES` a row on average."""
    cells, write = SHAPES[path.name]
    rng, (values,) = np.random.default_rng(0), parts(rows, 4, 5, 1, 4.0, 0)
    batches = (
        pa.record_batch({f"x{at}": values[indices, at] for at in range(4)} | {"body": cells(rng, indices)})
        for indices in np.split(np.arange(rows), range(_ROWS_A_BATCH, rows, _ROWS_A_BATCH))
    )
    write(path, batches)
    return path
