import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from shoalwork.kernels.nearest import INERTIA, MASS, assign, nearest_labels, pack_centres


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(0, 300), st.integers(1, 40), st.integers(1, 30)),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
    offset=st.sampled_from([0, 1e4, 1.7e9]),
    scale=st.sampled_from([1e-20, 1e-3, 1, 1e15]),
)
def test_every_label_is_the_float64_nearest_centre(seed, shape, dtype, order, offset, scale):
    rng, (count, width, clusters) = np.random.default_rng(seed), shape
    rows = np.asarray((rng.normal(size=(count, width)) + offset) * scale, dtype, order=order)
    centres = (rng.normal(size=(clusters, width)) * rng.choice([1, 1e6], (clusters, 1), p=[0.9, 0.1]) + offset) * scale
    weights = rng.uniform(size=count)
    squares = cdist(rows, centres, "sqeuclidean")

    packed = pack_centres(centres)
    found = assign(rows, packed, weights, sums := packed.zero_sums())

    assert_allclose(squares[np.arange(count), found.labels], squares.min(axis=1), rtol=1e-13)
    assert_allclose(found.squared_distances, squares.min(axis=1), rtol=1e-13)
    assert_array_equal(nearest_labels(rows, packed), found.labels)
    assert_allclose(sums[:, MASS], np.bincount(found.labels, weights, clusters))
    assert_allclose(sums[:, INERTIA].sum(), squares.min(axis=1) @ weights)
    offsets = (np.arange(clusters)[:, None] == found.labels) * weights @ (rows - centres[found.labels])
    assert_allclose(sums[:, :width], offsets, atol=1e-12 * np.abs(offsets).max())
