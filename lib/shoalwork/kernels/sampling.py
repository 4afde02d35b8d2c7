"""Sampling and noise whose random numbers depend only on a key and a position, whatever the block boundaries."""

import numpy as np

from shoalwork.kernels.arrays import Array, as_int, weights_or_empty
from shoalwork.kernels.jit import helper, kernel


def draw_rows(
    distances: Array, weights: Array | None, base: float, per_distance: float, n_draws: float, key: int, start: int
) -> tuple[Array, Array, Array]:
    """Keep each row independently, with the chance `min(1, n_draws * probability)`.

    A row's probability in one draw is `weight * (base + per_distance * distance)`.

    Parameters
    ----------
    distances : (n_rows,) float
    weights : (n_rows,) float64 or None
    key : int
        The seed, which must fit in a uint64.
    start : int
        The first row's position in the table.

    Returns
    -------
    indices : (n_kept,) intp
        The kept rows, in rising order and counted from the first row given.
    probabilities : (n_kept,) float64
    priorities : (n_kept,) float64
        The value of `n_draws` above which each row is kept, so that a sample can be thinned afterwards.
    """
    kept, values = np.empty(len(distances), np.intp), np.empty((len(distances), 2))
    n_kept = _draw_rows(
        distances, weights_or_empty(weights), base, per_distance, float(n_draws), np.uint64(key), start, kept, values
    )
    return kept[:n_kept], values[:n_kept, 0].copy(), values[:n_kept, 1].copy()


def bernoulli_rows(n_rows: int, weights: Array | None, probability: float, key: int, start: int) -> tuple[Array, Array]:
    """Keep each row of positive weight with the same `probability`.

    `weights` is `(n_rows,)` float64 or None. `key` and `start` are as for `draw_rows`.

    Returns
    -------
    indices : (n_kept,) intp
    priorities : (n_kept,) float64
        Uniform random numbers below `probability`.
    """
    has_weight = None if weights is None else (weights > 0).astype(np.float64)
    kept, _, priorities = draw_rows(np.zeros(n_rows), has_weight, 1.0, 0.0, probability, key, start)
    return kept, priorities


@kernel
def _draw_rows(
    distances: Array,
    weights: Array,
    base: float,
    per_distance: float,
    n_draws: float,
    key: np.uint64,
    start: int,
    kept: Array,
    values: Array,
) -> int:
    """Write the kept rows' indices to the start of `kept`, `(n_rows,)` intp, and return their number.

    `values`, `(n_rows, 2)` float64, gets their probabilities and priorities.
    """
    n_kept = 0
    for row in range(len(distances)):
        probability = (weights[row] if len(weights) else 1.0) * (base + per_distance * distances[row])
        uniform = _uniform(key, np.uint64(start + row))
        if uniform < n_draws * probability:
            kept[n_kept], values[n_kept, 0], values[n_kept, 1] = row, probability, uniform / probability
            n_kept += 1
    return n_kept


def add_noise_at(column: Array, values: Array, scales: Array, key: int, start: int, stride: int) -> None:
    """In place, add nearly Gaussian noise to each cell of a contiguous `column` that equals one of `values`.

    Parameters
    ----------
    values, scales : (n_values,) float64
        The values in rising order, and the standard deviation of the noise for each.
    start, stride : int
        Cell `i` takes the random number of the position `start + i * stride`.
    """
    _add_noise_at(column, values, scales, np.uint64(key), start, stride)


@kernel
def _add_noise_at(column: Array, values: Array, scales: Array, key: np.uint64, start: int, stride: int) -> None:
    for row in range(len(column)):
        index, n_left = 0, len(values)
        while n_left > 1:  # a binary search with no branch to mispredict
            index += n_left // 2 * (values[np.uint64(index + n_left // 2)] <= column[row])
            n_left -= n_left // 2
        bits, total = splitmix64(key, np.uint64(start + row * stride)), 0
        for part in range(4):  # the sum of four uniform numbers
            total += as_int((bits >> np.uint64(16 * part)) & np.uint64(0xFFFF))
        noise = (total / 0xFFFF - 2) * 3**0.5 * scales[np.uint64(index)]
        column[row] += noise if values[np.uint64(index)] == column[row] else 0.0


@helper
def _uniform(key: np.uint64, position: np.uint64) -> float:
    """Return the uniform random number in [0, 1) for a position."""
    return float(np.int64(splitmix64(key, position) >> np.uint64(11))) * 2.0**-53


@helper
def splitmix64(key: np.uint64, position: np.uint64) -> np.uint64:
    """Return output number `position` of SplitMix64 (Steele, Lea and Flood, 2014), seeded with `key`.

    An output needs none of the earlier ones, so this also serves as a hash.
    """
    bits = key + position * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
