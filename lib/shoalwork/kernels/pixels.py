"""Counting and replacing the colours of pixels packed as 32 bits: red lowest, then green, blue and opacity."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel

_N_COLOURS = 2**24


def count_colours(pixels: Array) -> tuple[Array, Array]:
    """The visible colours, and for each the pixels that have it, counted by their opacity."""
    totals: Array = np.zeros(_N_COLOURS, np.uint32 if len(pixels) < _N_COLOURS else np.uint64)
    _add_opacities(pixels, totals)
    distinct = np.flatnonzero(totals != 0)
    return distinct, totals[distinct] / 255


def look_up_colours(pixels: Array, distinct: Array, indices: Array) -> Array:
    table, result = np.zeros(_N_COLOURS, np.uint8), np.empty(len(pixels), np.uint8)
    table[distinct] = indices
    _look_up(pixels, table, result)
    return result


@kernel
def _add_opacities(pixels: Array, totals: Array) -> None:
    for pixel in pixels:
        totals[np.uint64(pixel & (_N_COLOURS - 1))] += pixel >> 24


@kernel
def _look_up(pixels: Array, table: Array, result: Array) -> None:
    for index in range(len(pixels)):
        result[index] = table[np.uint64(pixels[index] & (_N_COLOURS - 1))]
