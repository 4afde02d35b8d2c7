"""`silhouette_score` and `choose_k`."""

from typing import Any

import numpy as np

from shoalwork.algorithms.cluster import DEFAULT_K_RANGE
from shoalwork.algorithms.cluster.choose_k import KChoice, choose_k_for_kmeans
from shoalwork.algorithms.metrics.silhouette import silhouettes_in_parts
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Block
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.errors import InputError
from shoalwork.estimators.inputs import (
    FiniteCheck,
    as_exact_rows,
    blocks_of,
    checked_stats,
    rows_to_fit,
    with_known_chunks,
)
from shoalwork.estimators.parameters import (
    centre_metric_of,
    check_count,
    metric_of,
    require,
    seed_of,
)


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
    rows, distance, labels = with_known_chunks(as_exact_rows(X)), metric_of(metric, p), np.asarray(labels)
    if labels.shape != rows.shape[:1]:
        raise InputError(f"There are {rows.shape[0]:,} rows but the labels have the shape {labels.shape}.")
    blocks = blocks_of(rows).then(FiniteCheck(), distance)
    if sample_size is not None:
        sample = uniform_sample(blocks, check_count("sample_size", sample_size), seed_of(random_state))
        blocks, labels = from_numpy(sample.rows), labels[sample.positions]
    elif isinstance(rows, np.ndarray):
        blocks = from_numpy(rows, n_blocks=min(16, len(rows) // 512)).then(FiniteCheck(), distance)
    checked_stats(blocks, power=distance.power)
    unique_labels, codes = np.unique(labels, return_inverse=True)
    if not 1 < len(unique_labels) < len(codes):
        raise InputError(f"Number of labels is {len(unique_labels)}. Valid values are 2 to n_samples - 1 (inclusive).")
    code_blocks = blocks.from_values(np.split(codes, blocks.starts[1:]))
    silhouettes = silhouettes_in_parts(
        blocks, code_blocks, distance.n_coordinates(rows.shape[1]), len(unique_labels), distance
    )
    return float(sum(values.sum() for _, values in silhouettes) / len(codes))


def choose_k(
    X: Any, ks: Any = None, *, metric: str = "euclidean", sample_weight: Any = None, random_state: Any = 0
) -> KChoice:
    """The number of clusters for k-means, as `k`, from the least to the greatest of `ks` (default: 2 to 20).

    The result also has the `reason`, and the `counts` tried with their `inertias` and `silhouettes`.
    """
    low, high = (extreme(DEFAULT_K_RANGE if ks is None else ks) for extreme in (min, max))
    require("ks", ks, check_count("ks", low) >= 2, "counts of 2 or more, such as range(2, 31)")
    distance, rows = centre_metric_of(metric), as_exact_rows(X)
    blocks = blocks_of(rows, sample_weight, persist=True)
    if distance.centre_steps:
        blocks = blocks.then(FiniteCheck(), *distance.centre_steps).map(Block.materialized)
    blocks, stats = rows_to_fit(blocks, distance)
    return choose_k_for_kmeans(blocks, CoresetReference.of(stats), int(low), int(high), distance, seed_of(random_state))
