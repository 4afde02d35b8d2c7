"""Counting and replacing the colours of pixels packed as 32 bits: red lowest, then green, blue and opacity."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel

_N_COLOURS = 2**24


def count_colours(pixels: Array) -> tuple[Array, Array]:
    """Count the pixels of each colour, weighting each by its opacity.

    Parameters
    ----------
    pixels : (n_pixels,) uint32

    Returns
    -------
    distinct : (n_colours,) intp
        The distinct 24-bit colours of the pixels that are not fully transparent, in rising order.
    weights : (n_colours,) float64
        A fully opaque pixel counts as 1.
    """
    totals: Array = np.zeros(_N_COLOURS, np.uint32 if len(pixels) < _N_COLOURS else np.uint64)
    _add_opacities(pixels, totals)
    distinct = np.flatnonzero(totals != 0)
    return distinct, totals[distinct] / 255


def look_up_colours(pixels: Array, distinct: Array, indices: Array) -> Array:
    """Replace each pixel by its colour's index in a palette, whatever its opacity.

    Parameters
    ----------
    pixels : (n_pixels,) uint32
    distinct : (n_colours,) int
        24-bit colours, as from `count_colours`.
    indices : (n_colours,) int
        The palette index of each, from 0 to 255.

    Returns
    -------
    (n_pixels,) uint8
        0 for a colour that is not in `distinct`.
    """
    table, result = np.zeros(_N_COLOURS, np.uint8), np.empty(len(pixels), np.uint8)
    table[distinct] = indices
    _look_up(pixels, table, result)
    return result


@kernel
def _add_opacities(pixels: Array, totals: Array) -> None:
    """Add each pixel's opacity, from 0 to 255, to its colour's entry in `totals`, `(2 ** 24,)` uint32 or uint64."""
    for pixel in pixels:
        totals[np.uint64(pixel & (_N_COLOURS - 1))] += pixel >> 24


@kernel
def _look_up(pixels: Array, table: Array, result: Array) -> None:
    """Write each pixel's entry in `table`, `(2 ** 24,)` uint8, to `result`."""
    for index in range(len(pixels)):
        result[index] = table[np.uint64(pixels[index] & (_N_COLOURS - 1))]
