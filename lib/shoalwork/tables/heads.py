"""Reading the first non-null values of columns, from which their roles are chosen."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import list_lengths
from shoalwork.tables.arrow.types import Kind, kind_of
from shoalwork.tables.parquet.reader import FileSlice, read_batches

_WINDOW_ROWS, _ENOUGH_VALUES, _MAX_WINDOWS = 2048, 1024, 64
_MAX_COLUMN_BYTES, _MIN_COLUMN_BYTES, _TOTAL_BYTES = 2**23, 2**18, 2**27


def first_values(slices: Iterable[FileSlice], names: Sequence[str]) -> dict[str, list[Batch]]:
    """Read about a thousand non-null values of each column in `names`, as batches that hold only that column.

    The batches keep the nulls between those values. A column of long cells or of very sparse values gives fewer.
    """
    heads: dict[str, list[Batch]] = {name: [] for name in names}
    values_needed = dict.fromkeys(names, _ENOUGH_VALUES)
    bytes_left = Counter(
        dict.fromkeys(names, max(_MIN_COLUMN_BYTES, min(_MAX_COLUMN_BYTES, _TOTAL_BYTES // len(names))))
    )
    for file_slice in slices:
        wanted = [name for name in values_needed if name in file_slice.paths]
        for first_row, window in _windows(file_slice, wanted, bytes_left) if wanted else ():
            for name in values_needed.keys() & window.keys():
                if count := _count_values(array := window[name]):
                    heads[name].append(Batch(len(array), {name: array}, file_slice.file.name, first_row))
                    values_needed[name] -= count
                    bytes_left[name] -= array.nbytes
                if min(values_needed[name], bytes_left[name]) <= 0 or len(heads[name]) == _MAX_WINDOWS:
                    del values_needed[name], bytes_left[name]
            if values_needed.keys().isdisjoint(wanted):
                break
        if not values_needed:
            break
    return heads


def _windows(
    file_slice: FileSlice, names: Sequence[str], bytes_left: Counter[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield successive windows of rows, as (first row in the file, array by column name).

    A column's array stops short once it has used its `bytes_left`, so long cells in one leave the others whole.
    """
    pending: defaultdict[str, list[Any]] = defaultdict(list)
    bytes_taken, first, rows_read = Counter[str](), 0, 0
    for batch in read_batches(file_slice, names, _WINDOW_ROWS, prefetch=False):
        for name, array in batch.arrays.items():
            if bytes_taken[name] < bytes_left[name]:
                pending[name].append(array)
                bytes_taken[name] += array.nbytes
        rows_read += batch.n_rows
        if rows_read - first >= _WINDOW_ROWS or rows_read == file_slice.n_rows:
            yield file_slice.first_row + first, {name: _concatenate(parts) for name, parts in pending.items()}
            pending, bytes_taken, first = defaultdict(list), Counter(), rows_read


def _concatenate(arrays: list[Any]) -> Any:
    return pa.concat_arrays(arrays) if arrays[1:] else arrays[0]


def _count_values(array: Any) -> int:
    """Count the values that are neither null nor an empty list."""
    is_list = kind_of(array.type) is Kind.VECTOR
    return int((list_lengths(array) > 0).sum() if is_list else len(array) - array.null_count)
