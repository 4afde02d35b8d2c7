"""Choosing the number of components by the Bayesian information criterion (Schwarz, 1978), on a sample."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.cluster.choose_k import counts_to_try
from shoalwork.algorithms.cluster.gmm.em import EmRule, EmRun
from shoalwork.algorithms.cluster.gmm.fit import GmmParams, check_size, em_rule
from shoalwork.algorithms.cluster.gmm.search import explore, exploring_size
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_coreset
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array

_MIN_SAMPLE_ROWS = 2**15
_N_CYCLES = 3
_REMAINING_REG_COVAR = 0.01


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
    # Added to the rows as noise, `reg_covar` blurs the steps of rounded values. Added to the variances, it would leave
    # a component on each value slightly likelier than one across them, and on many rows BIC would follow that.
    coreset = replace(coreset, rows=coreset.rows + np.sqrt(rule.reg_covar) * rng.standard_normal(coreset.rows.shape))
    rule = replace(rule, reg_covar=_REMAINING_REG_COVAR * rule.reg_covar)
    fitter, run = explore(coreset, counts[-1], variance, rule, _N_CYCLES, rng)
    runs = [run]
    for count in reversed([count for count in counts if count < len(run.mixture)]):
        runs.insert(0, fitter.without(runs[0].mixture, len(runs[0].mixture) - count))

    def bic(run: EmRun) -> float:
        return run.mixture.bic(run.log_likelihood, coreset.n_rows)

    # A poor merge makes a count look worse than it is, so those at and just under the best get a closer look.
    best, refined = min(range(len(runs)), key=lambda index: bic(runs[index])), set[int]()
    while unrefined := {max(best - 1, 0), best} - refined:
        for index in sorted(unrefined):
            runs[index] = fitter.converge(fitter.improve(runs[index], _N_CYCLES, rng).mixture, 40, 1 / coreset.n_rows)
        best, refined = min(range(len(runs)), key=lambda index: bic(runs[index])), refined | unrefined
    tried = np.array([len(run.mixture) for run in runs])
    reason = (
        f"it has the lowest BIC from {tried[0]} to {tried[-1]}" if len(runs) > 1 else "it is the only count possible"
    )
    if 0 < best == len(runs) - 1 and tried[-1] == counts[-1]:
        reason += "; BIC is still falling there, so the rows may hold more groups, or ones that are not Gaussian"
    return BicChoice(int(tried[best]), reason, tried, np.array(list(map(bic, runs))))
