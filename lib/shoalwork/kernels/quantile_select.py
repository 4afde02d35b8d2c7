"""One pass of quantile selection: the weight below each bracket of values, and a sample of the values inside it."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.vectors import lowest_bit


class Brackets(NamedTuple):
    """The brackets to examine in one pass. A bracket is an interval of one column's values."""

    columns: Array
    """`(n_brackets,)` int: each bracket's column."""
    lows: Array
    """`(n_brackets,)` float64: its lower bound."""
    highs: Array
    """`(n_brackets,)` float64: its upper bound."""
    strides: Array
    """`(n_brackets,)` int: one in this many of the values strictly inside is sampled.

    Heavy values are sampled more often, or an estimate could keep missing them.
    """


class BracketSamples(NamedTuple):
    """The values sampled inside the brackets, one bracket after another."""

    values: Array
    """`(n_sampled,)` in the table's dtype."""
    weights: Array
    """`(n_sampled,)` float64: the weight that each value stands for."""
    edges: Array
    """`(n_brackets + 1,)` intp: bracket `i` has the entries from `edges[i]` to `edges[i + 1]`."""


def weigh_brackets(table: Array, weights: Array | None, brackets: Brackets, start: int) -> tuple[Array, BracketSamples]:
    """Weigh the values on each side of each bracket's bounds, and sample those strictly inside. NaN is skipped.

    Parameters
    ----------
    table : (n_features, n_rows) float
        The transposed rows. It is fastest if each feature is contiguous.
    weights : (n_rows,) float64 or None
    start : int
        The first row's position in the whole table, which sets the phase of the systematic sample.

    Returns
    -------
    masses : (n_brackets, 5) float64
        The weight of the values `< low`, `<= low`, `< high` and `<= high`; then the number strictly inside.
    samples : BracketSamples
    """
    masses = np.empty((len(brackets.columns), 5))
    _weigh_brackets(table, weights_or_empty(weights), *brackets[:3], masses)
    # Heavy values at most double what a stride takes.
    capacity = int(np.minimum(masses[:, 4], 2 * masses[:, 4] // brackets.strides + 2).sum())
    samples = BracketSamples(np.empty(capacity, table.dtype), np.empty(capacity), np.zeros(len(masses) + 1, np.intp))
    _sample_brackets(table, weights_or_empty(weights), *brackets, masses, start, *samples)
    return masses, samples._replace(
        values=samples.values[: samples.edges[-1]], weights=samples.weights[: samples.edges[-1]]
    )


@any_layout_kernel
def _weigh_brackets(table: Array, weights: Array, columns: Array, lows: Array, highs: Array, masses: Array) -> None:
    """Fill `masses`, `(n_brackets, 5)` float64, in one scan of a column for each bracket."""
    for bracket in range(len(columns)):
        values, low, high = np.ascontiguousarray(table[columns[bracket]]), lows[bracket], highs[bracket]
        a = b = c = d = n_between = 0.0
        for row in range(len(values)):
            value, weight = values[row], weights[row] if len(weights) else 1.0
            a, b = a + (weight if value < low else 0.0), b + (weight if value <= low else 0.0)
            c, d = c + (weight if value < high else 0.0), d + (weight if value <= high else 0.0)
            n_between += 1.0 if (value > low) & (value < high) else 0.0
        for index, mass in enumerate((a, b, c, d, n_between)):
            masses[bracket, index] = mass


@any_layout_kernel
def _sample_brackets(
    table: Array,
    weights: Array,
    columns: Array,
    lows: Array,
    highs: Array,
    strides: Array,
    masses: Array,
    start: int,
    sample_values: Array,
    sample_weights: Array,
    edges: Array,
) -> None:
    """Fill the three arrays of a BracketSamples, by systematic sampling.

    Each value inside a bracket earns a credit of its weight over the mean weight there, but at least 1 and at most
    the stride. A value is sampled whenever the credit reaches the stride.
    """
    n_sampled = 0
    for bracket in range(len(columns)):
        values, stride = np.ascontiguousarray(table[columns[bracket]]), float(strides[bracket])
        mean_weight, credit = (
            (masses[bracket, 2] - masses[bracket, 1]) / masses[bracket, 4],
            float(start % strides[bracket]),
        )
        for first in range(0, len(values), 64):
            bits = _mask_between(values, first, lows[bracket], highs[bracket])
            while bits:
                row, bits = first + lowest_bit(bits), bits & (bits - 1)
                weight = weights[row] if len(weights) else 1.0
                increment = min(max(weight / mean_weight, 1.0), stride) if mean_weight > 0 else 1.0
                credit += increment
                if credit >= stride and n_sampled < len(sample_values):
                    sample_values[n_sampled], sample_weights[n_sampled] = values[row], weight * stride / increment
                    n_sampled, credit = n_sampled + 1, credit - stride
        edges[bracket + 1] = n_sampled


@bare_helper
def _mask_between(values: Array, first: int, low: float, high: float) -> int:
    """Return a bit mask of those of the 64 values from `first` that are strictly between `low` and `high`."""
    bits = 0
    for lane in range(min(64, len(values) - first)):
        value = values[np.uint64(first + lane)]
        bits |= ((value > low) & (value < high)) << lane
    return bits
