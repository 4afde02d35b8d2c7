"""Expectation-maximization (Dempster, Laird and Rubin, 1977), with one pass of mergeable sums for each step."""

from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.cluster.gmm.mixture import Mixture, n_matrices
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.mixture import NEGLIGIBLE, MixtureSums, PackedMixture, add_to_mixture_sums

_EPSILON = float(np.finfo(np.float64).eps)
_LONG_STEP, _SLOW_RATIO = 3.0, 0.3
_MAX_SHRINKAGE = 0.75


@dataclass(frozen=True)
class EmRule:
    """How an EM step is taken."""

    covariance_type: str
    reg_covar: Array
    """`(n_features,)`, all over zero: added to the diagonal of each covariance."""
    min_responsibility: float = NEGLIGIBLE
    """Smaller responsibilities are left out of the sums. The likelihood counts them all."""
    shrinks: bool = False
    """Whether the covariance of a component with few rows is drawn towards the pooled one. Such a component would
    otherwise close in on its rows of a sample, for a likelihood that the table's other rows do not share."""
    moves_means: bool = True
    """If not, the means stay where they are, and the covariances are taken about them."""


@dataclass(frozen=True)
class EmRun:
    """The outcome of iterating."""

    mixture: Mixture
    log_likelihoods: list[float]
    """The mean log-likelihood at the start of each step."""
    converged: bool

    @property
    def log_likelihood(self) -> float:
        """The last that was measured, and so a little under that of `mixture`."""
        return self.log_likelihoods[-1] if self.log_likelihoods else -np.inf


def em_step(blocks: Blocks[Block], mixture: Mixture, rule: EmRule) -> tuple[float, Mixture]:
    """Take one E-step and M-step, in one pass.

    Returns
    -------
    log_likelihood : float
        The weighted mean over the rows, under the given `mixture`.
    mixture : Mixture
        The next one. It has the covariance type of `rule`, whatever the given one has.
    """
    packed, n_scatter = mixture.packed, n_matrices(rule.covariance_type, len(mixture))
    parts = blocks.zip(blocks.broadcast(packed)).map(_block_sums, n_scatter, rule.min_responsibility)
    sums = parts.reduce(MixtureSums.merge, part_bytes=8 * n_scatter * packed.means.shape[1] ** 2)
    return float(sums.totals[0] / sums.totals[1]), _m_step(sums, mixture.means, blocks.n_rows, rule)


def mixture_from_centres(blocks: Blocks[Block], centres: Array, variance: float, rule: EmRule) -> Mixture:
    """The mixture in which each component is fitted to the rows that are nearest to one of the `centres`.

    `variance` is that of the rows as a whole. With next to none of it in each component, the E-step is a hard one.
    """
    hard = Mixture("diag", np.ones(len(centres)), centres, np.full(centres.shape, 1e-12 * variance or 1.0))
    return em_step(blocks, hard, rule)[1]


def plain_em(blocks: Blocks[Block], mixture: Mixture, rule: EmRule, max_iter: int, tol: float) -> EmRun:
    """Iterate as scikit-learn does, until the mean log-likelihood changes by less than `tol`."""
    log_likelihoods, converged = list[float](), False
    while len(log_likelihoods) < max_iter and not converged:
        log_likelihood, mixture = em_step(blocks, mixture, rule)
        converged = bool(log_likelihoods) and abs(log_likelihood - log_likelihoods[-1]) < tol
        log_likelihoods.append(log_likelihood)
    return EmRun(mixture, log_likelihoods, converged)


def accelerated_em(blocks: Blocks[Block], mixture: Mixture, rule: EmRule, max_iter: int, tol: float) -> EmRun:
    """Iterate until a step gains less than about `tol`. While the gains fall slowly, every other step is longer.

    A long step hurries what converges slowly, and the plain one that follows undoes its overshoot of the rest. The
    gain is judged from the M-step alone, which saves the pass that `plain_em` needs to see it.
    """
    log_likelihoods, start, converged = list[float](), mixture, False
    gain = np.inf
    while len(log_likelihoods) < max_iter and not converged:
        log_likelihood, stepped = em_step(blocks, start, rule)
        was_long = start is not mixture
        if was_long and log_likelihood < log_likelihoods[-1]:
            log_likelihoods.append(log_likelihoods[-1])
            start = mixture
            continue
        log_likelihoods.append(log_likelihood)
        gain, last_gain = _guaranteed_gain(start, stepped), gain
        converged = 2 * gain < tol  # the real gain is up to twice as much
        is_slow = gain > _SLOW_RATIO * last_gain and not (was_long or converged)
        start = _extrapolated(start, stepped) if is_slow else stepped
        mixture = stepped
    return EmRun(mixture, log_likelihoods, converged)


def _block_sums(pair: tuple[Block, PackedMixture], n_scatter: int, min_responsibility: float) -> MixtureSums:
    block, packed = pair
    sums = MixtureSums.zeros(packed, n_scatter)
    for rows, weights in block.weighted_chunks() if block.steps else [(block.stored, block.weights)]:
        add_to_mixture_sums(rows, weights, packed, sums, min_responsibility)
    return sums


def _m_step(sums: MixtureSums, old_means: Array, n_rows: int, rule: EmRule) -> Mixture:
    """The sums are about the old means, which keeps their digits however far the rows lie from the origin."""
    n_features, total = old_means.shape[1], sums.totals[1]
    weights = sums.mass / total + 10 * _EPSILON / n_rows  # a component without rows keeps its mean
    shifts = sums.diffs[:, :n_features] / total / weights[:, None]
    shifts *= rule.moves_means
    weighted_shifts = shifts * weights[:, None]
    if len(sums.scatter):
        lower = sums.scatter[:, :n_features, :n_features] / total
        is_tied = len(lower) < len(weights)
        lower -= weighted_shifts.T @ shifts if is_tied else weighted_shifts[:, :, None] * shifts[:, None]
        scatter = np.where(np.tri(n_features, dtype=bool), lower, lower.mT)
        scatter_weights = (weights.sum(keepdims=True) if is_tied else weights)[:, None, None]
    else:
        scatter, scatter_weights = sums.squares[:, :n_features] / total - weighted_shifts * shifts, weights[:, None]
    if rule.shrinks and rule.covariance_type != "tied":
        prior = _prior_rows(scatter_weights * n_rows, n_features, rule.covariance_type) / n_rows
        scatter, scatter_weights = scatter + prior * scatter.sum(axis=0), scatter_weights + prior
    covariances = scatter / scatter_weights
    variances = np.einsum("kii->ki", covariances) if covariances.ndim == 3 else covariances  # a view
    variances[:] = np.maximum(variances, 0) + rule.reg_covar
    if rule.covariance_type == "spherical":
        variances[:] = variances.mean(axis=1, keepdims=True)
    return Mixture(rule.covariance_type, weights / weights.sum(), old_means + shifts, covariances)


def _prior_rows(n_rows: Array, n_features: int, covariance_type: str) -> Array:
    """How many rows the pooled covariance counts for. It fades once a component has several for each parameter."""
    n_parameters = n_features * (n_features + 3) / 2 if covariance_type == "full" else 4.0
    return np.asarray(max(1, n_parameters / 5) * np.minimum(4 * n_parameters / n_rows, 1) ** 2)


def _guaranteed_gain(old: Mixture, new: Mixture) -> float:
    """How far the M-step from `old` to `new` raised EM's lower bound: their components' Kullback-Leibler divergence."""
    whitening, distances = old.whitening, old.squared_mahalanobis(new.means - old.means)
    if whitening.ndim == 2:
        traces = np.sum(new.covariances * whitening**2, axis=1)
    else:
        traces = np.sum((new.covariances @ whitening) * whitening, axis=(1, 2))
    divergences = new.packed.log_norms - old.packed.log_norms + (distances + traces - new.means.shape[1]) / 2
    return float(new.weights @ divergences)


def _extrapolated(old: Mixture, new: Mixture) -> Mixture:
    """Go `_LONG_STEP` times as far as from `old` to `new`, but less for a covariance that would shrink too much."""
    change, whitening = new.covariances - old.covariances, old.whitening
    if whitening.ndim == 2:
        shrinkage = np.abs(change / old.covariances).max(axis=1, keepdims=True)
    else:  # the Frobenius norm bounds the most negative eigenvalue
        shrinkage = np.linalg.norm(whitening.mT @ change @ whitening, axis=(1, 2), keepdims=True)
    lengths = np.clip(_MAX_SHRINKAGE / np.maximum(shrinkage, _EPSILON), 1, _LONG_STEP)
    weights = new.weights * np.clip(new.weights / old.weights, 0.5, 2) ** (_LONG_STEP - 1)
    means = old.means + lengths.reshape(-1, 1) * (new.means - old.means)
    covariances = new.covariances + (lengths - 1) * change
    return replace(new, weights=weights / weights.sum(), means=means, covariances=covariances)
