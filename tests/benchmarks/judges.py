"""Errors of fitted models, computed here in float64 and never taken from a contestant."""

import numpy as np


def inertia(rows, centres):
    origin = rows[:1000].mean(axis=0, dtype=np.float64)
    centres, total = np.asarray(centres, np.float64) - origin, 0.0
    for part in np.array_split(rows, 1 + len(rows) * len(centres) // 2**18):
        part = part - origin
        total += ((centres**2).sum(axis=1) - part @ (2 * centres.T)).min(axis=1).sum() + np.vdot(part, part)
    return total / len(rows)


def centres_error(model, rows):
    return inertia(rows, model.cluster_centers_)


def lost_variance(model, rows):
    some = rows[:: max(1, len(rows) // 20_000)].astype(np.float64)
    some -= some.mean(axis=0)
    return float(np.sum((some - some @ model.components_.T @ model.components_) ** 2))


def factorization_error(model, rows):
    from scipy.optimize import nnls

    parts = np.asarray(model.components_.T, np.float64)
    return float(np.sqrt(sum(nnls(parts, row)[1] ** 2 for row in rows[:: max(1, len(rows) // 2000)])))
