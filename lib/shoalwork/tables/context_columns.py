"""Columns that are read for a few rows only, to describe them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch_bytes import is_fixed_width
from shoalwork.tables.arrow.numbers import arrow_array
from shoalwork.tables.arrow.types import Kind, kind_of, python_values
from shoalwork.tables.features.blocks import block_batches
from shoalwork.tables.roles.by_name import Hint, hint_of
from shoalwork.tables.roles.judging import ANSWER, PARTITION, TEXT, UNLISTED
from shoalwork.tables.roles.selection import Selection
from shoalwork.tables.table import BlockSpec, Table

ContextValues = dict[str, list[Any]]

SHOWN_CHARACTERS = 60
_MOST_CATEGORICAL = 8
_MOST_VALUES = 200
_FEWEST_ROWS_PER_VALUE = 5


def categorical_columns(table: Table, selection: Selection) -> list[str]:
    """Categories among the features, and other text with few values. Names and free text are never among them."""
    texts = [name for name, reason in selection.left_out.items() if reason in (TEXT, UNLISTED, PARTITION, ANSWER)]
    columns = [table.columns[name] for name in texts[:64]]
    head = table.head([own.name for own in columns if own.kind is Kind.TEXT or own.is_partition])
    found = [feature.name for feature in selection.features if feature.kind == "category"]
    for name, batches in head.items():
        values = [value for batch in batches for value in python_values(batch.arrays[name])]
        few = 0 < len(set(values)) <= min(_MOST_VALUES, len(values) / _FEWEST_ROWS_PER_VALUE)
        if (few and hint_of(name) is not Hint.KEY) or table.columns[name].is_partition:
            found.append(name)
    return found[:_MOST_CATEGORICAL]


def read_context(span: BlockSpec, names: Sequence[str], picks: Array) -> ContextValues:
    """The values in the span's rows `picks`, which are in rising order. Long ones are cut to what is shown."""
    sides: ContextValues = {name: [] for name in names}
    done = 0
    for batch in block_batches(span, names, 16 * len(names)) if names and len(picks) else ():
        own = picks[slice(*np.searchsorted(picks, [done, done + batch.n_rows]))] - done
        for name, values in sides.items():
            values += (
                _shortened(batch.arrays[name].take(arrow_array(own))) if name in batch.arrays else [None] * len(own)
            )
        done += batch.n_rows
    return sides


def _shortened(array: Any) -> list[Any]:
    if is_fixed_width(array.type):
        return python_values(array)
    if kind_of(array.type) is Kind.VECTOR:
        import pyarrow.compute as pc

        array = pc.list_slice(array, 0, SHOWN_CHARACTERS // len("0, ") + 1, return_fixed_size_list=False)
    values = (value[:SHOWN_CHARACTERS] if isinstance(value, bytes) else value for value in python_values(array))
    return [None if value is None else str(value)[:SHOWN_CHARACTERS] for value in values]
