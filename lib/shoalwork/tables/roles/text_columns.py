"""What a column of text really holds: words, or numbers, vectors or times that were stored as text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import as_floats
from shoalwork.tables.arrow.types import python_values
from shoalwork.tables.options import Code, ColumnFormat
from shoalwork.tables.parsing.words import GAPS, NUMBER
from shoalwork.tables.roles.by_name import Hint, hint_of, may_be_code
from shoalwork.tables.roles.by_values import counts_rows
from shoalwork.tables.schema import Column

_GLANCE = 64
_MOST_USUAL_CATEGORIES = 20


@dataclass(frozen=True)
class Content:
    format: ColumnFormat | None = None
    """None if the column is text."""
    values: list[Any] = field(default_factory=list)
    """The first batches, parsed."""
    remark: str = ""
    """Why a column that looks like numbers is text."""


def content_of(
    column: Column, head: Sequence[Batch], missing: Sequence[Code], is_named: bool, is_wanted: bool
) -> Content:
    """A column `is_wanted` as values, and never as text, if --numeric or --cyclic names it."""
    cells = [
        text.strip() for batch in head[:4] for text in python_values(batch.arrays[column.name].drop_null()[:_GLANCE])
    ]
    cells = [text for text in cells if text not in GAPS and text not in missing]
    likely = sum(
        bool(NUMBER.fullmatch(text) or text[0] in "[{" or (is_named and text[0].isdecimal())) for text in cells
    )
    # A text file's columns have been judged on all their rows.
    if not is_wanted and (2 * likely <= len(cells) or column.notation or column.is_categorical):
        return Content()
    from shoalwork.tables.parsing.columns import TextColumn
    from shoalwork.tables.parsing.typed import try_readings

    is_code = not is_wanted and may_be_code(column.name)
    values = try_readings(text := TextColumn(column.name, None, missing, is_code), head, with_clock=is_wanted)
    reading, strays, doubt = text.readings[0], text.strays, text.final_doubt()
    if reading.type is None or reading.type == "text":
        if doubt and (is_wanted or (doubt.is_number and (strays.fractions or not strays.cells or not strays.numbers))):
            raise InputError(doubt.message)
        if is_wanted:
            raise InputError(f"Column {column.name!r} holds text that is neither numbers nor times: {cells[:1]}.")
        is_mostly = 2 * strays.numbers >= strays.cells > 0 and not (is_code or strays.codes)
        return Content(remark=f"mostly numbers, but {strays.first}" if is_mostly and strays.first else "")
    if not is_wanted and (reading.name == "whole" or reading.type in ("time", "boolean")):
        # Digits are often stored as text to say that they are codes.
        has_zeros = reading.type == "number" and any(text[0] == "0" and text[1:] for text in cells)
        if (
            has_zeros
            or hint_of(column.name) not in (Hint.NONE, Hint.DATE)
            or (reading.type != "number" and not is_named)
        ):
            return Content()
        distinct = {value for own in values for value in own.to_pylist()} - {None}
        are_few = len(distinct) <= _MOST_USUAL_CATEGORIES
        if are_few or (reading.type == "number" and _are_codes(values)):
            return Content(
                remark="whole numbers stored as text, which --numeric would use" * (reading.type == "number")
            )
    return Content(ColumnFormat(reading.type, reading.name), values)


def _are_codes(values: Sequence[Any]) -> bool:
    """Whether whole numbers count rows, or are long and all about as long as each other."""
    numbers = np.concatenate([as_floats(array) for array in values])
    return counts_rows([numbers]) or bool(100 <= np.nanmin(numbers) > np.nanmax(numbers) / 10)
