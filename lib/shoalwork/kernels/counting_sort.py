"""A counting sort of rows by a small key."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel


def rows_by_key(keys: Array, count: int) -> list[Array]:
    """For each key from 0 to `count - 1`, the rows that have it, in order."""
    ends = np.zeros(count + 1, np.intp)
    order = np.empty(len(keys), np.intp)
    _sort_by_key(np.ascontiguousarray(keys, np.int32), ends, order)
    return np.split(order, ends[: count - 1])


@kernel
def _sort_by_key(keys: Array, places: Array, order: Array) -> None:
    for row in range(len(keys)):
        places[np.uint32(keys[row] + 1)] += 1
    for place in range(1, len(places)):
        places[place] += places[place - 1]
    for row in range(len(keys)):
        key = np.uint32(keys[row])
        order[np.uint64(places[key])] = row
        places[key] += 1
