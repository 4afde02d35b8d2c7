"""Parsing the string columns of a typed source, such as Parquet or a frame, that hold numbers, vectors or times."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.options import ColumnFormat
from shoalwork.tables.parsing.parsers import CLOCK_PARSERS, PARSERS, nullify_tokens, trim_cells
from shoalwork.tables.parsing.type_inference import TextColumn, resolve_ambiguities

_TYPE_NOUNS = {"number": "numbers", "boolean": "numbers", "time": "times", "vector": "lists of numbers"}


def infer_parser(column: TextColumn, head: Sequence[Batch], with_clock: bool) -> list[Any]:
    """Narrow `column` down to the parser that suits its first batches, `head`, and return their values.

    With `with_clock`, zoned timestamps are taken as wall-clock times, and times of day are accepted too.
    """
    if with_clock:
        column.rule_out("utc")
        column.parsers[-1:-1] = CLOCK_PARSERS
    while True:
        column.begin_pass()
        n_parsers = len(column.parsers)
        values = [
            column.parse(_trimmed_strings(batch.arrays[column.name]), batch.origin, batch.first_row) for batch in head
        ]
        resolve_ambiguities([column], ",")
        if len(column.parsers) == n_parsers:
            return values


def parse_string_column(name: str, format_: ColumnFormat, batch: Batch) -> Any:
    """Parse the string column `name` of `batch` as `format_` says, or raise an error that names the first bad cell."""
    cells = nullify_tokens(
        _trimmed_strings(batch.arrays[name]), [code for code in format_.missing if isinstance(code, str)]
    )
    if (values := _try_parsers(cells, format_)) is not None:
        return values
    row = bisect_left(range(len(cells)), True, key=lambda last: _try_parsers(cells[: last + 1], format_) is None)
    raise InputError(
        f"Column {name!r} is taken as {_TYPE_NOUNS[format_.type]}, but holds {cells[row].as_py()[:40]!r} in "
        f"{batch.describe_row(row)}. Mend such cells, or name them in --missing-values."
    )


def _trimmed_strings(array: Any) -> Any:
    return trim_cells(array.cast(pa.string()))


def _try_parsers(cells: Any, format_: ColumnFormat) -> Any:
    """Return the values from the first parser of the format's type that accepts `cells`, or None if none does."""
    # A parser with an alternative is used only if it is the column's notation, so that all batches are parsed alike.
    notation = "point" if format_.notation in (None, "whole") else format_.notation
    types = ("number", "boolean") if format_.type in ("number", "boolean") else (format_.type,)
    parsers = sorted((*PARSERS, *CLOCK_PARSERS), key=lambda parser: parser.name != notation)
    for parser in parsers:
        if parser.type in types and (not parser.alternative or parser.name == notation):
            with suppress(pa.ArrowInvalid):
                return parser.parse(cells)
    return None
