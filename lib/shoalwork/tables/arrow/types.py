"""Reducing Arrow's many types to the few plain ones that the rest of the code handles.

A plain type is one that is not a dictionary, a run-end encoding, a view, an extension or a Spark ML vector.
"""

import json
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shoalwork.errors import InputError
from shoalwork.tables.arrow.numbers import arrow_array, as_floats, list_lengths, null_mask, stored_values

MAX_ENCODED_COLUMNS = 50_000
PERIOD, INTERVAL = "pandas.period", "pandas.interval"
_NUMBER_IDS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "?bhiqBHIQefd"}  # asked of every column, often
_SPARK_VECTOR_FIELDS = ["type", "size", "indices", "values"]


class Kind(Enum):
    """The broad class of a column's values. Each member's value is what messages call it."""

    NUMBER = "numbers"
    VECTOR = "lists of numbers"
    TEXT = "text"
    TIME = "timestamps"
    EMPTY = "empty"
    OTHER = "neither numbers nor text"


def kind_of(type_: Any) -> Kind:
    """Classify a plain Arrow type. Booleans are numbers, and dates and durations are times."""
    types = pa.types
    if type_.id in _NUMBER_IDS or types.is_decimal(type_):
        return Kind.NUMBER
    if types.is_string(type_) or types.is_large_string(type_):
        return Kind.TEXT
    if types.is_temporal(type_) and not types.is_interval(type_):
        return Kind.TIME
    if types.is_list(type_) or types.is_large_list(type_) or types.is_fixed_size_list(type_):
        return {Kind.NUMBER: Kind.VECTOR, Kind.EMPTY: Kind.EMPTY}.get(kind_of(type_.value_type), Kind.OTHER)
    return Kind.EMPTY if types.is_null(type_) else Kind.OTHER


def extension_of(field: Any) -> str | None:
    """Return the name of the field's extension type, or None. One that is not registered shows only in metadata."""
    if isinstance(field.type, pa.BaseExtensionType):
        return str(field.type.extension_name)
    return (field.metadata or {}).get(b"ARROW:extension:name", b"").decode() or None


def storage_type(type_: Any) -> Any:
    """Return the type that underlies an extension type, or any other type unchanged."""
    return type_.storage_type if isinstance(type_, pa.BaseExtensionType) else type_


def is_spark_vector(type_: Any) -> bool:
    """Whether this is the struct in which Spark ML stores a dense or sparse vector."""
    return bool(pa.types.is_struct(type_) and type_.names == _SPARK_VECTOR_FIELDS)


def plain_type(field: Any) -> Any:
    """Return the plain type that an array of this field is converted to for reading."""
    type_, types = storage_type(field.type), pa.types
    if types.is_int64(type_) and extension_of(field) == PERIOD:
        return pa.timestamp("us")
    if types.is_primitive(type_):
        return type_
    if types.is_dictionary(type_) or types.is_run_end_encoded(type_):
        return plain_type(pa.field("", type_.value_type))
    if types.is_string_view(type_) or types.is_binary_view(type_):
        return pa.large_string() if types.is_string_view(type_) else pa.large_binary()
    if types.is_list_view(type_) or types.is_large_list_view(type_):
        return pa.large_list(type_.value_type)
    return pa.large_list(pa.float64()) if is_spark_vector(type_) else type_


def to_plain(array: Any, field: Any) -> Any:
    """Convert an array of `field` to its plain type. A pandas period becomes the time at which it starts."""
    if (target := plain_type(field)) == array.type:
        return array
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    if extension_of(field) == PERIOD:
        return _period_starts(array, field)
    if pa.types.is_dictionary(array.type):
        return to_plain(array.dictionary, pa.field("", array.type.value_type)).take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        return to_plain(pc.run_end_decode(array), pa.field("", array.type.value_type))
    if is_spark_vector(array.type):
        return _dense_vectors(array, field.name)
    if pa.types.is_list_view(array.type) or pa.types.is_large_list_view(array.type):
        return _list_array(np.where(null_mask(array), -1, stored_values(array.sizes)), array.flatten())
    return array.cast(target)


def storable_field(field: Any) -> Any:
    """Return the field in a type that a scratch Parquet file can hold. What Parquet has no type for becomes text."""
    type_ = field.type
    if kind_of(type_) is not Kind.OTHER or extension_of(field) == PERIOD:
        return field
    if pa.types.is_dictionary(type_) and kind_of(type_.value_type) is Kind.TEXT:
        return field
    if extension_of(field) != INTERVAL and not is_spark_vector(type_):
        field = pa.field(field.name, plain_type(field))
    with suppress(pa.ArrowException), pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])):
        return field
    return pa.field(field.name, pa.large_string())


def storable(column: Any, field: Any, type_: Any) -> Any:
    """Convert a chunked array of `field` to `type_`, the type that `storable_field` chose."""
    if column.type == type_:
        return column
    if plain_type(field) == type_:
        return pa.chunked_array([to_plain(chunk, field) for chunk in column.chunks], type_)
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], type_)


def python_values(array: Any) -> list[Any]:
    """Convert an array to Python values, for display.

    If Python cannot hold one of them, such as invalid UTF-8 or the year 10,000, they are all given as text.
    """
    try:
        return list(array.to_pylist())
    except ValueError, OverflowError:
        text = array if kind_of(array.type) is Kind.TEXT else array.cast(pa.large_string())
        return [value and value.decode(errors="replace") for value in text.cast(pa.large_binary()).to_pylist()]


def _list_array(lengths: Any, values: Any) -> Any:
    """Cut flat `values` into a list array with these `lengths`, where -1 makes a null."""
    offsets = arrow_array(np.cumsum(np.maximum(np.insert(lengths, 0, 0), 0), dtype=np.int64))
    return pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(lengths < 0))


def _period_starts(ordinals: Any, field: Any) -> Any:
    import pandas as pd

    is_registered = isinstance(field.type, pa.BaseExtensionType)
    frequency = field.type.freq if is_registered else json.loads(field.metadata[b"ARROW:extension:metadata"])["freq"]
    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(pd.NaT.value).to_numpy(), freq=frequency)
    return pa.array(periods.to_timestamp()).cast(pa.timestamp("us"), safe=False)


def _dense_vectors(vectors: Any, name: str) -> Any:
    """Convert Spark ML vectors to lists of floats.

    Spark stores each row as dense (type 1), or as a size with the indices and values that are not zero (type 0).
    """
    type_, size, indices, values = vectors.flatten()
    is_sparse, counts = as_floats(type_) == 0, list_lengths(values)
    lengths = np.where(is_sparse, np.nan_to_num(as_floats(size)), counts).astype(np.int64)
    if lengths.max(initial=0) > MAX_ENCODED_COLUMNS:
        raise InputError(
            f"Column {name!r} holds vectors of {lengths.max():,} numbers, over the limit of {MAX_ENCODED_COLUMNS:,}. "
            "Leave it out with --exclude."
        )
    counts, dense_lengths = np.maximum(counts, 0), np.maximum(lengths, 0)
    rows = np.repeat(np.arange(len(vectors)), counts)
    columns = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    sparse_indices = stored_values(indices.filter(pa.array(is_sparse)).flatten())
    if len(sparse_indices) == is_sparse[rows].sum():
        columns[is_sparse[rows]] = sparse_indices
    if len(sparse_indices) != is_sparse[rows].sum() or ((columns < 0) | (columns >= dense_lengths[rows])).any():
        raise InputError(f"Column {name!r} holds a sparse vector whose indices do not fit its size or its values.")
    dense = np.zeros(dense_lengths.sum())
    dense[(np.cumsum(dense_lengths) - dense_lengths)[rows] + columns] = as_floats(values.flatten())
    return _list_array(lengths, arrow_array(dense))
