"""The reducing stage: fit the chosen reducer to the scaled rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoalwork.algorithms.decomposition import lle
from shoalwork.algorithms.decomposition.factor_analysis import fit_factor_analysis
from shoalwork.algorithms.decomposition.ica import IcaParams, fit_ica_rotation, whitening
from shoalwork.algorithms.decomposition.nmf import NmfParams, fit_nmf
from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.algorithms.stats.ranges import column_ranges
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError, counted
from shoalwork.job.config.resolution import stopping
from shoalwork.job.config.settings import Settings
from shoalwork.job.stages.read import FeatureTable
from shoalwork.kernels.arrays import Array


@dataclass(frozen=True)
class Reduction:
    step: Step
    n_components: int
    note: str
    loadings: Array | None
    converged: bool = True
    facts: dict[str, Any] = field(default_factory=dict)
    approximations: tuple[str, ...] = ()


def fit_reducer(scaled: Blocks[Block], rows: FeatureTable, settings: Settings) -> Reduction:
    if settings.reduce == "pca":
        return _pca(scaled, rows, settings)
    assert isinstance(settings.components, int)
    return _COUNTED[str(settings.reduce)](scaled, rows, settings, settings.components)


def _pca(scaled: Blocks[Block], rows: FeatureTable, settings: Settings) -> Reduction:
    axes = fit_pca(scaled, rows.encoding.n_scaled_columns, settings.components)
    count, shares = len(axes.components), axes.explained_variance_ratio
    note = f"PCA keeps {counted(count, 'component')} with {shares.sum():.1%} of the variance."
    facts = {"explained_variance_ratio": shares.tolist()}
    return Reduction(
        axes.projection(settings.whiten), count, note, axes.components, facts=facts, approximations=axes.approximations
    )


def _nmf(scaled: Blocks[Block], rows: FeatureTable, settings: Settings, count: int) -> Reduction:
    if len(negative := np.flatnonzero(column_ranges(scaled).low < 0)):
        name = rows.encoding.scaled_column_names[negative[0]]
        raise InputError(
            f"NMF needs values of 0 or more, but column {name!r} has negative ones "
            f"after --scale {settings.scale}. Use --scale minmax, or leave the column out with --exclude."
        )
    params = NmfParams(count, *stopping(settings, "reduce"), settings.seed)
    fit = fit_nmf(scaled, column_stats(scaled), params)
    note = f"NMF keeps {count} components with {1 - fit.lost_share:.1%} of the sum of squares."
    return Reduction(fit.transform, count, note, fit.transform.components, fit.converged)


def _factor(scaled: Blocks[Block], rows: FeatureTable, settings: Settings, count: int) -> Reduction:
    factors = fit_factor_analysis(scaled, column_stats(scaled), count, *stopping(settings, "reduce"))
    return Reduction(
        factors.projection, count, f"Factor analysis keeps {count} factors.", factors.loadings, factors.converged
    )


def _ica(scaled: Blocks[Block], rows: FeatureTable, settings: Settings, count: int) -> Reduction:
    axes = fit_pca(scaled, rows.encoding.n_scaled_columns, count)
    white, start = whitening(axes), np.random.default_rng(settings.seed).standard_normal((count, count))
    turn = fit_ica_rotation(scaled, white, axes.n_rows, IcaParams(start, *stopping(settings, "reduce")))
    note = f"ICA keeps {count} components with {axes.explained_variance_ratio.sum():.1%} of the variance."
    step = Projection(white.mean, white.matrix @ turn.matrix.T)
    return Reduction(step, count, note, step.matrix.T, turn.converged, approximations=axes.approximations)


def _lle(scaled: Blocks[Block], rows: FeatureTable, settings: Settings, count: int) -> Reduction:
    sample = uniform_sample(scaled, lle.MAX_FITTED_ROWS, settings.seed, rows.stats.n_rows)
    step, *_ = lle.fit_lle(
        sample.rows, n_components=count, n_neighbors=settings.n_neighbors, random_state=settings.seed
    )
    sampled = f"LLE was fitted on a sample of {len(sample.rows):,} rows; every row is placed by its neighbours in it."
    approximations = (sampled,) if len(sample.rows) < rows.stats.n_rows else ()
    return Reduction(step, count, f"LLE keeps {count} components.", None, approximations=approximations)


_COUNTED = {"nmf": _nmf, "factor": _factor, "ica": _ica, "lle": _lle}
