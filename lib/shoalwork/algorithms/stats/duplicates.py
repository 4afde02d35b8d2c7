"""Finding duplicate rows."""

import numpy as np

from shoalwork.kernels.arrays import Array, float_type
from shoalwork.kernels.hashing import find_first_copies


def first_occurrences(rows: Array) -> Array:
    """Return the index of the first row that equals each row, as an array of shape `(n_rows,)`."""
    # Adding zero makes -0.0 the same bytes as 0.0.
    words = np.add(rows, 0, dtype=float_type(rows.dtype), order="C").view(np.uint32)
    first_indices = np.empty(len(rows), np.intp)
    find_first_copies(words, np.zeros(1 << (len(rows) * 3 // 2).bit_length(), np.int32), first_indices)
    return first_indices


def distinct_rows(rows: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Return the distinct rows in order of appearance, and for each the total weight of its copies."""
    first_indices = first_occurrences(rows)
    is_first = first_indices == np.arange(len(rows))
    return rows[is_first], np.bincount(first_indices, weights, len(rows))[is_first]
