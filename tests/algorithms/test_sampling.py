import dask.array as da
import numpy as np
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.dask_backend.blocks import from_dask_array
from shoalwork.engine.memory_backend import from_numpy

ROWS = np.arange(1000.0)[:, None]


def test_exact_and_repeatable_whatever_the_blocks(client):
    sizes = np.diff([0, *np.sort(np.random.default_rng(0).integers(1000, size=99)), 1000])
    drawn = uniform_sample(from_dask_array(da.from_array(ROWS, (tuple(sizes), 1))), 7, seed=3)
    assert len(drawn.rows) == 7
    assert_array_equal(drawn.rows, uniform_sample(from_numpy(ROWS), 7, seed=3).rows)
    assert_array_equal(drawn.rows.ravel(), drawn.positions)


def test_uniform_over_the_rows_that_have_weight():
    blocks = from_numpy(ROWS, (ROWS.ravel() % 10 == 0) * 3.0)
    positions = np.concatenate([uniform_sample(blocks, 7, seed).positions for seed in range(1500)])
    assert len(positions) == 7 * 1500 and not (positions % 10).any()
    assert chisquare(np.bincount(positions // 10, minlength=100)).pvalue > 0.01
