"""Arrow record batches, cut and joined by the bytes that their values really take."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from shoalwork.tables.arrow.numbers import list_values, null_mask, stored_values

_BATCH_BYTES, _COLUMN_BYTES = 2**24, 2**16


def batch_bytes(n_columns: int) -> int:
    """Return the most bytes that a batch should take. Each column costs Python time, so a wide table gets more."""
    return max(_BATCH_BYTES, _COLUMN_BYTES * n_columns)


def is_fixed_width(type_: Any) -> bool:
    """Whether the Arrow type is primitive, decimal or null, so that all its values have one size."""
    return bool(pa.types.is_primitive(type_) or pa.types.is_decimal(type_) or pa.types.is_null(type_))


def cell_bytes(array: Any) -> Any:
    """Return the length in bytes of each value of a string or binary array, shape `(len(array),)`."""
    offset_bytes = 8 if array.type in (pa.large_string(), pa.large_binary()) else 4
    return np.diff(np.frombuffer(array.buffers()[1], f"i{offset_bytes}", len(array) + 1, offset_bytes * array.offset))


def has_offsets(type_: Any) -> bool:
    """Whether this is a string or binary type with an offsets buffer, as `cell_bytes` needs."""
    return type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def dictionaries_in(array: Any) -> list[Any]:
    """Return the array of entries of each dictionary in `array`, at any depth of nesting."""
    array = getattr(array, "storage", array)
    if isinstance(array, pa.DictionaryArray):
        return [array.dictionary]
    if isinstance(array, pa.StructArray):
        return [entries for index in range(array.type.num_fields) for entries in dictionaries_in(array.field(index))]
    return dictionaries_in(array.values) if hasattr(array, "values") else []


def group_batches(batches: Iterable[Any], max_rows: int, max_bytes: int) -> Iterator[list[Any]]:
    """Regroup record batches into lists of consecutive slices, without copying.

    A list takes at most `max_bytes`, unless it is a single row. One also ends at each multiple of `max_rows` rows,
    counted from the start of the stream.
    """
    run: list[Any] = []
    n_bytes, rows_left = 0, max_rows
    for batch in batches:
        while len(batch):
            head, batch = batch.slice(0, rows_left), batch.slice(min(rows_left, len(batch)))
            # Each batch may hold its own copy of a whole dictionary.
            dictionary_bytes = sum(entries.nbytes for column in head.columns for entries in dictionaries_in(column))
            for part, part_bytes in _split_to_fit(head, max_bytes):
                if run and n_bytes + dictionary_bytes + part_bytes > max_bytes:
                    yield run
                    run, n_bytes = [], 0
                run.append(part)
                n_bytes += dictionary_bytes + part_bytes
            if not (rows_left := rows_left - len(head)):
                yield run
                run, n_bytes, rows_left = [], 0, max_rows
    if run:
        yield run


def resize_batches(batches: Iterable[Any], max_rows: int, max_bytes: int) -> Iterator[Any]:
    """Cut and join record batches to at most `max_rows` and `max_bytes` each, as `group_batches` groups them.

    A group that Arrow cannot concatenate comes as several batches.
    """
    for run in group_batches(batches, max_rows, max_bytes):
        # It cannot if the row groups' dictionaries together have more entries than their indices can count.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            run[:] = [pa.concat_batches(run)] if run[1:] else run
        run.reverse()
        while run:
            yield run.pop()


def plain_bytes(batch: Any) -> int:
    """Return the size of a record batch's values once its dictionaries and views are expanded."""
    return sum(map(_plain_bytes, batch.columns))


def _split_to_fit(batch: Any, max_bytes: int) -> Iterator[tuple[Any, int]]:
    """Halve a batch until each part fits `max_bytes` or is one row. Yield (part, its size in bytes)."""
    if (n_bytes := plain_bytes(batch)) <= max_bytes or len(batch) == 1:
        yield batch, n_bytes
    else:
        yield from _split_to_fit(batch.slice(0, len(batch) // 2), max_bytes)
        yield from _split_to_fit(batch.slice(len(batch) // 2), max_bytes)


def _plain_bytes(array: Any) -> int:
    """Return the expanded size of an array's values.

    Arrow's `nbytes` counts the whole of a dictionary, or of the buffers behind views, in every slice.
    """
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
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _plain_bytes(list_values(array))
    return _plain_bytes(array.flatten()) if hasattr(type_, "value_field") else int(array.nbytes)
