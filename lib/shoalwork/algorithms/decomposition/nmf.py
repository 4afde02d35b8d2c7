"""Non-negative matrix factorization, `rows ~ amounts @ parts`, from small Gram matrices.

Amounts and parts are improved in turn, with the extrapolation of Ang and Gillis (2019): first on a sample, then
on all rows. A pass finds each row's amounts anew, so nothing is stored for each row.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import leading_eigenpairs
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.algorithms.stats.magnitudes import as_float64_if_needed
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks, merge_all, merge_fields
from shoalwork.engine.memory_backend import from_numpy, thread_map
from shoalwork.engine.sizes import SizedByFields
from shoalwork.engine.threads import serial_blas
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nnls import nnls_coordinate_descent

_SAMPLE_VALUES = 2**21
_SAMPLE_ROWS = (2**11, 2**14)
_WARM_SWEEPS = 4
_PART_SWEEPS = 8
_FITTING_TOL, _FINAL_TOL = 1e-3, 1e-5
_MOST_SWEEPS = 500


@dataclass(frozen=True)
class NmfParams:
    n_components: int
    max_iter: int
    tol: float
    seed: int
    init: str | Array = "nndsvd"
    w_penalties: tuple[float, float] = (0.0, 0.0)
    """The L1 and L2 penalties on one row's amounts."""
    h_penalties: tuple[float, float] = (0.0, 0.0)
    """Those on the parts, for each row of the table."""


@dataclass(frozen=True)
class NmfTransform(Step):
    """Each row's non-negative amounts of `parts`."""

    components: Array
    l1: float = 0.0
    l2: float = 0.0

    @cached_property
    def _gram(self) -> Array:
        return np.asarray(self.components @ self.components.T + self.l2 * np.eye(len(self.components)))

    @cached_property
    def _guesser(self) -> Array:
        # The ridge keeps the guess sane when parts are nearly dependent.
        return np.linalg.pinv(self._gram + 1e-4 * np.diag(np.diag(self._gram)), hermitian=True)

    @cached_property
    def _to_products(self) -> Projection:
        return Projection(np.zeros(self.components.shape[1]), self.components.T)

    @cached_property
    def _to_guess(self) -> Projection:
        return Projection(np.zeros(len(self.components)), self._guesser.T)

    @cached_property
    def _narrow_parts(self) -> Array:
        return self.components.astype(np.float32)

    def coefficients(self, rows: Array, start: Array | None = None) -> Array:
        """For fitting: one line for each part. From `start`, only a few sweeps are made."""
        products = (self._narrow_parts if rows.dtype == np.float32 else self.components) @ rows.T - self.l1
        if start is not None:
            return nnls_coordinate_descent(self._gram, products, start, _WARM_SWEEPS)
        return nnls_coordinate_descent(
            self._gram, products, np.maximum(self._guesser @ products, 0), _MOST_SWEEPS, _FITTING_TOL
        )

    def apply(self, rows: Array) -> Array:
        # BLAS rounds a row by its place in the batch, which would tell copies apart. A projection does not.
        self._to_products.write(rows, products := np.empty((len(rows), len(self.components)), rows.dtype, order="F"))
        products = np.subtract(products, self.l1, dtype=np.float64)
        guess = self._to_guess.apply(products)
        np.maximum(guess, 0, out=guess)
        amounts = nnls_coordinate_descent(self._gram, products.T, guess.T, _MOST_SWEEPS, _FINAL_TOL)
        return amounts.T.astype(rows.dtype, copy=False)


@dataclass(frozen=True)
class NmfResult:
    transform: NmfTransform
    n_iter: int
    converged: bool
    lost_share: float
    """The loss over the sum of squares."""


@dataclass(frozen=True)
class _Grams(SizedByFields):
    """Weighted sums over rows, of `amounts' amounts`, of `amounts' rows`, and of the amounts."""

    wtw: Array
    wtx: Array
    total: float
    mass: float

    def merge(self, other: _Grams) -> _Grams:
        return merge_fields(self, other)


@serial_blas()
def fit_nmf(blocks: Blocks[Block], stats: ColumnStats, params: NmfParams) -> NmfResult:
    """Factorize non-negative rows, whose column moments are `stats`."""
    n_rows, n_features, blocks = stats.n_rows, len(stats.mean), as_float64_if_needed(blocks, stats)
    size = max(int(np.clip(_SAMPLE_VALUES // n_features, *_SAMPLE_ROWS)), 16 * params.n_components)
    sample = uniform_sample(blocks, n_rows if n_rows <= 2 * size else size, params.seed, n_rows)
    whole = len(sample.rows) == n_rows
    rows = np.ascontiguousarray(sample.rows)
    parts = (
        from_numpy(rows, sample.weights, n_blocks=min(8, rows.size // 2**17)).map(Block.with_positive_weight).collect()
    )
    amounts: list[Array | None] = [None] * len(parts)

    def on_sample(nmf: NmfTransform) -> _Grams:
        states = list(zip(parts, amounts, strict=True))
        amounts[:], grams = zip(*thread_map(partial(_improve_amounts, nmf=nmf), states), strict=True)
        return merge_all(_Grams.merge, *list[_Grams](grams))

    def on_all_rows(nmf: NmfTransform) -> _Grams:
        return blocks.map(_grams_of, nmf).reduce(_Grams.merge)

    sample_square = float(np.average(np.einsum("ij,ij->i", rows, rows, dtype=np.float64), weights=sample.weights))
    start = NmfTransform(_starting_parts(rows, params), *params.w_penalties)
    fit = _alternate(on_sample, start, sample_square, params.max_iter, params.tol / 10, params.h_penalties)
    if not whole:
        # The sample has done the slow part, and a pass over all rows costs far more than a turn there.
        fit = _alternate(
            on_all_rows,
            fit.transform,
            float(np.sum(stats.variance + stats.mean**2)),
            params.max_iter,
            10 * params.tol,
            params.h_penalties,
        )
    if any(params.w_penalties + params.h_penalties):
        return fit
    # With parts of unit length, distances between amounts resemble those between rows.
    lengths = np.linalg.norm(fit.transform.components, axis=1, keepdims=True)
    return replace(fit, transform=NmfTransform(fit.transform.components / np.where(lengths > 0, lengths, 1.0)))


def squared_error(blocks: Blocks[Block], nmf: NmfTransform) -> float:
    """Summed from the differences themselves, as Gram matrices lose the digits of a close fit."""
    return blocks.map(_squared_error, nmf).reduce(operator.add)


def _squared_error(block: Block, nmf: NmfTransform) -> float:
    misses = (tile - nmf.apply(tile) @ nmf.components.astype(tile.dtype) for _, tile in block.chunks())
    return sum(float(np.vdot(miss, miss)) for miss in misses)


def _alternate(
    measure: Callable[[NmfTransform], _Grams],
    start: NmfTransform,
    square: float,
    max_iter: int,
    tol: float,
    penalties: tuple[float, float],
) -> NmfResult:
    """Stop after two turns running that lower the loss by under `tol` of itself."""
    l1, l2 = penalties
    best, trial, lowest, reach, calm = start.components, start.components, np.inf, 0.5, 0
    for turn in range(1, max_iter + 1):
        grams = measure(replace(start, components=trial))
        gram, products = grams.wtw / grams.mass + l2 * np.eye(len(best)), grams.wtx / grams.mass - l1
        parts = nnls_coordinate_descent(gram, products, trial, _PART_SWEEPS)
        penalty = (2 * start.l1 * grams.total + start.l2 * np.trace(grams.wtw)) / grams.mass
        loss = square + np.vdot(parts, gram @ parts - 2 * products) + penalty
        if loss > lowest and trial is not best:
            trial, reach = best, reach / 1.5
            continue
        calm = calm + 1 if lowest - loss <= tol * loss + 1e-14 * square else 0
        trial = np.maximum(parts + reach * (parts - best), 0) if turn > 1 else parts
        best, lowest, reach = parts, loss, min(1.0, reach * 1.1)
        if calm == 2:
            break
    return NmfResult(replace(start, components=best), turn, calm == 2, max(lowest, 0.0) / (square or 1.0))


def _starting_parts(rows: Array, params: NmfParams) -> Array:
    """The stronger sign of each singular pair (NNDSVD: Boutsidis and Gallopoulos, 2008), or random parts."""
    if not isinstance(params.init, str):
        return np.array(params.init, np.float64)
    rng, count = np.random.default_rng(params.seed), params.n_components
    noise = np.abs(rng.standard_normal((count, rows.shape[1]))) * np.sqrt(rows.mean() / count)
    if params.init == "random" or count > min(rows.shape):
        return np.asarray(noise)
    span = rng.standard_normal((rows.shape[1], min(count + 10, rows.shape[1])))
    for _ in range(4):
        span = np.linalg.qr(rows.T @ (rows @ span.astype(rows.dtype)))[0].astype(np.float64)
    scores = rows @ span
    turns = leading_eigenpairs(scores.T @ scores, count)[1]
    left, right = (scores @ turns).T, (span @ turns).T
    halves = [(np.linalg.norm(np.maximum(sign * left, 0), axis=1), np.maximum(sign * right, 0)) for sign in (1, -1)]
    (plus, positive), (minus, negative) = ((size * np.linalg.norm(half, axis=1), half) for size, half in halves)
    parts = np.where((plus >= minus)[:, None], positive, negative)
    sizes = np.sqrt(np.maximum(plus, minus)) / np.maximum(np.linalg.norm(parts, axis=1), 1e-300)
    return np.asarray(parts * sizes[:, None] + 1e-3 * noise)


def _improve_amounts(state: tuple[Block, Array | None], nmf: NmfTransform) -> tuple[Array, _Grams]:
    block, amounts = state
    amounts = nmf.coefficients(block.stored, amounts)
    return amounts, _grams(block.stored, amounts, block.weights)


def _grams_of(block: Block, nmf: NmfTransform) -> _Grams:
    tiles = (
        _grams(tile, nmf.coefficients(tile), None if block.weights is None else block.weights[span])
        for span, tile in block.chunks()
    )
    return reduce(_Grams.merge, tiles)


def _grams(rows: Array, amounts: Array, weights: Array | None) -> _Grams:
    weighted = amounts if weights is None else amounts * weights
    products = (weighted.astype(rows.dtype, copy=False) @ rows).astype(np.float64, copy=False)
    return _Grams(weighted @ amounts.T, products, weighted.sum(), len(rows) if weights is None else weights.sum())
