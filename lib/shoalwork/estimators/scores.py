"""`silhouette_score` and `choose_k`."""

from typing import Any

import numpy as np

from shoalwork.algorithms.kmeans.sample import Reference
from shoalwork.algorithms.normalizing import Normalizing
from shoalwork.algorithms.sampling import uniform_sample
from shoalwork.algorithms.scores import USUAL_RANGE
from shoalwork.algorithms.scores.choosing_k import KChoice, choose_for_centres
from shoalwork.algorithms.scores.silhouette import silhouettes_in_parts
from shoalwork.engine.block import Block
from shoalwork.engine.memory import from_numpy
from shoalwork.errors import InputError
from shoalwork.estimators.inputs import (
    Checking,
    blocks_of,
    checked_stats,
    fitted_rows,
    measured_rows,
    with_known_chunks,
)
from shoalwork.estimators.neighbours import space_of
from shoalwork.estimators.parameters import choice_of, count_of, require, seed_of


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    p: float = 2,
) -> float:
    """The mean silhouette of all rows, exact and in bounded memory, or of a uniform sample of `sample_size` rows.

    As in scikit-learn, every label is a cluster, -1 too.
    """
    rows, space, labels = with_known_chunks(measured_rows(X)), space_of(metric, p), np.asarray(labels)
    if labels.shape != rows.shape[:1]:
        raise InputError(f"There are {rows.shape[0]:,} rows but the labels have the shape {labels.shape}.")
    blocks = blocks_of(rows).then(Checking(), space)
    if sample_size is not None:
        drawn = uniform_sample(blocks, count_of("sample_size", sample_size), seed_of(random_state))
        blocks, labels = from_numpy(drawn.rows), labels[drawn.positions]
    elif isinstance(rows, np.ndarray):
        blocks = from_numpy(rows, count=min(16, len(rows) // 512)).then(Checking(), space)
    checked_stats(blocks, power=space.power)
    names, codes = np.unique(labels, return_inverse=True)
    if not 1 < len(names) < len(codes):
        raise InputError(f"Number of labels is {len(names)}. Valid values are 2 to n_samples - 1 (inclusive).")
    parts = blocks.of(np.split(codes, blocks.starts[1:]))
    found = silhouettes_in_parts(blocks, parts, space.width(rows.shape[1]), len(names), space)
    return float(sum(values.sum() for _, values in found) / len(codes))


def choose_k(
    X: Any, ks: Any = None, *, metric: str = "euclidean", sample_weight: Any = None, random_state: Any = 0
) -> KChoice:
    """The number of clusters for k-means, as `k`, from the least to the greatest of `ks` (default: 2 to 20).

    The result also has the `reason`, and the `counts` tried with their `inertias` and `silhouettes`.
    """
    low, high = (pick(USUAL_RANGE if ks is None else ks) for pick in (min, max))
    require("ks", ks, count_of("ks", low) >= 2, "counts of 2 or more, such as range(2, 31)")
    spherical, rows = choice_of("metric", metric, "euclidean", "cosine") == "cosine", measured_rows(X)
    blocks = blocks_of(rows, sample_weight, keep=True)
    if spherical:
        blocks = blocks.then(Checking(), Normalizing("l2")).map(Block.settled)
    blocks, stats = fitted_rows(blocks, spherical)
    return choose_for_centres(blocks, Reference.of(stats), int(low), int(high), spherical, seed_of(random_state))
