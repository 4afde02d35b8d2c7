"""Context columns: input columns that are read for a few rows only, to describe those rows to the user."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch_bytes import is_fixed_width
from shoalwork.tables.arrow.numbers import arrow_array
from shoalwork.tables.arrow.types import Kind, kind_of, python_values
from shoalwork.tables.features.blocks import block_batches
from shoalwork.tables.roles.by_name import NameHint, name_hint
from shoalwork.tables.roles.column_role import PARTITION, TARGET, TEXT, TRUTH, UNLISTED
from shoalwork.tables.roles.selection import Selection
from shoalwork.tables.table import BlockSpec, Table

ContextValues = dict[str, list[Any]]

SHOWN_CHARACTERS = 60
_MAX_CATEGORICAL_COLUMNS = 8
_MAX_DISTINCT_VALUES = 200
_MIN_ROWS_PER_VALUE = 5


def categorical_columns(table: Table, selection: Selection) -> list[str]:
    """Choose up to eight columns whose values can describe clusters.

    They are categorical features, partition keys, and unused text with few distinct values. Names and free text are
    never among them.
    """
    texts = [
        name for name, reason in selection.left_out.items() if reason in (TEXT, UNLISTED, PARTITION, TARGET, TRUTH)
    ]
    columns = [table.columns[name] for name in texts[:64]]
    head = table.head([column.name for column in columns if column.kind is Kind.TEXT or column.is_partition])
    chosen = [feature.name for feature in selection.features if feature.kind == "category"]
    for name, batches in head.items():
        values = [value for batch in batches for value in python_values(batch.arrays[name])]
        has_few_values = 0 < len(set(values)) <= min(_MAX_DISTINCT_VALUES, len(values) / _MIN_ROWS_PER_VALUE)
        if (has_few_values and name_hint(name) is not NameHint.KEY) or table.columns[name].is_partition:
            chosen.append(name)
    return chosen[:_MAX_CATEGORICAL_COLUMNS]


def read_context(spec: BlockSpec, names: Sequence[str], indices: Array, is_whole: bool = False) -> ContextValues:
    """Read the columns `names` at a few rows of a block, as Python values.

    Parameters
    ----------
    indices : (n_indices,)
        Row positions within the block, in increasing order.
    is_whole : bool
        Whether to keep all of a long value, and not just what the report shows.

    Returns
    -------
    For each column, a list of `n_indices` values; None where a file lacks the column.
    """
    context: ContextValues = {name: [] for name in names}
    offset = 0
    for batch in block_batches(spec, names, 16 * len(names)) if names and len(indices) else ():
        batch_indices = indices[slice(*np.searchsorted(indices, [offset, offset + batch.n_rows]))] - offset
        for name, values in context.items():
            values += (
                (python_values if is_whole else _display_values)(batch.arrays[name].take(arrow_array(batch_indices)))
                if name in batch.arrays
                else [None] * len(batch_indices)
            )
        offset += batch.n_rows
    return context


def _display_values(array: Any) -> list[Any]:
    """Convert to Python values; all but fixed-width ones become text of at most `SHOWN_CHARACTERS`."""
    if is_fixed_width(array.type):
        return python_values(array)
    if kind_of(array.type) is Kind.VECTOR:
        import pyarrow.compute as pc

        array = pc.list_slice(array, 0, SHOWN_CHARACTERS // len("0, ") + 1, return_fixed_size_list=False)
    values = (value[:SHOWN_CHARACTERS] if isinstance(value, bytes) else value for value in python_values(array))
    return [None if value is None else str(value)[:SHOWN_CHARACTERS] for value in values]
