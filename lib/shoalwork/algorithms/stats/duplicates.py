"""Finding duplicate rows."""

import numpy as np

from shoalwork.kernels.arrays import Array


def first_occurrences(rows: Array) -> Array:
    """Return the index of the first row that equals each row, as an array of shape `(n_rows,)`."""
    first_indices = np.arange(len(rows))
    # Comparing entire rows is slow, and in measured data one column is enough to show that most rows are unique.
    _, value_codes, counts = np.unique(rows[:, 0], return_inverse=True, return_counts=True)
    candidates = np.flatnonzero(counts[value_codes] > 1)
    candidate_rows = np.add(rows[candidates], 0, order="C")  # adding zero makes -0.0 the same bytes as 0.0
    keys = candidate_rows.view(f"V{candidate_rows.itemsize * candidate_rows.shape[1]}").ravel()
    _, earliest, key_codes = np.unique(keys, return_index=True, return_inverse=True)
    first_indices[candidates] = candidates[earliest][key_codes]
    return first_indices


def distinct_rows(rows: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Return the distinct rows in order of appearance, and for each the total weight of its copies."""
    first_indices = first_occurrences(rows)
    is_first = first_indices == np.arange(len(rows))
    return rows[is_first], np.bincount(first_indices, weights, len(rows))[is_first]
