"""Many small non-negative least-squares problems that share one Gram matrix."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel

_LANES = 64


def nnls_coordinate_descent(gram: Array, products: Array, start: Array, sweeps: int, tol: float = 0.0) -> Array:
    """For each column `p` of `products`, lower `x' gram x / 2 - p' x` over `x >= 0` by coordinate descent.

    A column stops once a sweep moves it by under `tol` of its length, so it does not depend on its neighbours.
    """
    solution = np.array(start, np.float64, order="C")
    scratch = np.zeros((2, len(gram), _LANES)), np.zeros((4, _LANES))
    _descend(np.ascontiguousarray(gram), np.ascontiguousarray(products, np.float64), solution, sweeps, tol, *scratch)
    return solution


@kernel
def _descend(
    gram: Array, products: Array, solution: Array, sweeps: int, tol: float, tiles: Array, lines: Array
) -> None:
    size, count = solution.shape
    point, slope = tiles[0], tiles[1]
    step, moved, length, active = lines[0], lines[1], lines[2], lines[3]
    for first in range(0, count, _LANES):
        lanes = min(_LANES, count - first)
        for line in range(size):
            for lane in range(_LANES):
                point[line, lane] = solution[line, first + lane] if lane < lanes else 0.0
                slope[line, lane] = products[line, first + lane] if lane < lanes else 0.0
                active[lane] = 1.0
        for _ in range(sweeps):
            for lane in range(_LANES):
                moved[lane] = length[lane] = 0.0
            for line in range(size):
                curvature = gram[line, line]
                inverse = 1.0 / curvature if curvature > 0 else 0.0
                for lane in range(_LANES):
                    step[lane] = slope[line, lane]
                for other in range(size):
                    coupling = gram[line, other]
                    for lane in range(_LANES):
                        step[lane] -= coupling * point[other, lane]
                for lane in range(_LANES):
                    change = max(step[lane] * inverse, -point[line, lane]) * active[lane]
                    point[line, lane] += change
                    moved[lane] += curvature * change * change
                    length[lane] += curvature * point[line, lane] * point[line, lane]
            going = 0.0
            for lane in range(_LANES):
                active[lane] = 1.0 if moved[lane] > tol * tol * length[lane] else 0.0
                going += active[lane]
            if going == 0:
                break
        for line in range(size):
            for lane in range(lanes):
                solution[line, first + lane] = point[line, lane]
