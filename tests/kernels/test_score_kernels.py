import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from shoalwork.kernels.nearest import pack_centres
from shoalwork.kernels.scores import GroupShapes, OwnedPoints, squared_offsets


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n_rows", "width", "size"), [(0, 2, 1), (1, 1, 1), (203, 7, 1e100), (700, 19, 1e-100)])
def test_the_kernels_equal_brute_force(order, n_rows, width, size):
    rng = np.random.default_rng(n_rows)
    rows, points = (np.asarray(size * rng.normal(50, 1, (count, width)), order=order) for count in (n_rows, 11))
    indices, owners = rng.integers(11, size=n_rows, dtype=np.int32), np.arange(11) % 4
    squares = cdist(rows, points, "sqeuclidean")
    assert_allclose(squared_offsets(rows, indices, pack_centres(points).centres), squares[range(n_rows), indices])
    whitening = rng.normal(size=(11, width, width)) / size
    whitened = np.einsum("ni,nij->nj", rows - points[indices], whitening[indices])
    assert_allclose(GroupShapes(points, whitening).mahalanobis(rows, indices), np.sum(whitened**2, axis=1), rtol=1e-4)
    is_own = owners == indices[:, None]
    expected = [np.where(mask, squares, np.inf).min(axis=1) for mask in (is_own, ~is_own)]
    assert_allclose(OwnedPoints(points, owners).own_and_rival(rows, indices), expected, rtol=1e-4)
