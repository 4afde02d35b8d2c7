"""Arrow record batches, cut and joined by the bytes that their values really take."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.tables.arrow.numbers import null_mask, stored_values

_BATCH_BYTES, _COLUMN_BYTES = 2**24, 2**16


def batch_bytes(columns: int) -> int:
    """What a batch may take. Each column costs Python's time, so a wide table gets more."""
    return max(_BATCH_BYTES, _COLUMN_BYTES * columns)


def is_fixed_width(type_: Any) -> bool:
    return bool(pa.types.is_primitive(type_) or pa.types.is_decimal(type_) or pa.types.is_null(type_))


def cell_bytes(array: Any) -> Any:
    """The length of each value of a text or binary array."""
    width = 8 if array.type in (pa.large_string(), pa.large_binary()) else 4
    return np.diff(np.frombuffer(array.buffers()[1], f"i{width}", len(array) + 1, width * array.offset))


def has_offsets(type_: Any) -> bool:
    return type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def dictionaries_in(array: Any) -> list[Any]:
    """The entries of each dictionary, at any depth."""
    array = getattr(array, "storage", array)
    if isinstance(array, pa.DictionaryArray):
        return [array.dictionary]
    if isinstance(array, pa.StructArray):
        return [entries for at in range(array.type.num_fields) for entries in dictionaries_in(array.field(at))]
    return dictionaries_in(array.values) if hasattr(array, "values") else []


def in_runs(batches: Iterable[Any], most_rows: int, most_bytes: int) -> Iterator[list[Any]]:
    """Consecutive batches that make up to `most_bytes`, or one row. A run ends at each multiple of `most_rows`."""
    run: list[Any] = []
    size, rows_left = 0, most_rows
    for batch in batches:
        while len(batch):
            head, batch = batch.slice(0, rows_left), batch.slice(min(rows_left, len(batch)))
            # Each batch may hold its own copy of a whole dictionary.
            held = sum(entries.nbytes for column in head.columns for entries in dictionaries_in(column))
            for part, part_bytes in _halved(head, most_bytes):
                if run and size + held + part_bytes > most_bytes:
                    yield run
                    run, size = [], 0
                run.append(part)
                size += held + part_bytes
            if not (rows_left := rows_left - len(head)):
                yield run
                run, size, rows_left = [], 0, most_rows
    if run:
        yield run


def resized(batches: Iterable[Any], most_rows: int, most_bytes: int) -> Iterator[Any]:
    """Each of `in_runs` as one batch, if Arrow can join it."""
    for run in in_runs(batches, most_rows, most_bytes):
        # It cannot if the row groups' dictionaries together have more entries than their indices can count.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            run[:] = [pa.concat_batches(run)] if run[1:] else run
        run.reverse()
        while run:
            yield run.pop()


def plain_bytes(batch: Any) -> int:
    return sum(map(_plain_bytes, batch.columns))


def _halved(batch: Any, most_bytes: int) -> Iterator[tuple[Any, int]]:
    if (size := plain_bytes(batch)) <= most_bytes or len(batch) == 1:
        yield batch, size
    else:
        yield from _halved(batch.slice(0, len(batch) // 2), most_bytes)
        yield from _halved(batch.slice(len(batch) // 2), most_bytes)


def _plain_bytes(array: Any) -> int:
    """Arrow's `nbytes` counts the whole of a dictionary, or of the buffers behind views, in every slice."""
    type_, types = array.type, pa.types
    if is_fixed_width(type_):
        return 0 if types.is_null(type_) else len(array) * int(type_.bit_width) // 8
    if array.null_count == len(array):
        return 0
    if isinstance(array, pa.ExtensionArray):
        return _plain_bytes(array.storage)
    if types.is_dictionary(type_):
        if not has_offsets(type_.value_type):
            return len(array) * _plain_bytes(array.dictionary) // max(1, len(array.dictionary))
        return int(cell_bytes(array.dictionary)[stored_values(array.indices)[~null_mask(array.indices)]].sum())
    if types.is_string_view(type_) or types.is_binary_view(type_):
        # A view is four 32-bit words, of which the first is its length.
        views = np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * array.offset)
        return int(np.sum(views[::4], where=~null_mask(array), dtype=np.int64))
    if types.is_struct(type_):
        return sum(map(_plain_bytes, array.flatten()))
    if isinstance(array, pa.ListArray | pa.LargeListArray):
        first, last = array.offsets[0].as_py(), array.offsets[-1].as_py()
        return _plain_bytes(array.values.slice(first, last - first))
    return _plain_bytes(array.flatten()) if hasattr(type_, "value_field") else int(array.nbytes)
