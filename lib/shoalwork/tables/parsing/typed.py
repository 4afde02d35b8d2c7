"""Text in a typed source, such as Parquet or a frame, that really holds numbers, vectors or times."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.options import ColumnFormat
from shoalwork.tables.parsing.columns import TextColumn, settle_ambiguities
from shoalwork.tables.parsing.readings import CLOCK_READINGS, READINGS, trimmed, without_words

_NOUNS = {"number": "numbers", "boolean": "numbers", "time": "times", "vector": "lists of numbers"}


def try_readings(column: TextColumn, head: Sequence[Batch], with_clock: bool) -> list[Any]:
    """Settle `column` on the reading that suits its first rows, and return their values."""
    if with_clock:
        column.rule_out("utc")
        column.readings[-1:-1] = CLOCK_READINGS
    while True:
        column.begin_pass()
        left = len(column.readings)
        values = [column.read(_cells(batch.arrays[column.name]), batch.origin, batch.first_row) for batch in head]
        settle_ambiguities([column], ",")
        if len(column.readings) == left:
            return values


def parse(name: str, format_: ColumnFormat, batch: Batch) -> Any:
    """A batch's text as the values that a feature takes."""
    cells = without_words(_cells(batch.arrays[name]), [code for code in format_.missing if isinstance(code, str)])
    if (values := _read(cells, format_)) is not None:
        return values
    row = bisect_left(range(len(cells)), True, key=lambda last: _read(cells[: last + 1], format_) is None)
    raise InputError(
        f"Column {name!r} is taken as {_NOUNS[format_.type]}, but holds {cells[row].as_py()[:40]!r} in "
        f"{batch.place(row)}. Mend such cells, or name them in --missing-values."
    )


def _cells(array: Any) -> Any:
    return trimmed(array.cast(pa.string()))


def _read(cells: Any, format_: ColumnFormat) -> Any:
    # A reading with a rival is used only if it is the column's own, so that no batch is read another way.
    notation = "point" if format_.notation in (None, "whole") else format_.notation
    types = ("number", "boolean") if format_.type in ("number", "boolean") else (format_.type,)
    readings = sorted((*READINGS, *CLOCK_READINGS), key=lambda reading: reading.name != notation)
    for reading in readings:
        if reading.type in types and (not reading.rival or reading.name == notation):
            with suppress(pa.ArrowInvalid):
                return reading.read(cells)
    return None
