"""The result of PCA, the helpers that its solvers share, and the exact solver that uses the covariance matrix."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.algorithms.stats.moments import Moments
from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import NOT_SQUARABLE, InputError
from shoalwork.kernels.arrays import Array

NComponents = int | float | None
"""A number of components, a fraction of the variance to explain, or None for all components."""

EPSILON = float(np.finfo(np.float64).eps)
_MIN_PARTIAL_EIGH_SIZE = 512


@dataclass(frozen=True)
class PcaResult(SizedByFields):
    """Principal components, in order of falling variance."""

    n_rows: int
    mean: Array
    """`(n_features,)`."""
    components: Array
    """`(n_components, n_features)`, with orthonormal rows."""
    explained_variance: Array
    """`(n_components,)`, with the divisor `n - 1`."""
    total_variance: float
    """The sum of the variances of all features."""
    noise_floors: Array
    """`(n_components,)`: the variance that rounding alone could give each component."""
    approximations: tuple[str, ...] = ()
    """Notes for the user on any way in which the result is not exact."""

    @property
    def explained_variance_ratio(self) -> Array:
        return divide_or_zero(self.explained_variance, np.asarray(self.total_variance))

    def projection(self, whiten: bool) -> Projection:
        """Make the step that projects rows onto the components, scaled to unit variance if `whiten`.

        A component whose variance is only rounding whitens to zero, not to noise.
        """
        above_noise = self.explained_variance > self.noise_floors
        factors = divide_or_zero(above_noise, np.sqrt(self.explained_variance)) if whiten else 1.0
        return Projection(self.mean, np.ascontiguousarray(self.components.T * factors))


def check_n_components(n_components: NComponents, n_rows: int, n_features: int) -> None:
    """Raise InputError if more components are asked for than there are rows or features."""
    if isinstance(n_components, int) and n_components > min(n_rows, n_features):
        raise InputError(
            f"Cannot keep {n_components:,} components of {n_rows:,} rows and {n_features:,} features: "
            f"n_components must be between 1 and min(n_samples, n_features)={min(n_rows, n_features)}. Ask for fewer."
        )


def pca_from_moments(moments: Moments, n_components: NComponents, data_epsilon: float = EPSILON) -> PcaResult:
    """Find the components as eigenvectors of the covariance. `data_epsilon` is as for `make_pca_result`."""
    covariance = moments.covariance
    variances, vectors = leading_eigenpairs(covariance, n_components if isinstance(n_components, int) else None)
    variances = variances[: max(moments.n_rows, n_components if isinstance(n_components, int) else 0)]
    column_variances = np.maximum(np.diag(covariance), 0.0)
    n_kept = resolve_n_components(n_components, variances, float(column_variances.sum()))
    epsilons = moments.epsilon, data_epsilon
    return make_pca_result(
        moments.n_rows, moments.mean, column_variances, vectors[:, :n_kept].T, variances[:n_kept], *epsilons
    )


def make_pca_result(
    n_rows: int,
    mean: Array,
    column_variances: Array,
    components: Array,
    variances: Array,
    epsilon: float,
    data_epsilon: float,
) -> PcaResult:
    """Assemble a solver's result, with its signs fixed and its noise floors estimated.

    Parameters
    ----------
    mean, column_variances : (n_features,) float
    components : (n_components, n_features) float
    variances : (n_components,) float
    epsilon : float
        The relative rounding error of the products.
    data_epsilon : float
        That of the data themselves.
    """
    noise_floors = components**2 @ (epsilon * column_variances + data_epsilon**2 * (column_variances + mean**2))
    noise_floors += EPSILON * np.sqrt(len(column_variances)) * variances[0]
    # Standardized columns have means that are only rounding; as zeros, they spare every later pass a subtraction.
    mean = mean if np.any(mean**2 > (4 * epsilon) ** 2 * column_variances) else 0 * column_variances
    return PcaResult(n_rows, mean, flip_signs(components), variances, float(column_variances.sum()), noise_floors)


def leading_eigenpairs(matrix: Array, n_pairs: int | None) -> tuple[Array, Array]:
    """Return the `n_pairs` largest eigenvalues of a positive semidefinite matrix, or all, and their eigenvectors.

    The eigenvalues are in falling order, and the eigenvectors are the columns of a `(len(matrix), n_pairs)` array.
    """
    if not np.isfinite(matrix).all():
        raise InputError(NOT_SQUARABLE)
    size = len(matrix)
    if n_pairs and size >= _MIN_PARTIAL_EIGH_SIZE and n_pairs <= size // 5:
        from scipy.linalg import eigh

        values, vectors = eigh(matrix, subset_by_index=(size - n_pairs, size - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1][:n_pairs], 0.0), vectors[:, ::-1][:, :n_pairs]


def resolve_n_components(n_components: NComponents, variances: Array, total_variance: float) -> int:
    """Return the number of components to keep, given their `variances` in falling order."""
    if isinstance(n_components, float):
        return min(
            int(np.searchsorted(np.cumsum(variances), n_components * total_variance, side="right")) + 1, len(variances)
        )
    return len(variances) if n_components is None else n_components


def flip_signs(components: Array) -> Array:
    """Flip each component's sign so that its entry of largest magnitude is positive, as scikit-learn does."""
    magnitudes = np.abs(components)
    # The first of equal entries decides, so that rounding cannot flip a sign.
    largest = np.argmax(magnitudes >= magnitudes.max(axis=1, keepdims=True) * (1 - 1e-9), axis=1)
    flipped: Array = components * np.where(components[np.arange(len(components)), largest] < 0, -1.0, 1.0)[:, None]
    return np.ascontiguousarray(flipped)
