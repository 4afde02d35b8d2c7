"""The E-step of a Gaussian mixture, and the sums from which the M-step follows. All arithmetic is in float64.

Rows are taken a batch at a time. The batch is transposed into tiles (see `simd.tiles`), so that log-densities and
responsibilities are computed across rows. Each component then gathers just the rows for which its responsibility is
not negligible, and adds up their moments across features.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoalwork.errors import NOT_SQUARABLE, InputError
from shoalwork.kernels.arrays import EMPTY, Array, unit_stride, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.load_store import load8, store8
from shoalwork.kernels.simd.tiles import PANEL, aligned_zeros, drain_tile, fill_tile, new_tile, sweep_products
from shoalwork.kernels.simd.vectors import add, load, multiply, multiply_add, splat, store, subtract, where_less

NEGLIGIBLE = math.exp(-37)
"""A responsibility that is lost in rounding when it is added to 1."""

_MIN_EXPONENT = -38.0
_EXP_TERMS = tuple(math.exp(-0.3) / math.factorial(power) for power in reversed(range(13)))
_BEST, _LABEL, _TOTAL = range(3)
_NO_LABELS, _NO_MATRIX, _NO_MATRICES = np.empty(0, np.int32), np.empty((0, 0)), np.empty((0, 0, 0))


class PackedMixture(NamedTuple):
    """A mixture as the kernel takes it. A row's squared Mahalanobis distance is that of `whiten(row) - offsets`."""

    scaling: Array
    """`(3, n_features)`: moves rows near the origin, which saves the digits of columns that lie far from it."""
    means: Array
    """`(n_components, n_padded)`, moved likewise. `n_padded` is `n_features` rounded up to a multiple of 8."""
    panels: Array
    """`(n_matrices * n_panels, n_features, PANEL)`: the columns of upper-triangular whitening matrices. There is a
    matrix for each component, one for all, or none."""
    scales: Array
    """`(n_components, n_features)`: factors that follow any shared whitening. Empty if each has its own matrix."""
    offsets: Array
    """`(n_components, n_panels * PANEL)`: the whitened means."""
    log_norms: Array
    """`(n_components,)`: the log of each component's weight times its density at its mean."""


class MixtureSums(NamedTuple):
    """Sums over rows, weighted by responsibility and by the rows' weights. `diff` is a row minus a component's mean."""

    totals: Array
    """`(2,)`: the log-likelihood, weighted by the rows' weights alone, and the sum of those weights."""
    mass: Array
    """`(n_components,)`."""
    diffs: Array
    """`(n_components, n_padded)`."""
    squares: Array
    """`(n_components, n_padded)`: of `diff ** 2`."""
    scatter: Array
    """`(n_matrices, n_padded, n_padded)`: of `outer(diff, diff)`, for each component, for all together, or none. Only
    the lower triangle is complete."""

    @classmethod
    def zeros(cls, mixture: PackedMixture, n_matrices: int) -> MixtureSums:
        n_components, n_padded = mixture.means.shape
        diffs, squares = np.zeros((2, n_components, n_padded))
        return cls(np.zeros(2), np.zeros(n_components), diffs, squares, np.zeros((n_matrices, n_padded, n_padded)))

    def merge(self, other: MixtureSums) -> MixtureSums:
        return MixtureSums(*map(np.add, self, other, strict=True))


class Posterior(NamedTuple):
    """What the mixture says of each row. Each array is `(n_rows,)`."""

    labels: Array
    """The most probable component, as int32."""
    probabilities: Array
    """That component's probability."""
    log_likelihoods: Array


def pack_mixture(weights: Array, means: Array, whitening: Array) -> PackedMixture:
    """Lay out a mixture for the kernel.

    Parameters
    ----------
    weights : (n_components,)
    means : (n_components, n_features)
    whitening : (n_components or 1, n_features, n_features) or (n_components, n_features)
        Upper-triangular matrices `U` such that `U @ U.T` is the precision, or the diagonals of diagonal ones.
    """
    n_components, n_features = means.shape
    shapes = means.shape, (1, n_features, n_features), (n_components, n_features, n_features)
    if weights.shape != (n_components,) or whitening.shape not in shapes:
        raise ValueError("The mixture's weights, means and precisions do not agree in shape.")
    origin, n_outputs = np.sort(means, axis=0)[n_components // 2], -(-n_features // PANEL) * PANEL
    scaling = np.array((origin, np.ones(n_features), np.full(n_features, np.nan)))
    centred, offsets = np.zeros((n_components, -(-n_features // 8) * 8)), np.zeros((n_components, n_outputs))
    centred[:, :n_features] = means = means - origin
    if whitening.ndim == 2:
        panels, scales, diagonals = _NO_MATRICES, np.ascontiguousarray(whitening), whitening
        offsets[:, :n_features] = means * whitening
    else:
        padded = np.zeros((len(whitening), n_features, n_outputs))
        padded[..., :n_features] = whitening
        by_panel = padded.reshape(len(whitening), n_features, -1, PANEL).transpose(0, 2, 1, 3)
        panels = np.ascontiguousarray(by_panel).reshape(-1, n_features, PANEL)
        scales = np.ones(means.shape) if len(whitening) < n_components else _NO_MATRIX
        offsets[:], diagonals = (means[:, None] @ padded)[:, 0], whitening.diagonal(0, 1, 2)
    if not ((weights >= 0).all() and (diagonals > 0).all()):
        raise ValueError("The mixture has a negative weight, or a precision that is not positive.")
    with np.errstate(divide="ignore"):
        log_norms = np.log(weights) + np.log(diagonals).sum(axis=1) - n_features / 2 * math.log(2 * math.pi)
    return PackedMixture(scaling, centred, panels, scales, offsets, log_norms)


def add_to_mixture_sums(
    rows: Array, weights: Array | None, mixture: PackedMixture, sums: MixtureSums, min_responsibility: float
) -> None:
    """Add `(n_rows, n_features)` rows to `sums`, leaving out responsibilities under `min_responsibility`."""
    _run(rows, weights, mixture, min_responsibility, *sums, _NO_LABELS, EMPTY, EMPTY, _NO_MATRIX)


def posterior(rows: Array, mixture: PackedMixture) -> Posterior:
    """Label and score `(n_rows, n_features)` rows. A row's result does not depend on the rows beside it."""
    result = Posterior(np.empty(len(rows), np.int32), np.empty(len(rows)), np.empty(len(rows)))
    _run(rows, None, mixture, 0.0, *_no_sums(), *result, _NO_MATRIX)
    return result


def log_joint(rows: Array, mixture: PackedMixture) -> Array:
    """The log of each component's weight times its density at each row: `(n_rows, n_components)`."""
    result = np.empty((len(rows), len(mixture.means)))
    _run(rows, None, mixture, 0.0, *_no_sums(), _NO_LABELS, EMPTY, EMPTY, result)
    return result


def _no_sums() -> MixtureSums:
    return MixtureSums(np.zeros(2), EMPTY, _NO_MATRIX, _NO_MATRIX, _NO_MATRICES)


def _run(
    rows: Array, weights: Array | None, mixture: PackedMixture, min_responsibility: float, *outputs: Array
) -> None:
    if rows.shape[1] != mixture.scaling.shape[1]:
        raise ValueError(f"The rows have {rows.shape[1]} columns but the mixture has {mixture.scaling.shape[1]}.")
    if not _e_step(unit_stride(rows), weights_or_empty(weights), *mixture, min_responsibility, *outputs):
        raise InputError(NOT_SQUARABLE)


@any_layout_kernel
def _e_step(
    rows: Array,
    weights: Array,
    scaling: Array,
    means: Array,
    panels: Array,
    scales: Array,
    offsets: Array,
    log_norms: Array,
    min_responsibility: float,
    totals: Array,
    mass: Array,
    diffs: Array,
    squares: Array,
    scatter: Array,
    labels: Array,
    probabilities: Array,
    log_likelihoods: Array,
    log_joints: Array,
) -> bool:
    """Fill the outputs that are not empty. Stop, and return False, at a row whose density is not finite."""
    n_features, (n_components, n_padded) = rows.shape[1], means.shape
    whitened, summary = new_tile(offsets.shape[1], means, 1), new_tile(3, means, 1)
    n_lanes = summary.shape[1]
    # A batch gives the typical component a few dozen rows, which repays loading and storing its scatter matrix.
    n_tiles = -(-min(max(256, 24 * n_components), 2048, len(rows) + 1) // n_lanes)
    batch_size = n_tiles * n_lanes
    tiles = new_tile(n_tiles * n_features, means, 1).reshape(n_tiles, n_features, n_lanes)
    scores = new_tile(n_tiles * n_components, means, 1).reshape(n_tiles, n_components, n_lanes)
    batch_rows = aligned_zeros(3 * batch_size * (len(mass) > 0), n_padded, means).reshape(3, -1, n_padded)
    members, member_weights, row_weights = (
        np.empty(batch_size + 1, np.uint64),
        np.empty(batch_size + 1),
        np.ones(batch_size),
    )
    for start in range(0, len(rows), batch_size):
        n_rows = min(batch_size, len(rows) - start)
        n_used = -(-n_rows // n_lanes)
        for tile in range(n_used):
            fill_tile(rows, start + tile * n_lanes, min(n_lanes, n_rows - tile * n_lanes), scaling, tiles[tile])
        if len(scales):
            _score_diagonal(tiles[:n_used], panels, scales, offsets, log_norms, whitened, scores)
        else:
            _score_full(tiles[:n_used], panels, offsets, log_norms, scores)
        for row in range(n_rows if len(weights) else 0):
            row_weights[row] = weights[np.uint64(start + row)]
        for tile in range(n_used):
            first, n_filled = start + tile * n_lanes, min(n_lanes, n_rows - tile * n_lanes)
            for lane in range(n_filled if len(log_joints) else 0):
                for component in range(n_components):
                    log_joints[first + lane, component] = scores[tile, component, lane]
            _softmax(scores[tile], summary)
            for lane in range(n_filled):
                value = summary[_BEST, lane] + math.log(summary[_TOTAL, lane])
                if not value > -np.inf:
                    return False
                totals[0] += row_weights[tile * n_lanes + lane] * value
                totals[1] += row_weights[tile * n_lanes + lane]
                if len(labels):
                    labels[first + lane], log_likelihoods[first + lane] = np.int32(summary[_LABEL, lane]), value
                    probabilities[first + lane] = 1.0 / summary[_TOTAL, lane]
                summary[_TOTAL, lane] = 1.0 / summary[_TOTAL, lane]
            if len(mass):
                for component in range(n_components):
                    store(scores[tile], component, multiply(load(scores[tile], component), load(summary, _TOTAL)))
                drain_tile(tiles[tile], n_filled, batch_rows[0, :, :n_features], tile * n_lanes)
        for component in range(len(mass)):
            n_members = _gather(scores, component, n_rows, row_weights, min_responsibility, members, member_weights)
            for member in range(n_members):
                mass[component] += member_weights[member]
            _add_moments(batch_rows, members[:n_members], member_weights, component, means, diffs, squares)
            if len(scatter) and n_members:
                matrix = scatter[component if len(scatter) > 1 else 0]
                _add_scatter(batch_rows[1], batch_rows[2], n_members, n_features, matrix)
    return True


@bare_helper
def _score_full(tiles: Array, panels: Array, offsets: Array, log_norms: Array, scores: Array) -> None:
    """Write the log joint densities to `scores`, which is `(n_tiles, n_components, n_lanes)`."""
    n_panels = len(panels) // len(log_norms)
    for component in range(len(log_norms)):
        for tile in range(len(tiles)):
            distance = splat(0.0, load(tiles[tile], 0))
            for panel in range(n_panels):
                # The matrix is triangular, so the later features do not reach this panel's outputs.
                outputs = sweep_products(tiles[tile, : (panel + 1) * PANEL], panels, component * n_panels + panel)
                for place in range(PANEL):
                    offset = offsets[np.uint64(component), np.uint64(panel * PANEL + place)]
                    diff = subtract(outputs[place], splat(offset, distance))
                    distance = multiply_add(diff, diff, distance)
            store(scores[tile], component, _log_density(distance, log_norms[component]))


@bare_helper
def _score_diagonal(
    tiles: Array, panels: Array, scales: Array, offsets: Array, log_norms: Array, whitened: Array, scores: Array
) -> None:
    """The same for diagonal covariances. A tied one is diagonal once the rows are whitened by `panels`."""
    for tile in range(len(tiles)):
        for panel in range(len(panels)):
            outputs = sweep_products(tiles[tile, : (panel + 1) * PANEL], panels, panel)
            for place in range(PANEL):
                store(whitened, panel * PANEL + place, outputs[place])
        values = whitened if len(panels) else tiles[tile]
        for component in range(len(log_norms)):
            distance, index = splat(0.0, load(values, 0)), np.uint64(component)
            for feature in range(scales.shape[1]):
                scale, offset = splat(scales[index, feature], distance), splat(-offsets[index, feature], distance)
                diff = multiply_add(load(values, feature), scale, offset)
                distance = multiply_add(diff, diff, distance)
            store(scores[tile], component, _log_density(distance, log_norms[index]))


@bare_helper
def _log_density(squared_distance: Any, log_norm: float) -> Any:
    return multiply_add(squared_distance, splat(-0.5, squared_distance), splat(log_norm, squared_distance))


@bare_helper
def _softmax(scores: Array, summary: Array) -> None:
    """Replace a tile's scores by `exp(score - best)`. Put the best, its component and their total in `summary`."""
    best = load(scores, 0)
    label = total = splat(0.0, best)
    for component in range(1, len(scores)):
        score = load(scores, component)
        label, best = where_less(best, score, splat(component, best), label), where_less(best, score, score, best)
    for component in range(len(scores)):
        relative = _exp(subtract(load(scores, component), best))
        store(scores, component, relative)
        total = add(total, relative)
    store(summary, _BEST, best)
    store(summary, _LABEL, label)
    store(summary, _TOTAL, where_less(total, splat(1.0, best), splat(1.0, best), total))


@bare_helper
def _exp(exponent: Any) -> Any:
    """For exponents up to 0, to 14 digits: a Taylor series of `exp(exponent / 64)` about -0.3, squared six times."""
    floor = splat(_MIN_EXPONENT, exponent)
    small = multiply_add(where_less(exponent, floor, floor, exponent), splat(1 / 64, floor), splat(0.3, floor))
    power = splat(_EXP_TERMS[0], floor)
    for term in _EXP_TERMS[1:]:
        power = multiply_add(power, small, splat(term, floor))
    for _ in range(6):
        power = multiply(power, power)
    return where_less(exponent, floor, splat(0.0, floor), power)


@bare_helper
def _gather(
    responsibilities: Array,
    component: int,
    n_rows: int,
    row_weights: Array,
    min_responsibility: float,
    members: Array,
    member_weights: Array,
) -> int:
    """List the batch's rows that count for `component`, with their weights in it. Return how many there are."""
    n_members, n_lanes = np.uint64(0), responsibilities.shape[2]
    for tile in range(-(-n_rows // n_lanes)):
        for lane in range(min(n_lanes, n_rows - tile * n_lanes)):
            row, responsibility = np.uint64(tile * n_lanes + lane), responsibilities[tile, np.uint64(component), lane]
            members[n_members], member_weights[n_members] = row, responsibility * row_weights[row]
            n_members += np.uint64(responsibility > min_responsibility)  # no branch, as none could be predicted
    return np.int64(n_members)  # type: ignore[return-value]


@bare_helper
def _add_moments(
    batch_rows: Array, members: Array, member_weights: Array, component: int, means: Array, diffs: Array, squares: Array
) -> None:
    """From the rows in `batch_rows[0]`. This leaves the members' diffs in `batch_rows[1]`, and weighted in `[2]`."""
    rows, plain_diffs, weighted_diffs = batch_rows[0], batch_rows[1], batch_rows[2]
    for column in range(0, means.shape[1], 8):
        mean = load8(means, component, column, 8)
        diff_sum, square_sum = load8(diffs, component, column, 8), load8(squares, component, column, 8)
        for member in range(len(members)):
            diff = subtract(load8(rows, members[member], column, 8), mean)
            weighted = multiply(diff, splat(member_weights[member], diff))
            diff_sum, square_sum = add(diff_sum, weighted), multiply_add(weighted, diff, square_sum)
            store8(plain_diffs, member, column, 8, diff)
            store8(weighted_diffs, member, column, 8, weighted)
        store8(diffs, component, column, 8, diff_sum)
        store8(squares, component, column, 8, square_sum)


@bare_helper
def _add_scatter(diffs: Array, weighted_diffs: Array, n_members: int, n_features: int, scatter: Array) -> None:
    """Add `diffs.T @ weighted_diffs` to the lower triangle, in patches of 4 by 8 that stay in registers."""
    for top in range(0, n_features, 4):
        index = np.uint64(top)
        for left in range(0, top + 1, 8):
            a, b = load8(scatter, top, left, 8), load8(scatter, top + 1, left, 8)
            c, d = load8(scatter, top + 2, left, 8), load8(scatter, top + 3, left, 8)
            for member in range(n_members):
                weighted = load8(weighted_diffs, member, left, 8)
                a = multiply_add(weighted, splat(diffs[member, index], a), a)
                b = multiply_add(weighted, splat(diffs[member, index + np.uint64(1)], a), b)
                c = multiply_add(weighted, splat(diffs[member, index + np.uint64(2)], a), c)
                d = multiply_add(weighted, splat(diffs[member, index + np.uint64(3)], a), d)
            store8(scatter, top, left, 8, a)
            store8(scatter, top + 1, left, 8, b)
            store8(scatter, top + 2, left, 8, c)
            store8(scatter, top + 3, left, 8, d)
