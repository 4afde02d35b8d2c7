import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, preprocessing
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from shoalwork.algorithms.cluster.kmeans import fit as kmeans
from shoalwork.job.stages import preprocessing as preprocessing_stage
from support import blobs, labels, prepared, public_data, run

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture
def frame():
    rows = np.abs(blobs(600, 6, spread=8)[0]) * np.logspace(-1, 2, 6)
    rows[::9, 1] = np.nan
    return pd.DataFrame(rows, columns=list("abcdef"))


def filled(rows):
    return np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)


SCALINGS = {
    "standard": ({}, lambda rows: filled(preprocessing.scale(rows))),
    "minmax": ({"feature_range": "-1,3"}, lambda rows: filled(preprocessing.minmax_scale(rows, (-1, 3)))),
    "maxabs": ({}, lambda rows: filled(preprocessing.maxabs_scale(rows))),
    "robust": ({}, lambda rows: filled(preprocessing.robust_scale(rows))),
    "l1": ({}, lambda rows: preprocessing.normalize(filled(rows), "l1")),
    "l2": ({}, lambda rows: preprocessing.normalize(filled(rows), "l2")),
    "max": ({}, lambda rows: preprocessing.normalize(filled(rows), "max")),
    "binarize": ({"threshold": 2}, lambda rows: filled(np.where(np.isnan(rows), np.nan, rows > 2))),
    "none": ({}, filled),
}


@pytest.mark.parametrize("scale", SCALINGS)
def test_each_saved_scaling_equals_scikit_learns(frame, scale):
    options, expected = SCALINGS[scale]
    result = run(frame, clusters=3, scale=scale, **options)
    assert_allclose(prepared(result, frame), expected(frame.to_numpy()), atol=1e-12)
    assert_array_equal(sw.load(result.path).predict(frame), labels(result))


@pytest.mark.parametrize("reduce", ["pca", "nmf", "factor", "ica", "lle"])
def test_each_saved_reducer_repeats_the_fitted_labels(frame, reduce):
    result = run(frame, clusters=4, reduce=reduce, components=3)
    assert prepared(result, frame).shape == (600, 3)
    assert_array_equal(sw.load(result.path).predict(frame), labels(result))
    assert result.summary["settings"]["scale"] == ("maxabs" if reduce == "nmf" else "auto")
    if reduce != "lle":
        assert adjusted_rand_score(blobs(600, 6)[1], labels(result)) > 0.8


def test_factors_are_scikit_learns(frame):
    expected = decomposition.FactorAnalysis(2, svd_method="lapack").fit_transform(SCALINGS["standard"][1](frame.values))
    assert_allclose(
        np.abs(prepared(run(frame, clusters=2, reduce="factor", components=2), frame)), np.abs(expected), atol=1e-6
    )


def test_nmf_names_a_negative_column(frame):
    frame.loc[3, "d"] = -1
    with pytest.raises(sw.InputError, match="column 'd' has negative"):
        run(frame, clusters=2, reduce="nmf", components=2)


def test_auto_compresses_only_wild_columns():
    rng, count = np.random.default_rng(0), 100_000
    wild = np.where(rng.random(count) < 0.3, 5.0, 5 + rng.standard_cauchy(count))
    wild[::100] = np.nan
    rare = rng.random(count) < 0.002
    columns = {"wild": wild, "tame": rng.normal(size=count), "few": rare * rng.integers(1, 20, count)}
    frame = pd.DataFrame(columns | {"byte": (rare * rng.integers(255, size=count)).astype(np.uint8)})
    result = run(frame, clusters=2)
    assert result.summary["compressed"] == ["wild"]
    deviations = wild - np.nanmedian(wild)
    compressed = frame.assign(wild=np.arcsinh(deviations / np.median(np.abs(deviations[np.abs(deviations) > 0]))))
    assert_allclose(prepared(result, frame), np.nan_to_num(preprocessing.scale(compressed)), atol=1e-9)


@pytest.mark.parametrize(("share", "compressed"), [(0.49, None), (0.51, ["x"])])
def test_auto_draws_the_line_at_half_the_variance(share, compressed):
    ordinary = np.linspace(-1, 1, 9900)
    wild = np.tile([-1, 1], 50) * np.sqrt(share / (1 - share) * np.sum(ordinary**2) / 100)
    assert run(pd.DataFrame({"x": np.r_[ordinary, wild]}), clusters=2).summary.get("compressed") == compressed


def test_wild_rows_do_not_take_over_the_retail_data():
    summary = run(public_data("online_retail"), clusters=3).summary
    assert summary["compressed"] == ["Quantity", "UnitPrice"] and summary["clusters"][0]["share"] < 0.45


def test_a_category_counts_as_one_column_and_pools_the_rare_and_the_unseen():
    rng = np.random.default_rng(0)
    city = np.r_[["tiny", "wee"], rng.choice(["a", "b", "c", None], 4998)]
    frame = pd.DataFrame({"x": rng.normal(size=5000), "city": city, "zone": rng.integers(3, size=5000)})
    result = run(frame, clusters=3, columns="x,city", categorical="zone")
    assert result.model.encoding.column_names[1:6] == ["city=a", "city=b", "city=c", "city=(other)", "zone=0"]
    rows, present = prepared(result, frame), frame.city.notna()
    assert_allclose([rows[present, 1:5].var(axis=0).sum(), rows[:, 5:].var(axis=0).sum()], 1)
    assert_allclose(prepared(result, frame[:1].assign(city="new", zone=frame.zone[0] + 0.0)), rows[:1])


def test_a_named_timestamp_is_a_number():
    when = pd.to_datetime(["2024-01-01 00:00:00", "2024-01-01 00:00:01", "2024-01-01 00:00:09"])
    frame = pd.DataFrame({"when": when})
    assert_array_equal(
        prepared(run(frame, clusters=2, columns="when", scale="none"), frame).ravel() - 1704067200, [0, 1, 9]
    )


def test_the_three_ways_with_missing():
    frame = pd.DataFrame({"a": [0, 1, np.inf, 10, None, 11], "b": [0, 1, 1, 10, None, 11], "c": [0, 1, 1, 10, 5, 11]})
    imputed = run(frame, clusters=2)
    assert labels(imputed).tolist() == [0, 0, 0, 1, -9, 1] and imputed.summary["missing"] == {"a": 2, "b": 1}
    skipped = run(frame, clusters=2, missing="skip")
    assert (labels(skipped) == -9).tolist() == [False, False, True, False, True, False]
    assert skipped.summary["rows_labelled"] == 4
    with pytest.raises(sw.InputError, match=r"'a' has a missing or infinite value in row 2"):
        run(frame, clusters=2, missing="error")


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "minmax"},
        {"components": 3},
        {"components": 3, "whiten": True},
        {"scale": "l2"},
        {"reduce": "ica", "components": 2},
    ],
    ids=str,
)
def test_k_means_is_told_the_true_mean_and_inertia(frame, options, monkeypatch):
    told, fit = [], kmeans.fit_kmeans
    monkeypatch.setattr(kmeans, "fit_kmeans", lambda *given: told.append(given[1]) or fit(*given))
    rows = prepared(run(frame, clusters=2, **{"scale": "standard"} | options), frame)
    assert_allclose(told[0].centres[0], rows.mean(axis=0), atol=1e-9)
    assert_allclose(told[0].inertia, len(rows) * rows.var(axis=0).sum(), rtol=0.01)


def test_holding_the_prepared_rows_or_remaking_them_changes_nothing(monkeypatch):
    frame = pd.DataFrame(blobs(120_000, 12, groups=9, spread=1)[0].astype(np.float32)).rename(columns=str)
    remade = run(frame, clusters=3, components=5)
    monkeypatch.setattr(preprocessing_stage, "_MAX_REPROJECTED_COLUMNS", 0)
    held = run(frame, clusters=3, components=5)
    assert_array_equal(labels(remade), labels(held))
    assert remade.summary["inertia"] == held.summary["inertia"]
