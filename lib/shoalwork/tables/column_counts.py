"""Counts of present values, and constant columns: over all of a small table, or the first rows of a large one."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoalwork.tables.arrow.numbers import as_floats, code_mask
from shoalwork.tables.arrow.types import Kind, kind_of
from shoalwork.tables.features.blocks import first_batches
from shoalwork.tables.table import Table


@dataclass(frozen=True)
class ColumnCounts:
    """What a quick scan found out about a table's columns."""

    n_rows: int
    """The number of rows that were scanned."""
    n_present: Counter[str]
    """Each column's count of values that are not missing. Where the footers gave it, it covers the whole table."""
    constant: set[str]
    """The numeric columns that have just one distinct value in the scanned rows."""


def count_columns(table: Table) -> ColumnCounts:
    """Scan as many rows as a preview does, counting each column's values and finding the constant columns."""
    # Text would be read only to count its nulls, which the footers may have done.
    texts = (
        name
        for name, column in table.columns.items()
        if column.kind in (Kind.TEXT, Kind.OTHER) and not (column.missing or column.is_partition)
    )
    footer_counts = {name: count for name in texts if (count := table.footer_count(name)) is not None}
    names, n_rows, present = [name for name in table.columns if name not in footer_counts], 0, Counter(footer_counts)
    extremes: defaultdict[str, set[Any]] = defaultdict(set)
    row_width = len(table.columns) + sum(256 for column in table.columns.values() if column.kind is Kind.VECTOR)
    for batch in first_batches(table, names, row_width, 2 * row_width):
        for name, array in batch.arrays.items():
            if kind_of(array.type) is Kind.NUMBER:
                values = as_floats(array)
                values = values[~np.isnan(values) & ~code_mask(values, table.columns[name].missing or ())]
                extremes[name].update((values.min(), values.max()) if len(values) else ())
                present[name] += len(values)
            else:
                present[name] += len(array) - array.null_count
        n_rows += batch.n_rows
    return ColumnCounts(n_rows, present, {name for name, values in extremes.items() if len(values) == 1})
