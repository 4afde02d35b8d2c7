import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import shoalwork as sw
from shoalwork.tables import table as table_module
from support import agreement, blobs, label_table, labels, predict, prepared, run, skewed_blobs, write_parts

pytestmark = pytest.mark.usefixtures("client")


def frame_of(rows):
    return pd.DataFrame(rows).add_prefix("x")


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_labels_probabilities_and_likelihood_are_those_of_the_saved_mixture(kind):
    frame = frame_of(skewed_blobs(3000, 3, 4, spread=2)[0])
    result = run(frame, algorithm="gmm", clusters=4, covariance_type=kind)
    labeller, rows, table = sw.load(result.path).model.labeller, prepared(result, frame), label_table(result)
    theirs = GaussianMixture(4, covariance_type=kind)
    factors = {"tied": labeller.whitening[0], "spherical": labeller.whitening[:, 0]}.get(kind, labeller.whitening)
    theirs.weights_, theirs.means_, theirs.precisions_cholesky_ = labeller.weights, labeller.means, factors
    assert_array_equal(labels(result), labeller.cluster_ids[theirs.predict(rows)])
    assert_allclose(table["cluster_probability"], theirs.predict_proba(rows).max(axis=1), rtol=1e-10)
    assert_allclose([result.summary["log_likelihood"], result.summary["bic"]], [theirs.score(rows), theirs.bic(rows)])
    assert (np.diff(result.clusters["size"]) <= 0).all()
    assert label_table(predict(result, frame)).equals(table)
    assert_array_equal(result.predict(frame), labels(result))


@pytest.mark.parametrize(("n_rows", "groups"), [(400, 3), (90_000, 7)])
def test_bic_finds_the_number_of_groups(n_rows, groups):
    rows, truth = skewed_blobs(n_rows, 4, groups, seed=groups)
    result = sw.run(frame_of(rows), algorithm="gmm", quiet=True)
    assert result.summary["settings"]["clusters"] == groups and agreement(truth, result) > 0.97
    assert "lowest BIC" in (result.path / "report.html").read_text() and "BIC" in result.plot_elbow()._repr_svg_()
    assert_array_equal(labels(run(frame_of(rows), algorithm="gmm", clusters=groups)), labels(result))


def three_groups(rng):
    truth = np.arange(3000) % 3
    return frame_of(np.array([[0, 0, 0], [8, 0, 8], [0, 8, 8]])[truth] + rng.normal(size=(3000, 3))), truth


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda rng: rng.binomial(4, 0.5, 3000), {}),
        (lambda rng: np.where(rng.random(3000) < 0.6, 0, rng.lognormal(0, 0.5, 3000)), {"clusters": 3}),
        (lambda rng: rng.random(3000) < 0.3, {"clusters": 3, "covariance_type": "diag"}),
    ],
    ids=["counts", "mostly zeros", "flag"],
)
def test_an_unrelated_column_of_repeated_values_draws_no_components(make, options):
    frame, truth = three_groups(rng := np.random.default_rng(0))
    result = run(frame.assign(other=make(rng)), algorithm="gmm", numeric=["other"], **options)
    assert result.summary["n_clusters"] == 3 and agreement(truth, result) > 0.99


def test_two_columns_of_ratings_give_their_groups_however_the_files_are_split(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "_MIN_BLOCK_BYTES", 1)
    truth = np.arange(2000) % 2
    rows = np.random.default_rng(0).normal(2.0 + 4 * truth[:, None], 0.8, (2000, 2)).round().clip(1, 7)
    whole, split = (run(write_parts(tmp_path / str(n), rows, n), algorithm="gmm", numeric="x*") for n in (1, 7))
    assert whole.summary["n_clusters"] == 2 and agreement(truth, whole) > 0.99
    assert_allclose(label_table(whole)["cluster_probability"], label_table(split)["cluster_probability"])


@pytest.mark.parametrize("sigma", [1.0, 1.5])
def test_a_few_heavy_rows_get_no_clusters_of_their_own(sigma):
    frame, truth = three_groups(rng := np.random.default_rng(1))
    result = run(frame.assign(w=rng.lognormal(0, sigma, 3000)), algorithm="gmm", weight="w")
    assert result.summary["n_clusters"] == 3 and agreement(truth, result) > 0.99


def test_too_few_rows_for_full_covariances_are_pointed_out():
    result = run(frame_of(blobs(400, 30, spread=1)[0]), algorithm="gmm", clusters="2..5")
    assert "--covariance-type diag" in result.summary["warnings"][0]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("algorithm", "name", "damage"),
    [
        ("kmeans", "1.numbers", lambda ids: ids + 7),
        ("gmm", "1.cluster_ids", lambda ids: ids + 10**8),
        ("gmm", "1.cluster_ids", lambda ids: ids[:2]),
        ("gmm", "1.whitening", lambda whitening: whitening[:1, 0]),
        ("gmm", "1.whitening", np.negative),
        ("gmm", "1.weights", np.negative),
    ],
)
def test_damaged_arrays_are_refused(algorithm, name, damage):
    path = run(frame_of(blobs(200)[0]), algorithm=algorithm, clusters=3, scale="standard").path / "model/arrays.npz"
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: damage(arrays[name])})
    with pytest.raises(sw.InputError, match="is damaged"):
        sw.load(path.parent)


def test_unscaled_tiny_values_constant_columns_and_repeated_rows():
    rows, truth = blobs(500, 2, 3, seed=1, spread=40)
    frame = frame_of(np.tile(rows, (3, 1)) * 1e-8).assign(same=5.0)
    result = run(frame, algorithm="gmm", clusters=3, scale="none", columns=list(frame))
    assert agreement(np.tile(truth, 3), result) == 1
    result = run(frame_of(rows[np.arange(900) % 3]), algorithm="gmm", clusters=5)
    assert result.summary["n_clusters"] == 3 and "Found 3 clusters, not 5" in result.summary["warnings"][0]


def test_forty_repeated_rows_are_forty_clusters():
    truth = np.arange(4000) % 40
    assert agreement(truth, run(frame_of(blobs(40, 4)[0][truth]), algorithm="gmm", clusters=40)) == 1


def test_a_row_with_a_missing_value_has_neither_label_nor_probability():
    frame = frame_of(blobs(300)[0]).assign(cluster_probability="mine")
    frame.loc[7, "x1"] = np.nan
    table = run(frame, algorithm="gmm", clusters=4, keep=["cluster_probability"]).labels.compute()
    assert list(table)[2:] == ["input_cluster_probability", "cluster", "cluster_probability"]
    assert table.index[table.cluster.isna()].tolist() == table.index[table.cluster_probability.isna()].tolist() == [7]


def test_weights_decide_the_components_and_their_order():
    rows, truth = blobs(3000, 2, 3, seed=1)
    result = run(frame_of(rows).assign(w=np.array([1.0, 0.0, 9.0])[truth]), algorithm="gmm", clusters=2, weight="w")
    assert_array_equal(labels(result)[truth != 1], truth[truth != 1] == 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance_type": "diag", "algorithm": "kmeans"}, "--covariance-type does not apply.*use --algorithm gmm"),
        ({"covariance_type": "diagonal"}, "Did you mean 'diag'"),
        ({"metric": "cosine"}, "takes euclidean"),
        ({"init": "random"}, "--init does not apply"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(sw.InputError, match=message):
        run(frame_of(blobs(50)[0]), **{"algorithm": "gmm"} | options)


def test_a_stored_mixture_still_gives_its_labels():
    """These files stand for users' saved models: never write them again."""
    folder = Path(__file__).parent / "format_2"
    rows = pd.read_csv(folder / "gmm_rows.csv")
    assert json.loads((folder / "gmm/model/model.json").read_text())["format"] == 2
    assert_array_equal(sw.load(folder / "gmm").predict(rows), rows.gmm)
    assert adjusted_rand_score(rows.gmm, skewed_blobs(120, 3, 3)[1]) > 0.9
