"""Rows with copies, steps and zeros, and the groups that they were drawn from."""

import numpy as np


def directions(zeros=1, spread=0.02):
    """Three directions at 100 lengths each, with rows of zeros, whose group is -1, among them."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat([-1, 0, 1, 2], [zeros, 100, 100, 100]))
    rows = (np.eye(3)[truth] + 0.1 + rng.normal(0, spread, (len(truth), 3))) * rng.uniform(1, 9, (len(truth), 1))
    return np.where(truth[:, None] < 0, 0.0, rows), truth


def lattice(steps):
    """Three groups far apart, with each column rounded to its step."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=2000)
    rows = np.array([[5, 5], [25, 8], [12, 28]])[truth] + rng.standard_normal((2000, 2))
    return (rows / steps).round() * steps, truth
