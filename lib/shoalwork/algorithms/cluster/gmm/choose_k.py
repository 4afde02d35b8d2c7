"""Choosing the number of components by the Bayesian information criterion (Schwarz, 1978), on a sample."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.choose_k import counts_to_try
from shoalwork.algorithms.cluster.gmm.em import EmRule, EmRun
from shoalwork.algorithms.cluster.gmm.fit import GmmParams, check_size, em_rule
from shoalwork.algorithms.cluster.gmm.search import SampleFitter, explore, exploring_size
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_coreset
from shoalwork.algorithms.stats.column_stats import ColumnStats, divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.mixture import posterior

_MIN_SAMPLE_ROWS = 2**15
_N_CYCLES = 3


@dataclass(frozen=True)
class BicChoice(SizedByFields):
    """The count with the lowest BIC."""

    k: int
    reason: str
    counts: Array
    """`(n_counts,)`, rising."""
    bics: Array
    """`(n_counts,)`, on the sample."""


def choose_k_by_bic(blocks: Blocks[Block], stats: ColumnStats, min_k: int, max_k: int, params: GmmParams) -> BicChoice:
    """Compare the counts from `min_k` to `max_k`. The `n_components` of `params` plays no part."""
    max_k = min(max_k, max(min_k, stats.n_rows // 2))
    check_size(params.covariance_type, max_k, stats)
    n_draws = max(_MIN_SAMPLE_ROWS, exploring_size(params.covariance_type, max_k, len(stats.mean)))
    return run_on_coreset(
        blocks,
        CoresetReference.of(stats),
        math.inf if stats.n_rows <= 2 * n_draws else n_draws,
        np.random.default_rng([params.seed, 1]),
        _sweep,
        counts_to_try(min_k, max_k),
        float(stats.variance.mean()),
        em_rule(stats, params),
    )


def _sweep(coreset: Coreset, rng: np.random.Generator, counts: list[int], variance: float, rule: EmRule) -> BicChoice:
    """Fit the most components, and merge down from there: too many cover every group, where too few may miss one."""
    fitter, run = explore(coreset, counts[-1], variance, rule, _N_CYCLES, rng)
    runs = [run]
    for count in reversed([count for count in counts if count < len(run.mixture)]):
        runs.insert(0, fitter.without(runs[0].mixture, len(runs[0].mixture) - count))

    # A poor merge makes a count look worse than it is, so those at and just under the best get a closer look.
    bics, refined = np.array([_bic(run, fitter) for run in runs]), set[int]()
    while unrefined := {max((best := int(bics.argmin())) - 1, 0), best} - refined:
        for index in sorted(unrefined):
            runs[index] = fitter.converge(fitter.improve(runs[index], _N_CYCLES, rng).mixture, 40, 1 / coreset.n_rows)
            bics[index] = _bic(runs[index], fitter)
        refined |= unrefined
    tried = np.array([len(run.mixture) for run in runs])
    reason = (
        f"it has the lowest BIC from {tried[0]} to {tried[-1]}" if len(runs) > 1 else "it is the only count possible"
    )
    if 0 < best == len(runs) - 1 and tried[-1] == counts[-1]:
        reason += "; BIC is still falling there, so the rows may hold more groups, or ones that are not Gaussian"
    return BicChoice(int(tried[best]), reason, tried, bics)


def _bic(run: EmRun, fitter: SampleFitter) -> float:
    """BIC on weighted rows, which is the usual one if the weights are equal.

    A few heavy rows are weaker evidence than many light ones. So the rows count as Kish's effective number, and each
    component's parameters cost in proportion to the typical weight of its own rows.
    """
    weights, labels = fitter.weights / fitter.weights.sum(), posterior(fitter.rows, run.mixture.packed).labels
    n_effective = 1 / (weights @ weights)
    mass, squares = (np.bincount(labels, values, len(run.mixture)) for values in (weights, weights**2))
    typical_weight = np.where(mass > 0, divide_or_zero(squares, mass), 1 / n_effective).mean()
    penalty = run.mixture.n_parameters * typical_weight * math.log(max(n_effective, 2))
    return float(n_effective * (penalty - 2 * run.log_likelihood))
