"""Work is divided into more parts as it grows, and many parts do not cost much memory."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy.spatial import cKDTree

from shoalwork.algorithms.cluster.kmeans import centres as centres_module
from shoalwork.engine.blocks import part_count
from shoalwork.engine.dask_backend.blocks import from_dask_array
from shoalwork.engine.memory_backend import from_numpy


def test_parts_grow_in_number_and_in_size_without_a_ceiling():
    affordable = np.array([0.1, 1, 5, 16, 64, 10_000])
    assert [part_count(count, 16) for count in affordable] == [1, 1, 5, 16, 32, 400]
    assert len(from_numpy(np.broadcast_to(0.0, (2**22, 8))).sizes) == 64


@pytest.mark.parametrize("on_dask", [False, True])
def test_bulky_sums_give_the_clusters_weighted_means(on_dask, client, monkeypatch):
    monkeypatch.setattr(centres_module, "_MAX_HELD_SUMS_BYTES", 0)
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(3000, 5)) + 1e6, rng.uniform(size=3000)
    blocks = (
        from_dask_array(da.from_array(rows, (700, 5)), da.from_array(weights, 700))
        if on_dask
        else from_numpy(rows, weights, 4)
    )
    assignment = centres_module.assign_to_centres(blocks, rows[:40], np.arange(40, dtype=np.int32))
    labels = cKDTree(rows[:40]).query(rows)[1]
    means = [np.average(rows[labels == label] - 1e6, 0, weights[labels == label]) for label in range(40)]
    np.testing.assert_array_equal(np.concatenate(assignment.labels.collect()), labels)
    np.testing.assert_allclose(assignment.dispersion.means - 1e6, means, atol=1e-9)


def test_many_centres_sums_are_not_held_for_every_block():
    rows = np.random.default_rng(0).normal(size=(2048, 256))
    centres_module.assign_to_centres(from_numpy(rows, n_blocks=128), rows[:1024])  # it may compile
    tracemalloc.start()
    centres_module.assign_to_centres(from_numpy(rows, n_blocks=128), rows[:1024])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * rows[:1024].nbytes
