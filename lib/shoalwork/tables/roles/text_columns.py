"""Inferring what a column of text holds: words, or numbers, vectors or times that were stored as text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.numbers import as_floats
from shoalwork.tables.arrow.types import python_values
from shoalwork.tables.options import Code, ColumnFormat
from shoalwork.tables.parsing.tokens import MISSING_TOKENS, NUMBER
from shoalwork.tables.roles.by_name import NameHint, may_be_code, name_hint
from shoalwork.tables.roles.by_values import is_row_counter
from shoalwork.tables.schema import Column

_SAMPLE_CELLS_PER_BATCH = 64
_MAX_TYPICAL_CATEGORIES = 20


@dataclass(frozen=True)
class TextContent:
    """What a column of text turned out to hold."""

    format: ColumnFormat | None = None
    """None if the column is text."""
    values: list[Any] = field(default_factory=list)
    """The first batches, parsed."""
    remark: str = ""
    """Why a column that looks like numbers is text."""


def infer_text_content(
    column: Column, head: Sequence[Batch], missing: Sequence[Code], is_explicit: bool, must_parse: bool
) -> TextContent:
    """Infer from its first batches, `head`, whether a column of text should be parsed, and how.

    Parameters
    ----------
    is_explicit : bool
        Whether the user named the column as a feature. Only then may it be parsed as times or booleans.
    must_parse : bool
        Whether --numeric or --cyclic names it. It is then an error if the column is plain text.
    """
    cells = [
        text.strip()
        for batch in head[:4]
        for text in python_values(batch.arrays[column.name].drop_null()[:_SAMPLE_CELLS_PER_BATCH])
    ]
    cells = [text for text in cells if text not in MISSING_TOKENS and text not in missing]
    n_parsable = sum(
        bool(NUMBER.fullmatch(text) or text[0] in "[{" or (is_explicit and text[0].isdecimal())) for text in cells
    )
    # A text file's columns have been judged on all their rows.
    if not must_parse and (2 * n_parsable <= len(cells) or column.notation or column.is_categorical):
        return TextContent()
    from shoalwork.tables.parsing.string_columns import infer_parser
    from shoalwork.tables.parsing.type_inference import TextColumn

    is_code = not must_parse and may_be_code(column.name)
    values = infer_parser(text_column := TextColumn(column.name, None, missing, is_code), head, with_clock=must_parse)
    parser, stats, problem = text_column.parsers[0], text_column.numeric_stats, text_column.final_problem()
    if parser.type is None or parser.type == "text":
        if problem and (
            must_parse or (problem.is_number and (stats.n_fractional or not stats.n_cells or not stats.n_numbers))
        ):
            raise InputError(problem.message)
        if must_parse:
            raise InputError(f"Column {column.name!r} holds text that is neither numbers nor times: {cells[:1]}.")
        is_mostly_numeric = 2 * stats.n_numbers >= stats.n_cells > 0 and not (is_code or stats.n_codes)
        return TextContent(
            remark=f"mostly numbers, but {stats.first_invalid}" if is_mostly_numeric and stats.first_invalid else ""
        )
    if not must_parse and (parser.name == "whole" or parser.type in ("time", "boolean")):
        # Digits are often stored as text to say that they are codes.
        has_leading_zeros = parser.type == "number" and any(text[0] == "0" and text[1:] for text in cells)
        if (
            has_leading_zeros
            or name_hint(column.name) not in (NameHint.NONE, NameHint.DATE)
            or (parser.type != "number" and not is_explicit)
        ):
            return TextContent()
        distinct = {value for array in values for value in array.to_pylist()} - {None}
        are_few = len(distinct) <= _MAX_TYPICAL_CATEGORIES
        if are_few or (parser.type == "number" and _are_codes(values)):
            return TextContent(
                remark="whole numbers stored as text, which --numeric would use" * (parser.type == "number")
            )
    return TextContent(ColumnFormat(parser.type, parser.name), values)


def _are_codes(values: Sequence[Any]) -> bool:
    """Whether integers count rows, or are long and all about as long as each other."""
    numbers = np.concatenate([as_floats(array) for array in values])
    return is_row_counter([numbers]) or bool(100 <= np.nanmin(numbers) > np.nanmax(numbers) / 10)
