"""The kernels that read rows through tiles, in every layout and at every ragged edge."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.event import install_recorder
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.preprocessing.scaling import Scaling
from shoalwork.engine.block import Block
from shoalwork.errors import InputError
from shoalwork.kernels import disk_cache, groups
from shoalwork.kernels.columns import count_not_finite
from shoalwork.kernels.distances import squared_distances, write_distances
from shoalwork.kernels.jit import any_layout_kernel
from shoalwork.kernels.nearest import nearest_labels, pack_centres
from shoalwork.kernels.products import cross_products

LAYOUTS = {
    "rows": lambda rows: rows,
    "columns": np.asfortranarray,
    "part of columns": lambda rows: np.asfortranarray(np.vstack((rows[:1], rows, rows)))[1 : 1 + len(rows)],
    "every other": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "backwards": lambda rows: rows[::-1].copy()[::-1],
}
many = settings(max_examples=150)


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(0, 140) | st.just(2100)), draw(st.integers(1, 27))
    rows = rng.normal(3, 2, shape).astype(draw(st.sampled_from([np.float32, np.float64])))
    return rng, LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](rows), 100 * np.finfo(rows.dtype).eps


def with_missing(rng, rows):
    rows[rng.random(rows.shape) < 0.1] = np.nan
    scaling = Scaling(*rng.uniform(0.5, 2, (3, rows.shape[1])))
    return scaling, np.where(np.isnan(rows), scaling.fill, (rows - scaling.origin) * scaling.factor)


@many
@given(tables(), st.integers(1, 15), st.sampled_from("CF"))
def test_scaling_and_projecting_at_once_equal_one_after_the_other(table, count, order):
    rng, rows, tolerance = table
    scaling, scaled = with_missing(rng, rows)
    projection = Projection(rng.normal(size=rows.shape[1]), rng.normal(size=(rows.shape[1], count)))
    block, expected = Block(rows).then(scaling, projection), (scaled - projection.mean) @ projection.matrix
    fenced = np.full((len(rows) + 2, count), 7, rows.dtype, order=order)

    block.write(fenced[1:-1])

    assert len(block.steps) == 1
    assert_allclose(block.values, expected, atol=10 * tolerance)
    assert_array_equal(fenced[1:-1], block.values)
    assert (fenced[[0, -1]] == 7).all()
    assert_allclose(scaling.apply(rows), scaled, atol=tolerance)


@many
@given(tables(), st.booleans())
def test_cross_products(table, weighted):
    rng, rows, tolerance = table
    scaling, scaled = with_missing(rng, rows)
    weights, wider = rng.uniform(0, 3, len(rows)), np.column_stack((scaled, np.ones(len(rows))))
    found = cross_products([(rows, weights if weighted else None)], scaling.packed, rows.dtype)
    assert_allclose(found, (wider.T * (weights if weighted else 1)) @ wider, atol=10 * tolerance * len(rows))


@many
@given(tables(), st.integers(1, 15), st.sampled_from([1e-25, 1, 1e25]))
def test_distances(table, count, scale):
    rng, rows, tolerance = table
    rows *= scale
    points = (rng.normal(size=(count, rows.shape[1])) * scale).astype(rows.dtype)
    write_distances(rows, points, found := np.empty((len(rows), count), rows.dtype))
    assert_allclose(found, cdist(rows, points), rtol=tolerance)
    assert_allclose(squared_distances(rows, points), cdist(points, rows, "sqeuclidean"), rtol=1e-13)


@many
@given(tables())
def test_group_sums_pass_over_missing_values(table):
    rng, rows, _ = table
    with_missing(rng, rows)
    labels, weights = rng.integers(5, size=len(rows), dtype=np.int32), rng.random(len(rows))
    expected = (np.arange(5)[:, None] == labels) * weights @ np.nan_to_num(rows)
    assert_allclose(groups.group_sums(rows, weights, labels, 5), expected, atol=1e-10)


@many
@given(tables(), st.sampled_from([np.nan, np.inf, -np.inf]), st.integers(1, 8))
def test_one_value_that_is_not_finite_is_found(table, odd, count):
    rng, rows, _ = table
    assert count_not_finite(rows) == (0, 0)
    if len(rows):
        rows[rng.integers(len(rows)), rng.integers(rows.shape[1])] = odd
        assert count_not_finite(rows) == ((1, 0) if np.isnan(odd) else (0, 1))
        with pytest.raises(InputError, match="NaN, infinity"):
            nearest_labels(rows, pack_centres(rng.normal(size=(count, rows.shape[1]))))


def test_threads_and_layouts_share_one_compilation(monkeypatch, tmp_path):
    monkeypatch.setattr(disk_cache, "_folder", lambda: tmp_path)

    @any_layout_kernel
    def corner(rows):
        return rows[-1, -1]

    rows = np.arange(27.0).reshape(9, 3)
    layouts = [*(layout(rows) for layout in LAYOUTS.values()), np.broadcast_to(rows, rows.shape)]
    with install_recorder("numba:compile") as events, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(corner, layouts * 4)) == [26] * 24
    assert sum(event.is_start and event.data["dispatcher"].__name__ == "corner" for _, event in events.buffer) == 1
