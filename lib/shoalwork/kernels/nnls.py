"""Many small non-negative least-squares problems that share one Gram matrix."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel

_LANES = 64


def nnls_coordinate_descent(gram: Array, products: Array, start: Array, max_sweeps: int, tol: float = 0.0) -> Array:
    """For each column `p` of `products`, minimize `x' gram x / 2 - p' x` over `x >= 0` by coordinate descent.

    Parameters
    ----------
    gram : (n_components, n_components) float
    products : (n_components, n_problems) float
    start : (n_components, n_problems) float
        The initial solutions, which are not altered.
    tol : float
        A problem stops once a sweep moves it by at most this fraction of its length. Each stops by itself, so its
        solution does not depend on which others are solved with it.

    Returns
    -------
    (n_components, n_problems) float64
    """
    solution = np.array(start, np.float64, order="C")
    scratch = np.zeros((2, len(gram), _LANES)), np.zeros((4, _LANES))
    _coordinate_descent(
        np.ascontiguousarray(gram), np.ascontiguousarray(products, np.float64), solution, max_sweeps, tol, *scratch
    )
    return solution


@kernel
def _coordinate_descent(
    gram: Array, products: Array, solution: Array, max_sweeps: int, tol: float, tiles: Array, lane_state: Array
) -> None:
    """Improve `solution` in place, _LANES problems at a time so that the inner loops vectorize.

    `tiles`, `(2, n_components, _LANES)`, and `lane_state`, `(4, _LANES)`, are float64 scratch.
    """
    n_components, n_problems = solution.shape
    point, rhs = tiles[0], tiles[1]
    residual, squared_change, squared_norm, active = lane_state[0], lane_state[1], lane_state[2], lane_state[3]
    for first in range(0, n_problems, _LANES):
        n_lanes = min(_LANES, n_problems - first)
        for component in range(n_components):
            for lane in range(_LANES):
                point[component, lane] = solution[component, first + lane] if lane < n_lanes else 0.0
                rhs[component, lane] = products[component, first + lane] if lane < n_lanes else 0.0
                active[lane] = 1.0
        for _ in range(max_sweeps):
            for lane in range(_LANES):
                squared_change[lane] = squared_norm[lane] = 0.0
            for component in range(n_components):
                curvature = gram[component, component]
                inverse = 1.0 / curvature if curvature > 0 else 0.0
                for lane in range(_LANES):
                    residual[lane] = rhs[component, lane]
                for other in range(n_components):
                    coupling = gram[component, other]
                    for lane in range(_LANES):
                        residual[lane] -= coupling * point[other, lane]
                for lane in range(_LANES):
                    change = max(residual[lane] * inverse, -point[component, lane]) * active[lane]
                    point[component, lane] += change
                    squared_change[lane] += curvature * change * change
                    squared_norm[lane] += curvature * point[component, lane] * point[component, lane]
            n_active = 0.0
            for lane in range(_LANES):
                active[lane] = 1.0 if squared_change[lane] > tol * tol * squared_norm[lane] else 0.0
                n_active += active[lane]
            if n_active == 0:
                break
        for component in range(n_components):
            for lane in range(n_lanes):
                solution[component, first + lane] = point[component, lane]
