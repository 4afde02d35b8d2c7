"""The least time that this machine's memory and BLAS allow, on all cores."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from harness import time_calls

_CORES = len(os.sched_getaffinity(0))


def _best_seconds(call):
    return min(time_calls({"": call}, repeats=1)[0][""] for _ in range(3))


@cache
def _seconds_per_byte():
    """To read, and to write to memory that is newly allocated, as a result's is."""
    source = np.ones((_CORES, 2**25))
    with ThreadPoolExecutor(_CORES) as pool:
        reading = _best_seconds(lambda: list(pool.map(np.max, source)))
        writing = _best_seconds(lambda: list(pool.map(lambda part: part.fill(1), np.empty_like(source))))
    return reading / source.nbytes, writing / source.nbytes


@cache
def _seconds_per_product(dtype):
    square = np.ones((2000, 2000), dtype)
    return _best_seconds(lambda: square @ square) / 2000**3


def min_seconds(read=0, written=0, products=0, dtype=np.float32):
    """For so many bytes and multiply-adds. Arithmetic and memory traffic may overlap, so the greater counts."""
    reading, writing = _seconds_per_byte()
    return max(read * reading + written * writing, products * _seconds_per_product(np.dtype(dtype)))
