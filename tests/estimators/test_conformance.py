"""Every estimator passes the checks that its scikit-learn namesake passes."""

import inspect

import pytest
from sklearn import cluster, decomposition, manifold, mixture, preprocessing
from sklearn.utils import estimator_checks as checks

import shoalwork as sw

ESTIMATORS = [
    sw.StandardScaler(),
    sw.MinMaxScaler(),
    sw.MaxAbsScaler(),
    sw.RobustScaler(),
    sw.Normalizer(),
    sw.Binarizer(),
    sw.OneHotEncoder(handle_unknown="ignore"),
    sw.NMF(),
    sw.FactorAnalysis(),
    sw.FastICA(),
    sw.LocallyLinearEmbedding(),
    sw.DBSCAN(),
    sw.HDBSCAN(),
    sw.AgglomerativeClustering(),
    sw.PCA(),
    sw.IncrementalPCA(),
    sw.KMeans(2),
    sw.KMeans(2, init="k-means++"),
    sw.MiniBatchKMeans(2),
    sw.GaussianMixture(),
    sw.GraphClustering(),
]


def known_failures(estimator):
    if isinstance(estimator, sw.KMeans | sw.MiniBatchKMeans):
        reason = "random starts; scikit-learn's own fails it too"
        return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    return {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=known_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_feature_names_and_set_output(estimator):
    name = type(estimator).__name__
    checks.check_dataframe_column_names_consistency(name, estimator)
    if hasattr(estimator, "transform"):
        checks.check_transformer_get_feature_names_out_pandas(name, estimator)
        checks.check_set_output_transform_pandas(name, estimator)
        checks.check_global_output_transform_pandas(name, estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS[:-1], ids=repr)  # the last has none
def test_takes_every_parameter_of_its_namesake(estimator):
    name = type(estimator).__name__
    theirs = next(
        getattr(module, name)
        for module in (cluster, decomposition, manifold, mixture, preprocessing)
        if hasattr(module, name)
    )
    assert set(inspect.signature(theirs).parameters) <= set(estimator.get_params())
