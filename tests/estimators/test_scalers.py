import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing

import shoalwork as sw

TEXTBOOK = np.array([[30], [80], [300], [150]])


def test_textbook_standardization():
    assert_allclose(
        sw.StandardScaler().fit_transform(TEXTBOOK).ravel(), [-1.081241, -0.589768, 1.572714, 0.098295], atol=1e-6
    )


def test_a_missing_value_alone_in_its_block(client):
    scaler = sw.StandardScaler().fit(da.from_array(np.array([[1], [np.nan], [3]]), 1))
    assert (scaler.mean_.item(), scaler.var_.item()) == (2, 1)


def test_a_constant_is_told_from_a_tiny_spread():
    rows = np.column_stack([np.full(100_000, 0.1), 0.1 + np.tile([1e-12, -1e-12], 50_000)])
    scaled = sw.StandardScaler().fit_transform(rows)
    assert not scaled[:, 0].any()
    assert_allclose(np.abs(scaled[:, 1]), 1, rtol=1e-4)


def test_textbook_min_max():
    assert_allclose(sw.MinMaxScaler().fit_transform(TEXTBOOK).ravel(), [0, 0.185185, 1, 0.444444], atol=1e-6)


def test_robust_scaling_of_sorted_blocks(client):
    scaler = sw.RobustScaler().fit(da.arange(1, 101, chunks=10)[:, None])
    assert (scaler.center_.item(), scaler.scale_.item()) == (50.5, 49.5)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("MinMaxScaler", {"feature_range": (-2, 5), "clip": True}),
        ("MaxAbsScaler", {}),
        ("RobustScaler", {}),
        ("RobustScaler", {"quantile_range": (10, 95), "unit_variance": True, "with_centering": False}),
        ("Normalizer", {"norm": "l1"}),
        ("Normalizer", {"norm": "l2"}),
        ("Normalizer", {"norm": "max"}),
        ("Binarizer", {"threshold": 0.5}),
    ],
)
def test_equals_scikit_learn(as_input, name, parameters):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=500), rng.lognormal(0, 3, 500), rng.integers(3, size=500), np.full(500, 4)])
    if name.endswith("Scaler"):
        rows[rng.random(rows.shape) < 0.1] = np.nan
    ours = getattr(sw, name)(**parameters).fit(as_input(rows[:400]))
    theirs = getattr(preprocessing, name)(**parameters).fit(rows[:400])
    found = ours.transform(as_input(rows))
    assert isinstance(found, da.Array) == dask.is_dask_collection(as_input(rows))
    assert_allclose(found, theirs.transform(rows), atol=1e-12)
    for attribute, value in vars(theirs).items():
        if attribute.endswith("_") and value is not None:
            assert_allclose(getattr(ours, attribute), value, atol=1e-12, err_msg=attribute)
    if name.endswith("Scaler"):
        assert_allclose(np.asarray(ours.inverse_transform(found))[:400], rows[:400], atol=1e-9)


def test_set_output_keeps_a_dask_frame_lazy_with_its_index(client):
    frame = pd.DataFrame({"a": [1.0, 3, 5], "b": [2, 2, 8]}, index=[10, 20, 30])
    scaled = sw.MinMaxScaler().set_output(transform="pandas").fit_transform(dd.from_pandas(frame, npartitions=2))
    pd.testing.assert_frame_equal(scaled.compute(), (frame - frame.min()) / (frame.max() - frame.min()))


@pytest.mark.parametrize("scaler", [sw.StandardScaler, sw.MinMaxScaler, sw.MaxAbsScaler])
def test_batches_equal_all_rows(scaler):
    rows, batched = np.random.default_rng(0).normal(size=(52, 3)), scaler()
    for batch in np.split(rows, [1, 51]):
        batched.partial_fit(batch)
    assert_allclose(batched.transform(rows), scaler().fit_transform(rows), atol=1e-12)


def test_samples_seen_is_each_columns_weight():
    scaler = sw.StandardScaler().fit([[1, np.nan], [np.nan, 2], [3, 4]], sample_weight=[1, 5, 1])
    assert scaler.n_samples_seen_.tolist() == [2, 6]


def test_unit_variance_needs_inner_quantiles():
    with pytest.raises(sw.InputError, match="quantile_range"):
        sw.RobustScaler(quantile_range=(0, 100), unit_variance=True).fit([[1.0], [2.0]])
