"""A linear map of centred rows: what PCA, factor analysis and ICA all come to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.preprocessing.scaling import Scaling, shift_scaling
from shoalwork.engine.block import Step
from shoalwork.kernels.arrays import Array, empty_in_layout, float_type
from shoalwork.kernels.products import project
from shoalwork.kernels.simd.tiles import panels_of


@dataclass(frozen=True)
class Projection(Step):
    """Map each row to `(x - mean) @ matrix`."""

    mean: Array
    """`(n_features,)`."""
    matrix: Array
    """`(n_features, n_components)`."""

    mixes_columns = True

    is_linear = True
    is_batch_invariant = True

    def after(self, earlier: Step) -> tuple[Step, ...]:
        if isinstance(earlier, Scaling):
            return (_ScaledProduct(earlier.then_subtract(self.mean), self.matrix),)
        return super().after(earlier)

    @cached_property
    def _product(self) -> _ScaledProduct:
        return _ScaledProduct(shift_scaling(self.mean), self.matrix)

    def apply(self, rows: Array) -> Array:
        return self._product.apply(rows)

    def write(self, rows: Array, result: Array) -> None:
        self._product.write(rows, result)


class _ScaledProduct(Step):
    """A scaling and then a matrix product, fused in one kernel."""

    def __init__(self, scaling: Scaling, matrix: Array) -> None:
        self._scaling, self._matrix = scaling, matrix
        self._is_huge = np.abs(matrix).max(initial=0) > np.finfo(np.float32).max  # as when it rescales subnormal rows
        self._panels: dict[np.dtype[np.generic], Array] = {}

    def apply(self, rows: Array) -> Array:
        self.write(rows, result := empty_in_layout(rows, len(rows), self._matrix.shape[1], float_type(rows.dtype)))
        return result

    def write(self, rows: Array, result: Array) -> None:
        if result.dtype == np.float32 and self._is_huge:
            result[...] = self.apply(rows.astype(np.float64))
            return
        if result.dtype not in self._panels:
            self._panels[result.dtype] = panels_of(self._matrix.T, result.dtype)
        project(rows, self._scaling.packed, self._panels[result.dtype], result)
