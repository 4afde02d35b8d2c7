"""A counting sort of rows by a small key."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel


def rows_by_key(keys: Array, n_keys: int) -> list[Array]:
    """For each key from 0 to `count - 1`, the rows that have it, in order."""
    ends = np.zeros(n_keys + 1, np.intp)
    order = np.empty(len(keys), np.intp)
    _sort_by_key(np.ascontiguousarray(keys, np.int32), ends, order)
    return np.split(order, ends[: n_keys - 1])


@kernel
def _sort_by_key(keys: Array, offsets: Array, order: Array) -> None:
    for row in range(len(keys)):
        offsets[np.uint32(keys[row] + 1)] += 1
    for index in range(1, len(offsets)):
        offsets[index] += offsets[index - 1]
    for row in range(len(keys)):
        key = np.uint32(keys[row])
        order[np.uint64(offsets[key])] = row
        offsets[key] += 1
