"""Some consecutive rows of one file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.tables.arrow.types import python_values


@dataclass(frozen=True)
class Batch:
    n_rows: int
    arrays: Mapping[str, Any]
    origin: str
    first_row: int

    def place(self, row: int) -> str:
        return place_in(self.origin, self.first_row + row)

    def array_as(self, name: str, type_: Any) -> Any:
        """A column in the type that it has across all files, with nulls if this file lacks it."""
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


def place_in(origin: str, row: int) -> str:
    return f"row {row} (counting from 0) of {origin}"
