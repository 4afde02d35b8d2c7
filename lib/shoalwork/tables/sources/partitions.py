"""Partition keys: columns whose value is the same throughout a file, and is not stored in it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa

from shoalwork.tables.literals import literal
from shoalwork.tables.sources.files import InputFile

PARTITION_FOLDERS = r"(/[^/=]+=[^/]*)*"
"""A pattern for any run of folders such as `/year=2024/month=12`."""


def with_typed_keys(files: Sequence[InputFile], text_keys: Collection[str] = ()) -> list[InputFile]:
    """Parse the values of partition folders (`month=12`) as numbers or dates.

    A key stays text if it is in `text_keys`, or unless all its values parse alike; `007` does not parse.
    """
    key_types: defaultdict[str, set[type]] = defaultdict(set)
    for file in files:
        for key, value in file.partition.items():
            if value is not None and file.logical_names is None:
                key_types[key].add(type(literal(value)))
    typed = {
        key: types
        for key, types in key_types.items()
        if key not in text_keys and (len(types) == 1 or types == {int, float})
    }

    def value_of(key: str, text: str | None) -> Any:
        return text if text is None or key not in typed else float(text) if float in typed[key] else literal(text)

    return [
        replace(file, partition={key: value_of(key, text) for key, text in file.partition.items()})
        if typed and file.logical_names is None
        else file
        for file in files
    ]


def partition_type(value: Any) -> Any:
    """Return the Arrow type for a partition key's Python value."""
    if isinstance(value, Decimal):
        return pa.decimal128(38, max(0, -int(value.as_tuple().exponent)))
    # Arrow's own inference imports pandas.
    return {str: pa.string(), int: pa.int64(), float: pa.float64()}.get(type(value)) or pa.scalar(value).type


def partition_array(file: InputFile, name: str, n_rows: int) -> Any:
    """Return the file's value for the partition key `name`, as an Arrow array of `n_rows` copies."""
    value = file.partition[name]
    return pa.nulls(n_rows) if value is None else pa.repeat(pa.scalar(value, partition_type(value)), n_rows)
