import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.stats import spearmanr
from sklearn import decomposition, manifold
from sklearn.datasets import load_digits, make_swiss_roll

import shoalwork as sw

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def counts(rows, width=12, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.gamma(0.5, 4, (rows, 4)) @ rng.gamma(0.5, 2, (4, width))).astype(float)


def mixed_signals(rows):
    rng = np.random.default_rng(0)
    sources = np.column_stack([rng.laplace(size=rows), rng.uniform(-1, 1, rows), rng.exponential(size=rows)])
    return sources @ rng.normal(size=(3, 5)) + 0.01 * rng.normal(size=(rows, 5)) + 7, sources


@pytest.mark.parametrize("rows", [load_digits().data, counts(50_000)], ids=["digits", "more than the sample"])
def test_nmf_has_no_more_error_than_scikit_learn(rows):
    count = rows.shape[1] // 4
    model = sw.NMF(count, random_state=0)
    amounts = model.fit_transform(rows)
    assert amounts.min() >= 0 and model.components_.min() >= 0
    assert_allclose(model.reconstruction_err_, np.linalg.norm(rows - model.inverse_transform(amounts)))
    assert model.reconstruction_err_ <= 1.0001 * decomposition.NMF(count, random_state=0).fit(rows).reconstruction_err_
    assert_allclose(amounts[:50], [nnls(model.components_.T, row)[0] for row in rows[:50]], atol=0.02)


def test_nmf_with_penalties_minimizes_scikit_learns_objective():
    rows, losses = counts(400), []
    for kind in (sw.NMF, decomposition.NMF):
        model = kind(4, alpha_W=0.05, l1_ratio=0.4, random_state=0, max_iter=2000)
        factors = model.fit_transform(rows), model.components_
        penalty = sum(
            size * 0.05 * (0.4 * factor.sum() + 0.3 * np.sum(factor**2))
            for size, factor in zip((12, 400), factors, strict=True)
        )
        losses.append(0.5 * np.sum((rows - factors[0] @ factors[1]) ** 2) + penalty)
    assert losses[0] <= 1.001 * losses[1]


def test_nmf_with_a_zero_row_and_column_and_then_a_negative_cell(as_input):
    rows = counts(100)
    rows[5], rows[:, 3] = 0, 0
    model = sw.NMF(4, random_state=0)
    amounts = np.asarray(model.fit_transform(as_input(rows)))
    assert np.isfinite(amounts).all() and not amounts[5].any() and not model.components_[:, 3].any()
    rows[7, 2] = -1
    with pytest.raises(ValueError, match="in column 'c'"):
        model.fit(pd.DataFrame(rows, columns=list("abcdefghijkl")))


@pytest.mark.parametrize("rotation", [None, "varimax", "quartimax"])
def test_factor_analysis_equals_scikit_learn(as_input, rotation):
    rows = counts(600) * np.logspace(-1, 2, 12)
    ours = sw.FactorAnalysis(3, rotation=rotation).fit(as_input(rows))
    theirs = decomposition.FactorAnalysis(3, rotation=rotation, svd_method="lapack").fit(rows)
    assert_allclose(ours.loglike_, theirs.loglike_)
    assert_allclose(ours.noise_variance_, theirs.noise_variance_, rtol=1e-6)
    assert_allclose(np.abs(ours.transform(as_input(rows))), np.abs(theirs.transform(rows)), atol=1e-6)
    assert_allclose(ours.score(as_input(rows)), theirs.score(rows))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"fun": "exp", "whiten": "arbitrary-variance"},
        {"fun": "cube", "algorithm": "deflation"},
        {"fun_args": {"alpha": 1.5}},
    ],
)
def test_ica_equals_scikit_learn(as_input, parameters):
    rows, _ = mixed_signals(2000)
    ours, theirs = (kind(3, random_state=0, tol=1e-10, **parameters) for kind in (sw.FastICA, decomposition.FastICA))
    found, expected = ours.fit_transform(as_input(rows)), theirs.fit_transform(rows)
    assert_allclose(found, expected, atol=1e-4)
    assert_allclose(ours.mixing_, theirs.mixing_, rtol=1e-3, atol=1e-4)
    assert_allclose(ours.inverse_transform(found), theirs.inverse_transform(expected), atol=1e-6)


def test_ica_recovers_sources_from_more_rows_than_its_sample():
    rows, sources = mixed_signals(200_000)
    found = sw.FastICA(3, random_state=0).fit_transform(rows)
    assert np.abs(np.corrcoef(found.T, sources.T)[:3, 3:]).max(axis=0).min() > 0.995


@pytest.mark.parametrize("count", [3000, 20_000])
def test_lle_unrolls_the_swiss_roll(as_input, count):
    rows, position = make_swiss_roll(count, random_state=0)
    flat = np.asarray(sw.LocallyLinearEmbedding(n_neighbors=12, random_state=0).fit_transform(as_input(rows)))
    assert max(abs(spearmanr(column, position).statistic) for column in flat.T) > 0.99


def test_lle_equals_scikit_learn_on_rows_that_all_fit():
    rows = make_swiss_roll(700, random_state=0)[0]
    ours, theirs = (kind.LocallyLinearEmbedding(n_neighbors=12, random_state=0) for kind in (sw, manifold))
    assert_allclose(ours.fit_transform(rows[:600]), theirs.fit_transform(rows[:600]), atol=1e-9)
    assert_allclose(ours.transform(rows[600:]), theirs.transform(rows[600:]), atol=1e-9)


def test_a_refit_leaves_no_stale_attributes():
    rows = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    assert not hasattr(sw.FastICA(random_state=0).fit(rows).set_params(whiten=False).fit(rows), "mean_")
    encoder = sw.OneHotEncoder(min_frequency=2).fit(rows.round())
    assert not hasattr(encoder.set_params(min_frequency=None).fit(rows.round()), "infrequent_categories_")
