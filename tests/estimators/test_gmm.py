import pickle

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from support import blobs, same_grouping, skewed_blobs

TYPES = ["full", "tied", "diag", "spherical"]
FITTED = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bound_"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def random_start(rows, k, kind, rng):
    d = rows.shape[1]
    factors = rng.normal(size=(k, d, d)) / np.sqrt(d)
    matrices = (factors @ factors.mT + np.eye(d)) / (rows.var() * d)
    diagonals = matrices.diagonal(0, 1, 2)
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": rng.dirichlet(np.full(k, 9.0)),
        "means_init": rows[rng.choice(len(rows), k, replace=False)].astype(float),
        "precisions_init": {"full": matrices, "tied": matrices[0], "diag": diagonals, "spherical": diagonals[:, 0]}[
            kind
        ],
    }


def assert_same_fit(ours, theirs, rtol=1e-8):
    for name in FITTED:
        expected = getattr(theirs, name)
        assert_allclose(getattr(ours, name), expected, rtol, rtol * np.abs(expected).max(), err_msg=name, strict=True)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**31),
    kind=st.sampled_from(TYPES),
    n_rows=st.integers(200, 700),
    n_features=st.integers(1, 41),
    k=st.integers(1, 13),
    order=st.sampled_from("CF"),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_one_em_step_equals_scikit_learns(seed, kind, n_rows, n_features, k, order, dtype):
    rows = np.asarray(blobs(n_rows, n_features, seed=seed, spread=2)[0], dtype, order=order)
    start = random_start(rows.astype(float), k, kind, np.random.default_rng(seed)) | {"max_iter": 1}
    assert_same_fit(sw.GaussianMixture(**start).fit(rows), mixture.GaussianMixture(**start).fit(rows.astype(float)))


@pytest.mark.parametrize("kind", TYPES)
def test_from_given_parameters_everything_equals_scikit_learns(kind, as_input):
    rows = skewed_blobs(900, 5, 4)[0]
    start = random_start(rows, 4, kind, np.random.default_rng(1)) | {"max_iter": 8}
    ours, theirs = sw.GaussianMixture(**start).fit(X := as_input(rows)), mixture.GaussianMixture(**start).fit(rows)
    assert_same_fit(ours, theirs)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    assert_array_equal(ours.predict(X), theirs.predict(rows))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(rows), rtol=1e-6, atol=1e-300)
    assert_allclose(ours.score_samples(X), theirs.score_samples(rows), rtol=1e-9)
    assert_allclose([ours.score(X), ours.bic(X), ours.aic(X)], [theirs.score(rows), theirs.bic(rows), theirs.aic(rows)])


@pytest.mark.parametrize("kind", TYPES)
def test_whole_weights_count_as_copies(kind):
    rng, rows = np.random.default_rng(0), skewed_blobs(400, 3, 3)[0]
    counts, start = rng.integers(4, size=400), random_start(rows, 3, kind, rng) | {"max_iter": 5}
    theirs = mixture.GaussianMixture(**start).fit(rows.repeat(counts, axis=0))
    for unit in (1, 1e-60):
        assert_same_fit(sw.GaussianMixture(**start).fit(rows, sample_weight=unit * counts), theirs)


def test_the_search_heeds_weights():
    rows, truth = blobs(60_000, 2, 3)
    weights = np.array([1.0, 8.0, 0.0])[truth]
    model = sw.GaussianMixture(2, random_state=0).fit(rows, sample_weight=weights)
    assert_allclose(model.means_, [rows[truth == group].mean(axis=0) for group in (1, 0)], atol=0.02)
    assert_allclose(model.weights_, np.bincount(truth, weights)[[1, 0]] / weights.sum(), atol=1e-3)


@pytest.mark.parametrize("kind", TYPES)
def test_the_default_fit_is_as_likely_as_scikit_learns(kind):
    rows = skewed_blobs(30_000, 4, 5, seed=2)[0]
    ours = sw.GaussianMixture(5, covariance_type=kind, random_state=0).fit(rows)
    theirs = mixture.GaussianMixture(5, covariance_type=kind, random_state=0).fit(rows)
    assert ours.converged_ and ours.score(rows) >= theirs.score(rows) - 1e-4
    assert (np.diff(ours.weights_) <= 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_long_parallel_groups_that_k_means_cuts_across(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=40_000)
    rows = rng.normal(size=(len(truth), 2)) * [4, 0.3] + np.column_stack((0 * truth, 3 * truth))
    assert adjusted_rand_score(truth, sw.KMeans(4, random_state=0).fit_predict(rows)) < 0.6
    assert adjusted_rand_score(truth, sw.GaussianMixture(4, random_state=seed).fit_predict(rows)) > 0.99


def test_a_rare_distant_group_gets_its_component():
    rows, truth = blobs(300_000, 3, 3)
    rows[:40], truth[:40] = rows[:40] - rows[:40].round() + 2000, 3
    assert adjusted_rand_score(truth[:2000], sw.GaussianMixture(4, random_state=0).fit_predict(rows)[:2000]) > 0.999


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("reg_covar", [1e-6, 0])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: np.column_stack((rows, np.full(len(rows), 1e9 + 0.1))),
        lambda rows: np.column_stack((rows, rows[:, 0] * 3)) * 1e8,
        lambda rows: rows + 1e9,
        lambda rows: rows * 1e80,
    ],
    ids=["constant column", "large collinear columns", "far from the origin", "huge"],
)
def test_degenerate_columns_leave_the_groups_plain(kind, reg_covar, spoil):
    rows, truth = blobs(600, 3, 3, seed=1, spread=30)
    model = sw.GaussianMixture(3, covariance_type=kind, reg_covar=reg_covar, random_state=0).fit(spoil(rows))
    assert same_grouping(model.predict(spoil(rows)), truth) and np.isfinite(model.score_samples(spoil(rows))).all()


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("n_distinct", [1, 3])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_components_beyond_the_distinct_rows_have_no_weight(kind, n_distinct):
    truth = np.arange(9000) % n_distinct
    rows = blobs(3)[0][truth]
    with pytest.warns(ConvergenceWarning, match="distinct"):
        model = sw.GaussianMixture(5, covariance_type=kind, random_state=0).fit(rows)
    assert_allclose(model.weights_, (np.arange(5) < n_distinct) / n_distinct)
    assert same_grouping(model.predict(rows), truth)
    assert_allclose(model.predict_proba(rows).max(axis=1), 1)


def test_densities_far_out_in_the_tails_equal_scipys():
    model = sw.GaussianMixture(3, random_state=0).fit(rows := skewed_blobs(2000, 3, 3)[0])
    far = rows[:50] * 1e4
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    expected = logsumexp([np.log(w) + multivariate_normal(m, c).logpdf(far) for w, m, c in parts], axis=0)
    assert_allclose(model.score_samples(far), expected, rtol=1e-9)
    with pytest.raises(sw.InputError, match="too large"):
        model.predict(rows * 1e200)


def test_dask_input_gives_the_same_fit(client):
    rows = skewed_blobs(40_000, 3, 4)[0]
    expected, lazy = sw.GaussianMixture(4, random_state=0).fit(rows), da.from_array(rows, (7000, 3))
    model = pickle.loads(pickle.dumps(sw.GaussianMixture(4, random_state=0).fit(lazy)))
    assert_same_fit(model, expected, 1e-6)
    assert_array_equal(model.predict(lazy).compute(), expected.predict(rows))


@pytest.mark.parametrize("kind", TYPES)
def test_warm_starts_add_up_to_one_longer_fit(kind):
    rows = skewed_blobs(500, 3, 3)[0]
    start = random_start(rows, 3, kind, np.random.default_rng(0)) | {"tol": 0}
    warm = sw.GaussianMixture(**start, max_iter=2, warm_start=True).fit(rows).fit(rows)
    assert_same_fit(warm, mixture.GaussianMixture(**start, max_iter=4).fit(rows))


@pytest.mark.parametrize("init", ["k-means++", "random", "random_from_data"])
def test_other_starts_and_restarts(init):
    rows, truth = blobs(600, 2, 3, seed=1)
    assert same_grouping(sw.GaussianMixture(3, init_params=init, n_init=10, random_state=0).fit_predict(rows), truth)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("second", [4, 5])
def test_a_given_mean_that_is_off_its_group_still_finds_it(kind, second):
    rows = np.random.default_rng(0).normal(size=(600, 3)) + 2 * (np.arange(600) % 2)[:, None]
    start = {"n_components": 2, "covariance_type": kind, "means_init": [[0] * 3, [second] * 3], "random_state": 0}
    ours, theirs = sw.GaussianMixture(**start).fit(rows), mixture.GaussianMixture(**start).fit(rows)
    assert ours.score(rows) > theirs.score(rows) - 2e-3


def test_given_means_keep_their_order():
    rows, truth = blobs(600, 2, 3, seed=1)
    means = [rows[truth == group][0] for group in range(3)]
    assert_array_equal(sw.GaussianMixture(3, means_init=means).fit_predict(rows), truth)


@pytest.mark.parametrize("kind", TYPES)
def test_samples_follow_the_mixture(kind):
    model = sw.GaussianMixture(3, covariance_type=kind, random_state=0).fit(skewed_blobs(3000, 2, 3, spread=20)[0])
    rows, labels = model.sample(60_000)
    again = mixture.GaussianMixture(3, covariance_type=kind, means_init=model.means_, random_state=0).fit(rows)
    assert_allclose(np.bincount(labels) / len(labels), model.weights_, atol=0.01)
    assert_allclose(again.covariances_, model.covariances_, atol=0.05 * np.abs(model.covariances_).max())


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_components": 5000}, "Cannot make 5,000 clusters"),
        ({"n_components": 2049}, "at most 2,048"),
        ({"n_components": 2000}, "would hold over.*diag"),
        ({"covariance_type": "round"}, "covariance_type"),
        ({"weights_init": [0.5, 0.6]}, "add up to 1"),
        ({"means_init": np.zeros((2, 3))}, r"means_init.*\(2, 100\)"),
        ({"precisions_init": -np.ones((2, 100, 100))}, "positive-definite"),
        ({"precisions_init": [1, 0], "covariance_type": "spherical"}, "over 0"),
    ],
)
def test_mistakes(parameters, message):
    with pytest.raises(sw.InputError, match=message):
        sw.GaussianMixture(**{"n_components": 2} | parameters).fit(blobs(3000, 100)[0])
