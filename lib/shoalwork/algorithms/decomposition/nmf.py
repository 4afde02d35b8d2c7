"""Non-negative matrix factorization, `X ~ W @ H`, from small Gram matrices.

W, `(n_rows, n_components)`, holds the coefficients and H, `(n_components, n_features)`, the components. They are
improved alternately, with the extrapolation of Ang and Gillis (2019): first on a sample, then on all rows. Each pass
solves for W anew, so it is never stored for the whole table.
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
from shoalwork.engine.blocks import Blocks, even_part_count, merge_all, merge_fields
from shoalwork.engine.memory_backend import from_numpy, thread_map
from shoalwork.engine.sizes import SizedByFields
from shoalwork.engine.threads import serial_blas
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nnls import nnls_coordinate_descent

_MIN_BLOCK_VALUES = 2**17
_SAMPLE_VALUES = 2**21
_SAMPLE_ROWS_RANGE = (2**11, 2**14)
_WARM_W_SWEEPS = 4
_H_SWEEPS = 8
_FITTING_TOL, _FINAL_TOL = 1e-3, 1e-5
_MAX_W_SWEEPS = 500


@dataclass(frozen=True)
class NmfParams:
    """The options of `fit_nmf`."""

    n_components: int
    max_iter: int
    tol: float
    seed: int
    init: str | Array = "nndsvd"
    """The initial H: "nndsvd", "random", or an array of shape `(n_components, n_features)`."""
    w_penalties: tuple[float, float] = (0.0, 0.0)
    """The L1 and L2 penalties on W."""
    h_penalties: tuple[float, float] = (0.0, 0.0)
    """The L1 and L2 penalties on H, per row of the table: they are added to the mean loss of a row."""


@dataclass(frozen=True)
class NmfTransform(Step):
    """Map rows to W: their non-negative least-squares coefficients for `components`, with L1 and L2 penalties."""

    components: Array
    """`(n_components, n_features)`: H."""
    l1: float = 0.0
    l2: float = 0.0

    mixes_columns = True

    @cached_property
    def _gram(self) -> Array:
        return np.asarray(self.components @ self.components.T + self.l2 * np.eye(len(self.components)))

    @cached_property
    def _ridge_inverse(self) -> Array:
        # The ridge keeps the initial guess sane when components are nearly dependent.
        return np.linalg.pinv(self._gram + 1e-4 * np.diag(np.diag(self._gram)), hermitian=True)

    @cached_property
    def _to_products(self) -> Projection:
        return Projection(np.zeros(self.components.shape[1]), self.components.T)

    @cached_property
    def _to_guess(self) -> Projection:
        return Projection(np.zeros(len(self.components)), self._ridge_inverse.T)

    @cached_property
    def _float32_components(self) -> Array:
        return self.components.astype(np.float32)

    def coefficients(self, rows: Array, start: Array | None = None) -> Array:
        """Solve roughly for the transpose of W, `(n_components, n_rows)`, as fitting needs it.

        Given an earlier solution as `start`, this makes only a few sweeps of coordinate descent.
        """
        products = (self._float32_components if rows.dtype == np.float32 else self.components) @ rows.T - self.l1
        if start is not None:
            return nnls_coordinate_descent(self._gram, products, start, _WARM_W_SWEEPS)
        return nnls_coordinate_descent(
            self._gram, products, np.maximum(self._ridge_inverse @ products, 0), _MAX_W_SWEEPS, _FITTING_TOL
        )

    def apply(self, rows: Array) -> Array:
        # BLAS rounds a row by its position in the batch, which would tell copies apart. A projection does not.
        self._to_products.write(rows, products := np.empty((len(rows), len(self.components)), rows.dtype, order="F"))
        products = np.subtract(products, self.l1, dtype=np.float64)
        guess = self._to_guess.apply(products)
        np.maximum(guess, 0, out=guess)
        coefficients = nnls_coordinate_descent(self._gram, products.T, guess.T, _MAX_W_SWEEPS, _FINAL_TOL)
        return coefficients.T.astype(rows.dtype, copy=False)


@dataclass(frozen=True)
class NmfResult:
    """A fitted factorization."""

    transform: NmfTransform
    n_iter: int
    converged: bool
    relative_loss: float
    """The loss, with any penalties, divided by the rows' sum of squares."""


@dataclass(frozen=True)
class _Grams(SizedByFields):
    """The weighted sums over rows from which H is updated."""

    wtw: Array
    """`(n_components, n_components)`: `W.T @ W`."""
    wtx: Array
    """`(n_components, n_features)`: `W.T @ X`."""
    w_sum: float
    """The sum of W's entries, for the L1 penalty."""
    mass: float

    def merge(self, other: _Grams) -> _Grams:
        return merge_fields(self, other)


@serial_blas()
def fit_nmf(blocks: Blocks[Block], stats: ColumnStats, params: NmfParams) -> NmfResult:
    """Factorize non-negative rows, whose column moments are `stats`."""
    n_rows, n_features, blocks = stats.n_rows, len(stats.mean), as_float64_if_needed(blocks, stats)
    sample_size = max(int(np.clip(_SAMPLE_VALUES // n_features, *_SAMPLE_ROWS_RANGE)), 16 * params.n_components)
    sample = uniform_sample(blocks, n_rows if n_rows <= 2 * sample_size else sample_size, params.seed, n_rows)
    sampled_all_rows = len(sample.rows) == n_rows
    rows = np.ascontiguousarray(sample.rows)
    n_blocks = even_part_count(rows.size / _MIN_BLOCK_VALUES, 8)
    sample_blocks = from_numpy(rows, sample.weights, n_blocks).map(Block.with_positive_weight).collect()
    coefficients: list[Array | None] = [None] * len(sample_blocks)

    def on_sample(nmf: NmfTransform) -> _Grams:
        states = list(zip(sample_blocks, coefficients, strict=True))
        coefficients[:], grams = zip(*thread_map(partial(_improve_coefficients, nmf=nmf), states), strict=True)
        return merge_all(_Grams.merge, *list[_Grams](grams))

    def on_all_rows(nmf: NmfTransform) -> _Grams:
        return blocks.map(_block_grams, nmf).reduce(_Grams.merge)

    sample_mean_square = float(np.average(np.einsum("ij,ij->i", rows, rows, dtype=np.float64), weights=sample.weights))
    runs = []
    for components in _initial_components(rows, params):
        coefficients[:], start = [None] * len(sample_blocks), NmfTransform(components, *params.w_penalties)
        runs.append(
            _alternate(on_sample, start, sample_mean_square, params.max_iter, params.tol / 15, params.h_penalties)
        )
    fit = min(runs, key=lambda run: run.relative_loss)
    if not sampled_all_rows:
        # The sample has done the slow part, and a pass over all rows costs far more than an iteration there.
        fit = _alternate(
            on_all_rows,
            fit.transform,
            float(np.sum(stats.variance + stats.mean**2)),
            params.max_iter,
            3 * params.tol,
            params.h_penalties,
        )
    if any(params.w_penalties + params.h_penalties):
        return fit
    # With components of unit length, distances between rows of W resemble those between rows of X.
    lengths = np.linalg.norm(fit.transform.components, axis=1, keepdims=True)
    return replace(fit, transform=NmfTransform(fit.transform.components / np.where(lengths > 0, lengths, 1.0)))


def squared_error(blocks: Blocks[Block], nmf: NmfTransform) -> float:
    """Return the unweighted sum of squares of `X - W @ H`, in one pass.

    It is summed from the residuals themselves, because Gram matrices lose the digits of a close fit.
    """
    return blocks.map(_block_squared_error, nmf).reduce(operator.add)


def _block_squared_error(block: Block, nmf: NmfTransform) -> float:
    residuals = (chunk - nmf.apply(chunk) @ nmf.components.astype(chunk.dtype) for _, chunk in block.chunks())
    return sum(float(np.vdot(residual, residual)) for residual in residuals)


def _alternate(
    compute_grams: Callable[[NmfTransform], _Grams],
    start: NmfTransform,
    mean_square: float,
    max_iter: int,
    tol: float,
    h_penalties: tuple[float, float],
) -> NmfResult:
    """Update W and H alternately, until two updates running lower the loss by less than `tol` of itself.

    `compute_grams` solves for W given H. `mean_square` is the mean squared length of a row.
    """
    l1, l2 = h_penalties
    best, trial, best_loss, extrapolation, n_stalled = start.components, start.components, np.inf, 0.5, 0
    for n_iter in range(1, max_iter + 1):
        grams = compute_grams(replace(start, components=trial))
        gram, products = grams.wtw / grams.mass + l2 * np.eye(len(best)), grams.wtx / grams.mass - l1
        components = nnls_coordinate_descent(gram, products, trial, _H_SWEEPS)
        w_penalty = (2 * start.l1 * grams.w_sum + start.l2 * np.trace(grams.wtw)) / grams.mass
        loss = mean_square + np.vdot(components, gram @ components - 2 * products) + w_penalty
        if loss > best_loss and trial is not best:
            trial, extrapolation = best, extrapolation / 1.5
            continue
        n_stalled = n_stalled + 1 if best_loss - loss <= tol * loss + 1e-14 * mean_square else 0
        trial = np.maximum(components + extrapolation * (components - best), 0) if n_iter > 1 else components
        best, best_loss, extrapolation = components, loss, min(1.0, extrapolation * 1.1)
        if n_stalled == 2:
            break
    return NmfResult(
        replace(start, components=best), n_iter, n_stalled == 2, max(best_loss, 0.0) / (mean_square or 1.0)
    )


def _initial_components(rows: Array, params: NmfParams) -> list[Array]:
    """Return each run's initial H: the given one, a random one, or two from NNDSVD (Boutsidis and Gallopoulos, 2008).

    NNDSVD keeps the positive or the negative part of each pair of singular vectors, whichever is larger. Its zeros
    are left near zero for one run, and filled with the rows' mean for the other, which often ends in another optimum.
    """
    if not isinstance(params.init, str):
        return [np.array(params.init, np.float64)]
    rng, n_components = np.random.default_rng(params.seed), params.n_components
    noise = np.abs(rng.standard_normal((n_components, rows.shape[1]))) * np.sqrt(rows.mean() / n_components)
    if params.init == "random" or n_components > min(rows.shape):
        return [noise]
    basis = rng.standard_normal((rows.shape[1], min(n_components + 10, rows.shape[1])))
    for _ in range(4):
        basis = np.linalg.qr(rows.T @ (rows @ basis.astype(rows.dtype)))[0].astype(np.float64)
    scores = rows @ basis
    eigenvectors = leading_eigenpairs(scores.T @ scores, n_components)[1]
    left, right = (scores @ eigenvectors).T, (basis @ eigenvectors).T
    signed_parts = [
        (np.linalg.norm(np.maximum(sign * left, 0), axis=1), np.maximum(sign * right, 0)) for sign in (1, -1)
    ]
    (positive_norm, positive), (negative_norm, negative) = (
        (left_norms * np.linalg.norm(right_part, axis=1), right_part) for left_norms, right_part in signed_parts
    )
    components = np.where((positive_norm >= negative_norm)[:, None], positive, negative)
    scales = np.sqrt(np.maximum(positive_norm, negative_norm)) / np.maximum(np.linalg.norm(components, axis=1), 1e-300)
    components *= scales[:, None]
    return [components + 1e-3 * noise, np.where(components > 0, components, rows.mean())]


def _improve_coefficients(state: tuple[Block, Array | None], nmf: NmfTransform) -> tuple[Array, _Grams]:
    block, coefficients = state
    coefficients = nmf.coefficients(block.stored, coefficients)
    return coefficients, _grams_of_rows(block.stored, coefficients, block.weights)


def _block_grams(block: Block, nmf: NmfTransform) -> _Grams:
    chunk_grams = (
        _grams_of_rows(chunk, nmf.coefficients(chunk), None if block.weights is None else block.weights[row_slice])
        for row_slice, chunk in block.chunks()
    )
    return reduce(_Grams.merge, chunk_grams)


def _grams_of_rows(rows: Array, coefficients: Array, weights: Array | None) -> _Grams:
    weighted = coefficients if weights is None else coefficients * weights
    products = (weighted.astype(rows.dtype, copy=False) @ rows).astype(np.float64, copy=False)
    return _Grams(weighted @ coefficients.T, products, weighted.sum(), len(rows) if weights is None else weights.sum())
