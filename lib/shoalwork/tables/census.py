"""A quick look at a table's values: all of a small table, and the first rows of a large one."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoalwork.tables.arrow_types import Kind, kind_of
from shoalwork.tables.numbers import as_floats, code_mask
from shoalwork.tables.reading import MOST_PREVIEW_VALUES, span_batches
from shoalwork.tables.table import Table


@dataclass(frozen=True)
class Census:
    rows: int
    present: Counter[str]
    constant: set[str]


def take_census(table: Table) -> Census:
    names, rows = list(table.columns), 0
    present: Counter[str] = Counter()
    extremes: defaultdict[str, set[Any]] = defaultdict(set)
    width = len(names) + sum(256 for column in table.columns.values() if column.kind is Kind.VECTOR)
    for batch in (batch for span in table.spans(names, 8 * width) for batch in span_batches(span, names, 2 * width)):
        for name, array in batch.arrays.items():
            if kind_of(array.type) is Kind.NUMBER:
                values = as_floats(array)
                values = values[~np.isnan(values) & ~code_mask(values, table.columns[name].missing or ())]
                extremes[name].update((values.min(), values.max()) if len(values) else ())
                present[name] += len(values)
            else:
                present[name] += len(array) - array.null_count
        rows += batch.rows
        if rows * width > MOST_PREVIEW_VALUES:
            break
    return Census(rows, present, {name for name, values in extremes.items() if len(values) == 1})
