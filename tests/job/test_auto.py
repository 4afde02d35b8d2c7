"""A job that is left to find the groups: its choice of method, scaling and k."""

import tomllib
from functools import partial
from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import load_digits, load_wine, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import shoalwork as sw
from shoalwork.job.stages import label
from shoalwork.report.page import job_file
from support import FLIGHTS, ROOT, agreement, blobs, command, label_table, labels, predict, public_data, run, write

pytestmark = pytest.mark.usefixtures("client")
BANKING = ROOT / "jobs" / "data" / "banking77.parquet"
DIGITS, DIGIT_CLASSES = load_digits(return_X_y=True)


def chosen(result, *names):
    return tuple(result.summary["settings"][name] for name in names)


def embeddings(rows):
    return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})


def test_text_embeddings_get_the_graph_and_cosine(tmp_path):
    result = run(ROOT / "jobs" / "banking77.toml", out=tmp_path / "out")
    assert chosen(result, "algorithm", "metric", "scale", "reduce") == ("graph", "cosine", "none", "none")
    assert result.summary["truth"]["ari"] > 0.45 and "k-means does not find" in result.summary["algorithm_reason"]


def test_k_means_widens_its_range_to_the_intents():
    result = run(pd.read_parquet(BANKING)[::3], algorithm="kmeans", truth="label")
    assert result.summary["n_clusters"] > 50 and result.summary["truth"]["ari"] > 0.4


def test_the_length_of_an_embedding_does_not_matter():
    rows, truth = blobs(1000, 48, groups=6, spread=1.5)
    result = run(embeddings(rows * np.random.default_rng(0).lognormal(0, 1, (1000, 1))))
    assert chosen(result, "metric") == ("cosine",) and agreement(truth, result) == 1


def test_the_level_of_a_list_of_readings_does_matter():
    truth = np.arange(900) % 3
    result = run(embeddings(np.random.default_rng(0).normal(10.0 * (1 + truth[:, None]), 1, (900, 48))))
    assert chosen(result, "metric") == ("euclidean",) and agreement(truth, result) == 1


def test_pixels_are_not_scaled_and_the_reports_job_repeats_the_run(tmp_path):
    result = run(write(tmp_path / "a.parquet", DIGITS), out=tmp_path / "out")
    assert chosen(result, "algorithm", "scale") == ("graph", "none") and agreement(DIGIT_CLASSES, result) > 0.8
    (tmp_path / "job.toml").write_text(job_file(result.summary["settings"]))
    assert np.array_equal(labels(run(tmp_path / "job.toml")), labels(result))


@pytest.mark.parametrize(("width", "groups"), [(2, 3), (6, 9), (12, 2), (40, 30)])
def test_round_groups_get_k_means(width, groups):
    rows, truth = blobs(3000, width, groups, seed=3)
    result = run(rows)
    assert chosen(result, "algorithm", "clusters") == ("kmeans", groups) and agreement(truth, result) > 0.98
    assert chosen(result, "reduce") == ("pca" if width > 10 else "none",)


@pytest.mark.parametrize("algorithm", ["auto", "graph"])
@pytest.mark.parametrize(
    ("sizes", "width"),
    [([2000, 100, 20], 2), ([2000, 100, 20], 12), ([20] * 40, 200), ([15, 15], 2), ([15, 15], 40), ([1700, 300], 2)],
)
def test_small_groups_that_lie_far_apart_are_all_found(algorithm, sizes, width):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    centres = np.eye(max(len(sizes), width))[: len(sizes), :width] * 15 * width**0.25
    rows = centres[truth] @ np.linalg.qr(rng.normal(size=(width, width)))[0] + rng.normal(size=(len(truth), width))
    assert agreement(truth, run(rows, algorithm=algorithm)) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_large_plain_group_beside_a_small_one_stays_whole(seed):
    rng, truth = np.random.default_rng(seed), np.arange(2000) < 300
    rows = (rng.normal(size=(2000, 3)) + 8 * truth[:, None]) @ rng.normal(size=(3, 12))
    assert agreement(truth, run(rows)) > 0.99


def test_a_hundred_groups_in_few_columns():
    rows, truth = blobs(3000, 5, groups=100, spread=12)
    assert agreement(truth, run(rows)) > 0.95


def test_k_means_is_given_the_groups_that_it_was_chosen_for():
    rows, truth = load_wine(return_X_y=True)
    assert agreement(truth, run(rows)) > 0.75


@pytest.mark.parametrize("make", [partial(make_circles, factor=0.4), make_moons], ids=["rings", "moons"])
@pytest.mark.parametrize("n_rows", [600, 3000])
def test_curved_groups_get_the_graph(make, n_rows):
    rows, truth = make(n_rows, noise=0.05, random_state=0)
    assert agreement(truth, run(rows)) > 0.95


@pytest.mark.parametrize(
    ("options", "algorithm"),
    [
        ({"clusters": 3}, "kmeans"),
        ({"clusters": "auto"}, "kmeans"),
        ({"n_init": 2}, "kmeans"),
        ({"levels": True, "clusters": 3}, "graph"),
    ],
)
def test_a_methods_option_asks_for_it(options, algorithm):
    result = run(DIGITS[:400], **options)
    assert chosen(result, "algorithm") == (algorithm,) and "algorithm_reason" not in result.summary


@pytest.mark.parametrize("algorithm", ["auto", "kmeans", "graph"])
@pytest.mark.parametrize(("draw", "width"), [("random", 2), ("standard_normal", 5), ("random", 40)])
def test_structureless_rows_are_said_to_have_no_groups(algorithm, draw, width):
    summary = run(getattr(np.random.default_rng(2), draw)((1500, width)), algorithm=algorithm).summary
    assert summary["real_groups"] is False and "no real groups" in summary["warnings"][0]
    assert summary["n_clusters"] <= 20


def test_seeds_agree_on_the_flights():
    results = [run(FLIGHTS, seed=seed) for seed in range(3)]
    assert all(2 < result.summary["n_clusters"] <= 20 for result in results)
    assert min(adjusted_rand_score(*map(labels, pair)) for pair in combinations(results, 2)) > 0.8


@pytest.mark.parametrize("clusters", [None, 5])
def test_seeds_agree_on_the_retail_customers(clusters):
    job = tomllib.loads((ROOT / "jobs" / "customers.toml").read_text())
    first = run(public_data("online_retail"), sql=job["sql"], param=job["param"], clusters=clusters, keep="all")
    customers = label_table(first).select(["recency_days", "orders", "spend"])
    others = [run(customers, clusters=clusters, seed=seed) for seed in range(1, 7)]
    assert first.summary["n_clusters"] <= 8 and min(agreement(labels(first), other) for other in others) > 0.9


def test_levels_are_written_by_run_and_predict_on_any_workers(tmp_path):
    table = write(tmp_path / "a.parquet", DIGITS, row_group_size=300)
    result = run(table, algorithm="graph", levels=True, sample=1000)
    options = ["--levels", "--sample", 1000, "--workers", 2, "--no-report"]
    assert command("run", table, "--out", tmp_path / "out", *options).returncode == 0
    assert label_table(result) == label_table(tmp_path / "out") == label_table(predict(result, table))
    counts = label_table(result).select(["cluster_coarse", "cluster", "cluster_fine"]).to_pandas().nunique()
    assert counts.is_monotonic_increasing and counts.is_unique


@pytest.mark.parametrize("rows", [DIGITS, blobs(3000, 40, groups=5)[0]], ids=["graph", "kmeans"])
def test_a_resumed_job_gives_the_undisturbed_result(tmp_path, monkeypatch, rows):
    table = write(tmp_path / "a.parquet", rows)
    with monkeypatch.context() as patch, pytest.raises(sw.ClusterError):
        patch.setattr(label, "label", Mock(side_effect=sw.ClusterError("gone")))
        run(table, out=tmp_path / "out")
    resumed, undisturbed = run(table, out=tmp_path / "out"), run(table)
    assert resumed.summary["resumed_after"] == "cluster" and label_table(resumed) == label_table(undisturbed)
    for name in ("algorithm_reason", "k_reason", "n_clusters", "stability", "approximations"):
        assert resumed.summary[name] == undisturbed.summary[name]


def test_a_saved_graph_still_gives_its_labels():
    """These files stand for a user's saved model: never write them again."""
    folder = ROOT / "tests" / "job" / "format_2"
    rows = pd.read_parquet(folder / "graph_rows.parquet")
    names = ["cluster", "cluster_coarse", "cluster_fine"]
    found = label_table(predict(folder / "graph", rows.drop(columns=names))).select(names).to_pandas()
    pd.testing.assert_frame_equal(found, rows[names])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "graph", "clusters": "2..9"}, "one count"),
        ({"algorithm": "graph", "clusters": 3, "resolution": 1}, "two ways"),
        ({"algorithm": "kmeans", "levels": True}, "use --algorithm graph"),
        ({"eps": 1}, "use --algorithm dbscan"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sw.InputError, match=message):
        run(DIGITS, **options)


@pytest.mark.parametrize("algorithm", ["dbscan", "hdbscan"])
def test_density_methods_stop_on_embeddings_but_not_on_wide_groups(algorithm):
    with pytest.raises(sw.InputError, match="Use --algorithm graph"):
        run(pd.read_parquet(BANKING)[::6], algorithm=algorithm)
    rows, truth = blobs(4000, 40, groups=5)
    assert agreement(truth, run(rows, algorithm=algorithm)) > 0.9
    is_kept = (truth == 0) | ((truth == 1) & (np.arange(4000) < 380))
    assert run(rows[is_kept], algorithm=algorithm).summary["n_clusters"] == 2
    noisy = np.vstack([rows, np.random.default_rng(0).uniform(-25, 25, (2000, 40))])
    assert run(noisy, algorithm=algorithm).summary["n_clusters"] == 5
