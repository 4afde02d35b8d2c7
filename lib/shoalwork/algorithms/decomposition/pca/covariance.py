"""Principal axes, and finding them exactly from the columns' cross-products."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.algorithms.stats.moments import Moments
from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import NOT_SQUARABLE, InputError
from shoalwork.kernels.arrays import Array

NComponents = int | float | None
"""A count of components, a share of the variance, or all there are."""

EPSILON = float(np.finfo(np.float64).eps)
_SMALLEST_PARTIAL_EIGH = 512


@dataclass(frozen=True)
class PcaResult(SizedByFields):
    n_rows: int
    mean: Array
    components: Array
    explained_variance: Array
    total_variance: float
    noise_floors: Array
    """For each component, the variance that rounding alone could give it."""
    approximations: tuple[str, ...] = ()

    @property
    def explained_variance_ratio(self) -> Array:
        return divide_or_zero(self.explained_variance, np.asarray(self.total_variance))

    def projection(self, whiten: bool) -> Projection:
        """A component that is only rounding whitens to zero, not to noise."""
        real = self.explained_variance > self.noise_floors
        factors = divide_or_zero(real, np.sqrt(self.explained_variance)) if whiten else 1.0
        return Projection(self.mean, np.ascontiguousarray(self.components.T * factors))


def check_n_components(wanted: NComponents, n_rows: int, n_features: int) -> None:
    if isinstance(wanted, int) and wanted > min(n_rows, n_features):
        raise InputError(
            f"Cannot keep {wanted:,} components of {n_rows:,} rows and {n_features:,} features: n_components must be "
            f"between 1 and min(n_samples, n_features)={min(n_rows, n_features)}. Ask for fewer."
        )


def pca_from_moments(summary: Moments, wanted: NComponents, data_epsilon: float = EPSILON) -> PcaResult:
    covariance = summary.covariance
    variances, vectors = leading_eigenpairs(covariance, wanted if isinstance(wanted, int) else None)
    variances = variances[: max(summary.n_rows, wanted if isinstance(wanted, int) else 0)]
    spreads = np.maximum(np.diag(covariance), 0.0)
    count = resolve_n_components(wanted, variances, float(spreads.sum()))
    precision = summary.epsilon, data_epsilon
    return make_pca_result(summary.n_rows, summary.mean, spreads, vectors[:, :count].T, variances[:count], *precision)


def make_pca_result(
    n_rows: int, mean: Array, spreads: Array, components: Array, variances: Array, epsilon: float, data_epsilon: float
) -> PcaResult:
    """`spreads` are the columns' variances; the epsilons are the rounding of the products and of the data."""
    floors = components**2 @ (epsilon * spreads + data_epsilon**2 * (spreads + mean**2))
    floors += EPSILON * np.sqrt(len(spreads)) * variances[0]
    # Standardized columns have means that are only rounding; as zeros, they spare every later pass a subtraction.
    mean = mean if np.any(mean**2 > (4 * epsilon) ** 2 * spreads) else 0 * spreads
    return PcaResult(n_rows, mean, flip_signs(components), variances, float(spreads.sum()), floors)


def leading_eigenpairs(matrix: Array, count: int | None) -> tuple[Array, Array]:
    """The `count` largest eigenvalues of a positive semidefinite matrix, or all, with their vectors as columns."""
    if not np.isfinite(matrix).all():
        raise InputError(NOT_SQUARABLE)
    size = len(matrix)
    if count and size >= _SMALLEST_PARTIAL_EIGH and count <= size // 5:
        from scipy.linalg import eigh

        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1][:count], 0.0), vectors[:, ::-1][:, :count]


def resolve_n_components(wanted: NComponents, variances: Array, total: float) -> int:
    if isinstance(wanted, float):
        return min(int(np.searchsorted(np.cumsum(variances), wanted * total, side="right")) + 1, len(variances))
    return len(variances) if wanted is None else wanted


def flip_signs(components: Array) -> Array:
    """Turn each component so that its largest entry is positive, as scikit-learn does."""
    size = np.abs(components)
    # The first of equal entries decides, so that rounding cannot flip a sign.
    largest = np.argmax(size >= size.max(axis=1, keepdims=True) * (1 - 1e-9), axis=1)
    turned: Array = components * np.where(components[np.arange(len(components)), largest] < 0, -1.0, 1.0)[:, None]
    return np.ascontiguousarray(turned)
