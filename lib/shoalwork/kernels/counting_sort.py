"""A counting sort of rows by a small key."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel


def rows_by_key(keys: Array, n_keys: int) -> list[Array]:
    """Group the indices of rows by their key.

    Parameters
    ----------
    keys : (n_rows,) int
        From 0 to `n_keys - 1`.

    Returns
    -------
    list of n_keys 1-D intp arrays
        For each key, the indices of the rows that have it, in rising order.
    """
    order, starts = sort_by_key(keys, n_keys)
    return np.split(order, starts[1:-1])


def sort_by_key(keys: Array, n_keys: int) -> tuple[Array, Array]:
    """Return the stable argsort of `keys`, and the `(n_keys + 1,)` positions in it at which each key's run starts."""
    starts, order = np.zeros(n_keys + 2, np.intp), np.empty(len(keys), np.intp)
    _sort_by_key(np.ascontiguousarray(keys, np.int32), starts[1:], order)
    return order, starts[:-1]


@kernel
def _sort_by_key(keys: Array, offsets: Array, order: Array) -> None:
    """Write the stable argsort of `keys` to `order`, `(n_rows,)` intp.

    `offsets`, `(n_keys + 1,)` intp, starts as zeros and is left with the end of each key's run in `order`.
    """
    for row in range(len(keys)):
        offsets[np.uint32(keys[row] + 1)] += 1
    for index in range(1, len(offsets)):
        offsets[index] += offsets[index - 1]
    for row in range(len(keys)):
        key = np.uint32(keys[row])
        order[np.uint64(offsets[key])] = row
        offsets[key] += 1
