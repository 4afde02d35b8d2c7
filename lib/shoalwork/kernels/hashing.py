"""Finding equal rows with a hash table."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_kernel
from shoalwork.kernels.sampling import splitmix64


@strict_kernel
def find_first_copies(words: Array, table: Array, first_indices: Array) -> None:
    """Write to `first_indices` the index of the first row that equals each row of `words`, a uint32 matrix.

    `table` is int32 zeros. Its length is a power of two, and over the number of rows.
    """
    mask = np.uint64(len(table) - 1)
    # Hashing apart from probing lets the CPU wait for several probes at once.
    for row in range(len(words)):
        key = np.uint64(0)
        for column in range(words.shape[1]):
            key = splitmix64(key, np.uint64(words[row, column]))
        first_indices[row] = key & mask
    for row in range(len(words)):
        slot = np.uint64(first_indices[row])
        while table[slot]:
            column = 0
            while column < words.shape[1] and words[table[slot] - 1, column] == words[row, column]:
                column += 1
            if column == words.shape[1]:
                break
            slot = (slot + np.uint64(1)) & mask
        if not table[slot]:
            table[slot] = row + 1
        first_indices[row] = table[slot] - 1
