"""Finding the rows that repeat each other."""

import numpy as np

from shoalwork.kernels.arrays import Array


def first_occurrences(rows: Array) -> Array:
    """For each row, the position of the first row that equals it."""
    firsts = np.arange(len(rows))
    # Comparing whole rows is slow, and one column clears most rows of measured data.
    _, values, counts = np.unique(rows[:, 0], return_inverse=True, return_counts=True)
    suspects = np.flatnonzero(counts[values] > 1)
    lines = np.add(rows[suspects], 0, order="C")  # adding zero makes -0.0 the same bytes as 0.0
    keys = lines.view(f"V{lines.itemsize * lines.shape[1]}").ravel()
    _, earliest, kinds = np.unique(keys, return_index=True, return_inverse=True)
    firsts[suspects] = suspects[earliest][kinds]
    return firsts


def distinct_rows(rows: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Each different row once, in order of appearance, with the weight of all its copies."""
    firsts = first_occurrences(rows)
    kept = firsts == np.arange(len(rows))
    return rows[kept], np.bincount(firsts, weights, len(rows))[kept]
