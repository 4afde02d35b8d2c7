"""The unit in which rows are read: a few columns of consecutive rows, as Arrow arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.tables.arrow.types import python_values


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file, decoded to Arrow arrays.

    Unlike Arrow's `RecordBatch`, it knows where its rows came from, so that an error can point at one.
    """

    n_rows: int
    arrays: Mapping[str, Any]
    """An Arrow array of length `n_rows` for each column, by its name in the table. A column that the file lacks is
    left out, so there may be none.
    """
    origin: str
    """What messages call the file."""
    first_row: int
    """The position of the batch's first row in that file."""

    def describe_row(self, row: int) -> str:
        """Describe, for a message, where the batch's `row`-th row is in its file."""
        return describe_file_row(self.origin, self.first_row + row)

    def array_as(self, name: str, type_: Any) -> Any:
        """Return a column cast to `type_`, the type that it has across all files; all nulls if this file lacks it."""
        if name not in self.arrays:
            return pa.nulls(self.n_rows, type_)
        try:
            return self.arrays[name].cast(type_)
        except pa.ArrowException as error:
            if pa.types.is_string(type_):
                values = python_values(self.arrays[name])
                return pa.array([None if value is None else str(value) for value in values], type_)
            raise InputError(
                f"Column {name!r} cannot be copied exactly, because the files give it different types: {error}. "
                "Make the files agree, or choose other columns with --keep."
            ) from None


def describe_file_row(origin: str, row: int) -> str:
    """Describe a row of the file `origin`, for a message."""
    return f"row {row} (counting from 0) of {origin}"
