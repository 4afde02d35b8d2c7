"""Counting the rows of each known class in each cluster, for `--truth`."""

from collections import Counter

import numpy as np
import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.types import python_values
from shoalwork.tables.features.blocks import block_batches
from shoalwork.tables.table import BlockSpec

type ClassCounts = Counter[tuple[str, int]]
"""The number of rows by class and cluster."""

MAX_CLASSES = 100_000


def count_classes(spec: BlockSpec, name: str, labels: Array, valid: Array | None) -> ClassCounts:
    """Count a block's rows by the column `name` and by `labels`. Rows that lack either are left out."""
    import pyarrow.compute as pc

    counts: ClassCounts = Counter()
    stop = 0
    for batch in block_batches(spec, [name], 16):
        rows = slice(stop, stop := stop + batch.n_rows)
        if name not in batch.arrays:
            continue
        array = batch.arrays[name]
        array = array.cast("float32") if pa.types.is_float16(array.type) else array  # Arrow cannot hash those
        values = pc.unique(array)
        classes = [_class_name(value) for value in python_values(values)]
        codes = pc.index_in(array, value_set=values).to_numpy().astype(np.int64)
        keys = (codes << 32 | (labels[rows] + 1))[slice(None) if valid is None else valid[rows]]
        for key, count in zip(*(part.tolist() for part in np.unique(keys, return_counts=True)), strict=True):
            if class_ := classes[key >> 32]:
                counts[class_, (key & 0xFFFFFFFF) - 1] += count
        require_few_classes(counts, name)
    return counts


def require_few_classes(counts: ClassCounts, name: str) -> None:
    """Raise `InputError` if the column `name` has over MAX_CLASSES values."""
    if len(counts) > MAX_CLASSES and len({class_ for class_, _ in counts}) > MAX_CLASSES:
        raise InputError(f"--truth needs a column of classes, but {name!r} has over {MAX_CLASSES:,} values.")


def _class_name(value: object) -> str:
    """A class as text, which is empty if it is missing. Files may hold one class as 3 and as 3.0."""
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
