"""The choices for `--reduce`."""

from functools import partial
from typing import TYPE_CHECKING

import shoalwork as sw
from shoalwork.errors import InputError, count_with_noun
from shoalwork.job.methods.options import MAX_ITER, TOL, Count
from shoalwork.job.methods.record import Option, Options, Reducer

if TYPE_CHECKING:
    from shoalwork.job.config.settings import Settings
    from shoalwork.job.stages.reduce import ReduceInput, Reduction

COMPONENTS = Option("components", int | float, "a count, or PCA's share of the variance", "N")
WHITEN = Option("whiten", bool, "give every principal component unit variance")
N_NEIGHBORS = Option("n_neighbors", Count, "the neighbours from which each row is reconstructed", "N")


def _validate(options: Options, settings: Settings, takes_ratio: bool = False) -> Options:
    components = options["components"]
    if components is not None and not (components >= 1 if isinstance(components, int) else 0 < components <= 1):
        raise InputError(f"--components cannot be {components}: give a count, or a share between 0 and 1.")
    if not (takes_ratio or isinstance(components, int)):
        raise InputError(f"--reduce {settings.reduce} needs a count of components, as in --components 5.")
    return {}


def _fit_pca(inputs: ReduceInput) -> Reduction:
    from shoalwork.algorithms.decomposition.pca.fit import fit_pca
    from shoalwork.job.stages.reduce import Reduction

    pca = fit_pca(inputs.scaled, inputs.n_features, inputs.options["components"])
    n_components, ratios = len(pca.components), pca.explained_variance_ratio
    step = pca.projection(inputs.options["whiten"])
    return Reduction(
        step,
        n_components,
        f"PCA keeps {count_with_noun(n_components, 'component')} with {ratios.sum():.1%} of the variance.",
        pca.components,
        explained_variance_ratio=ratios,
        inertia_ratio=float((step.matrix**2).sum(axis=0) @ ratios),
        approximations=pca.approximations,
    )


def _fit_nmf(inputs: ReduceInput) -> Reduction:
    from shoalwork.algorithms.decomposition.nmf import NmfParams, fit_nmf
    from shoalwork.algorithms.stats.column_stats import column_stats
    from shoalwork.job.stages.reduce import Reduction

    n_components = inputs.options["components"]
    params = NmfParams(n_components, inputs.options["max_iter"], inputs.options["tol"], inputs.seed)
    fit = fit_nmf(inputs.scaled, column_stats(inputs.scaled), params)
    note = f"NMF keeps {n_components} components with {1 - fit.relative_loss:.1%} of the sum of squares."
    return Reduction(fit.transform, n_components, note, fit.transform.components, fit.converged)


def _fit_factor_analysis(inputs: ReduceInput) -> Reduction:
    from shoalwork.algorithms.decomposition.factor_analysis import fit_factor_analysis
    from shoalwork.algorithms.stats.column_stats import column_stats
    from shoalwork.job.stages.reduce import Reduction

    n_factors, max_iter, tol = (inputs.options[name] for name in ("components", "max_iter", "tol"))
    fit = fit_factor_analysis(inputs.scaled, column_stats(inputs.scaled), n_factors, max_iter, tol)
    note = f"Factor analysis keeps {n_factors} factors."
    return Reduction(fit.projection, n_factors, note, fit.loadings, fit.converged)


def _fit_ica(inputs: ReduceInput) -> Reduction:
    import numpy as np

    from shoalwork.algorithms.decomposition.ica import IcaParams, fit_ica_rotation, whitening_projection
    from shoalwork.algorithms.decomposition.pca.fit import fit_pca
    from shoalwork.algorithms.decomposition.projection import Projection
    from shoalwork.job.stages.reduce import Reduction

    n_components = inputs.options["components"]
    pca = fit_pca(inputs.scaled, inputs.n_features, n_components)
    whiten, w_init = (
        whitening_projection(pca),
        np.random.default_rng(inputs.seed).standard_normal((n_components, n_components)),
    )
    params = IcaParams(w_init, inputs.options["max_iter"], inputs.options["tol"])
    rotation = fit_ica_rotation(inputs.scaled, whiten, pca.n_rows, params)
    note = f"ICA keeps {n_components} components with {pca.explained_variance_ratio.sum():.1%} of the variance."
    step = Projection(whiten.mean, whiten.matrix @ rotation.matrix.T)
    return Reduction(step, n_components, note, step.matrix.T, rotation.converged, approximations=pca.approximations)


def _fit_lle(inputs: ReduceInput) -> Reduction:
    from shoalwork.algorithms.decomposition.lle import MAX_FITTED_ROWS, fit_lle
    from shoalwork.algorithms.sampling.uniform import uniform_sample
    from shoalwork.job.stages.reduce import Reduction

    n_components, n_neighbors = inputs.options["components"], inputs.options["n_neighbors"]
    rows = uniform_sample(inputs.scaled, MAX_FITTED_ROWS, inputs.seed, inputs.n_rows).rows
    step, *_ = fit_lle(rows, n_components=n_components, n_neighbors=n_neighbors, random_state=inputs.seed)
    sampled = f"LLE was fitted on a sample of {len(rows):,} rows; every row is placed by its neighbours in it."
    approximations = (sampled,) if len(rows) < inputs.n_rows else ()
    return Reduction(step, n_components, f"LLE keeps {n_components} components.", None, approximations=approximations)


RECORDS = (
    Reducer(
        name="pca",
        defaults={COMPONENTS: 0.95, WHITEN: False},
        validate=partial(_validate, takes_ratio=True),
        fit=_fit_pca,
        estimator=lambda options, seed: sw.PCA(options["components"], whiten=options["whiten"], random_state=seed),
        takes_ratio=True,
    ),
    Reducer(
        name="nmf",
        defaults={COMPONENTS: None, MAX_ITER: 300, TOL: 1e-4},
        validate=_validate,
        fit=_fit_nmf,
        estimator=lambda options, seed: sw.NMF(options["components"], random_state=seed),
        needs_nonnegative=True,
    ),
    Reducer(
        name="factor",
        defaults={COMPONENTS: None, MAX_ITER: 1000, TOL: 1e-2},
        validate=_validate,
        fit=_fit_factor_analysis,
        estimator=lambda options, seed: sw.FactorAnalysis(options["components"], random_state=seed),
        undoes_scaling=True,
    ),
    Reducer(
        name="ica",
        defaults={COMPONENTS: None, MAX_ITER: 300, TOL: 1e-4},
        validate=_validate,
        fit=_fit_ica,
        estimator=lambda options, seed: sw.FastICA(options["components"], random_state=seed),
        undoes_scaling=True,
    ),
    Reducer(
        name="lle",
        defaults={COMPONENTS: None, N_NEIGHBORS: 12},
        validate=_validate,
        fit=_fit_lle,
        estimator=lambda options, seed: sw.LocallyLinearEmbedding(
            n_components=options["components"], n_neighbors=options["n_neighbors"], random_state=seed
        ),
    ),
)
