import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import shoalwork as sw
from shoalwork.algorithms.metrics import silhouette
from support import blobs, public_data


@given(
    seed=st.integers(0, 10**6),
    count=st.integers(12, 1500),
    metric=st.sampled_from(["euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine"]),
)
def test_silhouette_equals_scikit_learns(seed, count, metric):
    rows, truth = blobs(count, 2 if metric == "haversine" else 5, seed=seed, spread=2)
    rows[1], rows[2], truth[0], truth[3] = rows[4], 0, 9, -1  # a copy, a row of zeros, and clusters of one
    rows, p = np.tanh(rows / 4) if metric == "haversine" else rows, {"p": 3} if metric == "minkowski" else {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(silhouette, "_MAX_SUMS", 2000)
        found = sw.silhouette_score(rows, truth, metric=metric, **p)
    assert_allclose(found, metrics.silhouette_score(rows, truth, metric=metric, **p), atol=1e-8)


def test_silhouette_on_every_kind_of_input_and_far_from_the_origin(as_input):
    rows, truth = blobs(300)
    assert_allclose(
        sw.silhouette_score(as_input(rows + 1.7e9), truth), metrics.silhouette_score(rows, truth), atol=1e-7
    )


def test_one_cluster_has_no_silhouette():
    with pytest.raises(ValueError, match="Number of labels is 1"):
        sw.silhouette_score(blobs(9)[0], np.zeros(9))


def test_choose_k_on_every_kind_of_input(as_input):
    choice = sw.choose_k(as_input(blobs(900, 6, groups=7)[0]))
    assert choice.k == 7 and "best silhouette" in choice.reason and list(choice.counts) == list(range(2, 21))


def test_without_structure_it_takes_the_elbow():
    choice = sw.choose_k(np.random.default_rng(0).normal(size=(5000, 4)))
    depths = np.linspace(*choice.inertias[[0, -1]], 19) - choice.inertias
    assert "elbow" in choice.reason and depths[choice.k - 2] >= 0.98 * depths.max()


def test_few_distinct_rows_are_their_own_clusters():
    assert sw.choose_k(np.repeat(np.eye(4), 50, axis=0)).k == 4


def test_the_true_k_of_the_benchmark_sets():
    names = [f"sipu/{name}" for name in ("s1", "s2", "s3", "s4", "a1", "a2", "a3", "d31", "r15", "unbalance")]
    frames = [pd.read_parquet(public_data(f"clustering_benchmarks/{name}.parquet")) for name in [*names, "fcps/hepta"]]
    assert sum(sw.choose_k(frame.filter(regex="^x"), range(2, 61)).k == frame.labels0.max() for frame in frames) >= 10
