"""A quick look at a table's values: all of a small table, and the first rows of a large one."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoalwork.tables.arrow.numbers import as_floats, code_mask
from shoalwork.tables.arrow.types import Kind, kind_of
from shoalwork.tables.features.blocks import first_batches
from shoalwork.tables.table import Table


@dataclass(frozen=True)
class Census:
    n_rows: int
    present: Counter[str]
    constant: set[str]


def take_census(table: Table) -> Census:
    # Text would be read only to count its nulls, which the footers may have done.
    texts = (
        name
        for name, column in table.columns.items()
        if column.kind in (Kind.TEXT, Kind.OTHER) and not (column.missing or column.is_partition)
    )
    counted = {name: count for name in texts if (count := table.footer_count(name)) is not None}
    names, n_rows, present = [name for name in table.columns if name not in counted], 0, Counter(counted)
    extremes: defaultdict[str, set[Any]] = defaultdict(set)
    width = len(table.columns) + sum(256 for column in table.columns.values() if column.kind is Kind.VECTOR)
    for batch in first_batches(table, names, width, 2 * width):
        for name, array in batch.arrays.items():
            if kind_of(array.type) is Kind.NUMBER:
                values = as_floats(array)
                values = values[~np.isnan(values) & ~code_mask(values, table.columns[name].missing or ())]
                extremes[name].update((values.min(), values.max()) if len(values) else ())
                present[name] += len(values)
            else:
                present[name] += len(array) - array.null_count
        n_rows += batch.n_rows
    return Census(n_rows, present, {name for name, values in extremes.items() if len(values) == 1})
