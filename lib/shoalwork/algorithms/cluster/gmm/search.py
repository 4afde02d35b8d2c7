"""Finding a good mixture on a coreset: k-means, then EM, then cycles of splitting and merging."""

import math
from dataclasses import replace

import numpy as np

from shoalwork.algorithms.cluster.gmm.em import EmRule, EmRun, accelerated_em, em_step, mixture_from_centres
from shoalwork.algorithms.cluster.gmm.mixture import Mixture
from shoalwork.algorithms.cluster.gmm.moves import merge, split
from shoalwork.algorithms.cluster.kmeans.search import search_coreset
from shoalwork.algorithms.metrics.distance import EUCLIDEAN
from shoalwork.algorithms.sampling.coreset import Coreset
from shoalwork.engine.blocks import even_part_count
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.kernels.arrays import Array

_MIN_RESPONSIBILITY = 1e-3
_BLOCK_NANOSECONDS = 3e5
_EXPLORING_ROWS, _EXPLORING_ROWS_PER_COMPONENT = 2048, 600
_EXPLORING_TOL = 1e-3
_MIN_CYCLES, _MAX_CYCLES, _PATIENCE = 2, 12, 3
_MAX_OPTIMISM = 0.25
_GROWTH, _MAX_TABLE_FRACTION, _MAX_CORESET_VALUES = 4, 1 / 8, 2**25


class SampleFitter:
    """EM and its moves on the rows of one coreset, which are in memory."""

    def __init__(self, coreset: Coreset, n_components: int, rule: EmRule) -> None:
        self.rows, self.weights = coreset.rows, coreset.importance_weights
        n_rows, n_features = self.rows.shape
        cost = n_rows * _row_nanoseconds(rule.covariance_type, n_components, n_features) / _BLOCK_NANOSECONDS
        n_blocks = even_part_count(cost, 3)
        self.blocks = from_numpy(self.rows, self.weights, n_blocks)
        self.rule = replace(rule, min_responsibility=_MIN_RESPONSIBILITY, shrinks=True)

    def converge(self, mixture: Mixture, max_iter: int, tol: float = _EXPLORING_TOL) -> EmRun:
        """Run EM on the sample."""
        return accelerated_em(self.blocks, mixture, self.rule, max_iter, tol)

    def converge_from(self, centres: Array, variance: float) -> EmRun:
        """Run EM from the clusters of k-means `centres`. `variance` is the columns' mean."""
        return self.converge(mixture_from_centres(self.blocks, centres, variance, self.rule), 24)

    def without(self, mixture: Mixture, n_merges: int) -> EmRun:
        """Merge away so many components, and let the rest settle."""
        return self.converge(merge(self.rows, self.weights, mixture, n_merges), 12)

    def improve(self, best: EmRun, n_cycles: int, rng: np.random.Generator) -> EmRun:
        """Split some components, settle, merge as many, and settle again. Keep each outcome that is better."""
        n_components, n_failures = len(best.mixture), 0
        for cycle in range(n_cycles if n_components > 1 else 0):
            n_splits = max(2, n_components // (3 + 2 * n_failures))
            grown = split(self.rows, self.weights, best.mixture, n_splits, cycle % 3 != 1, rng)
            if len(grown) == n_components or n_failures == _PATIENCE:
                break
            trial = self.without(self.converge(grown, 7).mixture, len(grown) - n_components)
            n_failures = 0 if trial.log_likelihood > best.log_likelihood + 2 * _EXPLORING_TOL else n_failures + 1
            best = max(best, trial, key=lambda run: run.log_likelihood)
        return best


def exploring_size(covariance_type: str, n_components: int, n_features: int) -> int:
    """Enough rows to tell a better optimum from a worse one."""
    per_component = _EXPLORING_ROWS_PER_COMPONENT + (16 if covariance_type == "full" else 1) * n_features
    return max(
        min(_EXPLORING_ROWS + n_components * per_component, _MAX_CORESET_VALUES // n_features), 16 * n_components
    )


def coreset_size(n_rows: int, covariance_type: str, n_components: int, n_features: int) -> float:
    """How many rows `search_mixture` should be given. Infinity means all, as a sample would be most of them."""
    smallest = exploring_size(covariance_type, n_components, n_features)
    n_draws = max(smallest, min(n_rows * _MAX_TABLE_FRACTION, _GROWTH**2 * smallest, _MAX_CORESET_VALUES / n_features))
    return math.inf if n_rows <= 2 * n_draws else n_draws


def explore(
    coreset: Coreset, n_components: int, variance: float, rule: EmRule, n_cycles: int, rng: np.random.Generator
) -> tuple[SampleFitter, EmRun]:
    """Find a rough mixture. It has fewer components than asked if distinct rows run out.

    Where the rows are few for full covariances, a tied mixture, which has far fewer parameters, looks for groups too.
    """
    fitter = SampleFitter(coreset, n_components, rule)
    centres, _ = search_coreset(coreset, rng, None, n_components, EUCLIDEAN)
    best = fitter.converge_from(centres, variance)
    # In-sample likelihood overstates a mixture's by about this much. If that is a lot, it is a poor guide.
    optimism = best.mixture.n_parameters / (2 * coreset.n_rows)
    if rule.covariance_type == "full" and n_components > 1 and optimism > _MAX_OPTIMISM:
        tied = SampleFitter(coreset, n_components, replace(rule, covariance_type="tied"))
        groups = tied.improve(tied.converge_from(centres, variance), n_cycles, rng).mixture
        from_tied = fitter.converge(em_step(fitter.blocks, groups, fitter.rule)[1], 24)
        best = from_tied if from_tied.log_likelihood > best.log_likelihood - optimism / 4 else best
    return fitter, fitter.improve(best, n_cycles, rng)


def search_mixture(
    coreset: Coreset,
    rng: np.random.Generator,
    n_components: int,
    variance: float,
    rule: EmRule,
    n_table_rows: int,
    tol: float,
) -> Mixture:
    """Explore on a part of the coreset, and then converge on ever more of it. `variance` is the columns' mean."""
    size = exploring_size(rule.covariance_type, n_components, coreset.rows.shape[1])
    sample = coreset.thinned(size)
    # A cycle takes about twenty passes over the sample, so the extra ones cost as much as ten over the table.
    n_cycles = min(_MIN_CYCLES + n_table_rows // (2 * sample.n_rows), _MAX_CYCLES)
    fitter, best = explore(sample, n_components, variance, rule, n_cycles, rng)
    while sample is not coreset:
        sample = coreset.thinned(size := _GROWTH * size)
        fitter = SampleFitter(sample, n_components, rule)
        best = fitter.converge(best.mixture, 30, tol / 2)
    if coreset.n_draws == math.inf:  # all rows are here, where a pass costs least
        best = accelerated_em(fitter.blocks, best.mixture, rule, 100, tol / 2)
    return best.mixture


def _row_nanoseconds(covariance_type: str, n_components: int, n_features: int) -> float:
    """A nominal cost of one row in one EM step. It divides the work, so it must not depend on the machine."""
    n_triangles = {"full": n_components + 3, "tied": 4}.get(covariance_type, 0)
    return 20 + 2 * n_features + n_components * (3 + n_features / 10) + n_triangles * n_features * (n_features + 6) / 32
