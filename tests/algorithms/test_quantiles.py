import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from shoalwork.algorithms.stats import quantiles
from shoalwork.engine.memory_backend import from_numpy

SHARES = [0, 0.001, 0.25, 0.5, 0.99, 1]


def awkward_columns(rng, count):
    columns = [
        rng.normal(size=count),
        np.sort(rng.lognormal(0, 5, count)),
        rng.integers(3, size=count),
        np.arange(count) % 105,
        np.where(rng.random(count) < 0.5, 0, rng.normal(size=count)),
        np.where(np.arange(count) % 7, np.nan, rng.normal(size=count)),
    ]
    return np.column_stack(columns)


@given(seed=st.integers(0, 10**6), count=st.integers(1, 30_000), weighted=st.booleans(), margin=st.sampled_from([0, 4]))
def test_exact_however_small_the_samples_and_however_often_they_mislead(seed, count, weighted, margin):
    rng = np.random.default_rng(seed)
    rows = awkward_columns(rng, count)
    repeats = rng.choice([0, 1, 2, 500], count, p=[0.3, 0.399, 0.3, 0.001]) if weighted else np.ones(count, int)
    repeats[0] = 1
    blocks = from_numpy(rows, repeats.astype(float) if weighted else None, n_blocks=rng.integers(1, 20))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "_SAMPLE_VALUES", 256)
        patch.setattr(quantiles, "_MAX_GATHERED_VALUES", 0)
        patch.setattr(quantiles, "_MARGIN_SIGMAS", margin)
        found = quantiles.quantiles(blocks, (repeats @ ~np.isnan(rows)).astype(float), SHARES)
    assert_allclose(found, np.nanquantile(np.repeat(rows, repeats, axis=0), SHARES, axis=0), rtol=1e-9, atol=1e-12)
