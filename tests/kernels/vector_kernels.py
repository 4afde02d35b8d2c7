"""A program that checks the kernels which use packs against NumPy and SciPy, on whatever CPU Numba is told it has."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import shoalwork as sw
from shoalwork.kernels.distances import write_distances
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.mixture import MixtureSums, add_to_mixture_sums, pack_mixture
from shoalwork.kernels.nearest import assign, pack_centres
from shoalwork.kernels.products import cross_products, project
from shoalwork.kernels.simd.tiles import panels_of
from shoalwork.kernels.simd.vectors import VECTOR_BYTES


def check_tiles(rng, rows):
    (count, width), close = rows.shape, {"rtol": 0, "atol": 3000 * np.finfo(rows.dtype).eps}
    points, weights = rng.normal(size=(7, width)).astype(rows.dtype), rng.random(count)
    distances, result = cdist(rows, points), np.empty_like(rows, shape=(count, 7))

    found = assign(rows, pack_centres(points.astype(float)))
    assert_array_equal(found.labels, distances.argmin(axis=1))
    assert_allclose(found.squared_distances, distances.min(axis=1) ** 2, rtol=1e-13)

    write_distances(rows, points, result)
    assert_allclose(result, distances, **close)

    rows[rng.random(rows.shape) < 0.1] = np.nan
    members = np.arange(7)[:, None] == found.labels
    assert_allclose(group_sums(rows, weights, found.labels, 7), members * weights @ np.nan_to_num(rows), atol=1e-12)

    origin, factor, fill = scaling = rng.uniform(0.5, 1, (3, width))
    scaled = np.where(np.isnan(rows), fill, (rows - origin) * factor)
    project(rows, scaling, panels_of(points, rows.dtype), result)
    assert_allclose(result, scaled @ points.T, **close)

    wider = np.column_stack((scaled, np.ones(count)))
    products = cross_products([(rows, weights)], scaling, rows.dtype)
    assert_allclose(products / count, wider.T * weights @ wider / count, **close)


def check_mixture(rng, rows):
    factors = np.triu(rng.normal(size=(3, 9, 9)), 1) / 4 + np.eye(9)
    weights, means = rng.dirichlet([5] * 3), rng.normal(size=(3, 9)) / 4
    parts = zip(weights, means, np.linalg.inv(factors @ factors.mT), strict=True)
    joint = np.array([weight * multivariate_normal(mean, cov).pdf(rows) for weight, mean, cov in parts])
    sums = MixtureSums.zeros(packed := pack_mixture(weights, means, factors), 3)
    add_to_mixture_sums(rows, None, packed, sums, 0.0)
    diffs = rows - means[:, None]
    assert_allclose(sums.totals[0], np.log(joint.sum(axis=0)).sum())
    assert not (sums.diffs[:, 9:].any() or sums.scatter[:, 9:].any())  # nothing was read past a row's end
    scatter = diffs.mT * (joint / joint.sum(axis=0))[:, None] @ diffs
    assert_allclose(np.tril(sums.scatter[:, :9, :9]), np.tril(scatter), atol=1e-9)


def check_tree(rows, eps, min_samples):
    near = cdist(rows, rows) <= eps
    core = near.sum(axis=1) >= min_samples
    model = sw.DBSCAN(eps, min_samples=min_samples).fit(rows)
    assert 0 < core.sum() < len(rows)
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(core))
    assert_array_equal(model.labels_[core], connected_components(near[core][:, core])[1])
    assert_array_equal(model.labels_ >= 0, near[:, core].any(axis=1))
    assert_array_equal(model.predict(rows), model.labels_)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for dtype in (np.float32, np.float64):
        for shape in ((count, width) for count in (1, 7, 8, 17, 65, 2100) for width in (1, 3, 8, 9, 27)):
            for order in "CF":
                check_tiles(rng, np.asarray(rng.normal(size=shape), dtype, order=order))
    check_mixture(rng, rng.normal(size=(601, 9)))
    check_tree(rng.normal(size=(1500, 3)), 0.25, 5)
    check_tree(rng.integers(50, size=(1500, 2)) / 4, 0.25, 4)  # many pairs are exactly eps apart
    print(VECTOR_BYTES)
